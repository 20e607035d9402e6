"""Ending the runs whose process has died. They would hold up the queue, and their backfills, for ever.

Dagster's own run monitoring cannot tell whether a local process lives.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
import psutil
from filelock import FileLock, Timeout

from whywait._dagster import internals
from whywait._services.work import Work
from whywait._store.layout import Workspace

Status = dg.DagsterRunStatus
ACTIVE = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]

SILENCE_S = 20  # A run takes its lock just after its first event, and lets go just before its last.
START_TIMEOUT_S = 180  # as in Dagster's run monitoring


def work_resource(work: Work) -> dg.ResourceDefinition:
    """Gives a run its `work`, and holds the run's lock for as long as it lasts."""

    @dg.resource
    def locking(context: dg.InitResourceContext) -> Iterator[Work]:
        if context.run is None:  # a sensor's tick
            yield work
            return
        path = _lock_file(work.workspace, context.run.run_id)
        try:
            with FileLock(path):
                yield work
        finally:
            path.unlink(missing_ok=True)

    return locking


@dg.sensor(
    description="Marks a run as failed once its process is gone, so that the runs behind it can start.",
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def end_dead_runs(context: dg.SensorEvaluationContext, work: dg.ResourceParam[Work]) -> dg.SkipReason:
    instance, workspace, ended = context.instance, work.workspace, []
    for record in instance.get_run_records(dg.RunsFilter(statuses=ACTIVE)):
        run = record.dagster_run
        if internals.is_local(context, run, workspace.dagster_home) and _is_dead(instance, workspace, record):
            internals.fail_run(instance, run, "The run's process is gone: it was killed, or never started.")
            _lock_file(workspace, run.run_id).unlink(missing_ok=True)
            ended.append(run.run_id[:8])
    return dg.SkipReason(f"Marked as failed: {', '.join(ended)}." if ended else "No run has died.")


def _is_dead(instance: dg.DagsterInstance, workspace: Workspace, record: dg.RunRecord) -> bool:
    """Either sign of life is enough. Another container's process is not seen, and older runs have no lock."""
    run_id = record.dagster_run.run_id
    pid, last_seen = internals.process_id(instance, run_id), internals.last_activity(instance, record)
    if time.time() - last_seen < (SILENCE_S if pid else START_TIMEOUT_S):
        return False
    return not (_is_held(_lock_file(workspace, run_id)) or (pid and _has_lived_since(pid, last_seen)))


def _is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def _has_lived_since(pid: int, moment: float) -> bool:
    """A younger process has only inherited the id."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= moment
    except psutil.NoSuchProcess:
        return False


def _lock_file(workspace: Workspace, run_id: str) -> Path:
    return workspace.root / "data" / f".run-{run_id}.lock"
