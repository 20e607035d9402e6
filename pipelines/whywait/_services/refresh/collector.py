"""The collector of whywait.toml: a new export for the present each time, and one a day for the history."""

import logging
import math
import os
import shutil
import signal
import threading
import time
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._services.collect import collect, collector_of
from whywait._services.refresh.inbox import deliver
from whywait._services.refresh.settings import Settings
from whywait._store.layout import Workspace, file_name
from whywait._store.privacy import make_private_folder
from whywait._systems.asking import export_days
from whywait_analytics.words import DAY

log = logging.getLogger("whywait")

# Each arrival in the inbox replays the whole history, and makes a dated report.
DELIVER_EVERY_S = DAY


def collected_cluster(settings: Settings) -> str | None:
    own = settings.collector
    return (own.cluster or settings.inbox.cluster or own.scheduler) if own else None


def latest_export(workspace: Workspace, cluster: str) -> Path | None:
    return max(_home(workspace, cluster).glob("[0-9]*"), default=None)


def collect_round(workspace: Workspace, scheduler: str, cluster: str, every_s: float, days: int) -> bool:
    """Gives whether the scheduler forgets. One that does is watched, until this process signals itself."""
    make_private_folder(workspace, home := _home(workspace, cluster))
    draft, watched, delivered = home / ".draft", home / ".watched", home / ".delivered"
    shutil.rmtree(draft, ignore_errors=True)
    if forgets := bool(collector_of(scheduler).watch):
        stop = threading.Timer(every_s, os.kill, (os.getpid(), signal.SIGTERM))
        if goes_on := any(watched.glob("[!.]*")):
            stop.start()
        try:
            collect(scheduler, watched, days, once=not goes_on)
        finally:
            stop.cancel()
        shutil.copytree(watched, draft, ignore=shutil.ignore_patterns(".*"))
    else:
        _export(scheduler, draft, days)
    export = draft.rename(home / str(time.time_ns()))
    for earlier in sorted(home.glob("[0-9]*"))[:-2]:  # A forecast may still be reading the one before.
        shutil.rmtree(earlier)
    since_s = time.time() - delivered.stat().st_mtime if delivered.exists() else None
    if since_s is None or since_s > DELIVER_EVERY_S - every_s:
        # Only the days since the last, or the history would hold each job once for every one of `days`.
        if since_s is not None and not forgets:
            _export(scheduler, export := draft, min(math.ceil(since_s / DAY) + 1, 9999))
        deliver(workspace, cluster, export)
        delivered.touch()
        shutil.rmtree(watched, ignore_errors=True)
    return forgets


def _export(scheduler: str, folder: Path, days: int) -> None:
    live = export_days(scheduler, folder, days)
    if not live.has_all_jobs:
        raise WhywaitError(
            "The scheduler hides other users' jobs from this account. Run whywait as an operator."
        )
    for note in live.notes:
        log.warning("%s", note)


def _home(workspace: Workspace, cluster: str) -> Path:
    return workspace.live / file_name(cluster)
