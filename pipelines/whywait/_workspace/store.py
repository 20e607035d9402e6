"""Putting traces and runs into the workspace, and getting them back."""

import logging
import shutil
from dataclasses import replace
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.run import Run
from whywait._model.study import Tables
from whywait._model.trace import TRACE_TABLES, Trace, Whole
from whywait._monitoring.use import join_history
from whywait._workspace import parquet
from whywait._workspace.damage import find_damage
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import USE, Manifest, Source, StoredRun, StoredStudy, StoredTrace, editing

log = logging.getLogger("whywait")

TRACE_FACTS = ("format", "origin", "credit", "calendar", "observed_until_s")
RUN_FACTS = ("trace", "policy", "basis", "summary", "oracle", "settings", "kernel_seconds")


def require_free_name(
    workspace: Workspace, manifest: Manifest, trace: Trace, source: Source, force: bool
) -> None:
    """Refuse a name that another source holds, unless its jobs and cluster are the very same."""
    if not trace.name.strip() or not trace.name.isprintable():
        raise WhywaitError(f"{trace.name!r} cannot name a trace. Give it a printable name with --name.")
    for name, stored in manifest.traces.items():
        if name != trace.name and name.casefold() == trace.name.casefold():
            raise WhywaitError(
                f"The workspace has a trace named {name!r}, and some disks cannot tell that from "
                f"{trace.name!r}. Choose another name with --name."
            )
        elsewhere = (stored.source.kind, stored.source.location) != (source.kind, source.location)
        elsewhere |= any(
            stored.source.window.get(k) != source.window.get(k) for k in ("since", "until", "warm")
        )
        if name == trace.name and elsewhere and not force and not _holds(workspace, stored, trace):
            raise WhywaitError(
                f"The trace {name!r} already comes from {stored.source.location}. Give {source.location} "
                "another name with --name, or add --replace to drop that trace and its runs."
            )


def put_trace(
    workspace: Workspace, trace: Trace, source: Source, force: bool = False, grown: bool = False
) -> StoredTrace:
    """Store a trace. If it is as before, its runs stand; if not, they go in the same step.

    Its measurements stay either way. `grown` says that a change is expected, and needs no warning.
    """
    with editing(workspace) as manifest:
        require_free_name(workspace, manifest, trace, source, force)
        before = manifest.traces.get(trace.name)
        if before and _holds(workspace, before, trace):
            stored = replace(before, source=source)
        else:
            folder, tables = parquet.write_trace(workspace, trace)
            stored = StoredTrace(
                trace.name, source=source, folder=folder, tables=tables, **_facts(trace, TRACE_FACTS)
            )
            if before and _fingerprint(before) != _fingerprint(stored):  # A repaired trace keeps its runs.
                _retire(workspace, manifest, before, grown)
        manifest.traces[trace.name] = stored
        if (trace.name, USE) not in manifest.measurements:
            join_history(workspace, manifest, trace.name)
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
    return stored


def put_study(workspace: Workspace, study: StoredStudy, tables: Tables, computed_from: StoredTrace) -> None:
    """Its folder and files are filled in here."""
    folder, files = parquet.write_study(workspace, study.trace, study.kind, study.name, tables)
    with editing(workspace) as manifest:
        _require_unchanged(workspace, manifest, computed_from, folder)
        stored = replace(study, folder=folder, tables=files, **extent(workspace, computed_from))
        manifest.studies[study.trace, study.kind, study.name] = stored


def _require_unchanged(workspace: Workspace, manifest: Manifest, trace: StoredTrace, written: str) -> None:
    if manifest.trace(trace.trace).folder != trace.folder:
        shutil.rmtree(workspace.parquet / written)
        raise WhywaitError(
            f"Another command changed the trace {trace.trace!r} during this replay. Run this one again."
        )


def extent(workspace: Workspace, stored: StoredTrace) -> dict[str, Any]:
    """The data that a study of this trace is made on."""
    if find_damage(workspace, stored):
        return {"jobs": stored.tables["jobs"].rows}
    submitted = parquet.read_table(workspace, stored, "jobs", pl.Schema({"submit_s": Whole}))["submit_s"]
    return {"jobs": len(submitted), "first_submit_s": submitted.min(), "last_submit_s": submitted.max()}


def _retire(workspace: Workspace, manifest: Manifest, before: StoredTrace, grown: bool) -> None:
    part = manifest.about(before.trace)
    policies = ", ".join(policy for _, policy in part.runs)
    dropped = f"; its runs are dropped with it ({policies})" if policies else ""
    if not grown:
        log.warning(
            "The stored trace %r differs from its source as read now, and is replaced%s.",
            before.trace,
            dropped,
        )
    manifest.drop(before)
    for key, study in part.studies.items():
        made_on = extent(workspace, before) if study.jobs is None else {}
        manifest.studies[key] = replace(study, outdated=True, **made_on)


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
