"""Stacks over time."""

import altair as alt

from whywait_analytics.charts.style import (
    Palette,
    Spec,
    along_time,
    causes_in,
    number_text,
    present,
    stacked,
    styled,
)
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table
from whywait_analytics.words import GPU_USES


def wait_by_arrival(table: Table, facts: Facts) -> Spec:
    grid = facts.submissions()
    span = (grid.origin_s, grid.until_s)
    return _stack(causes_in(facts), "_job_h", "wait (job-hours)", facts, span)


def queue_over_time(table: Table, facts: Facts) -> Spec:
    return _stack(present(facts.causes, table, ""), "", "GPU jobs waiting", facts, _span(table))


def gpus_over_time(table: Table, facts: Facts) -> Spec:
    return _stack(present(GPU_USES, table, ""), "", "GPUs", facts, _span(table))


def _span(table: Table) -> tuple[int, int]:
    return table.rows[0]["from_s"], table.rows[-1]["until_s"]


def _stack(palette: Palette, suffix: str, title: str, facts: Facts, span: tuple[int, int]) -> Spec:
    """Each bucket has one tooltip, for all its layers."""
    texts = {f"{key}_text": number_text(f"datum.{key}{suffix}") for key in palette}
    tooltip = [alt.Tooltip(f"{key}_text:N", title=series["label"]) for key, series in palette.items()]
    placed = along_time(alt.Chart(height=200), facts.trace["calendar"], *span)
    chart = (
        stacked(placed.transform_calculate(**texts), palette, suffix)
        .transform_stack(stack="value", groupby=["x"], sort=[alt.SortField("layer")], as_=["low", "high"])
        .mark_rect(aria=False, clip=True, x2Offset=0.5)
        .encode(
            y=alt.Y("low:Q", title=title, axis=alt.Axis(tickCount=5, minExtent=40)),
            y2=alt.Y2("high"),
            tooltip=[alt.Tooltip("when:N", title="from"), *tooltip],
        )
    )
    return styled(chart)
