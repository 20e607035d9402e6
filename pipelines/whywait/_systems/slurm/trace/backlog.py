"""Jobs that had not finished: those that a requeue put back, and the jobs that are most like them."""

import polars as pl

from whywait._systems.common.draft import Draft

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
    # While its nodes are being cleaned up, a listing does not yet show what becomes of a job.
    is_settled = pl.col("listed_state") != "COMPLETING"
    state, listed = pl.col("state").cast(pl.String), pl.when(is_settled).then("listed_state")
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
        eligible=pl.coalesce(pl.when(is_settled).then("listed_eligible"), pl.col("end") + hold_s),
        state=pl.lit("PENDING", runs.schema["state"]),
    )
    return (pl.concat([runs, waiting]).sort("row", "attempt") if len(back) else runs).drop("row")
