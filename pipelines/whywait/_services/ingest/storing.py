"""Storing a trace that has been read, with all that must change along with it."""

import logging
from dataclasses import replace

from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.ingest.checks import require_storable
from whywait._services.ingest.pseudonymising import hide_names, purge_names
from whywait._services.ingest.reading import NewTrace, pseudonymous_copy, read_again
from whywait._services.monitoring.use import join_history
from whywait._services.report.pages import is_report_due, mark_pages, write_index
from whywait._services.report.traces import write_report
from whywait._services.run import recompute_runs
from whywait._services.sources import relatives
from whywait._store.entries import put_trace
from whywait._store.layout import Workspace
from whywait._store.manifest import USE, StoredTrace, editing, read_manifest
from whywait._store.ownership import require_own_outputs

log = logging.getLogger("whywait")


def ingest(workspace: Workspace, new: NewTrace | None) -> None:
    """Its own runs and report are left to the caller. With None, it only finishes a killed purge."""
    others = _store_with_others(workspace, new) if new else []
    purge_names(workspace)
    write_index(workspace, only_if_there=True)
    for other in others:
        _update_results(workspace, other.trace)


def update_trace(workspace: Workspace, trace: str) -> None:
    """Bring a trace up to date with its source, if that is still there, and its runs and pages with it."""
    require_own_outputs(workspace, [trace])
    ingest(workspace, read_again(workspace, trace))
    _update_results(workspace, trace)


def renamed_with(workspace: Workspace, new: NewTrace) -> list[StoredTrace]:
    """If this gives a stored trace pseudonyms, the windows and copies of its source, which get them too."""
    manifest = read_manifest(workspace)
    before = manifest.traces.get(new.trace.name)
    # Where it only gives the pseudonyms a key, nobody asked for a change, so others keep their real names.
    if not before or before.has_pseudonyms or not pseudonyms_in(new.trace) or new.source.window:
        return []
    return [
        each for each in relatives(workspace, manifest, before.source) if each != before and not each.key_id
    ]


def _store_with_others(workspace: Workspace, new: NewTrace) -> list[StoredTrace]:
    with workspace.locked():
        before, names = read_manifest(workspace).traces.get(new.trace.name), pseudonyms_in(new.trace)
        others = renamed_with(workspace, new)
        # They go first, so that after a kill the same command still finds its own trace to change.
        for other in others:
            assert names
            source = replace(other.source, options=other.source.options | {"pseudonyms": True})
            _store(workspace, NewTrace(pseudonymous_copy(workspace, other, names.key), source, force=True))
        _store(workspace, new)
    if names and not (before and before.key_id):
        _warn_of_real_names(workspace, new)
    return others


def _store(workspace: Workspace, new: NewTrace) -> None:
    """All of this is published in one step."""
    name, names = new.trace.name, pseudonyms_in(new.trace)
    with editing(workspace) as manifest:
        require_storable(workspace, manifest, new)
        before = manifest.traces.get(name)
        if put_trace(workspace, manifest, new.trace, new.source) and before:
            jobs = f"It had {before.tables['jobs'].rows:,} jobs, and has {new.trace.jobs.height:,}."
            log.info("%s has changed, and is replaced. %s", name, jobs)
            if names and names.key_id != before.key_id:
                hide_names(workspace, manifest, before, names)
            mark_pages(workspace, name)  # Before the change is published, so a kill leaves no page unmarked.
        if not manifest.measurements(name, USE):
            join_history(workspace, manifest, name)


def _update_results(workspace: Workspace, trace: str) -> None:
    if recompute_runs(workspace, trace) or is_report_due(workspace, trace):
        write_report(workspace, trace)


def _warn_of_real_names(workspace: Workspace, new: NewTrace) -> None:
    for other in relatives(workspace, read_manifest(workspace), new.source):
        if not other.has_pseudonyms:
            log.warning(
                "The trace %r is of the same source, and has real names. Replace them with: %s --pseudonyms",
                other.trace,
                other.rebuild_command,
            )
