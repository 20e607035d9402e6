"""All that whywait uses of Dagster beyond its public interface. pyproject.toml pins the minor version.

dagster.yaml also names two classes by their private modules, as Dagster's own documentation does.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

if TYPE_CHECKING:
    from starlette.types import ASGIApp

RANGE_TAG = "dagster/asset_partition_range"
BACKFILL_TAG = "dagster/backfill"
SENSOR_TAG = "dagster/sensor_name"
ASSET_JOB_PREFIX = "__"


def is_local(context: dg.SensorEvaluationContext, run: dg.DagsterRun, home: Path) -> bool:
    """Whether the run is a command's, or a child of the sensor's own code server.

    A deployment of the user's own may also hold other projects' runs, and runs on other machines.
    """
    instance, here = context.instance, context.code_location_origin
    if run.remote_job_origin is None:
        return Path(instance.root_directory).resolve() == home.resolve()
    return (
        isinstance(instance.run_launcher, dg.DefaultRunLauncher)
        and here is not None
        and run.remote_job_origin.location_name == here.location_name
    )


def process_id(instance: dg.DagsterInstance, run_id: str) -> int | None:
    starts = instance.all_logs(run_id, of_type=dg.DagsterEventType.RUN_START)
    return starts[-1].get_dagster_event().pid if starts else None


def last_activity(instance: dg.DagsterInstance, record: dg.RunRecord) -> float:
    latest = instance.get_records_for_run(record.dagster_run.run_id, limit=1, ascending=False).records
    return latest[0].timestamp if latest else record.create_timestamp.timestamp()


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


@contextmanager
def ui_and_daemon(instance: dg.DagsterInstance, path: str) -> Iterator[tuple["ASGIApp", Callable[[], None]]]:
    """Dagster's web app under this path, and a function that keeps it working if it is called now and then.

    Dagster's own commands would open a port with no login. Here both run in this process, and share one
    code server, which listens on a Unix socket and ends by itself if this process is killed.
    """
    from dagster._core.errors import DagsterUserCodeUnreachableError
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._core.workspace.load_target import ModuleTarget
    from dagster._daemon.controller import DagsterDaemonController, create_daemons_from_instance
    from dagster_webserver.app import create_app_from_workspace_process_context

    target = ModuleTarget("whywait.definitions", None, None, None)
    with ExitStack() as stack:
        context = WorkspaceProcessContext(instance, target, dg.__version__, code_server_log_level="WARNING")
        stack.enter_context(context)
        daemons = [stack.enter_context(daemon) for daemon in create_daemons_from_instance(instance)]
        controller = stack.enter_context(DagsterDaemonController(context, daemons))

        def tend() -> None:
            controller.check_daemon_threads()
            with suppress(DagsterUserCodeUnreachableError):
                for location in context.create_request_context().code_locations:
                    location.client.ping("")  # type: ignore[attr-defined]
                    return
            context.reload_workspace()  # The code server has died, as for lack of memory.

        yield create_app_from_workspace_process_context(context, path), tend
