"""The workspace's objectives as rows for the views. A broken file must not stop a query or a run."""

import os
from collections.abc import Collection
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._model.objectives import DEFAULT
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait_analytics.queries import Row


def objectives_file(workspace: Workspace) -> Path | None:
    """A link to nothing is a broken file, not an absent one."""
    return workspace.objectives if os.path.lexists(workspace.objectives) else None


def objectives_stamp(workspace: Workspace) -> bytes | str | None:
    """Changes whenever the file does."""
    try:
        return path.read_bytes() if (path := objectives_file(workspace)) else None
    except OSError as error:
        return str(error)


def objective_rows(workspace: Workspace, traces: Collection[str]) -> list[Row]:
    path = objectives_file(workspace)
    if path is None:
        return [DEFAULT | {"trace": trace} for trace in traces]
    from whywait._store.objectives_file import read_objectives, rows_of  # pydantic is slow to import

    stored, rows = read_manifest(workspace).traces, []
    for trace in traces:
        names = pseudonyms_of(workspace, stored[trace])
        try:
            rows += rows_of(read_objectives(path, path.name, stored), trace, names)
        except WhywaitError as error:
            broken = {"position": 0, "objective": path.name, "description": f"{path.name} should be readable"}
            problem = "`whywait check` gives the reason, which may hold names." if names else str(error)
            rows.append(broken | {"trace": trace, "problem": problem})
    return rows
