"""What storing a trace must not do: take another source's name, or lose stored jobs."""

import polars as pl

from whywait._errors import WhywaitError
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.ingest.reading import NewTrace
from whywait._store.damage import find_damage
from whywait._store.entries import holds_same_trace
from whywait._store.keys import wrong_key
from whywait._store.layout import Workspace
from whywait._store.manifest import Manifest, StoredTrace
from whywait._store.parquet import read_table
from whywait._systems import system_of

COMPARED = ("job_id", "submit_s", "start_s")
MOVING_TIMES = ("timezone", "date_order", "repeated_hour", "columns", "sacct_columns")


def require_storable(workspace: Workspace, manifest: Manifest, new: NewTrace) -> None:
    require_free_name(workspace, manifest, new)
    stored = manifest.traces.get(new.trace.name)
    if stored and not new.force and new.source.kind == "path" and (lost := lost_jobs(workspace, stored, new)):
        raise WhywaitError(
            f"{new.source.location} now lacks {lost:,} of the {stored.tables['jobs'].rows:,} jobs of the "
            f"trace {stored.trace!r}, which is left as it was. Put the earlier export back beside the new "
            "one, keep both by giving the new one another --name, or accept the loss with: "
            f"{stored.rebuild_command} --replace"
        )


def require_free_name(workspace: Workspace, manifest: Manifest, new: NewTrace) -> None:
    """Refuse a name that another source holds, unless its jobs and cluster are the very same."""
    trace, source, names = new.trace, new.source, pseudonyms_in(new.trace)
    if not trace.name.strip() or not trace.name.isprintable():
        raise WhywaitError(f"{trace.name!r} cannot name a trace. Give it a printable name with --name.")
    for name in manifest.traces:
        if name != trace.name and name.casefold() == trace.name.casefold():
            raise WhywaitError(
                f"The workspace has a trace named {name!r}, and some disks cannot tell that from "
                f"{trace.name!r}. Choose another name with --name."
            )
    if new.force or not (stored := manifest.traces.get(trace.name)):
        return
    if stored.key_id and not (names and names.key_id == stored.key_id):
        raise wrong_key(workspace, stored)
    if stored.source.identity != source.identity and not holds_same_trace(workspace, stored, trace):
        raise WhywaitError(
            f"The trace {trace.name!r} already comes from {stored.source.location}. Give {source.location} "
            "another name with --name, or add --replace to put it in that trace's place."
        )


def lost_jobs(workspace: Workspace, stored: StoredTrace, new: NewTrace) -> int:
    """A job is known by its id where ids can be trusted, else by when it was submitted, else only counted."""
    trace, source = new.trace, new.source
    fewer = max(0, stored.tables["jobs"].rows - trace.jobs.height)
    if find_damage(workspace, stored):
        return fewer
    before, after = read_table(workspace, stored, "jobs", *COMPARED), trace.jobs.select(*COMPARED)
    if before.drop("start_s").equals(after.drop("start_s").head(before.height)):
        return 0
    times_moved = any(stored.source.options.get(name) != source.options.get(name) for name in MOVING_TIMES)
    names = pseudonyms_in(trace)
    if names and not stored.has_pseudonyms:
        before = before.with_columns(
            job_id=pl.Series([names.of("job_id", each) for each in before["job_id"]])
        )
    elif stored.key_id != (names.key_id if names else "") or stored.has_unkeyed_pseudonyms:
        return fewer if times_moved else _by_submission(before, after)
    # A spreadsheet saves the id 12 as 12.0.
    before, after = (jobs.with_columns(pl.col("job_id").str.strip_suffix(".0")) for jobs in (before, after))
    shared = before.join(after, "job_id")
    # Ids that are row numbers, or that began again, now stand for other jobs.
    if not times_moved and 2 * (shared["submit_s"] == shared["submit_s_right"]).sum() < shared.height:
        return _by_submission(before, after)
    missing = before.join(after, "job_id", "anti")
    is_lost = system_of(trace.format).lost_jobs
    return (is_lost(missing, before, after) if is_lost else missing).height


def _by_submission(before: pl.DataFrame, after: pl.DataFrame) -> int:
    numbered = [
        jobs.select("submit_s", nth=pl.int_range(pl.len()).over("submit_s")) for jobs in (before, after)
    ]
    return numbered[0].join(numbered[1], ["submit_s", "nth"], "anti").height
