"""The workspace as DuckDB views: a snapshot of the manifest, with the analytics views on top."""

import glob
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from whywait._engine.version import engine_hash
from whywait._monitoring.listing import objective_rows
from whywait._workspace.damage import require_intact, table_path
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import Manifest, read_manifest
from whywait_analytics.views import create_views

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
STUDY_COLUMNS = {"trace": "VARCHAR", "kind": "VARCHAR", "name": "VARCHAR", "stale": "BOOLEAN"}


@contextmanager
def connect(
    workspace: Workspace, manifest: Manifest | None = None, analytics: bool = True
) -> Iterator[duckdb.DuckDBPyConnection]:
    """An in-memory connection to the workspace as it is now, or to part of its manifest.

    It has the schema `stored` and, unless `analytics` is false, the public views.
    """
    manifest = manifest or read_manifest(workspace)
    with naming_damage(workspace, manifest), scratch_database() as con:
        create_all_views(con, workspace, manifest, analytics)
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
            con.execute("SET enable_progress_bar = false")
            yield con


def create_all_views(
    con: duckdb.DuckDBPyConnection, workspace: Workspace, manifest: Manifest, analytics: bool = True
) -> None:
    engine, tables = engine_hash(), manifest.current_columns()
    traces = [vars(trace) for trace in manifest.traces.values()]
    runs = [vars(run) | {"stale": run.engine != engine} for run in manifest.runs.values()]
    studies = [vars(study) | {"stale": study.engine != engine} for study in manifest.studies.values()]
    con.execute("CREATE SCHEMA stored")
    _create_view(con, "studies", STUDY_COLUMNS, _rows(studies, STUDY_COLUMNS))
    _create_view(con, "traces", TRACE_COLUMNS, _rows(traces, TRACE_COLUMNS))
    _create_view(con, "runs", RUN_COLUMNS, _rows(runs, RUN_COLUMNS))
    if analytics:
        # Each view that is created opens every file beneath it, so the files are put in last.
        for table, columns in tables.items():
            _create_view(con, table, columns, None)
        create_views(con)
    for table, columns in tables.items():
        holders = [entry for entry in manifest.entries() if table in entry.tables]
        _create_view(
            con, table, columns, parquet_rows([table_path(workspace, entry, table) for entry in holders])
        )
    show_objectives(con, manifest, objective_rows(workspace, manifest.traces))


def show_objectives(
    con: duckdb.DuckDBPyConnection, manifest: Manifest, rows: Iterable[dict[str, object]]
) -> None:
    columns = manifest.current_columns()["objectives"]
    _create_view(con, "objectives", columns, _rows(rows, columns))


def literal(value: object) -> str:
    """A value as SQL text, since a view cannot hold parameters."""
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def _create_view(
    con: duckdb.DuckDBPyConnection, name: str, columns: dict[str, str], rows: str | None
) -> None:
    # The typed, empty first branch supplies any column that the model gained after the files were written.
    typed = ", ".join(f'NULL::{kind} AS "{column}"' for column, kind in columns.items())
    union = f"UNION ALL BY NAME {rows}" if rows else ""
    names = ", ".join(f'"{column}"' for column in columns)
    con.execute(
        f'CREATE OR REPLACE VIEW stored."{name}" AS SELECT {names} FROM (SELECT {typed} WHERE false {union})'
    )


def _rows(records: Iterable[dict[str, object]], columns: dict[str, str]) -> str | None:
    values = ", ".join(
        "(" + ", ".join(f"{literal(record.get(column))}::{kind}" for column, kind in columns.items()) + ")"
        for record in records
    )
    return f"FROM (VALUES {values}) AS records({', '.join(columns)})" if values else None


def parquet_rows(paths: Sequence[Path]) -> str | None:
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return (
        f"FROM read_parquet([{listed}], union_by_name = true, hive_partitioning = false)" if paths else None
    )
