"""Traces and runs in memory as the database that the analytics package reads."""

from collections.abc import Iterable, Mapping, Sequence

import duckdb
import polars as pl

from whywait._model.run import RUN_TABLES, Run
from whywait._model.trace import TRACE_TABLES, Trace
from whywait._workspace.database import RUN_COLUMNS, TRACE_COLUMNS
from whywait_analytics.views import create_views


def catalog(traces: Sequence[Trace], runs: Sequence[Run], seed: int = 0) -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(config={"autoinstall_known_extensions": False})
    con.execute("SET enable_progress_bar = false; CREATE SCHEMA stored")
    _store_rows(con, "traces", TRACE_COLUMNS, [vars(trace) | {"trace": trace.name} for trace in traces])
    _store_rows(con, "runs", RUN_COLUMNS, [vars(run) | {"seed": seed, "stale": False} for run in runs])
    for name, schema in TRACE_TABLES.items():
        store(con, name, schema, ["trace"], [(getattr(trace, name), trace.name) for trace in traces])
    for name, schema in RUN_TABLES.items():
        store(con, name, schema, ["trace", "policy"], [(getattr(r, name), r.trace, r.policy) for r in runs])
    create_views(con)
    return con


def store(
    con: duckdb.DuckDBPyConnection, name: str, schema: pl.Schema, keys: list[str], parts: Iterable[tuple]
) -> None:
    """Each part is a frame, then its value for each key."""
    con.register("part", pl.DataFrame(schema=dict.fromkeys(keys, pl.String) | dict(schema)))
    con.execute(f'CREATE TABLE IF NOT EXISTS stored."{name}" AS FROM part')
    for frame, *values in parts:
        con.register("part", frame.to_arrow())
        con.execute(f'INSERT INTO stored."{name}" SELECT {"?, " * len(keys)}* FROM part', values)
    con.unregister("part")


def _store_rows(
    con: duckdb.DuckDBPyConnection,
    name: str,
    columns: Mapping[str, str],
    rows: Iterable[Mapping[str, object]],
) -> None:
    con.execute(f"CREATE TABLE stored.{name} ({', '.join(map(' '.join, columns.items()))})")
    for row in rows:
        con.execute(f"INSERT INTO stored.{name} VALUES ({'?, ' * len(columns)})", [row[c] for c in columns])
