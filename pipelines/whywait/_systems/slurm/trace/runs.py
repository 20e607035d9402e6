"""Telling jobs apart: requeues, and ids that came round again."""

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.repeats import is_repeated, same

# A requeue resets Submit to about the end of the run before. Slurm forgets a finished job in minutes.
REQUEUE_WITHIN_S = 600
_REQUEUED = ["REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT"]
OVERRUN_S = 86_400  # suspension and OverTimeLimit let a run last beyond its limit


def number_runs(records: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """Add `attempt`, and make `id` unique to a job. The runs of a job are neighbours, in order."""
    repeated = is_repeated(records["id"])
    single = records.filter(~repeated) if repeated.any() else records
    single = single.with_columns(attempt=pl.lit(0, pl.Int64))
    if not repeated.any():
        return single
    return pl.concat([single, _chain(records.filter(repeated).sort("id", "submit", "start"), draft)])


def _chain(records: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    earlier_end, start = pl.col("end").shift(), pl.col("start")
    follows = pl.col("state").shift().is_in(_REQUEUED) | (pl.col("submit") <= earlier_end + REQUEUE_WITHIN_S)
    # No export shows how an open run ended, so its name and its time limit have to tell.
    outlived = pl.col("submit") > (start + pl.col("limit")).shift() + OVERRUN_S
    may_follow = earlier_end.is_null() & ~outlived.fill_null(False) & ~_differs("name")
    continues = same("id", 1) & ~_differs("user") & (follows.fill_null(False) | may_follow)
    numbered = records.with_columns(job=(~continues).cum_sum()).with_columns(
        use=pl.col("job") - pl.col("job").first().over("id") + 1,
        submit=pl.col("submit").first().over("job"),
        resubmit=pl.col("submit"),
    )
    runs = numbered.filter(start.is_not_null() | ~same("job", -1))
    draft.assume_for(
        numbered.height - runs.height,
        "requeues",
        "Waits that ended in a requeue, with no run on record, left out",
    )
    draft.assume_for(
        runs.filter(pl.col("use") > 1)["job"].n_unique(),
        "job ids",
        "Jobs that reuse an earlier job's id, told apart as ID#2, ID#3 and so on",
    )
    # A run that an earlier export saw open was over by the time that the job was queued again.
    next_began = pl.when(same("job", -1)).then(pl.max_horizontal("resubmit", "start").shift(-1))
    next_queued = pl.when(same("job", -1)).then(pl.max_horizontal(pl.col("resubmit").shift(-1), start))
    return runs.with_columns(
        id=pl.when(pl.col("use") > 1).then(pl.format("{}#{}", "id", "use")).otherwise("id"),
        attempt=pl.int_range(pl.len()).over("job"),
        end=pl.min_horizontal(pl.coalesce("end", next_queued), next_began),
    ).drop("job", "use", "resubmit")


def _differs(column: str) -> pl.Expr:
    return (pl.col(column) != pl.col(column).shift()).fill_null(False)
