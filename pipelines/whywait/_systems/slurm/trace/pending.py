"""Every job that was pending at the export. sacct lists none that has yet to become eligible."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._model.tables import conform
from whywait._model.trace import DEFAULT_TENANT, PENDING_JOBS, REQUEST
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.arrays import expand_arrays
from whywait._systems.slurm.trace.backlog import IS_LAST
from whywait._systems.slurm.trace.gpu_shares import count_shares_as_gpus
from whywait._systems.slurm.trace.heterogeneous import join_components
from whywait._systems.slurm.trace.holds import Job, hold_of
from whywait._systems.slurm.trace.inventory import Node
from whywait._systems.slurm.trace.jobs import requested_nodes
from whywait._systems.slurm.trace.queue import AS_SACCT
from whywait._systems.slurm.trace.records import read_records
from whywait._systems.slurm.trace.releases import MOST_PAIRS, Predecessor, references
from whywait._systems.slurm.trace.requests import with_requests
from whywait._systems.slurm.trace.runs import REQUEUE_WITHIN_S
from whywait_analytics.words import listing

_WAITING = ["PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"]
_PLAIN = pl.col("id").str.replace("#.*", "")
_ARRAY = pl.col("id").str.extract(r"^(\d+)_")
_IS_OPEN = pl.col("end").is_null()
_WAITS = _IS_OPEN & pl.col("start").is_null()
_AS_TEXT = pl.col(pl.Categorical).cast(pl.String)


def listed_as_pending(shown: pl.DataFrame, nodes: Sequence[Node], draft: Draft) -> pl.DataFrame:
    """As records like sacct's. `newest` is the last submission that the listing knows of."""
    jobs = shown.filter(pl.col("listed_state").is_in(_WAITING)).drop_nulls(["jobid", "listed_submit"])
    rows = jobs.with_row_index("line", 1).select(
        *("line", "jobid", "user", "reqtres", "reqnodes", "reqcpus", *AS_SACCT),
        submit=pl.col("listed_submit").cast(pl.String),
        state=pl.lit("PENDING"),
    )
    unsaid = Draft()  # Its notes would count jobs that the trace's history does not have.
    try:
        batches = read_records([rows], "scontrol show job, pending job", ReadOptions(), unsaid)
    except WhywaitError as error:
        draft.warn("pending jobs", f"Only the pending jobs that sacct lists are known. {error}")
        batches = []
    if not batches:
        return pl.DataFrame(schema={"partition": pl.String, "limit": pl.Int64})
    records = batches[0].with_columns(
        *jobs.select(pl.col("^--.*$").cast(pl.Categorical), "listed_priority"),
        eligible=jobs["listed_eligible"],
        reason=jobs["listed_reason"].fill_null("None"),
        attempt=pl.lit(0, pl.Int64),
    )
    records = count_shares_as_gpus(expand_arrays(records, draft), nodes, unsaid)
    records = records.with_columns(pl.col("gpus").fill_null(0))
    said = records.select("reason", "listed_priority", id=pl.col("id").str.replace(r"\+\d+", ""))
    records = join_components(records, unsaid).drop("reason", "listed_priority")
    records = records.join(said.unique("id", keep="first"), "id", maintain_order="left")
    return with_requests(records, unsaid).with_columns(newest=shown["listed_submit"].max())


def pending_jobs(
    runs: pl.DataFrame, barred: pl.DataFrame, waiting: pl.DataFrame, longest: pl.Expr, now: int, draft: Draft
) -> pl.DataFrame:
    """`waiting` is from the controller, which knows better than accounting why a job waits."""
    # Accounting keeps a reason long after it has ceased to apply.
    last = runs.filter(IS_LAST).with_columns(reason=pl.lit(None, pl.String), is_job=True)
    if len(waiting):
        last = last.filter(_IS_OPEN | _PLAIN.is_in(waiting["id"].implode()))
    else:
        last = last.filter(_IS_OPEN)
    barred = barred.filter(_IS_OPEN).with_columns(is_job=False)
    known = pl.concat([each.with_columns(_AS_TEXT) for each in (last, barred)], how="diagonal_relaxed")
    known = known.with_columns(listed_priority=pl.lit(None, pl.String))
    pending = known.filter(_WAITS)
    if len(waiting) and _is_current(waiting["newest"][0], known, now, draft):
        waiting = _matched(waiting.with_columns(_AS_TEXT), known)
        pending = pl.concat([waiting, pending.join(waiting, "id", "anti")], how="diagonal_relaxed")
    throttle = pl.col("--array").str.extract(r"%(\d{1,9})").cast(pl.Int64).replace(0, None)
    pending = _in_order(pending).with_columns(
        longest=longest,
        array_limit=pl.when(_ARRAY.is_not_null()).then(pl.coalesce(throttle, "array_limit")),
        tasks=pl.len().over(pl.coalesce(_ARRAY, "id")),
    )
    running = known.filter(_IS_OPEN, ~_WAITS)
    holds = _holds(pending, _in_order(running), now)
    rows = pending.with_columns(holds).with_columns(
        job_id="id",
        tenant=pl.col("account").fill_null(DEFAULT_TENANT),
        pool="partition",
        nodes=requested_nodes(),
        exclusive=pl.col("exclusive").fill_null(False),
        submit_s=pl.col("submit").clip(upper_bound=now),
        time_limit_s="limit",
        released_s=pl.coalesce("eligible", "submit"),
        array=pl.when(pl.col("array_limit").is_not_null()).then(_ARRAY),
    )
    request = (pl.when(~pl.col("is_job")).then(name).alias(name) for name in REQUEST if name in rows)
    return conform(rows.with_columns(request), PENDING_JOBS)


def _in_order(jobs: pl.DataFrame) -> pl.DataFrame:
    number, task = (pl.col("id").str.extract(p).cast(pl.Int64, strict=False) for p in (r"^(\d+)", r"_(\d+)"))
    return jobs.sort("submit", number, task, "id")


def _is_current(newest: int, known: pl.DataFrame, now: int, draft: Draft) -> bool:
    """A listing that lacks a job which has been there for a while is from an earlier export."""
    missed = known.filter(_IS_OPEN, pl.col("submit").is_between(newest + 1, now - REQUEUE_WITHIN_S))
    if len(missed):
        text = "The output of `scontrol show job` is older than sacct's, so its pending jobs are not read."
        draft.assume("pending jobs", text)
    return missed.is_empty()


def _matched(waiting: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Under the ids that the trace gives them, and without those that sacct saw start or leave."""
    uses = known.sort("submit").select(
        "attempt", "is_job", "array_limit", plain=_PLAIN, own="id", began="start", ended="end"
    )
    jobs = waiting.drop("attempt").join(
        uses.unique("plain", keep="last"), left_on="id", right_on="plain", how="left", maintain_order="left"
    )
    ended, submit = pl.col("ended"), pl.col("submit")
    # A requeue resets the time of submission to the end of the run before.
    moved_on = (pl.col("began") >= submit) | (pl.col("began").is_null() & (ended >= submit))
    is_new = (ended + REQUEUE_WITHIN_S < submit).fill_null(False)
    use = pl.col("own").str.extract(r"#(\d+)").cast(pl.Int64).fill_null(1) + 1
    return jobs.filter(~moved_on.fill_null(False)).with_columns(
        id=pl.when(is_new).then(pl.format("{}#{}", "id", use)).otherwise(pl.coalesce("own", "id")),
        is_job=pl.col("is_job").fill_null(False) & ~is_new,
        attempt=pl.when(is_new).then(0).otherwise(pl.col("attempt") + pl.col("began").is_not_null()),
    )


def _holds(pending: pl.DataFrame, running: pl.DataFrame, now: int) -> pl.DataFrame:
    unfinished: dict[Any, list[Predecessor]] = defaultdict(list)
    for job_id, start in (row for jobs in (running, pending) for row in jobs.select("id", "start").rows()):
        plain, this = job_id.partition("#")[0], Predecessor(job_id, start, None, True)
        for name in {plain, plain.partition("_")[0]}:
            unfinished[name].append(this)
    for job_id, user, name, start in running.select("id", "user", "name", "start").iter_rows():
        unfinished[user, name] = [Predecessor(job_id, start, None, True)]
    rows, shared = [], {}
    for job in pending.iter_rows(named=True):
        text = job["--dependency"] or ""
        # All the tasks of an array wait for the same jobs, but for these two kinds.
        if text not in shared or "aftercorr" in text or "singleton" in text:
            shared[text] = _awaited(job, unfinished)
        starts, ends = shared[text]
        words = " and ".join(
            f"job{'s' * (len(ids) > 1)} {listing(ids)} to {verb}"
            for ids, verb in ((starts, "start"), (ends, "end"))
            if ids
        )
        if "?" in text and words:
            words += ", or for another of its alternatives"
        hold, reason = hold_of(job, words, now)
        if (len(starts) + len(ends)) * job["tasks"] > MOST_PAIRS:  # The last stands for them all.
            starts, ends = starts[-1:], ends[-1:]
        awaited = ("|".join(ids) if ids and hold == "dependency" else None for ids in (starts, ends))
        rows.append((hold, reason, *awaited))
        unfinished[job["user"], job["name"]] = [Predecessor(job["id"], None, None, True)]
    schema = dict.fromkeys(("hold", "hold_reason", "after_start", "after_end"), pl.String)
    return pl.DataFrame(rows, schema, orient="row")


def _awaited(job: Job, unfinished: dict[Any, list[Predecessor]]) -> tuple[list[str], list[str]]:
    """The jobs that have yet to start, and to end. Of alternatives, the first stands for all."""
    text = (job["--dependency"] or "").partition("?")[0]
    named = references(text, job, unfinished) if text else []
    events = [(other, on_end) for others, on_end in named for other in others if other.id != job["id"]]
    return (
        [other.id for other, on_end in events if not on_end and other.start is None],
        [other.id for other, on_end in events if on_end],
    )
