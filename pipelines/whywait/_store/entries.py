"""Putting traces, runs, studies and measurements into the workspace, and getting a trace back."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.run import RUN_TABLES, Run
from whywait._model.study import Tables
from whywait._model.tables import conform
from whywait._model.trace import TRACE_TABLES, Trace
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._store.damage import find_damage, require_intact
from whywait._store.keys import save_key
from whywait._store.layout import Workspace
from whywait._store.manifest import (
    SWEEP,
    USE,
    Manifest,
    PendingRun,
    Source,
    StoredMeasurements,
    StoredRun,
    StoredStudy,
    StoredTrace,
    editing,
)
from whywait._store.parquet import Frames, read_table, write_tables

# What the manifest holds of a trace and of a run. Their tables are in Parquet.
TRACE_FACTS = ("format", "origin", "credit", "calendar", "observed_until_s")
RUN_FACTS = ("basis", "summary", "oracle", "settings", "kernel_seconds")


def put_trace(workspace: Workspace, manifest: Manifest, trace: Trace, source: Source) -> bool:
    """Says whether that changed a stored trace, whose runs are then pending and whose studies outdated."""
    if names := pseudonyms_in(trace):
        save_key(workspace, names.key)
    before = manifest.traces.get(trace.name)
    if before and holds_same_trace(workspace, before, trace):
        manifest.put(replace(before, source=source, checksum=trace.checksum))
        return False
    written = write_tables(workspace, "traces", pick(trace, TRACE_TABLES), trace=trace.name)
    key_id = names.key_id if names else ""
    facts = pick(trace, (*TRACE_FACTS, "checksum"))
    stored = StoredTrace(trace.name, source=source, key_id=key_id, **written, **facts)
    manifest.put(stored)
    if not before or _fingerprint(before) == _fingerprint(stored):  # A repaired trace keeps its runs.
        return False
    _outdate_results(workspace, manifest, before)
    return True


def get_trace(workspace: Workspace, stored: StoredTrace) -> Trace:
    require_intact(workspace, [stored])
    tables: dict[str, Any] = {table: read_table(workspace, stored, table) for table in TRACE_TABLES}
    return Trace(stored.trace, checksum=stored.checksum, **pick(stored, TRACE_FACTS), **tables)


def holds_same_trace(workspace: Workspace, stored: StoredTrace, trace: Trace) -> bool:
    """Compare a column at a time, so that a large trace is never in memory twice."""
    if pick(stored, TRACE_FACTS) != pick(trace, TRACE_FACTS) or find_damage(workspace, stored):
        return False
    return all(
        read_table(workspace, stored, table, column.name).equals(column.to_frame())
        for table, schema in TRACE_TABLES.items()
        for column in conform(getattr(trace, table), schema)
    )


def put_run(
    workspace: Workspace, run: Run, studies: Tables, computed_from: StoredTrace, seed: int, engine: str
) -> StoredRun:
    frames = {**pick(run, RUN_TABLES), **studies}
    written = write_tables(workspace, "runs", frames, trace=run.trace, policy=run.policy)
    stored = StoredRun(run.trace, run.policy, seed=seed, engine=engine, **written, **pick(run, RUN_FACTS))
    _publish(workspace, stored, computed_from)
    return stored


def put_study(workspace: Workspace, study: StoredStudy, tables: Tables, computed_from: StoredTrace) -> None:
    """Its folder, files and extent are filled in here."""
    keys = {"sweep": study.name} if study.kind == SWEEP else {}
    extent = extent_of(read_table(workspace, computed_from, "jobs", "submit_s"))
    written = write_tables(workspace, "studies", tables, trace=study.trace, **keys)
    _publish(workspace, replace(study, checksum=computed_from.checksum, **written, **extent), computed_from)


def put_measurements(workspace: Workspace, manifest: Manifest, trace: str, kind: str, tables: Frames) -> None:
    written = write_tables(workspace, "measurements", tables, trace=trace)
    manifest.put(StoredMeasurements(trace, kind, **written))


def extent_of(jobs: pl.DataFrame) -> dict[str, Any]:
    """The data that a study is made on."""
    submitted = jobs["submit_s"]
    return {"jobs": len(submitted), "first_submit_s": submitted.min(), "last_submit_s": submitted.max()}


def pick(record: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _publish(workspace: Workspace, result: StoredRun | StoredStudy, computed_from: StoredTrace) -> None:
    with editing(workspace) as manifest:
        if manifest.trace(result.trace).folder != computed_from.folder:
            shutil.rmtree(workspace.parquet / result.folder, ignore_errors=True)
            raise WhywaitError(
                f"Another command changed the trace {result.trace!r} during this replay. Run this one again."
            )
        manifest.put(result)


def _outdate_results(workspace: Workspace, manifest: Manifest, before: StoredTrace) -> None:
    name, runs = before.trace, manifest.runs_of(before.trace)
    # If the earlier version is damaged, its runs know its jobs. Failing those, it is being rebuilt as it was.
    with_its_jobs: list[StoredTrace | StoredRun] = [before, *runs, manifest.trace(name)]
    for study in manifest.all(StoredStudy, name):
        if study.jobs is None:
            intact = next(each for each in with_its_jobs if not find_damage(workspace, each))
            table = "jobs" if isinstance(intact, StoredTrace) else "outcomes"
            study = replace(study, **extent_of(read_table(workspace, intact, table, "submit_s")))
        manifest.put(replace(study, outdated=True))
    for run in runs:
        manifest.put(PendingRun(name, run.policy, run.settings, run.seed))
    if use := manifest.measurements(name, USE):
        manifest.drop(use)


def _fingerprint(stored: StoredTrace) -> object:
    files = {table: (file.size, file.crc32) for table, file in stored.tables.items()}
    return pick(stored, TRACE_FACTS), files
