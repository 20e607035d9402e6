"""Adding measurements to a trace, whole or not at all."""

import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from whywait._errors import WhywaitError
from whywait._services.monitoring.merging import merged
from whywait._services.monitoring.pseudonyms import hidden_notes
from whywait._services.monitoring.readers import read_files
from whywait._services.monitoring.readers.importing import Importer
from whywait._services.monitoring.readers.server import Server
from whywait._services.monitoring.text import describe_use
from whywait._services.monitoring.use import join_history
from whywait._services.report.pages import Report
from whywait._services.report.traces import write_report
from whywait._store.catalog import publish_catalog
from whywait._store.damage import find_damage, require_intact, table_path
from whywait._store.entries import put_measurements
from whywait._store.layout import Workspace
from whywait._store.manifest import READINGS, USE, Manifest, StoredMeasurements, editing, read_manifest
from whywait._store.ownership import require_own_outputs
from whywait._store.parquet import Frames, read_table, scan_table

# A server may not have the latest minutes yet.
SETTLING_S = 120


def measure(workspace: Workspace, trace: str, source: str | None, match: str, replace: bool) -> Report | str:
    """SOURCE is a Prometheus server, or a file, folder or archive. Says what was allocated but idle."""
    require_own_outputs(workspace, [trace])
    if source and "://" in source:
        server, importer = Server(source, match), _importer(workspace, trace, replace)
        _store(importer, server.readings(importer, importer.first_s, _now()), replace)
    elif match:
        raise WhywaitError("--match narrows what a server is asked for. Leave it out for a file.")
    elif source:
        importer = _importer(workspace, trace, replace)
        _store(importer, read_files(Path(source), importer), replace)
    elif not _rejoin(workspace, trace):
        return describe_use(workspace, trace)
    publish_catalog(workspace)
    said, has_runs = describe_use(workspace, trace), read_manifest(workspace).runs_of(trace)
    return Report(write_report(workspace, trace).path, said) if has_runs else said


def fetch_new(workspace: Workspace, trace: str, url: str, match: str = "") -> str:
    """Fetch what the server has measured since the last stored reading, and say so in a line."""
    server, importer = Server(url, match), _importer(workspace, trace)
    since = importer.first_s
    if stored := read_manifest(workspace).measurements(trace, READINGS):
        since = scan_table(workspace, stored, "readings").select(pl.max("until_s")).collect().item()
        if since > _now() - 2 * SETTLING_S:
            return f"{trace}: the measurements are up to date"
    _store(importer, server.readings(importer, since, _now()))
    return f"{trace}: {importer.summary}"


def _rejoin(workspace: Workspace, trace: str) -> bool:
    """Join the readings to history again if that result is lost or damaged. Says whether it was."""
    manifest = read_manifest(workspace).about(trace)
    if not _kept(workspace, manifest, trace):
        raise WhywaitError(f"The trace {trace!r} has no measurements. Give a SOURCE to read them from.")
    use = manifest.measurements(trace, USE)
    if use and not find_damage(workspace, use):
        return False
    with editing(workspace) as manifest:
        join_history(workspace, manifest, trace)
    return True


def _now() -> int:
    """Readings past the trace's end are kept too: the server may forget them before the trace has grown."""
    return int(time.time()) - SETTLING_S


def _importer(workspace: Workspace, name: str, replace: bool = False) -> Importer:
    manifest = read_manifest(workspace)
    trace = manifest.trace(name)
    require_intact(workspace, [trace])
    if not trace.tables["placements"].rows:
        raise WhywaitError(
            f"The trace {name!r} does not record on which nodes its jobs ran, so no measurement can be set "
            "against them. Ingest a source that does: sacct with NodeList, Kubernetes Pods, or an "
            "`allocations` table."
        )
    if not replace:
        _kept(workspace, manifest, name)
    return Importer(workspace, trace)


def _kept(workspace: Workspace, manifest: Manifest, trace: str) -> StoredMeasurements | None:
    stored = manifest.measurements(trace, READINGS)
    require_intact(workspace, [stored] if stored else [])
    return stored


def _store(importer: Importer, frames: Iterable[pl.DataFrame], replace: bool = False) -> None:
    workspace, name = importer.workspace, importer.trace.trace
    with tempfile.TemporaryDirectory(prefix="whywait-") as scratch:
        fresh: list[Path] = []
        for frame in frames:
            fresh.append(Path(scratch, f"fresh-{len(fresh)}"))
            importer.admit(frame).write_parquet(fresh[-1])
        importer.require_readings()
        with editing(workspace) as manifest:
            kept = None if replace else _kept(workspace, manifest, name)
            earlier = [table_path(workspace, kept, "readings")] if kept else []
            tables: Frames = {
                "readings": merged(earlier, fresh, Path(scratch)),
                "reading_notes": _notes(importer, kept),
            }
            put_measurements(workspace, manifest, name, READINGS, tables)
            join_history(workspace, manifest, name)


def _notes(importer: Importer, kept: StoredMeasurements | None) -> pl.DataFrame:
    """A source's notes take the place of those from its last import."""
    notes = pl.DataFrame({"subject": importer.source, "text": [importer.summary, *importer.notes()]})
    notes = hidden_notes(importer.names, notes) if importer.names else notes
    earlier = read_table(importer.workspace, kept, "reading_notes") if kept else notes
    return pl.concat([earlier.filter(pl.col("subject") != notes["subject"][0]), notes])
