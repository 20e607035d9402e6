"""Refreshes take turns, and one that was cut short is finished by the next."""

import json
import logging
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.settings import validated
from whywait._workspace.layout import Workspace, replace_text
from whywait._workspace.manifest import read_manifest
from whywait._workspace.replays import find_policy

log = logging.getLogger("whywait")

# So that a refresh which dies each time, as for lack of memory, is not started again at every tick.
RETRY_AFTER_S = 120


class Turn:
    """Notes on disk which policies each trace has runs of, since a trace that grows drops its runs."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, note = workspace, _note(workspace)
        self.follows_unfinished = note.exists()
        self.is_unfinished = False
        self._policies: dict[str, dict[str, str]] = json.loads(note.read_bytes()) if note.exists() else {}
        for run in read_manifest(workspace).runs.values():
            self._policies.setdefault(run.trace, {})[run.policy] = run.settings
        with workspace.locked():
            replace_text(note, json.dumps(self._policies))

    @contextmanager
    def owing(self) -> Iterator[None]:
        """Work that the next refresh owes if the machine fails it, as by a full disk. Bad input is final."""
        try:
            yield
        except Exception as error:
            self.is_unfinished |= not isinstance(error, WhywaitError)
            raise

    def policies(self, trace: str) -> list[Policy]:
        """As they are defined today, or else as they were run: --set leaves no definition behind."""
        found = []
        for name, settings in self._policies.get(trace, {}).items():
            try:
                found.append(find_policy(self._workspace, name, trace=trace))
            except WhywaitError:
                found.append(validated(name, tomllib.loads(settings), f"The stored run {name} of {trace}"))
        return found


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
