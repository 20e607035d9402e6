"""All that whywait uses of Dagster beyond its public interface. pyproject.toml pins the minor version.

dagster.yaml also names two classes by their private modules, as Dagster's own documentation does.
"""

from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil

PID_VARIABLE = "WHYWAIT_UI_PID"  # Tells Dagster's processes which `whywait ui` started them.
RANGE_TAG = "dagster/asset_partition_range"
BACKFILL_TAG = "dagster/backfill"
SENSOR_TAG = "dagster/sensor_name"
ASSET_JOB_PREFIX = "__"
SERVICES = (["-m", "dagster_webserver"], ["-m", "dagster._daemon"])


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


def end_orphans(home: Path) -> None:
    """A killed UI leaves its web server on the port, and a daemon that fails every tick that it takes."""
    orphans = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[1:3] in SERVICES:
                variables, parent = process.environ(), str(process.ppid())
                if (
                    variables.get("DAGSTER_HOME") == str(home)
                    and variables.get(PID_VARIABLE, parent) != parent
                ):
                    process.kill()
                    orphans.append(process)
    psutil.wait_procs(orphans, timeout=10)
