"""The table of allocations: where jobs ran, and in how many attempts."""

from collections.abc import Sequence

import polars as pl

from whywait._files.limits import MOST_GPUS
from whywait._files.sheet import Sheet
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.table.cluster import FOREVER
from whywait._systems.table.columns import require
from whywait._systems.table.merging import fullest_allocations

START, END = pl.col("start_s"), pl.col("end_s")


def read_allocations(sheets: Sequence[Sheet], clock: Clock, draft: Draft) -> None:
    """Rows of a job that overlap in time are one attempt; rows that follow each other are several."""
    rows = fullest_allocations([_rows(sheet, clock, draft.jobs) for sheet in sheets])
    if len(sheets) > 1:
        text = "tables of allocations were merged. Each job's are from the one that follows it furthest."
        draft.assume("placements", f"{len(sheets):,} {text}")
    rows = rows.sort("job_id", "start_s", maintain_order=True)
    held_until = END.fill_null(FOREVER).cum_max().shift(1).over("job_id")
    begins = ((held_until <= START) & (START.shift(1) < START)).fill_null(False)
    rows = rows.with_columns(begins=begins).with_columns(attempt=pl.col("begins").cum_sum().over("job_id"))
    attempts = rows.group_by("job_id", "attempt", maintain_order=True).agg(
        START.min(),
        end_s=pl.when(~END.has_nulls()).then(END.max()),
        gpus=pl.col("gpus").sum().round(3),
        asked=pl.col("asked").first(),
        staggered=(START.n_unique() > 1) | (END.n_unique() > 1),
    )
    text = "Attempts whose allocations begin or end at different times, taken to hold them all throughout"
    draft.assume_for(len(attempts.filter("staggered")), "attempts", text)
    draft.attempts = attempts.with_columns(gpus=pl.when(pl.col("gpus") != pl.col("asked")).then("gpus"))
    draft.placements = rows.group_by("job_id", "attempt", "node", maintain_order=True).agg(
        pl.col("gpus").sum()
    )
    _take_run_times(draft, attempts)


def _rows(sheet: Sheet, clock: Clock, jobs: pl.DataFrame) -> pl.DataFrame:
    require(sheet, "allocations", "job_id", "node", "gpus")
    rows = pl.DataFrame(
        [
            *(sheet.filled(sheet.text(name)) for name in ("job_id", "node")),
            sheet.filled(sheet.amount("gpus", MOST_GPUS)),
            sheet.time("start_time", clock).alias("start_s"),
            sheet.time("end_time", clock).alias("end_s"),
        ]
    ).with_columns(has_end=END.is_not_null())
    own = jobs.select("job_id", "submit_s", "duration_s", asked="gpus", job_start=START, job_end=END)
    rows = rows.join(own, on="job_id", how="left", maintain_order="left").with_columns(
        START.fill_null(pl.col("job_start"))
    )
    rows = rows.with_columns(
        end_s=pl.coalesce(END, "job_end", pl.when("end_time" not in sheet).then(START + pl.col("duration_s")))
    )
    sheet.refuse(
        "job_id", rows["submit_s"].is_null(), "is not among the jobs. Add the job, or remove this row."
    )
    sheet.refuse("job_id", rows["start_s"].is_null(), "has no start_time, here or among the jobs. Add one.")
    sheet.refuse(
        "start_time", rows["start_s"] < rows["submit_s"], "is before the job's submit_time. Correct it."
    )
    sheet.refuse(
        "job_id", rows["end_s"] < rows["start_s"], "ends before it starts. Correct start_time or end_time."
    )
    return rows


def _take_run_times(draft: Draft, attempts: pl.DataFrame) -> None:
    held = attempts.group_by("job_id").agg(held=(END - START).sum())
    draft.jobs = draft.jobs.join(held, on="job_id", how="left", maintain_order="left")
    text = "Jobs whose duration differs from the time in their allocations, which is used instead"
    draft.assume_where((pl.col("held") - pl.col("duration_s")).abs() > 1, "run times", text)
    unplaced = pl.col("held").is_null()
    draft.jobs = draft.jobs.with_columns(pl.when(unplaced).then(pl.col("duration_s")))
