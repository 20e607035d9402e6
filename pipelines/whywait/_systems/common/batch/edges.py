"""A log gains a job when it ends. So it lacks those that ended before it began, and those that run on.

Where they are missing the cluster looks emptier than it was, and the jobs that waited for them would seem
to have waited for nothing. History is therefore kept to the time in which the log shows no sign of that.
"""

import polars as pl

from whywait._systems.common.draft import Draft
from whywait_analytics.words import count, moment

LONG_WAIT_S = 120  # longer than schedulers take to notice room
SEVERAL = 3  # One odd job proves nothing.
ID, ELIGIBLE, START, END = (pl.col(name) for name in ("job_id", "eligible_s", "start_s", "end_s"))


def trim_start(draft: Draft, since: int | None) -> None:
    """`since` is the log's first record. Jobs let in before then waited for others that it lacks."""
    if since is None:
        return
    let_in = draft.attempts.filter(since > START, START - ELIGIBLE > LONG_WAIT_S)["start_s"]
    early = pl.col("submit_s") < since
    if let_in.n_unique() < SEVERAL or 2 * draft.count(early) > len(draft.jobs):
        return
    draft.assume(
        "period",
        f"The log begins at {moment(since, True)}, and lacks the jobs that had ended by then. The "
        f"{draft.count(early):,} that were there count from then, and are left out of the figures on waits.",
    )
    # What was running arrives a second ahead of the rest.
    running = draft.attempts.filter(since > START)["job_id"].implode()
    arrival = since - ID.is_in(running).cast(pl.Int64)
    draft.jobs = draft.jobs.with_columns(
        carried=pl.when(early).then(True).otherwise("carried" if "carried" in draft.jobs else None),
        submit_s=pl.col("submit_s").clip(arrival),
    )
    draft.attempts = draft.attempts.with_columns(pl.col("eligible_s", "start_s", "end_s").clip(arrival))


def trim_end(draft: Draft, remedy: str) -> None:
    """`remedy` names the export that has the jobs which had not ended."""
    lacks = "The log has only jobs that ended, so the cluster looks emptier than it was"
    until = _complete_until(draft)
    if until is None:
        draft.assume("period", f"{lacks} at the end of the period. No waits show signs of that. {remedy}")
        return
    later = pl.col("submit_s") > until
    without = f", without the {count(lost, 'job')} submitted later" if (lost := draft.count(later)) else ""
    draft.warn(
        "period",
        f"{lacks} after {moment(until, True)}, while jobs waited. History ends there{without}. {remedy}",
    )
    draft.exclude(later, "it was submitted when the log no longer has all running jobs")
    attempts = draft.attempts.join(draft.jobs, "job_id", "semi", maintain_order="left")
    rest = (
        attempts.filter(until < END, START.is_not_null())
        .group_by("job_id")
        .agg(
            rest=pl.when(START.last() > until)
            .then(END.last() - START.last())
            .otherwise(END.last() - until)
            .clip(1)
        )
    )
    was_there = (pl.col("attempt") == 0) | (END.shift() <= until).fill_null(False)
    draft.attempts = attempts.filter(was_there).with_columns(
        *(pl.when(pl.col(name) <= until).then(name) for name in ("start_s", "end_s")),
        *((pl.col(name) & (until >= END)).fill_null(False) for name in ("preempted", "lost")),
    )
    rest_s = pl.col("rest")
    draft.jobs = (
        draft.jobs.join(rest, "job_id", "left", maintain_order="left")
        .with_columns(
            assumed_s=pl.coalesce(rest_s, "assumed_s"),
            assumed_from=pl.when(rest_s.is_null())
            .then("assumed_from")
            .otherwise(pl.lit("what it went on to run")),
        )
        .drop("rest")
    )
    draft.observed_until_s, draft.pending_jobs = until, draft.pending_jobs.clear()


def _complete_until(draft: Draft) -> int | None:
    """The last time that as much was in use as is usual while jobs wait. None if none waited after that.

    Jobs that are missing hold their GPUs to the end, so the load that the log shows does not recover.
    """
    rows = draft.attempts.select(ID, ELIGIBLE, START, END).join(draft.jobs.select(ID, "gpus"), "job_id")
    rows = rows.filter(pl.col("gpus") > 0).drop("job_id")
    ran = rows.filter(START <= END)
    waits = rows.select(since=ELIGIBLE + LONG_WAIT_S, until=pl.coalesce(START, END)).filter(
        pl.col("since") < pl.col("until")
    )
    if ran.is_empty() or waits.is_empty():
        return None
    size = (pl.col("gpus").clip(0, 1e9) * 1000).round().cast(pl.Int64)
    changes = [
        *(ran.select(at=at, load=sign * size, waiting=0) for at, sign in ((START, 1), (END, -1))),
        *(
            waits.select(at=at, load=pl.lit(0, pl.Int64), waiting=sign)
            for at, sign in (("since", 1), ("until", -1))
        ),
    ]
    at, load, is_queue = pl.col("at"), pl.col("load"), pl.col("waiting") > 0
    steps = (
        pl.concat(changes)
        .group_by("at")
        .sum()
        .sort("at")
        .with_columns(pl.col("load", "waiting").cum_sum(), until=at.shift(-1))
    )
    longest = (END - START).max()
    # Jobs are missing from no longer ago than jobs run, which time limits overstate. Half is always kept.
    earliest = ran.select(pl.max_horizontal(END.max() - longest, (START.min() + END.max()) // 2)).item()
    before = steps.filter(is_queue, at < earliest).sort("load")
    lasted = pl.col("until").clip(upper_bound=earliest) - at
    usual = (
        before.filter(2 * lasted.cum_sum() >= lasted.sum())["load"].first()
        if len(before)
        else steps["load"].max()
    )
    until = max(earliest, steps.filter(load >= usual).select(pl.col("until").fill_null(at).max()).item())
    # A queue that drains leaves its last jobs waiting for those that are still running.
    unseen = steps.filter(is_queue, pl.col("until") > until + LONG_WAIT_S)
    return until if len(unseen) else None
