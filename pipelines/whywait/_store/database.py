"""The workspace as DuckDB views: a snapshot of the manifest, with the analytics views on top."""

import hashlib
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from whywait._store.damage import require_intact, table_path
from whywait._store.layout import Workspace
from whywait._store.manifest import Columns, Manifest, read_manifest
from whywait._store.objectives import objective_rows
from whywait._store.view_sql import listed_rows, literal, parquet_rows, stored_view
from whywait._version import engine_hash
from whywait_analytics.views import create_views, view_sources

TRACE_COLUMNS = {
    "trace": "VARCHAR",
    "format": "VARCHAR",
    "origin": "VARCHAR",
    "credit": "VARCHAR",
    "calendar": "BOOLEAN",
    "observed_until_s": "BIGINT",
}
RUN_COLUMNS = {
    "trace": "VARCHAR",
    "policy": "VARCHAR",
    "basis": "VARCHAR",
    "summary": "VARCHAR",
    "oracle": "BOOLEAN",
    "settings": "VARCHAR",
    "seed": "BIGINT",
    "kernel_seconds": "DOUBLE",
    "stale": "BOOLEAN",
}
STUDY_COLUMNS = {
    "trace": "VARCHAR",
    "kind": "VARCHAR",
    "name": "VARCHAR",
    "stale": "BOOLEAN",
    "outdated": "BOOLEAN",
    "jobs": "BIGINT",
    "first_submit_s": "BIGINT",
    "last_submit_s": "BIGINT",
}
LISTINGS = {"traces": TRACE_COLUMNS, "runs": RUN_COLUMNS, "studies": STUDY_COLUMNS}


@contextmanager
def connect(workspace: Workspace, manifest: Manifest | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private connection to the workspace as it is now, or to part of its manifest."""
    manifest = manifest or read_manifest(workspace)
    with (
        naming_damage(workspace, manifest),
        scratch_database(empty_catalog(manifest.current_columns())) as con,
    ):
        con.execute(filling(workspace, manifest))
        yield con


@contextmanager
def naming_damage(workspace: Workspace, manifest: Manifest) -> Iterator[None]:
    """Look the files over before reading them, and closely if DuckDB then fails."""
    require_intact(workspace, manifest, thorough=False)
    try:
        yield
    except duckdb.Error:
        require_intact(workspace, manifest)
        raise


@contextmanager
def scratch_database(content: bytes | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database, empty or with a file's content. It downloads nothing, and leaves nothing."""
    with tempfile.TemporaryDirectory(prefix="whywait-") as folder:
        copy = Path(folder, "whywait.duckdb")
        if content:
            copy.write_bytes(content)
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": folder}
        with duckdb.connect(copy if content else ":memory:", config=settings) as con:
            con.execute("SET enable_progress_bar = false; PRAGMA disable_checkpoint_on_shutdown")
            yield con


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """DuckDB's failure to write a database, as the OSError that any other file would give."""
    try:
        yield
    except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        reason = str(error).rpartition(": ")[2]
        raise OSError(f"{path} cannot be written ({reason})") from error


def empty_catalog(columns: Columns) -> bytes:
    """A database file with every view, and no rows.

    Binding the views takes most of a second, and is the same for any workspace. So the file is kept in the
    user's cache, behind its checksum.
    """
    from platformdirs import user_cache_path

    name = f"views-{views_hash(columns)}"
    with suppress(OSError, RuntimeError):  # A home that is read-only, or missing, only costs time.
        saved = (user_cache_path("whywait") / name).read_bytes()
        if saved[:32] == hashlib.sha256(saved[32:]).digest():
            return saved[32:]
    content = _bind_views(columns)
    with suppress(OSError, RuntimeError):
        kept = user_cache_path("whywait", ensure_exists=True) / name
        draft = kept.with_name(secrets.token_hex(8))
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(kept)
    return content


def views_hash(columns: Columns) -> str:
    sources = [
        repr((duckdb.__version__, LISTINGS, columns, stored_view("", {"": ""}, None))),
        *view_sources(),
    ]
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:16]


def filling(workspace: Workspace, manifest: Manifest) -> str:
    """The SQL that points an empty catalog at the manifest's rows and files."""
    engine = engine_hash()
    records = {
        "traces": [vars(trace) for trace in manifest.traces.values()],
        "runs": [vars(run) | {"stale": run.engine != engine} for run in manifest.runs.values()],
        "studies": [vars(study) | {"stale": study.engine != engine} for study in manifest.studies.values()],
    }
    views = [
        stored_view(name, columns, listed_rows(records[name], columns)) for name, columns in LISTINGS.items()
    ]
    for table, columns in manifest.current_columns().items():
        if paths := [
            table_path(workspace, entry, table) for entry in manifest.entries() if table in entry.tables
        ]:
            views.append(stored_view(table, columns, parquet_rows(paths)))
    views.append(objectives_view(manifest, objective_rows(workspace, manifest.traces)))
    return ";".join(["BEGIN", *views, "COMMIT"])


def objectives_view(manifest: Manifest, rows: Iterable[dict[str, object]]) -> str:
    columns = manifest.current_columns()["objectives"]
    return stored_view("objectives", columns, listed_rows(rows, columns))


def _bind_views(columns: Columns) -> bytes:
    with (
        tempfile.TemporaryDirectory(prefix="whywait-") as folder,
        writing(Path(folder)),
        scratch_database() as con,
    ):
        path = Path(folder, "whywait.duckdb")
        con.execute(f"ATTACH {literal(path)} AS whywait (STORAGE_VERSION 'v1.0.0'); USE whywait; BEGIN")
        con.execute("CREATE SCHEMA stored")
        for name, typed in (LISTINGS | columns).items():
            con.execute(stored_view(name, typed, None))
        create_views(con)
        con.execute("COMMIT; CHECKPOINT; USE memory; DETACH whywait")
        return path.read_bytes()
