"""Folders of Parquet files, one file per table of the model. A folder is written once and never changed."""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from whywait._model.monitoring import READING_TABLES, USE_TABLES
from whywait._model.run import RUN_TABLES, Run
from whywait._model.study import ADVICE_TABLES, RUN_STUDY_TABLES, SWEEP_TABLES, Tables
from whywait._model.tables import conform
from whywait._model.trace import TRACE_TABLES, Text, Trace
from whywait._store.damage import describe_file, table_path
from whywait._store.layout import Workspace, file_name, flush_to_disk
from whywait._store.manifest import (
    ADVICE,
    READINGS,
    Entry,
    StoredFile,
    StoredMeasurements,
    StoredTrace,
)
from whywait._store.ownership import make_folder

Frames = Mapping[
    str, pl.DataFrame | pl.LazyFrame
]  # A lazy one is streamed, and must be in its schema already.


def write_trace(workspace: Workspace, trace: Trace) -> tuple[str, dict[str, StoredFile]]:
    return _write(workspace, "traces", {"trace": trace.name}, vars(trace), TRACE_TABLES)


def write_run(workspace: Workspace, run: Run, studies: Tables) -> tuple[str, dict[str, StoredFile]]:
    schemas = RUN_TABLES | {table: RUN_STUDY_TABLES[table] for table in studies}
    return _write(
        workspace, "runs", {"trace": run.trace, "policy": run.policy}, {**vars(run), **studies}, schemas
    )


def write_study(
    workspace: Workspace, trace: str, kind: str, name: str, tables: Tables
) -> tuple[str, dict[str, StoredFile]]:
    if kind == ADVICE:
        return _write(workspace, "studies", {"trace": trace}, tables, ADVICE_TABLES)
    return _write(workspace, "studies", {"trace": trace, "sweep": name}, tables, SWEEP_TABLES)


def write_measurements(workspace: Workspace, trace: str, kind: str, tables: Frames) -> StoredMeasurements:
    schemas = READING_TABLES if kind == READINGS else USE_TABLES
    return StoredMeasurements(
        trace, kind, *_write(workspace, "measurements", {"trace": trace}, tables, schemas)
    )


def read_table(workspace: Workspace, stored: Entry, table: str, schema: pl.Schema) -> pl.DataFrame:
    """Read the schema's columns. A table or column that the model gained since the write is empty or null."""
    if table not in stored.tables:
        return conform(None, schema)
    scan = pl.scan_parquet(table_path(workspace, stored, table), glob=False, hive_partitioning=False)
    present = [column for column in schema if column in scan.collect_schema()]
    return conform(scan.select(present or ["trace"]).collect(), schema)


def holds_same_tables(workspace: Workspace, stored: StoredTrace, trace: Trace) -> bool:
    """Compare a column at a time, so that a large trace is never in memory twice."""
    for table, schema in TRACE_TABLES.items():
        frame = conform(getattr(trace, table), schema)
        for column, dtype in schema.items():
            if not read_table(workspace, stored, table, pl.Schema({column: dtype})).equals(
                frame.select(column)
            ):
                return False
    return True


def _write(
    workspace: Workspace,
    kind: str,
    keys: dict[str, str],
    frames: Frames,
    schemas: Mapping[str, pl.Schema],
) -> tuple[str, dict[str, StoredFile]]:
    name = f"{kind}/{'.'.join(map(file_name, keys.values()))}.{secrets.token_hex(4)}"
    folder = workspace.parquet / name
    make_folder(workspace, folder, keys["trace"])
    labels = [pl.lit(value, Text).alias(key) for key, value in keys.items()]
    written = {}
    try:
        for table, schema in schemas.items():
            frame, path = frames[table], folder / f"{table}.parquet"
            rows = conform(frame, schema).lazy() if isinstance(frame, pl.DataFrame) else frame
            _write_file(path, rows.with_columns(labels).select(*keys, *schema))
            written[table] = describe_file(path, rows.select(pl.len()).collect().item())
    except BaseException:
        shutil.rmtree(folder)
        raise
    return name, written


def _write_file(path: Path, rows: pl.LazyFrame) -> None:
    with path.open("wb") as file:
        try:
            rows.sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # how polars reports a failed write of a page's header
            raise OSError(f"{path} cannot be written ({error})") from error
    flush_to_disk(path)
