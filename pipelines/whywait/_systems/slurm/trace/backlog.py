"""Jobs that had not finished: those that a requeue put back, and the run time that they have left."""

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import mean_of_alike

# From the most alike to the least.
ALIKE = {
    "with the same user, name, GPUs and time limit": ("user", "name", "gpus", "limit"),
    "with the same user, GPUs and time limit": ("user", "gpus", "limit"),
    "with the same GPUs and time limit": ("gpus", "limit"),
    "with the same time limit": ("limit",),
    "with the same user and GPUs": ("user", "gpus"),
}
IS_LAST = (pl.col("attempt").shift(-1) == 0).fill_null(True)
_IS_REDONE = (pl.col("state") == "PREEMPTED") | ((pl.col("state") == "NODE_FAIL") & ~IS_LAST)
LOST = _IS_REDONE.fill_null(False) & pl.col("start").is_not_null()


def with_requeued(
    runs: pl.DataFrame, cancels: pl.Expr, hold_s: int, until_s: int, draft: Draft
) -> pl.DataFrame:
    """sacct shows no row for a requeued job until its hold is over, so give each a row that waits."""
    state, listed = pl.col("state").cast(pl.String), pl.col("listed_state")
    in_hold = (pl.col("end") + hold_s >= until_s) & ((state != "PREEMPTED") | ~cancels)
    is_back = state.str.contains("PREEMPTED|REQUEUE|NODE_FAIL") & pl.coalesce(
        listed.str.contains("PENDING|REQUEUE"), in_hold & (state != "NODE_FAIL")
    )
    runs = runs.with_row_index("row")
    back = runs.filter(IS_LAST, pl.col("start").is_not_null(), pl.col("end").is_not_null(), is_back)
    draft.assume_for(
        len(back), "requeues", "Jobs that were requeued and still held, which sacct does not list as pending"
    )
    waiting = back.with_columns(
        pl.col("attempt") + 1,
        *(pl.lit(None, runs.schema[name]).alias(name) for name in ("start", "end", "nodelist")),
        eligible=pl.coalesce("listed_eligible", pl.col("end") + hold_s),
        state=pl.lit("PENDING", runs.schema["state"]),
    )
    return (pl.concat([runs, waiting]).sort("row", "attempt") if len(back) else runs).drop("row")


def with_assumed_run_times(jobs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """`jobs` has a row for each. One that nothing would ever have made eligible stays out of replays."""
    ran, limit = pl.col("ran"), pl.col("limit")
    has_ended = pl.col("last_start").is_not_null() & pl.col("last_end").is_not_null() & ~pl.col("last_lost")
    mean, basis = mean_of_alike(pl.when(has_ended).then(ran), ALIKE)
    jobs = jobs.with_columns(mean=pl.min_horizontal(mean, limit), basis=basis)
    # It is known to run longer than it has in any one go.
    least = pl.max_horizontal(ran, "longest")
    is_longer = pl.col("basis").is_not_null() & (pl.col("mean") > least)
    beyond = (
        pl.when(limit.is_not_null()).then((least + limit) / 2).otherwise(pl.when(least > 0).then(2 * least))
    )
    total = pl.when(is_longer).then("mean").otherwise(beyond).round().cast(pl.Int64)
    words = (
        pl.when(limit.is_not_null())
        .then(pl.lit("halfway to its time limit"))
        .otherwise(pl.lit("as long again"))
    )
    is_open = ~has_ended & pl.coalesce("released", "eligible").is_not_null() & total.is_not_null()
    jobs = jobs.with_columns(
        assumed_s=pl.when(is_open).then((total - ran).clip(1)),
        assumed_from=pl.when(is_open).then(pl.when(is_longer).then("basis").otherwise(words)),
        withdrawn_s=pl.when(is_open & pl.col("last_start").is_null()).then("last_end"),
    )
    text = (
        "Jobs that had not finished, whose run times in replays are estimated from similar jobs "
        "(see assumed_s in the view `jobs`). Those cancelled while they waited leave when they did"
    )
    draft.assume_for(jobs["assumed_s"].count(), "run times", text)
    return jobs
