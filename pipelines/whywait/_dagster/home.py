"""The workspace's Dagster home, which the command line and the UI share."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
import yaml

from whywait._errors import WhywaitError
from whywait._store.atomic import write_whole
from whywait._store.layout import Workspace

SETTINGS = "dagster.yaml"


@contextmanager
def open_instance(workspace: Workspace) -> Iterator[dg.DagsterInstance]:
    # Dagster puts the path into SQLite addresses unescaped.
    if found := re.search(r"\?|%[0-9A-Fa-f]{2}", str(workspace.root)):
        raise WhywaitError(
            f"Dagster cannot work in {workspace.root}, whose path has {found[0]!r} in it. "
            "Rename that folder, or choose another workspace with -w."
        )
    home = workspace.dagster_home
    try:
        with workspace.locked():
            if not home.exists():
                _create(home)
            elif not (home / SETTINGS).exists():  # Dagster's own defaults turn telemetry on.
                _write_settings(home)
        with _load(home) as instance:
            yield instance
    except sqlalchemy.exc.DatabaseError as error:
        raise WhywaitError(
            f"Dagster's databases in {home} cannot be used ({error.orig}). Check the free "
            "space and the permissions, or delete that folder, which loses only Dagster's own history."
        ) from None


def _create(home: Path) -> None:
    # Built aside, since Dagster cannot open databases that a kill left half made.
    draft = home.with_name(".dagster-draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    _write_settings(draft)
    with _load(draft) as instance:
        instance.get_run_records(limit=1)
        instance.get_dynamic_partitions("trace")
    draft.rename(home)


def _write_settings(home: Path) -> None:
    write_whole(home / SETTINGS, files(__package__).joinpath(SETTINGS).read_bytes())


def _load(home: Path) -> dg.DagsterInstance:
    path = home / SETTINGS
    try:
        settings = _with_home(yaml.safe_load(path.read_bytes()) or {}, home)
        if not isinstance(settings, dict):
            raise yaml.YAMLError("It should hold keys and their values.")
        return dg.DagsterInstance.local_temp(str(home), overrides=settings)
    except (yaml.YAMLError, dg.DagsterInvalidConfigError) as error:
        raise WhywaitError(
            f"{path} cannot be used. Correct it, or delete it to get whywait's settings back. {error}"
        ) from None


def _with_home(value: Any, home: Path) -> Any:
    """The settings name their folder by DAGSTER_HOME, so that it can be moved. Only the UI sets that."""
    if value == {"env": "DAGSTER_HOME"}:
        return str(home)
    return {key: _with_home(each, home) for key, each in value.items()} if isinstance(value, dict) else value
