"""The charts, as Vega-Lite specifications made with Altair. A section's template calls the one it shows.

Most draw their table's rows as they are, so that a page holds the rows once, and can swap them when narrowed.
Altair is slow to read a channel from a bare string, and to copy a layered chart, so they avoid both.
"""

from whywait_analytics.charts.bars import gpu_states, mean_waits, wait_by_policy, wait_by_size, wait_by_tenant
from whywait_analytics.charts.curves import axis_title, fairness, mean_against, tradeoff, wait_against
from whywait_analytics.charts.distributions import distribution
from whywait_analytics.charts.one_job import job_timeline
from whywait_analytics.charts.strips import nodes_over_time, tenants_over_time
from whywait_analytics.charts.style import Spec, with_rows
from whywait_analytics.charts.timelines import gpus_over_time, queue_over_time, wait_by_arrival

__all__ = [
    "Spec",
    "axis_title",
    "distribution",
    "fairness",
    "gpu_states",
    "gpus_over_time",
    "job_timeline",
    "mean_against",
    "mean_waits",
    "nodes_over_time",
    "queue_over_time",
    "tenants_over_time",
    "tradeoff",
    "wait_against",
    "wait_by_arrival",
    "wait_by_policy",
    "wait_by_size",
    "wait_by_tenant",
    "with_rows",
]
