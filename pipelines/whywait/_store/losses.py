"""Which stored jobs a new reading of a trace lacks."""

import polars as pl

from whywait._model.trace import JOBS, Trace
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._store.damage import find_damage
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, StoredTrace
from whywait._store.parquet import read_table
from whywait._systems import system_of

COMPARED = pl.Schema({column: JOBS[column] for column in ("job_id", "submit_s", "start_s")})
MOVING_TIMES = ("timezone", "date_order", "repeated_hour", "columns", "sacct_columns")


def lost_jobs(workspace: Workspace, stored: StoredTrace, trace: Trace, source: Source) -> int:
    """A job is known by its id where ids can be trusted, else by when it was submitted, else only counted."""
    fewer = max(0, stored.tables["jobs"].rows - trace.jobs.height)
    if find_damage(workspace, stored):
        return fewer
    before, after = read_table(workspace, stored, "jobs", COMPARED), trace.jobs.select(*COMPARED)
    if before.drop("start_s").equals(after.drop("start_s").head(before.height)):
        return 0
    times_moved = any(stored.source.options.get(name) != source.options.get(name) for name in MOVING_TIMES)
    names = pseudonyms_in(trace)
    if names and not stored.source.options.get("pseudonyms"):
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
