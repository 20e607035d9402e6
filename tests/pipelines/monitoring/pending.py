"""The metrics of a queue, which only a stored forecast has."""

from whywait._services.commands import ingest_source
from whywait._services.forecast.sources import store_forecast
from whywait._services.monitoring.metrics import metrics_text
from whywait._services.sources import Request
from whywait._store.layout import Workspace

SACCT = """JobID|Account|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|ReqTRES|AllocTRES|NodeList|State
1|a|1700000000|1700000000|1700000000|1700000100|100|5|gres/gpu=8,node=1|gres/gpu=8,node=1|n1|COMPLETED
2|a|1700000100|1700000100|1700000100|Unknown|50|5|gres/gpu=8,node=1|gres/gpu=8,node=1|n1|RUNNING
3|a|1700000120|1700000120|Unknown|Unknown|0|5|gres/gpu=8,node=1||None assigned|PENDING
"""


def metrics_of_a_queue(folder):
    (export := folder / "queue").mkdir()
    (export / "sacct.txt").write_text(SACCT)
    (export / "slurm.conf").write_text("SchedulerType=sched/builtin\nNodeName=n1 Gres=gpu:8\n")
    workspace = Workspace(folder / "queue-workspace")
    ingest_source(workspace, str(export), Request())
    store_forecast(workspace, "queue")
    return metrics_text(workspace)
