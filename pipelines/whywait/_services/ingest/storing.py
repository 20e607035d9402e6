"""Storing a trace that has been read, with all that must change along with it."""

import logging
from dataclasses import replace

from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.ingest.hiding import hide_names, purge_names
from whywait._services.ingest.reading import Reading, pseudonymous_copy
from whywait._services.monitoring.use import join_history
from whywait._services.report.pages import mark_pages
from whywait._services.sources import relatives
from whywait._store.entries import put_trace
from whywait._store.layout import Workspace
from whywait._store.manifest import USE, Manifest, StoredTrace, read_manifest

log = logging.getLogger("whywait")


def store_reading(workspace: Workspace, reading: Reading) -> list[str]:
    """Returns the other traces that changed: turning pseudonyms on does so for all of the same source."""
    with workspace.locked():
        name, names = reading.trace.name, pseudonyms_in(reading.trace)
        before = read_manifest(workspace).traces.get(name)
        others = followers(workspace, reading)
        # They go first, so that after a kill the same command still finds its own trace to change.
        for other in others:
            assert names
            source = replace(other.source, options=other.source.options | {"pseudonyms": True})
            _store(workspace, Reading(pseudonymous_copy(workspace, other, names.key), source, force=True))
        stored = _store(workspace, reading)
        if names and not (before and before.key_id):
            _warn_of_real_names(workspace, stored)
    return [other.trace for other in others]


def hides_names(workspace: Workspace, reading: Reading) -> bool:
    """Whether storing it gives a stored trace its pseudonyms."""
    before = read_manifest(workspace).traces.get(reading.trace.name)
    return bool(before and not before.key_id and pseudonyms_in(reading.trace))


def followers(workspace: Workspace, reading: Reading) -> list[StoredTrace]:
    """The windows and copies that get pseudonyms along with this trace."""
    manifest = read_manifest(workspace)
    if not hides_names(workspace, reading) or reading.source.window:
        return []
    before = manifest.trace(reading.trace.name)
    if before.has_unkeyed_pseudonyms:  # Nobody asked for this change, so others keep their real names.
        return []
    others = (other for other in relatives(workspace, manifest, before.source) if other != before)
    return [other for other in others if not other.key_id]


def _store(workspace: Workspace, reading: Reading) -> StoredTrace:
    name, names = reading.trace.name, pseudonyms_in(reading.trace)

    def on_change(manifest: Manifest, before: StoredTrace) -> None:
        jobs = before.tables["jobs"].rows, reading.trace.jobs.height
        log.info(
            "%s has changed, and is replaced. It had %s jobs, and has %s.", name, *map("{:,}".format, jobs)
        )
        if names and names.key_id != before.key_id:
            hide_names(workspace, manifest, before, names)
        mark_pages(workspace, name)  # Before the change is published, so that a kill leaves no page unmarked.

    def in_same_step(manifest: Manifest, before: StoredTrace | None) -> None:
        if before:
            on_change(manifest, before)
        if (name, USE) not in manifest.measurements:
            join_history(workspace, manifest, name)

    stored = put_trace(workspace, reading.trace, reading.source, reading.force, in_same_step)
    purge_names(workspace)
    return stored


def _warn_of_real_names(workspace: Workspace, stored: StoredTrace) -> None:
    for other in relatives(workspace, read_manifest(workspace), stored.source):
        if not other.source.options.get("pseudonyms"):
            log.warning(
                "The trace %r is of the same source, and has real names. Replace them with: %s --pseudonyms",
                other.trace,
                other.rebuild_command,
            )
