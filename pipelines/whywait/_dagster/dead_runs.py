"""Ending the runs whose process has died. They would hold up the queue, and their backfills, for ever.

Dagster's own run monitoring cannot tell whether a local process lives.
"""

import time

import dagster as dg
import psutil
from filelock import FileLock

from whywait._dagster import internals
from whywait._dagster.resources import run_lock
from whywait._services.refresh.lock import is_held
from whywait._store.layout import Workspace

Status = dg.DagsterRunStatus
ACTIVE = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]

SILENCE_S = 20  # A run takes its lock just after its first event, and lets go just before its last.
START_TIMEOUT_S = 180  # as in Dagster's run monitoring


@dg.sensor(
    description="Marks a run as failed once its process is gone, so that the runs behind it can start.",
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def end_dead_runs(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SkipReason:
    instance, ended = context.instance, []
    for record in instance.get_run_records(dg.RunsFilter(statuses=ACTIVE)):
        run = record.dagster_run
        if internals.is_local(context, run, workspace.dagster_home) and _is_dead(instance, workspace, record):
            internals.fail_run(instance, run, "The run's process is gone: it was killed, or never started.")
            run_lock(workspace, run.run_id).unlink(missing_ok=True)
            ended.append(run.run_id[:8])
    return dg.SkipReason(f"Marked as failed: {', '.join(ended)}." if ended else "No run has died.")


def _is_dead(instance: dg.DagsterInstance, workspace: Workspace, record: dg.RunRecord) -> bool:
    """Either sign of life is enough. Another container's process is not seen, and older runs have no lock."""
    run_id = record.dagster_run.run_id
    pid, last_seen = internals.process_id(instance, run_id), internals.last_activity(instance, record)
    if time.time() - last_seen < (SILENCE_S if pid else START_TIMEOUT_S):
        return False
    return not (is_held(FileLock(run_lock(workspace, run_id))) or (pid and _has_lived_since(pid, last_seen)))


def _has_lived_since(pid: int, moment: float) -> bool:
    """A younger process has only inherited the id."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= moment
    except psutil.NoSuchProcess:
        return False
