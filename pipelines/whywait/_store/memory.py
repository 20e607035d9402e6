"""Traces and runs in memory as the database that the analytics package reads."""

from collections.abc import Iterable, Mapping, Sequence

import duckdb
import polars as pl

from whywait._model.columns import sql_columns
from whywait._model.run import RUN_TABLES, Run
from whywait._model.study import Tables
from whywait._model.trace import TRACE_TABLES, Trace
from whywait._store.database import RUN_COLUMNS, STUDY_COLUMNS, TRACE_COLUMNS
from whywait_analytics.views import create_views


def catalog(traces: Sequence[Trace], runs: Sequence[Run], seed: int = 0) -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(config={"autoinstall_known_extensions": False})
    con.execute("SET enable_progress_bar = false; CREATE SCHEMA stored")
    listings = {"traces": TRACE_COLUMNS, "runs": RUN_COLUMNS, "studies": STUDY_COLUMNS}
    for name, columns in (listings | sql_columns()).items():
        typed = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
        con.execute(f'CREATE TABLE stored."{name}" ({typed})')
    _insert(con, "traces", TRACE_COLUMNS, [vars(trace) | {"trace": trace.name} for trace in traces])
    _insert(con, "runs", RUN_COLUMNS, [vars(run) | {"seed": seed, "stale": False} for run in runs])
    for trace in traces:
        store(con, {name: getattr(trace, name) for name in TRACE_TABLES}, trace=trace.name)
    for run in runs:
        store(con, {name: getattr(run, name) for name in RUN_TABLES}, trace=run.trace, policy=run.policy)
    create_views(con)
    return con


def store(con: duckdb.DuckDBPyConnection, tables: Tables, **keys: str) -> None:
    """Put tables in under these keys, in place of whatever had them."""
    values, same = list(keys.values()), " AND ".join(f"{key} = ?" for key in keys)
    for name, frame in tables.items():
        con.register("part", frame.to_arrow())
        con.execute(f'DELETE FROM stored."{name}" WHERE {same}', values)
        con.execute(f'INSERT INTO stored."{name}" SELECT {"?, " * len(keys)}* FROM part', values)
        con.unregister("part")


def list_study(con: duckdb.DuckDBPyConnection, trace: Trace, kind: str, name: str) -> None:
    row = trace.jobs.select(
        stale=False,
        outdated=False,
        jobs=pl.len(),
        first_submit_s=pl.min("submit_s"),
        last_submit_s=pl.max("submit_s"),
    )
    store(con, {"studies": row}, trace=trace.name, kind=kind, name=name)


def _insert(
    con: duckdb.DuckDBPyConnection,
    name: str,
    columns: Mapping[str, str],
    rows: Iterable[Mapping[str, object]],
) -> None:
    for row in rows:
        con.execute(f"INSERT INTO stored.{name} VALUES ({'?, ' * len(columns)})", [row[c] for c in columns])
