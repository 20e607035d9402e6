"""What a reader makes of its records: a row for each run of a job, and for each wait that led to none."""

from collections.abc import Iterable

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.tables import conform
from whywait._model.trace import Flag, Real, Text, Whole
from whywait._systems.common.draft import Draft
from whywait._systems.common.overlaps import MERGED

Label = pl.Categorical()
REQUEST = {
    **dict.fromkeys(("name", "user", "tenant", "qos", "pool", "gpu_type", "constraint"), Label),
    **dict.fromkeys(("gpus", "cpus", "memory_gb", "gpu_memory_gb"), Real),
    **{"nodes": Whole, "priority": Whole, "exclusive": Flag},
}
RUNS = pl.Schema(
    {
        "job_id": Text,
        **REQUEST,
        "limit": Whole,
        "group": Label,  # with `project`, for limits that are not on the tenant
        "project": Label,
        "state": Label,
        "hosts": Label,  # `a=2|b=4` with the GPUs on each, or `a|b` for even shares
        "given": Real,  # the GPUs that the run held, if that may differ from the request
        "submit": Whole,
        "eligible": Whole,  # null: at once
        "start": Whole,
        "end": Whole,
        "after": Label,  # the numbers of the jobs whose end it waited for, as `a|b`
        "held": Flag,  # until a time that is not recorded, or still
        "again": Flag,  # after this run it went back to the queue
        "preempted": Flag,
        "carried": Flag,  # its submission is not recorded
    }
)

ID, SUBMIT, START, END = (pl.col(name) for name in ("job_id", "submit", "start", "end"))
NUMBER = ID.str.extract(r"^([0-9]+)").cast(pl.Int64, strict=False)
REQUEUE_WITHIN_S = 600  # A requeue may reset the submission time, to about the end of the run before.
SLACK_S = 900  # between a log and a listing that were exported together; also the least step between zones


def as_runs(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    flags = pl.col(pl.Boolean).fill_null(False)
    return pl.concat([RUNS.to_frame(), *(conform(batch, RUNS).with_columns(flags) for batch in batches)])


def with_listing(logged: pl.DataFrame, listed: pl.DataFrame, draft: Draft) -> tuple[pl.DataFrame, bool]:
    """Adds what a listing of the queue shows and the log lacks, and says if it is as late as the log."""
    if logged.is_empty() or listed.is_empty():
        return pl.concat([logged, listed]), True
    known = logged.join(listed, "job_id", "semi").sort("submit", "start").unique("job_id", keep="last")
    known = known.select("job_id", was=SUBMIT, began=START, ended=END, back="again")
    rows = listed.join(known, "job_id", "left", maintain_order="left")
    _check_zone(logged, listed.filter(~pl.col("carried")))
    # A listing may give times to the minute only.
    is_same = (pl.col("carried") & ~(pl.col("ended") < START).fill_null(False)) | (
        (SUBMIT - pl.col("was")).abs() < 60
    )
    is_same = (is_same & pl.col("was").is_not_null()).fill_null(False)
    same_run = ((START - pl.col("began")).abs() < 60).fill_null(False)
    is_over = is_same & pl.col("ended").is_not_null() & (same_run | ~pl.col("back")).fill_null(False)
    outdated = rows.filter(is_over, END.is_null())["ended"]
    is_current = outdated.is_empty() or outdated.min() >= logged["end"].max() - SLACK_S  # type: ignore[operator]
    rows = rows.filter(~is_over).with_columns(
        submit=pl.when(is_same).then("was").otherwise(SUBMIT),
        start=pl.when(is_same & same_run).then("began").otherwise(START),
        carried=pl.col("carried") & ~is_same,
    )
    if not is_current:
        text = "The listing of the queue is older than the log, so it is left out. Export both at one time."
        draft.warn("files", text)
        return logged, False
    return pl.concat([logged, rows.select(RUNS.names())]), True


def _check_zone(logged: pl.DataFrame, listed: pl.DataFrame) -> None:
    """Numbers are given out in order, so a listed job was submitted between its neighbours in the log."""
    ours, theirs = (
        rows.select(SUBMIT, n=NUMBER).drop_nulls().unique("n").sort("n") for rows in (listed, logged)
    )
    pairs = ours.join_asof(theirs.rename({"submit": "before"}), on="n").join_asof(
        theirs.rename({"submit": "after"}), on="n", strategy="forward"
    )
    early, late = pl.col("before") - SLACK_S > SUBMIT, pl.col("after") + SLACK_S < SUBMIT
    between = pairs.filter(pl.col("before") <= pl.col("after"))
    if len(between) > 1 and max(between.select(early=early.mean(), late=late.mean()).row(0)) > 0.5:
        raise WhywaitError(
            "The listing of the queue dates its jobs earlier or later than their neighbours in the log, so "
            "its times are of another zone. Name that with --timezone."
        )


def _same(name: str, offset: int = 1) -> pl.Expr:
    return pl.col(name).eq_missing(pl.col(name).shift(offset))


def chained(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """One row for each run, and a last one for a job that waits. Adds `job`, a number; its runs are in order.

    Of rows that tell of the same run, one that has its end holds, and else the last.
    """
    runs = runs.with_row_index("row")
    keys = runs.select("row", ID, SUBMIT, START, END, "again", "user")
    keys = keys.sort(ID, SUBMIT, START, END.is_not_null(), "row", nulls_last=True)
    repeated = _same("job_id", -1) & _same("submit", -1) & _same("start", -1)
    draft.assume_for(keys.select((repeated & END.is_not_null()).sum()).item(), "rows", MERGED)
    keys = keys.filter(~repeated)

    requeued = (END.shift() + REQUEUE_WITHIN_S >= SUBMIT) | pl.col("again").shift()
    continues = _same("job_id") & (_same("submit") | (requeued & _same("user")).fill_null(False))
    keys = keys.with_columns(job=(~continues).cum_sum())
    is_due = ~_same("job") | pl.col("again").shift().fill_null(False) | ~_same("submit")
    keys = keys.filter(START.is_not_null() | (is_due & ~_same("job", -1)))
    use = pl.col("job") - pl.when(~_same("job_id")).then("job").forward_fill() + 1
    draft.assume_for(
        keys.select(pl.col("job").filter(use > 1).n_unique()).item(),
        "job ids",
        "Jobs that reuse an earlier job's id, told apart as ID#2, ID#3 and so on",
    )
    keys = keys.with_columns(job_id=pl.when(use > 1).then(pl.format("{}#{}", ID, use)).otherwise(ID))
    runs = runs.drop("row")[keys["row"]].with_columns(keys["job_id"], keys["job"])

    back = runs.filter("again", START.is_not_null(), END.is_not_null(), ~_same("job", -1))
    if back.is_empty():
        return runs
    blank = (
        pl.lit(None, RUNS[name]).alias(name)
        for name in ("eligible", "start", "end", "hosts", "given", "after")
    )
    waits = back.with_columns(*blank, held=False, again=False, preempted=False)
    return pl.concat([runs, waits]).sort("job", maintain_order=True)
