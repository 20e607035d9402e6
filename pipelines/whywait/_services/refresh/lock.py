"""Refreshes take turns, and one that was cut short is finished by the next."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from whywait._errors import WhywaitError
from whywait._store.layout import Workspace

log = logging.getLogger("whywait")

# So that a refresh which dies each time, as for lack of memory, is not started again at every tick.
RETRY_AFTER_S = 120


class Turn:
    """A note on disk says that a refresh has begun, until it has ended well."""

    def __init__(self, workspace: Workspace) -> None:
        self.follows_unfinished = _note(workspace).exists()
        self.is_unfinished = False
        _note(workspace).write_bytes(b"")

    @contextmanager
    def owing(self) -> Iterator[None]:
        """Work that the next refresh owes if the machine fails it, as by a full disk. Bad input is final."""
        try:
            yield
        except Exception as error:
            self.is_unfinished |= not isinstance(error, WhywaitError)
            raise


@contextmanager
def turn(workspace: Workspace) -> Iterator[Turn]:
    if is_busy(workspace):
        log.info("Waiting for another refresh to end")
    with _lock(workspace):
        current = Turn(workspace)
        yield current
        if not current.is_unfinished:
            _note(workspace).unlink()


def is_busy(workspace: Workspace) -> bool:
    try:
        with _lock(workspace).acquire(blocking=False):
            return False
    except Timeout:
        return True


def abandoned_at(workspace: Workspace) -> float | None:
    """When a refresh began that did not end, once it is time to try again. Ask while none is running."""
    note = _note(workspace)
    began = note.stat().st_mtime if note.exists() else None
    return began if began and time.time() > began + RETRY_AFTER_S else None


def _lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.root / "data" / ".refresh-lock")


def _note(workspace: Workspace) -> Path:
    return workspace.root / "data" / ".refreshing.json"
