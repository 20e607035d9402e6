"""What starts the job `refresh` while the daemon runs: the schedule, and the inbox's sensor."""

import hashlib

import dagster as dg

from whywait._dagster.refresh import refresh, refresh_config
from whywait._errors import WhywaitError
from whywait._unattended import inbox, turns
from whywait._unattended.settings import Schedule, chosen_policies, read_settings
from whywait._workspace.layout import Workspace
from whywait._workspace.work import Work


def scheduled_refresh(workspace: Workspace) -> dg.ScheduleDefinition:
    """Broken settings must not stop the definitions from loading. Each refresh then fails, and says why."""
    try:
        schedule = read_settings(workspace).schedule
        description = (
            "Writes a dated report for each trace. To change when, edit [schedule] in whywait.toml, "
            "then choose Reload on the Deployment page."
        )
    except WhywaitError as error:
        schedule, description = Schedule(), f"This is the default schedule, because of a fault in {error}"
    return dg.ScheduleDefinition(
        name="scheduled_refresh",
        job=refresh,
        run_config=refresh_config(only_new=False),
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        description=description,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


@dg.sensor(
    job=refresh,
    description="Starts a refresh once a file in data/inbox is completely written.",
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def watch_inbox(
    context: dg.SensorEvaluationContext, work: dg.ResourceParam[Work]
) -> dg.RunRequest | dg.SkipReason:
    news, status = _look(work.workspace)
    # The same news starts one run only, so a fault that lasts is one failure and not one for each tick.
    key = hashlib.sha256(ascii(news).encode()).hexdigest()[:12]
    if not news or key == context.cursor:
        return dg.SkipReason(status)
    context.update_cursor(key)
    return dg.RunRequest(run_config=refresh_config(only_new=True))


def _look(workspace: Workspace) -> tuple[object, str]:
    """What calls for a run, if anything, and what to say otherwise."""
    try:
        settings = read_settings(workspace)
        chosen_policies(workspace, settings)
    except WhywaitError as error:
        return (
            str(error),
            workspace.settings.stat().st_ctime,
        ), f"The inbox waits, because of a fault in {error}"
    if turns.is_busy(workspace):
        return None, "A refresh is running."
    if settled := inbox.settled(workspace, settings.inbox.settle_s):
        return settled, "A refresh has been started for the files in the inbox."
    if began := turns.abandoned_at(workspace):
        return began, "A refresh has been started to finish one that was cut short."
    if unsettled := inbox.settling_times(workspace, settings.inbox.settle_s):
        return None, f"Waiting until {inbox.printable(next(iter(unsettled)).name)} is completely written."
    held = [str(delivery) for delivery in inbox.taken(workspace)]
    note = f" Held until they can be added to a history: {', '.join(held[:8])}." if held else ""
    return None, f"Nothing new in {workspace.inbox}.{note}"
