"""One refresh runs at a time, and leaves a marker until it has ended well, so that the next can finish it."""

import time
from pathlib import Path

from filelock import FileLock, Timeout

from whywait._store.layout import Workspace

# So that a refresh which dies each time, as for lack of memory, is not started again at every tick.
RETRY_AFTER_S = 120


def refresh_lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.data / ".refresh-lock")


def unfinished_marker(workspace: Workspace) -> Path:
    return workspace.data / ".refreshing.json"


def is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True


def is_retry_due(workspace: Workspace) -> bool:
    """Whether a refresh did not end, and it is time to try again. Ask while none is running."""
    marker = unfinished_marker(workspace)
    return marker.exists() and time.time() > marker.stat().st_mtime + RETRY_AFTER_S
