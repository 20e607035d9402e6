"""What starts the job `refresh` while the daemon runs: the schedule, and the inbox's sensor."""

import time
from collections.abc import Sequence
from itertools import takewhile

import dagster as dg

from whywait._dagster.internals import SENSOR_TAG
from whywait._dagster.refresh import refresh, refresh_config
from whywait._errors import WhywaitError
from whywait._files.file import printable
from whywait._services.refresh import inbox, lock
from whywait._services.refresh.settings import Schedule, chosen_policies, read_settings
from whywait._services.study_reuse import digest
from whywait._store.layout import Workspace
from whywait_analytics.words import duration

NEWS_TAG = "whywait/news"  # What a run of the sensor was started for.
# After each attempt at the same news. The last repeats, so a fault that lasts makes four runs a day.
RETRY_DELAYS_S = (30, 120, 600, 3600, 21_600)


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
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.RunRequest | dg.SkipReason:
    """It goes by its runs and not by a cursor, which would also count a run that never came to be."""
    own = dg.RunsFilter(tags={SENSOR_TAG: watch_inbox.name})
    latest = context.instance.get_run_records(own, limit=len(RETRY_DELAYS_S))
    try:
        settings = read_settings(workspace)
        chosen_policies(workspace, settings)
    except WhywaitError as error:
        fault = digest((str(error), workspace.settings.lstat().st_ctime))
        if _attempts(latest, fault):  # One failed run shows the fault, and only an edit can mend it.
            return dg.SkipReason(f"The inbox waits, because of a fault in {error}")
        return _request(fault)
    if lock.is_held(lock.refresh_lock(workspace)):
        return dg.SkipReason("A refresh is running.")
    if latest and not latest[0].dagster_run.is_finished:
        return dg.SkipReason(f"Waiting for run {latest[0].dagster_run.run_id[:8]} to start or end.")
    settled = inbox.settled(workspace, settings.inbox.settle_s)
    if not settled and not lock.is_retry_due(workspace):
        return dg.SkipReason(_idle_status(workspace, settings.inbox.settle_s))
    news = digest(settled)
    if attempts := _attempts(latest, news):
        due = (latest[0].end_time or 0) + RETRY_DELAYS_S[attempts - 1]
        if time.time() < due:
            return dg.SkipReason(
                f"Run {latest[0].dagster_run.run_id[:8]} did not finish the refresh, and its log says why. "
                f"The next attempt is in {duration(due - time.time())}. `whywait refresh` makes one now."
            )
    return _request(news)


def _request(news: str) -> dg.RunRequest:
    return dg.RunRequest(run_config=refresh_config(only_new=True), tags={NEWS_TAG: news})


def _attempts(latest: Sequence[dg.RunRecord], news: str) -> int:
    """How many runs in a row, back from the latest, were for this same news."""
    return len(list(takewhile(lambda record: record.dagster_run.tags.get(NEWS_TAG) == news, latest)))


def _idle_status(workspace: Workspace, settle_s: float) -> str:
    if unsettled := inbox.settling_times(workspace, settle_s):
        return f"Waiting until {printable(next(iter(unsettled)).name)} is completely written."
    held = [str(delivery) for delivery in inbox.taken(workspace)]
    note = f" Held until they can be added to a history: {', '.join(held[:8])}." if held else ""
    return f"Nothing new in {workspace.inbox}.{note}"
