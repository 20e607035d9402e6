"""The workspace's objectives as rows for the views. A broken file must not stop a query or a run."""

import os
from collections.abc import Collection
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import read_manifest

Row = dict[str, object]

BAND = (0.65, 0.85)
DEFAULT: Row = {
    "position": 0,
    "objective": "allocation",
    "measure": "allocation",
    "description": f"{BAND[0]:.0%} to {BAND[1]:.0%} of GPU time should be allocated (the default objective)",
    "at_least": BAND[0],
    "at_most": BAND[1],
}


def objectives_file(workspace: Workspace) -> Path | None:
    """A link to nothing is a broken file, not an absent one."""
    path = workspace.root / "objectives.toml"
    return path if os.path.lexists(path) else None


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
    from whywait._monitoring.objectives import read_objectives, rows_of  # pydantic is slow to import

    try:
        return rows_of(read_objectives(path, path.name, read_manifest(workspace).traces), traces)
    except WhywaitError as error:
        broken = {"position": 0, "objective": path.name, "description": f"{path.name} should be readable"}
        return [broken | {"trace": trace, "problem": str(error)} for trace in traces]
