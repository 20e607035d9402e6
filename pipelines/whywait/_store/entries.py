"""Putting traces and runs into the workspace, and getting them back."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.run import Run
from whywait._model.study import Tables
from whywait._model.trace import TRACE_TABLES, Trace, Whole
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._store import parquet
from whywait._store.damage import find_damage
from whywait._store.keys import save_key, wrong_key
from whywait._store.layout import Workspace
from whywait._store.losses import lost_jobs
from whywait._store.manifest import (
    USE,
    Manifest,
    OwedRun,
    Source,
    StoredRun,
    StoredStudy,
    StoredTrace,
    editing,
)

# Given the manifest that is about to be published, and the trace's earlier version if it has changed.
InSameStep = Callable[[Manifest, StoredTrace | None], None]

TRACE_FACTS = ("format", "origin", "credit", "calendar", "observed_until_s")
RUN_FACTS = ("trace", "policy", "basis", "summary", "oracle", "settings", "kernel_seconds")


def require_storable(
    workspace: Workspace, manifest: Manifest, trace: Trace, source: Source, force: bool
) -> None:
    """Without `force`, refuse to put another source in a trace's place, or to lose any of its jobs."""
    require_free_name(workspace, manifest, trace, source, force)
    stored = manifest.traces.get(trace.name)
    if (
        stored
        and not force
        and source.kind == "path"
        and (lost := lost_jobs(workspace, stored, trace, source))
    ):
        raise WhywaitError(
            f"{source.location} now lacks {lost:,} of the {stored.tables['jobs'].rows:,} jobs of the trace "
            f"{trace.name!r}, which is left as it was. Put the earlier export back beside the new one, keep "
            "both by giving the new one another --name, or accept the loss with: "
            f"{stored.rebuild_command} --replace"
        )


def require_free_name(
    workspace: Workspace, manifest: Manifest, trace: Trace, source: Source, force: bool
) -> None:
    """Refuse a name that another source holds, unless its jobs and cluster are the very same."""
    if not trace.name.strip() or not trace.name.isprintable():
        raise WhywaitError(f"{trace.name!r} cannot name a trace. Give it a printable name with --name.")
    for name in manifest.traces:
        if name != trace.name and name.casefold() == trace.name.casefold():
            raise WhywaitError(
                f"The workspace has a trace named {name!r}, and some disks cannot tell that from "
                f"{trace.name!r}. Choose another name with --name."
            )
    if force or not (stored := manifest.traces.get(trace.name)):
        return
    if stored.key_id and stored.key_id != _key_id(trace):
        raise wrong_key(workspace, stored)
    if stored.source.identity != source.identity and not _holds(workspace, stored, trace):
        raise WhywaitError(
            f"The trace {trace.name!r} already comes from {stored.source.location}. Give {source.location} "
            "another name with --name, or add --replace to put it in that trace's place."
        )


def put_trace(
    workspace: Workspace,
    trace: Trace,
    source: Source,
    force: bool = False,
    in_same_step: InSameStep | None = None,
) -> StoredTrace:
    """Store a trace. If it has changed, its runs become owed and its studies outdated, in the same step."""
    with editing(workspace) as manifest:
        require_storable(workspace, manifest, trace, source, force)
        if names := pseudonyms_in(trace):
            save_key(workspace, names.key)
        before = manifest.traces.get(trace.name)
        if before and _holds(workspace, before, trace):
            stored = replace(before, source=source)
        else:
            folder, tables = parquet.write_trace(workspace, trace)
            facts: dict[str, Any] = _facts(trace, TRACE_FACTS) | {"key_id": _key_id(trace)}
            stored = StoredTrace(trace.name, source=source, folder=folder, tables=tables, **facts)
        manifest.traces[trace.name] = stored
        if before and _fingerprint(before) == _fingerprint(stored):  # A repaired trace keeps its runs.
            before = None
        if before:
            _retire(workspace, manifest, before)
        if in_same_step:
            in_same_step(manifest, before)
    return stored


def get_trace(workspace: Workspace, stored: StoredTrace) -> Trace:
    if damage := find_damage(workspace, stored):
        raise WhywaitError(damage)
    tables: dict[str, Any] = {
        table: parquet.read_table(workspace, stored, table, schema) for table, schema in TRACE_TABLES.items()
    }
    return Trace(stored.trace, **_facts(stored, TRACE_FACTS), **tables)


def put_run(
    workspace: Workspace,
    run: Run,
    computed_from: StoredTrace,
    seed: int,
    engine: str,
    studies: Tables | None = None,
) -> StoredRun:
    folder, tables = parquet.write_run(workspace, run, studies or {})
    stored = StoredRun(seed=seed, engine=engine, folder=folder, tables=tables, **_facts(run, RUN_FACTS))
    with editing(workspace) as manifest:
        _require_unchanged(workspace, manifest, computed_from, folder)
        manifest.runs[run.trace, run.policy] = stored
        manifest.owed.pop((run.trace, run.policy), None)
    return stored


def put_study(workspace: Workspace, study: StoredStudy, tables: Tables, computed_from: StoredTrace) -> None:
    """Its folder and files are filled in here."""
    folder, files = parquet.write_study(workspace, study.trace, study.kind, study.name, tables)
    with editing(workspace) as manifest:
        _require_unchanged(workspace, manifest, computed_from, folder)
        stored = replace(study, folder=folder, tables=files, **_extent(workspace, computed_from))
        manifest.studies[study.trace, study.kind, study.name] = stored


def _require_unchanged(workspace: Workspace, manifest: Manifest, trace: StoredTrace, written: str) -> None:
    if manifest.trace(trace.trace).folder != trace.folder:
        shutil.rmtree(workspace.parquet / written, ignore_errors=True)
        raise WhywaitError(
            f"Another command changed the trace {trace.trace!r} during this replay. Run this one again."
        )


def _extent(workspace: Workspace, stored: StoredTrace | StoredRun) -> dict[str, Any]:
    """The data that a study is made on."""
    table = "jobs" if isinstance(stored, StoredTrace) else "outcomes"
    submitted = parquet.read_table(workspace, stored, table, pl.Schema({"submit_s": Whole}))["submit_s"]
    return {"jobs": len(submitted), "first_submit_s": submitted.min(), "last_submit_s": submitted.max()}


def _retire(workspace: Workspace, manifest: Manifest, before: StoredTrace) -> None:
    name = before.trace
    # If the earlier version is damaged, its runs know its jobs. Failing those, it is being rebuilt as it was.
    witnesses: list[StoredTrace | StoredRun] = [before, *manifest.runs_of(name), manifest.trace(name)]
    for key, study in manifest.about(name).studies.items():
        if study.jobs is None:
            intact = next(each for each in witnesses if not find_damage(workspace, each))
            study = replace(study, **_extent(workspace, intact))
        manifest.studies[key] = replace(study, outdated=True)
    for run in manifest.runs_of(name):
        manifest.owed[name, run.policy] = OwedRun(name, run.policy, run.settings, run.seed)
        manifest.drop(run)
    manifest.measurements.pop((name, USE), None)


def _key_id(trace: Trace) -> str:
    return names.key_id if (names := pseudonyms_in(trace)) else ""


def _holds(workspace: Workspace, stored: StoredTrace, trace: Trace) -> bool:
    return (
        _facts(stored, TRACE_FACTS) == _facts(trace, TRACE_FACTS)
        and find_damage(workspace, stored) is None
        and parquet.holds_same_tables(workspace, stored, trace)
    )


def _fingerprint(stored: StoredTrace) -> object:
    files = {table: (file.size, file.crc32) for table, file in stored.tables.items()}
    return _facts(stored, TRACE_FACTS), files


def _facts(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
