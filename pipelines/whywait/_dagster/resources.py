"""What the assets, jobs and sensors are given: the workspace, and the command that started them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock

from whywait._services.commands import ToRun
from whywait._store.layout import Workspace


@dataclass(frozen=True)
class Command:
    """The defaults are those of the UI, which knows only names and has no terminal."""

    policies: ToRun = field(default_factory=dict)  # resolved already, for traces that are ingested already
    show: Callable[[object], None] = lambda result: None


def resources(workspace: Workspace, command: Command | None = None) -> dict[str, Any]:
    @dg.resource
    def holding_run_lock(context: dg.InitResourceContext) -> Iterator[Workspace]:
        if context.run is None:  # a sensor's tick
            yield workspace
            return
        path = run_lock(workspace, context.run.run_id)
        try:
            with FileLock(path):
                yield workspace
        finally:
            path.unlink(missing_ok=True)

    return {"workspace": holding_run_lock, "command": command or Command()}


def run_lock(workspace: Workspace, run_id: str) -> Path:
    """A run holds it for as long as it lasts, which tells `dead_runs` that it lives."""
    return workspace.data / f".run-{run_id}.lock"
