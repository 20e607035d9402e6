"""Telling the files of PBS and Torque apart, and putting them together."""

import polars as pl

from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.batch.edges import trim_end, trim_start
from whywait._systems.common.batch.files import sort_files
from whywait._systems.common.batch.history import add_history
from whywait._systems.common.batch.limits import Limits
from whywait._systems.common.batch.nodes import add_nodes
from whywait._systems.common.batch.runs import END, SLACK_S, START, as_runs, with_listing
from whywait._systems.common.batch.site import add_site
from whywait._systems.common.draft import Draft
from whywait._systems.common.translation import Translation
from whywait._systems.pbs import accounting, queue, server

KINDS = {
    "accounting": accounting.RECORD,
    "nodes": r'"pbs_server"\s*:[^{]*"nodes"\s*:|^\S+ *\n(?: +\S.*\n){0,3}? +(?:Mom|ntype|np) = ',
    "qstat": r'"pbs_server"\s*:',
    "server": r"^[ \t]*set (?:server|queue \S+) \S+ \+?= ",
}
OF_JOBS = ("accounting", "qstat")


def read(source: Source, options: ReadOptions) -> Draft:
    files, draft = sort_files(source, KINDS, OF_JOBS, "the logs in PBS_HOME/server_priv/accounting"), Draft()
    log = accounting.read_logs(files["accounting"], draft)
    runs, since, now, has_all = log.runs, log.since, log.until, log.has_starts
    del log
    for file in files["qstat"][-1:]:
        listed, listed_at = queue.listed(file, options, draft)
        if listed_at and now and listed_at < now - SLACK_S:
            draft.warn(
                "files", f"{file.name} is older than the logs, so it is left out. Export both at one time."
            )
            continue
        runs, is_current = with_listing(_still_there(runs, listed, now, draft), listed, draft)
        since, now, has_all = since or listed["end"].min(), listed_at or now, has_all or is_current  # type: ignore[assignment]

    given = server.settings(files["server"])
    limits = Limits(runs, draft)
    server.add_limits(given, limits)
    limits.finish()
    queues = sorted({owner.qos for owner in limits.owners if owner.qos})
    add_history(_with_queues(runs, given), draft, source.path, now)
    del runs
    trim_start(draft, since)
    if not has_all:
        trim_end(
            draft,
            f"To keep it whole, give the logs with their S records, or add the output of `{queue.COMMAND}`.",
        )
    add_nodes(server.nodes(files["nodes"], queues), draft)
    site = Translation("pbs", "pbs", "PBS")
    if draft.jobs["priority"].count():
        site.models.append("The queues' priorities")
    add_site(site, draft)
    return draft


def _still_there(runs: pl.DataFrame, listed: pl.DataFrame, until: int | None, draft: Draft) -> pl.DataFrame:
    """A job that the logs leave open and qstat does not show ended in between."""
    if runs.is_empty():
        return runs
    closed = runs.filter(END.is_not_null(), ~pl.col("again"))
    lost = (
        runs.filter(END.is_null()).join(closed, ["job_id", "submit"], "anti").join(listed, "job_id", "anti")
    )
    lost = lost.join(runs.filter(END.is_not_null()), ["job_id", "start"], "anti")
    text = (
        "Jobs that the logs leave waiting or running and qstat does not show, ended at the logs' last record"
    )
    draft.assume_for(lost["job_id"].n_unique(), "run times", text)
    return pl.concat(
        [runs, lost.with_columns(end=pl.max_horizontal(pl.lit(until, pl.Int64), "submit", START))]
    )


def _with_queues(runs: pl.DataFrame, given: server.Settings) -> pl.DataFrame:
    name = pl.col("qos").cast(pl.String)
    priorities = {
        queue: values["Priority"] for queue, values in given.items() if queue and "Priority" in values
    }
    runs = runs.with_columns(
        priority=name.replace_strict(priorities, default=None, return_dtype=pl.String).cast(
            pl.Int32, strict=False
        )
    )
    if traits := server.queue_traits(given):
        added = name.replace_strict(traits, default=None, return_dtype=pl.String)
        both = pl.concat_str(pl.col("constraint").cast(pl.String), added, separator="&", ignore_nulls=True)
        runs = runs.with_columns(constraint=both.replace("", None))
    return as_runs([runs])
