"""Run times for jobs that a source shows starting, but not ending. Leaving them out would lower the load."""

from collections.abc import Mapping, Sequence

import polars as pl

from whywait._systems.common.draft import Draft

DURATION, ESTIMATE = pl.col("duration_s"), pl.col("duration_estimate")

# From the most alike to the least: the words for it, and the columns that must agree.
ALIKE: dict[str, tuple[str, ...]] = {
    "with the same user, state and GPUs": ("user", "state", "gpus"),
    "with the same user and state": ("user", "state"),
    "with the same state": ("state",),
    "with the same user and GPUs": ("user", "gpus"),
}


def mean_of_alike(known: pl.Expr, alike: Mapping[str, Sequence[str]]) -> tuple[pl.Expr, pl.Expr]:
    """For each job, the mean of the known run times of those most like it, and how that was found."""
    means = {
        words: pl.when(pl.all_horizontal(pl.col(keys).is_not_null())).then(known.mean().over(keys))
        for words, keys in alike.items()
    } | {"of the trace": known.mean()}
    basis = (
        pl.when(mean.is_not_null()).then(pl.lit(f"the mean of the ended jobs {words}"))
        for words, mean in means.items()
    )
    return pl.coalesce(means.values()), pl.coalesce(basis)


def estimate_run_times(
    draft: Draft,
    endless: pl.Expr,
    began: pl.Expr,
    last_seen: pl.Expr | None = None,
    alike: Mapping[str, Sequence[str]] = ALIKE,
) -> None:
    """Give each job that is `endless` the mean run time of the jobs most like it.

    A few long jobs hold most of the GPU time, so a median would restore only a small part of the load.
    """
    endless = endless.fill_null(False)
    if not draft.count(endless):
        return
    mean, basis = mean_of_alike(pl.when(~endless & (DURATION >= 0)).then(DURATION), alike)
    last_seen = began if last_seen is None else pl.max_horizontal(began, last_seen)
    # An estimate must not lengthen the trace.
    last_moment = pl.max_horizontal("submit_s", "end_s", last_seen).max()
    end = (began + mean.round().cast(pl.Int64)).clip(last_seen, last_moment)
    draft.jobs = draft.jobs.with_columns(
        end_s=pl.when(endless).then(end).otherwise("end_s"),
        duration_s=pl.when(endless).then(end - began).otherwise(DURATION),
        duration_estimate=pl.when(endless).then(basis),
        endless=endless,
    )
    draft.exclude(
        pl.col("endless") & ESTIMATE.is_null(),
        "its end is not recorded, and no job has one to estimate it by",
    )
    if estimated := draft.count(ESTIMATE.is_not_null()):
        gpu_s = pl.col("gpus") * DURATION.clip(0)
        share = draft.jobs.select(gpu_s.filter(ESTIMATE.is_not_null()).sum() / gpu_s.sum().clip(1)).item()
        draft.assume(
            "run times",
            f"Jobs that started but have no recorded end: {estimated:,}, with {share:.0%} of the GPU time. "
            "Their run times are estimated as the mean of the ended jobs most like them, in history as in "
            "replays. Each one's explanation says so.",
        )


def with_assumed_run_times(
    jobs: pl.DataFrame, draft: Draft, alike: Mapping[str, Sequence[str]]
) -> pl.DataFrame:
    """`jobs` has a row for each. One that nothing would ever have made eligible stays out of replays."""
    ran, limit = pl.col("ran"), pl.col("limit")
    has_ended = pl.col("last_start").is_not_null() & pl.col("last_end").is_not_null() & ~pl.col("last_lost")
    mean, basis = mean_of_alike(pl.when(has_ended).then(ran), alike)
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
        "Jobs that had not finished, whose run times in replays are estimated from similar jobs. "
        "Those cancelled while they waited leave when they did"
    )
    draft.assume_for(jobs["assumed_s"].count(), "run times", text)
    return jobs
