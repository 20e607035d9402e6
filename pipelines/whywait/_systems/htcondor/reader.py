"""Telling HTCondor's files apart, and putting them together."""

import re

import polars as pl

from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.batch.edges import trim_end, trim_start
from whywait._systems.common.batch.files import sort_files
from whywait._systems.common.batch.history import add_history
from whywait._systems.common.batch.nodes import add_nodes
from whywait._systems.common.batch.runs import END, SLACK_S, as_runs
from whywait._systems.common.batch.site import add_site
from whywait._systems.common.draft import Draft
from whywait._systems.htcondor import jobs, pool
from whywait._systems.htcondor.releases import EVENT, with_releases

KINDS = {
    "events": EVENT,
    "slots": r'^[ \t]*TotalSlotCpus = |"TotalSlotCpus"\s*:',
    "jobs": r'^[ \t]*(?:ClusterId|QDate) = |"QDate"\s*:',
    "settings": r"(?i)^[ \t]*(?:GROUP_NAMES|GROUP_ACCEPT_SURPLUS|NEGOTIATOR_INTERVAL|SLOT_WEIGHT)[ \t]*=",
}
_QUEUE = re.compile("queue|condor_q")


def read(source: Source, options: ReadOptions) -> Draft:
    files, draft = sort_files(source, KINDS, ["jobs"], "the output of `condor_history -long`"), Draft()
    rows = pl.concat(
        [jobs.ROWS.to_frame(), *(part for file in files["jobs"] for part in jobs.rows_of(file, draft))]
    )
    # Only condor_q dates its ads. It prints nothing at all for an empty queue.
    now, last_end = rows.select(pl.col("now").max(), END.max()).row(0)
    empty = [file for file in files["other"] if not file.head.strip("[] \r\n") and _QUEUE.search(file.name)]
    has_queue = bool(empty) if now is None else now >= (last_end or 0) - SLACK_S
    if now is not None and not has_queue:
        draft.warn(
            "files",
            "The output of condor_q is older than the history, so it is left out. Export both at one time.",
        )
        rows, now = rows.filter(pl.col("now").is_null()), None
    for file in empty:
        file.used, file.is_whole, file.problem = True, True, ""
    since = rows.filter(pl.col("summed").is_null(), pl.col("state").is_not_null())["end"].min()
    runs = as_runs([with_releases(jobs.merged(rows, draft), files["events"])])
    del rows
    add_history(runs, draft, source.path, now)
    del runs
    trim_start(draft, since)  # type: ignore[arg-type]
    if not has_queue:
        trim_end(draft, "To keep it whole, add the output of `condor_q -allusers -long`.")
    nodes, given = pool.machines(files["slots"], draft), pool.settings(files["settings"])
    add_nodes(nodes, draft)
    draft.quotas = pool.group_quotas(given, nodes, draft)
    draft.assume(
        "requests",
        "Of a job's requirements, only its GPUs' DeviceName and memory are read. It may use any other slot.",
    )
    add_site(pool.site(given), draft)
    return draft
