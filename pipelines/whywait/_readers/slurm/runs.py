"""Telling jobs apart: repeats from overlapping exports, requeues, and ids that came round again."""

import polars as pl

from whywait._readers.slurm.notes import Notes

# A requeue resets Submit to about the end of the run before. Slurm forgets a finished job in minutes.
REQUEUE_WITHIN_S = 600


def number_runs(records: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    """Add `attempt`, and make `id` unique to a job. The runs of a job are neighbours, in order."""
    repeated = records["id"].is_duplicated()
    single = records.filter(~repeated) if repeated.any() else records
    single = single.with_columns(attempt=pl.lit(0, pl.Int64))
    if not repeated.any():
        return single
    return pl.concat([single, _chain(_without_repeats(records.filter(repeated), notes), notes)])


def _without_repeats(records: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    """Of the rows for one run, keep the one that knows most, and of equals the first."""
    labels = pl.sum_horizontal(pl.col("name", "user", "account", "partition", "qos").is_not_null())
    knowledge = ("start", pl.col("end").is_not_null(), "seen", "eligible", labels)
    ordered = records.reverse().sort("id", "submit", *knowledge, maintain_order=True)
    same_start = pl.col("start").is_null() | _same("start", -1)
    kept = ordered.filter(~(_same("id", -1) & _same("submit", -1) & same_start))
    notes.count(records.height - kept.height, "rows", "Rows that repeat a job, merged into its latest state")
    return kept


def _chain(records: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    earlier_end, start = pl.col("end").shift(), pl.col("start")
    follows = (pl.col("state").shift() == "REQUEUED") | (pl.col("submit") <= earlier_end + REQUEUE_WITHIN_S)
    same_user = _same("user", 1) | pl.col("user").is_null() | pl.col("user").shift().is_null()
    continues = _same("id", 1) & same_user & (follows.fill_null(False) | earlier_end.is_null())
    numbered = records.with_columns(job=(~continues).cum_sum()).with_columns(
        use=pl.col("job") - pl.col("job").first().over("id") + 1,
        submit=pl.col("submit").first().over("job"),
        resubmit=pl.col("submit"),
    )
    runs = numbered.filter(start.is_not_null() | ~_same("job", -1))
    notes.count(
        numbered.height - runs.height,
        "requeues",
        "Waits that ended in a requeue, with no run on record, left out",
    )
    notes.count(
        runs.filter(pl.col("use") > 1)["job"].n_unique(),
        "job ids",
        "Jobs that reuse an earlier job's id, told apart as ID#2, ID#3 and so on",
    )
    # A run that an earlier export saw open was over by the time that the job was queued again.
    next_began = pl.when(_same("job", -1)).then(pl.max_horizontal("resubmit", "start").shift(-1))
    next_queued = pl.when(_same("job", -1)).then(pl.max_horizontal(pl.col("resubmit").shift(-1), start))
    return runs.with_columns(
        id=pl.when(pl.col("use") > 1).then(pl.format("{}#{}", "id", "use")).otherwise("id"),
        attempt=pl.int_range(pl.len()).over("job"),
        end=pl.min_horizontal(pl.coalesce("end", next_queued), next_began),
    ).drop("job", "use", "resubmit")


def _same(column: str, offset: int) -> pl.Expr:
    return pl.col(column).eq_missing(pl.col(column).shift(offset))
