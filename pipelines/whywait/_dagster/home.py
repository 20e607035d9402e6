"""The workspace's Dagster home, which the command line and the UI share."""

import os
import re
import shutil
from importlib.resources import files
from pathlib import Path

import dagster as dg

from whywait._errors import WhywaitError
from whywait._workspace.layout import Workspace


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    # Dagster puts the path into SQLite addresses unescaped.
    if found := re.search(r"\?|%[0-9A-Fa-f]{2}", str(workspace.root)):
        raise WhywaitError(
            f"Dagster cannot work in {workspace.root}, whose path has {found[0]!r} in it. "
            "Rename that folder, or choose another workspace with -w."
        )
    with workspace.locked():
        if not workspace.dagster_home.exists():
            _create(workspace)
    return _load(workspace.dagster_home)


def _create(workspace: Workspace) -> None:
    # Built aside, since Dagster cannot open databases that a kill left half made.
    draft = workspace.dagster_home.with_name(".dagster-draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    (draft / "dagster.yaml").write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
    with _load(draft) as instance:
        instance.get_runs(limit=1)
        instance.get_dynamic_partitions("trace")
        instance.all_instigator_state()
    draft.rename(workspace.dagster_home)


def _load(home: Path) -> dg.DagsterInstance:
    # dagster.yaml names its folder through this variable, so that the workspace can be moved.
    os.environ["DAGSTER_HOME"] = str(home)
    return dg.DagsterInstance.from_config(str(home))
