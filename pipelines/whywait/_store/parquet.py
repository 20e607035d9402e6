"""Folders of Parquet files, one file per table of the model. A folder is written once and never changed."""

import secrets
import shutil
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import polars as pl

from whywait._model.forecast import FORECAST_TABLES
from whywait._model.monitoring import READING_TABLES, USE_TABLES
from whywait._model.run import RUN_TABLES
from whywait._model.study import ADVICE_TABLES, RUN_STUDY_TABLES, SWEEP_TABLES
from whywait._model.tables import conform
from whywait._model.trace import TRACE_TABLES, Text
from whywait._progress import each
from whywait._store.atomic import flush_to_disk
from whywait._store.damage import describe_file, table_path
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import Entry, StoredFile
from whywait._store.ownership import make_folder

SCHEMAS = ChainMap(
    TRACE_TABLES,
    RUN_TABLES,
    RUN_STUDY_TABLES,
    ADVICE_TABLES,
    SWEEP_TABLES,
    FORECAST_TABLES,
    READING_TABLES,
    USE_TABLES,
)

# By table. A lazy one is streamed, and must be in its schema already.
Frames = Mapping[str, pl.DataFrame | pl.LazyFrame]


class Written(TypedDict):
    folder: str
    tables: dict[str, StoredFile]


def write_tables(workspace: Workspace, parent: str, frames: Frames, **keys: str) -> Written:
    """Into a new folder in `parent`. The keys, `trace` first, name it and lead the columns of each table."""
    name = f"{parent}/{'.'.join(map(file_name, keys.values()))}.{secrets.token_hex(4)}"
    folder = workspace.parquet / name
    make_folder(workspace, folder, keys["trace"])
    labels = [pl.lit(value, Text).alias(key) for key, value in keys.items()]
    written = {}
    try:
        for table, frame in each("storing tables", frames.items()):
            schema, path = SCHEMAS[table], folder / f"{table}.parquet"
            rows = conform(frame, schema).lazy() if isinstance(frame, pl.DataFrame) else frame
            _write_file(path, rows.with_columns(labels).select(*keys, *schema))
            written[table] = describe_file(path, rows.select(pl.len()).collect().item())
    except BaseException:
        shutil.rmtree(folder)
        raise
    return {"folder": name, "tables": written}


def read_table(workspace: Workspace, stored: Entry, table: str, *columns: str) -> pl.DataFrame:
    """These columns, or all. A table or column that the model gained since the write is empty or null."""
    schema = pl.Schema({column: SCHEMAS[table][column] for column in columns or SCHEMAS[table]})
    if table not in stored.tables:
        return conform(None, schema)
    rows = scan_table(workspace, stored, table)
    present = [column for column in schema if column in rows.collect_schema()]
    if not columns:  # Most of a trace's columns are empty, and reading them would triple its memory.
        counts = rows.select(pl.col(present).count()).collect(engine="streaming")
        present = [column.name for column in counts if column.item()]
    return conform(rows.select(present or ["trace"]).collect(), schema)


def scan_table(workspace: Workspace, stored: Entry, table: str) -> pl.LazyFrame:
    return scan([table_path(workspace, stored, table)])


def scan(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def _write_file(path: Path, rows: pl.LazyFrame) -> None:
    with path.open("wb") as file:
        try:
            rows.sink_parquet(file)
        except pl.exceptions.ComputeError as error:  # how polars reports a failed write of a page's header
            raise OSError(f"{path} cannot be written ({error})") from error
    flush_to_disk(path)
