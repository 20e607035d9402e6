"""The collector of whywait.toml: a new export for the present each time, and one a day for the history."""

import os
import shutil
import signal
import threading
import time
from pathlib import Path

from whywait._services.collect import collect
from whywait._services.refresh.inbox import deliver
from whywait._services.refresh.settings import Settings
from whywait._store.layout import Workspace, file_name
from whywait._store.privacy import make_private_folder
from whywait._systems import systems

# Each arrival in the inbox replays the whole history, and makes a dated report.
DELIVER_EVERY_S = 86_400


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
    if forgets := any(name == scheduler and system.watch for name, system in systems()):
        stop = threading.Timer(every_s, os.kill, (os.getpid(), signal.SIGTERM))
        if goes_on := any(watched.glob("[!.]*")):
            stop.start()
        try:
            collect(scheduler, watched, days, once=not goes_on)
        finally:
            stop.cancel()
        shutil.copytree(watched, draft, ignore=shutil.ignore_patterns(".*"))
    else:
        collect(scheduler, draft, days)
    export = draft.rename(home / str(time.time_ns()))
    for earlier in sorted(home.glob("[0-9]*"))[:-2]:  # A forecast may still be reading the one before.
        shutil.rmtree(earlier)
    if not delivered.exists() or time.time() - delivered.stat().st_mtime > DELIVER_EVERY_S - every_s:
        deliver(workspace, cluster, export)
        delivered.touch()
        shutil.rmtree(watched, ignore_errors=True)
    return forgets


def _home(workspace: Workspace, cluster: str) -> Path:
    return workspace.live / file_name(cluster)
