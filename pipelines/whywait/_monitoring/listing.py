"""The workspace's objectives as rows for the views. A broken file must not stop a query or a run."""

from collections.abc import Collection
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._workspace.layout import Workspace

Row = dict[str, object]

BAND = (0.65, 0.85)
DEFAULT: Row = {
    "position": 0,
    "objective": "allocation",
    "measure": "allocation",
    "description": f"{BAND[0]:.0%} to {BAND[1]:.0%} of GPU time is allocated (the default objective)",
    "at_least": BAND[0],
    "at_most": BAND[1],
}


def objectives_file(workspace: Workspace) -> Path:
    return workspace.root / "objectives.toml"


def objectives_stamp(workspace: Workspace) -> bytes | str:
    """Changes whenever the rows may."""
    try:
        return objectives_file(workspace).read_bytes()
    except OSError as error:
        return f"{error} {objectives_file(workspace).is_symlink()}"


def objective_rows(workspace: Workspace, traces: Collection[str]) -> list[Row]:
    path = objectives_file(workspace)
    if not path.exists() and not path.is_symlink():
        return [DEFAULT | {"trace": trace} for trace in traces]
    from whywait._monitoring.objectives import read_objectives, rows_of  # pydantic is slow to import

    try:
        return rows_of(read_objectives(path, path.name), traces)
    except WhywaitError as error:
        broken = {"position": 0, "objective": path.name, "description": f"{path.name} can be read"}
        return [broken | {"trace": trace, "problem": str(error)} for trace in traces]
