"""The same views as a workspace has, over traces and results that are held in memory."""

from collections.abc import Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from whywait._model.columns import sql_columns
from whywait._model.run import RUN_TABLES, Run
from whywait._model.study import Tables
from whywait._model.trace import TRACE_TABLES, Trace
from whywait._store.database import create_schema, open_database
from whywait._store.entries import RUN_FACTS, TRACE_FACTS, extent_of, pick


def catalog(traces: Sequence[Trace], runs: Sequence[Run], seed: int = 0) -> DuckDBPyConnection:
    con = open_database()
    create_schema(con, sql_columns(), "TABLE")
    for trace in traces:
        listing = pl.DataFrame([pick(trace, (*TRACE_FACTS, "checksum"))])
        store(con, pick(trace, TRACE_TABLES) | {"traces": listing}, trace=trace.name)
    for run in runs:
        listing = pl.DataFrame([pick(run, RUN_FACTS) | {"seed": seed, "stale": False}])
        store(con, pick(run, RUN_TABLES) | {"runs": listing}, trace=run.trace, policy=run.policy)
    return con


def store(con: DuckDBPyConnection, tables: Tables, **keys: str) -> None:
    """Put tables in under these keys, in place of whatever had them."""
    values, same = list(keys.values()), " AND ".join(f"{key} = ?" for key in keys)
    labels = "".join(f"? AS {key}, " for key in keys)
    for name, frame in tables.items():
        con.register("part", frame.to_arrow())
        con.execute(f'DELETE FROM stored."{name}" WHERE {same}', values)
        con.execute(f'INSERT INTO stored."{name}" BY NAME SELECT {labels}* FROM part', values)
        con.unregister("part")


def list_study(con: DuckDBPyConnection, trace: Trace, kind: str, name: str) -> None:
    listing = pl.DataFrame(
        [extent_of(trace.jobs) | {"stale": False, "outdated": False, "checksum": trace.checksum}]
    )
    store(con, {"studies": listing}, trace=trace.name, kind=kind, name=name)
