"""The workspace's objectives as rows for the views. A broken file must not stop a query or a run."""

import os
from collections.abc import Collection
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._workspace.keys import pseudonyms_of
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
