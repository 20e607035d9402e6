"""Adding measurements to a trace, whole or not at all."""

import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from whywait._errors import WhywaitError
from whywait._model import monitoring as model
from whywait._model.tables import conform
from whywait._services.monitoring.merging import merged, scan
from whywait._services.monitoring.pseudonyms import hidden_notes
from whywait._services.monitoring.sources import read_files
from whywait._services.monitoring.sources.importing import Intake
from whywait._services.monitoring.sources.server import Server
from whywait._services.monitoring.use import join_history
from whywait._store import parquet
from whywait._store.damage import find_damage, table_path
from whywait._store.layout import Workspace
from whywait._store.manifest import READINGS, USE, Manifest, StoredMeasurements, editing, read_manifest

# A server may not have the latest minutes yet.
SETTLING_S = 120


def add_measurements(
    workspace: Workspace, trace: str, source: str, match: str = "", replace: bool = False
) -> Intake:
    """SOURCE is the address of a Prometheus server, or a file, folder or archive."""
    if "://" in source:
        server, intake = Server(source, match), _intake(workspace, trace, replace)
        return _store(intake, server.readings(intake, intake.first_s, _now()), replace)
    if match:
        raise WhywaitError("--match narrows what a server is asked for. Leave it out for a file.")
    intake = _intake(workspace, trace, replace)
    return _store(intake, read_files(Path(source), intake), replace)


def fetch_new(workspace: Workspace, trace: str, url: str, match: str = "") -> str:
    """Fetch what the server has measured since the last stored reading, and say so in a line."""
    server, intake = Server(url, match), _intake(workspace, trace)
    since = intake.first_s
    if stored := read_manifest(workspace).measurements.get((trace, READINGS)):
        since = scan([table_path(workspace, stored, "readings")]).select(pl.max("until_s")).collect().item()
        if since > _now() - 2 * SETTLING_S:
            return f"{trace}: the measurements are up to date"
    return f"{trace}: {_store(intake, server.readings(intake, since, _now())).summary}"


def rejoin(workspace: Workspace, trace: str) -> bool:
    """Join the readings to history again if that result is lost or damaged. Says whether it was."""
    manifest = read_manifest(workspace).about(trace)
    if not _kept(workspace, manifest, trace):
        raise WhywaitError(f"The trace {trace!r} has no measurements. Give a SOURCE to read them from.")
    use = manifest.measurements.get((trace, USE))
    if use and not find_damage(workspace, use):
        return False
    with editing(workspace) as manifest:
        join_history(workspace, manifest, trace)
    return True


def _now() -> int:
    """Readings past the trace's end are kept too: the server may forget them before the trace has grown."""
    return int(time.time()) - SETTLING_S


def _intake(workspace: Workspace, name: str, replace: bool = False) -> Intake:
    manifest = read_manifest(workspace)
    trace = manifest.trace(name)
    if damage := find_damage(workspace, trace):
        raise WhywaitError(damage)
    if not trace.tables["placements"].rows:
        raise WhywaitError(
            f"The trace {name!r} does not record on which nodes its jobs ran, so no measurement can be set "
            "against them. Ingest a source that does: sacct with NodeList, Kubernetes Pods, or an "
            "`allocations` table."
        )
    if not replace:
        _kept(workspace, manifest, name)
    return Intake(workspace, trace)


def _kept(workspace: Workspace, manifest: Manifest, trace: str) -> StoredMeasurements | None:
    stored = manifest.measurements.get((trace, READINGS))
    if stored and (damage := find_damage(workspace, stored)):
        raise WhywaitError(damage)
    return stored


def _store(intake: Intake, frames: Iterable[pl.DataFrame], replace: bool = False) -> Intake:
    workspace, name = intake.workspace, intake.trace.trace
    with tempfile.TemporaryDirectory(prefix="whywait-") as scratch:
        fresh: list[Path] = []
        for frame in frames:
            fresh.append(Path(scratch, f"fresh-{len(fresh)}"))
            intake.admit(frame).write_parquet(fresh[-1])
        intake.require_readings()
        with editing(workspace) as manifest:
            kept = None if replace else _kept(workspace, manifest, name)
            earlier = [table_path(workspace, kept, "readings")] if kept else []
            tables: parquet.Frames = {
                "readings": merged(earlier, fresh, Path(scratch)),
                "reading_notes": _notes(intake, kept),
            }
            manifest.measurements[name, READINGS] = parquet.write_measurements(
                workspace, name, READINGS, tables
            )
            join_history(workspace, manifest, name)
    return intake


def _notes(intake: Intake, kept: StoredMeasurements | None) -> pl.DataFrame:
    """A source's notes take the place of those from its last import."""
    schema = model.READING_TABLES["reading_notes"]
    earlier = (
        parquet.read_table(intake.workspace, kept, "reading_notes", schema) if kept else conform(None, schema)
    )
    notes = pl.DataFrame({"subject": intake.source, "text": [intake.summary, *intake.notes()]}, schema)
    notes = hidden_notes(intake.names, notes) if intake.names else notes
    return pl.concat([earlier.filter(pl.col("subject") != notes["subject"][0]), notes])
