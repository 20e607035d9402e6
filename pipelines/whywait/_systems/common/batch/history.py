"""From runs to a draft's jobs, attempts and placements."""

import polars as pl

from whywait._errors import WhywaitError
from whywait._systems.common.batch.runs import END, ID, NUMBER, REQUEST, START, SUBMIT, chained
from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import with_assumed_run_times

ALIKE = {
    "with the same user, name and GPUs": ("user", "name", "gpus"),
    "with the same user and GPUs": ("user", "gpus"),
    "with the same GPUs": ("gpus",),
}
_JOB, _ELIGIBLE, _HELD = pl.col("job"), pl.col("eligible"), pl.col("held")
_IS_FIRST, _IS_LAST = (_JOB.ne_missing(_JOB.shift(offset)) for offset in (1, -1))
_LOST = START.is_not_null() & ~_IS_LAST


def add_history(runs: pl.DataFrame, draft: Draft, where: object, now: int | None = None) -> None:
    """`now` is when the queue was listed, if that is known."""
    if runs.is_empty():
        raise WhywaitError(f"{where} holds no jobs. Export a period in which jobs ran.")
    now = runs.select(pl.max_horizontal(SUBMIT.max(), START.max(), END.max(), pl.lit(now, pl.Int64))).item()
    runs = _with_holds(_with_predecessors(chained(runs, draft), draft), draft)
    text = "Runs after which their job was queued again, whose work is taken to be lost"
    draft.assume_for(runs.select(_LOST.sum()).item(), "requeues", text)
    text = "Running jobs whose submission is not recorded, which are left out of the figures on waits"
    draft.assume_for(runs["carried"].sum(), "eligibility", text)
    draft.observed_until_s, draft.jobs = now, _jobs(runs, now, draft)
    runs = runs.with_columns(
        attempt=pl.int_range(pl.len()) - pl.when(_IS_FIRST).then(pl.int_range(pl.len())).forward_fill()
    )
    held = pl.coalesce("given", "gpus")
    differs = START.is_not_null() & (held != pl.when(_IS_FIRST).then("gpus").forward_fill())
    text = "Runs that held other GPUs than their job first asked for, which history counts at what they held"
    draft.assume_for(runs.select(differs.sum()).item(), "requests", text)
    draft.attempts = runs.select(
        ID,
        "attempt",
        "preempted",
        gpus=pl.when(differs).then(held),
        eligible_s=pl.coalesce(_ELIGIBLE, START, END, now),
        start_s=START,
        end_s=END,
        lost=_LOST,
    )
    draft.placements = _placements(runs)
    later = now < _ELIGIBLE
    draft.pending_jobs = runs.filter(START.is_null(), END.is_null(), _HELD | later).select(
        ID,
        hold=pl.when(_HELD).then(pl.lit("held")).otherwise(pl.lit("begin_time")),
        hold_reason=pl.when(_HELD)
        .then(pl.lit("It is held, or waits for other jobs."))
        .otherwise(pl.lit("It may not start before the time that it named.")),
        released_s=_ELIGIBLE,
    )


def _with_predecessors(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """A job became eligible when the last that it named ended. If one is unknown, so is that time."""
    if not runs["after"].count():
        return runs
    ends = runs.group_by(n=NUMBER).agg(ended=pl.when(END.null_count() == 0).then(END.max()))
    named = (
        runs.with_row_index("row")
        .drop_nulls("after")
        .select("row", START, END, n=pl.col("after").cast(pl.String).str.split("|"))
    )
    named = named.explode("n").with_columns(pl.col("n").cast(pl.Int64, strict=False)).join(ends, "n", "left")
    in_time = pl.when(~(pl.col("ended") > pl.coalesce(START, END)).fill_null(False)).then("ended")
    freed = named.group_by("row").agg(freed=pl.when(in_time.null_count() == 0).then(in_time.max()))
    runs = runs.with_row_index("row").join(freed, "row", "left", maintain_order="left")
    depends = pl.col("after").is_not_null() & _IS_FIRST
    text = "Jobs that waited for others, which replays release when history did"
    draft.assume_for(runs.select(depends.sum()).item(), "eligibility", text)
    return runs.with_columns(
        eligible=pl.max_horizontal(_ELIGIBLE, "freed"), held=_HELD | (depends & pl.col("freed").is_null())
    ).drop("row", "freed")


def _with_holds(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """`eligible` is null for a wait that never began."""
    text = "Runs that had been held until a time that is not recorded, given no wait"
    draft.assume_for(runs.select((_HELD & START.is_not_null()).sum()).item(), "eligibility", text)
    since = pl.max_horizontal(SUBMIT, _ELIGIBLE, pl.when(~_IS_FIRST).then(END.shift()))
    return runs.with_columns(eligible=pl.when(_HELD).then(START).otherwise(since))


def _jobs(runs: pl.DataFrame, now: int, draft: Draft) -> pl.DataFrame:
    length = (END.fill_null(now) - START).fill_null(0)
    longest = runs.select(_JOB, length=length).group_by("job", maintain_order=True).max()["length"]
    last = runs.filter(_IS_LAST).select(
        "state", last_start=START, last_end=END, ran=length, last_eligible=_ELIGIBLE
    )
    jobs = runs.filter(_IS_FIRST).select(ID, SUBMIT, *REQUEST, "limit", "carried").hstack(last)
    jobs = jobs.with_columns(
        longest=longest, last_lost=False, released=pl.lit(None, pl.Int64), eligible="last_eligible"
    )
    task = ID.str.extract(r"^[0-9]+[^0-9]([0-9]+)").cast(pl.Int64, strict=False)
    jobs = with_assumed_run_times(jobs, draft, ALIKE).sort(SUBMIT, NUMBER, task, ID)
    return jobs.select(
        ID, *REQUEST, "state", "assumed_s", "assumed_from", "withdrawn_s",
        carried=pl.when("carried").then(True), submit_s=SUBMIT, time_limit_s="limit",
    )  # fmt: skip


def _placements(runs: pl.DataFrame) -> pl.DataFrame:
    placed = runs.filter(START.is_not_null()).select(ID, "attempt", "hosts").drop_nulls("hosts")
    parts = pl.col("part").str.split_exact("=", 1).struct
    lists = (
        placed.select(pl.col("hosts").unique())
        .with_columns(part=pl.col("hosts").cast(pl.String).str.split("|"))
        .explode("part")
        .select("hosts", node=parts[0].replace("", None), gpus=parts[1].cast(pl.Float64, strict=False))
    )
    lists = lists.drop_nulls("node").with_columns(pl.when(pl.col("gpus").is_between(0, 1e6)).then("gpus"))
    return placed.join(lists, "hosts", maintain_order="left_right").drop("hosts")
