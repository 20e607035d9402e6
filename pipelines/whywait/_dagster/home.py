"""The workspace's Dagster home, which the command line and the UI share."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg
import sqlalchemy
from platformdirs import user_cache_path

from whywait._errors import WhywaitError
from whywait._workspace.layout import Workspace


@contextmanager
def open_instance(workspace: Workspace) -> Iterator[dg.DagsterInstance]:
    # Dagster puts the path into SQLite addresses unescaped.
    if found := re.search(r"\?|%[0-9A-Fa-f]{2}", str(workspace.root)):
        raise WhywaitError(
            f"Dagster cannot work in {workspace.root}, whose path has {found[0]!r} in it. "
            "Rename that folder, or choose another workspace with -w."
        )
    with workspace.locked():
        if not workspace.dagster_home.exists():
            _create(workspace.dagster_home)
    with _writing_quickly(workspace.dagster_home), _load(workspace.dagster_home) as instance:
        yield instance


def _create(home: Path) -> None:
    """Making Dagster's empty databases takes a second, so a copy of them is kept for the next workspace."""
    # Built aside, since Dagster cannot open databases that a kill left half made.
    draft, cached = home.with_name(".dagster-draft"), user_cache_path("whywait") / f"dagster-{dg.__version__}"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    (draft / "dagster.yaml").write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
    if cached.is_dir():
        shutil.copytree(cached, draft, dirs_exist_ok=True)
    else:
        with _load(draft) as instance:
            instance.get_runs(limit=1)
            instance.get_dynamic_partitions("trace")
            instance.all_instigator_state()
        with suppress(OSError):  # Another command was first, or there is no cache to write to.
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
                copy = shutil.copytree(draft, Path(folder, "home"), ignore=shutil.ignore_patterns("*.yaml"))
                Path(copy).rename(cached)
    draft.rename(home)


def _load(home: Path) -> dg.DagsterInstance:
    # dagster.yaml names its folder through this variable, so that the workspace can be moved.
    os.environ["DAGSTER_HOME"] = str(home)
    return dg.DagsterInstance.from_config(str(home))


@contextmanager
def _writing_quickly(home: Path) -> Iterator[None]:
    """Dagster connects anew for each statement, and SQLite would flush to the disk twice for each.

    An open connection keeps the write-ahead log from being folded in at every close. Without a flush at each
    commit, a power cut may lose the last events, but cannot damage the database.
    """

    def relax(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA synchronous = NORMAL")

    with ExitStack() as stack:
        for database in (*home.glob("event_log.db"), *home.glob("history/runs.db")):
            try:
                stack.enter_context(closing(sqlite3.connect(database, 60))).execute("PRAGMA schema_version")
            except sqlite3.DatabaseError as error:
                raise WhywaitError(
                    f"{database} cannot be used ({error}). Check its permissions, or delete {home}, "
                    "which loses only Dagster's own history."
                ) from None
        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", relax)
        stack.callback(sqlalchemy.event.remove, sqlalchemy.Engine, "connect", relax)
        yield
