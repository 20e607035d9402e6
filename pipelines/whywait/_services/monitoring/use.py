"""Joining readings to history: which allocated GPU time was idle, and whose it was."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from duckdb import DuckDBPyConnection

from whywait._model.trace import TRACE_TABLES
from whywait._services.monitoring.merging import node_batches, scan
from whywait._services.monitoring.statements import statement
from whywait._store import parquet
from whywait._store.damage import find_damage, table_path
from whywait._store.database import scratch_database
from whywait._store.layout import Workspace
from whywait._store.manifest import READINGS, USE, Manifest
from whywait._store.view_sql import parquet_rows

log = logging.getLogger("whywait")

IDLE_BELOW = 0.01


def join_history(workspace: Workspace, manifest: Manifest, name: str) -> None:
    """Bring the trace's use in the manifest up to date with its readings, if it has any."""
    trace, readings = manifest.trace(name), manifest.measurements.get((name, READINGS))
    if readings is None:
        return
    if damage := find_damage(workspace, readings):
        log.warning("%s", damage)
        return
    files = [table_path(workspace, readings, "readings")]
    batches = node_batches(scan(files)).group_by("batch", maintain_order=True)
    with _history(workspace, manifest, name) as con:
        con.execute(f"CREATE VIEW readings AS {parquet_rows(files)}")
        con.execute("SET VARIABLE last_s = ?", [trace.observed_until_s])
        con.execute("SET VARIABLE has_pseudonyms = ?", [bool(trace.key_id)])
        con.execute("SET VARIABLE idle_below = ?", [IDLE_BELOW])
        con.execute(statement("stays"))
        for _, batch in batches:
            con.execute("SET VARIABLE first_node = ?", [batch["node"].first()])
            con.execute("SET VARIABLE last_node = ?", [batch["node"].last()])
            con.execute(statement("use"))
        tables = {table: con.sql(statement(table)).pl() for table in ("job_use", "hourly_use")}
    manifest.measurements[name, USE] = parquet.write_measurements(workspace, name, USE, tables)


@contextmanager
def _history(workspace: Workspace, manifest: Manifest, name: str) -> Iterator[DuckDBPyConnection]:
    needed = {
        "jobs": pl.Schema(
            {key: TRACE_TABLES["jobs"][key] for key in ("job_id", "tenant", "gpus", "submit_s")}
        )
    }
    with scratch_database() as con:
        for table in ("jobs", "attempts", "placements", "nodes"):
            frame = parquet.read_table(workspace, manifest.trace(name), table, (TRACE_TABLES | needed)[table])
            con.register(table, frame.to_arrow())
        yield con
