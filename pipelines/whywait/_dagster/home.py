"""The workspace's Dagster home, which the command line and the UI share."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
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
    try:
        with _load(workspace.dagster_home) as instance, _writing_quickly(instance.event_log_storage):
            yield instance
    except sqlalchemy.exc.DatabaseError as error:
        raise WhywaitError(
            f"Dagster's databases in {workspace.dagster_home} cannot be used ({error.orig}). Check the free "
            "space and the permissions, or delete that folder, which loses only Dagster's own history."
        ) from None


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
def _writing_quickly(storage: object) -> Iterator[None]:
    """Give the event log one engine. Dagster makes one for each statement, and flushes twice for each.

    A power cut may now lose the last events, but with a write-ahead log it cannot damage the database.
    """
    if not isinstance(storage, ConsolidatedSqliteEventLogStorage):  # The user has chosen another.
        yield
        return
    engine = sqlalchemy.create_engine(f"sqlite:///{storage.get_db_path()}", connect_args={"timeout": 60})
    sqlalchemy.event.listen(engine, "connect", lambda new, _: new.execute("PRAGMA synchronous = NORMAL"))
    vars(storage).update(index_connection=engine.begin, run_connection=lambda run_id: engine.begin())
    try:
        yield
    finally:
        engine.dispose()
