"""Joining readings to history: which allocated GPU time was idle, and whose it was."""

import logging

from whywait._services.monitoring.merging import node_batches
from whywait._store.damage import find_damage, table_path
from whywait._store.database import parquet_rows, read_sql, scratch_database
from whywait._store.entries import put_measurements
from whywait._store.layout import Workspace
from whywait._store.manifest import READINGS, USE, Manifest
from whywait._store.parquet import read_table, scan

log = logging.getLogger("whywait")

IDLE_BELOW = 0.01
# The trace's tables that the SQL reads. Of the largest, only these columns are loaded.
HISTORY = {"jobs": ("job_id", "tenant", "gpus", "submit_s"), "attempts": (), "placements": (), "nodes": ()}


def join_history(workspace: Workspace, manifest: Manifest, name: str) -> None:
    """Bring the trace's use in the manifest up to date with its readings, if it has any."""
    trace, readings = manifest.trace(name), manifest.measurements(name, READINGS)
    if readings is None:
        return
    if damage := find_damage(workspace, readings):
        log.warning("%s", damage)
        return
    files = [table_path(workspace, readings, "readings")]
    batches = node_batches(scan(files)).group_by("batch", maintain_order=True)
    with scratch_database() as con:
        for table, columns in HISTORY.items():
            con.register(table, read_table(workspace, trace, table, *columns).to_arrow())
        con.execute(f"CREATE VIEW readings AS {parquet_rows(files)}")
        con.execute("SET VARIABLE last_s = ?", [trace.observed_until_s])
        con.execute("SET VARIABLE has_pseudonyms = ?", [bool(trace.key_id)])
        con.execute("SET VARIABLE idle_below = ?", [IDLE_BELOW])
        con.execute(read_sql(__package__, "allocations"))
        for _, batch in batches:
            con.execute("SET VARIABLE first_node = ?", [batch["node"].first()])
            con.execute("SET VARIABLE last_node = ?", [batch["node"].last()])
            con.execute(read_sql(__package__, "use"))
        tables = {table: con.sql(read_sql(__package__, table)).pl() for table in ("job_use", "hourly_use")}
    put_measurements(workspace, manifest, name, USE, tables)
