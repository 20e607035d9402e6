"""Several tables of one kind as one."""

from collections.abc import Sequence

import polars as pl

from whywait._files.sheet import Sheet
from whywait._systems.common.draft import Draft
from whywait._systems.common.overlaps import MERGED, VANISHED, last_moments

START, END, DURATION = pl.col("start_s"), pl.col("end_s"), pl.col("duration_s")
_OUTCOME = ("start_s", "end_s", "duration_s", "state")


def merge_jobs(tables: Sequence[pl.DataFrame], sheets: Sequence[Sheet], draft: Draft) -> pl.DataFrame:
    """A job's outcome is that of the row that knows most. The other rows fill in its empty columns."""
    rows = pl.concat(
        [table.with_columns(export=number).with_row_index("row") for number, table in enumerate(tables)],
        how="diagonal",
    )
    _check_ids(rows, sheets)
    seen = pl.max_horizontal("submit_s", START, END, START + DURATION)
    moments = last_moments(rows.select("export", id="job_id", submit="submit_s", seen=seen))
    # Oldest export first, so that the files' names do not decide the order of jobs.
    rows = rows.join(moments, on="export").sort("until", "export", "row").with_row_index("order")
    has_ended = END.is_not_null() | DURATION.is_not_null()
    knowledge = (has_ended, START.is_not_null(), pl.coalesce(DURATION, END - START), "order")
    whole = [name for name in (*_OUTCOME, "until", "superseded") if name in rows.columns]
    jobs = (
        rows.sort(knowledge)
        .group_by("job_id")
        .agg(pl.col("order").min(), pl.col(whole).last(), pl.exclude("order", *whole).last(ignore_nulls=True))
        .sort("order")
    )
    vanished = pl.col("superseded") & ~has_ended
    draft.assume("files", f"{len(tables):,} tables of jobs were read as one history.")
    draft.assume_for(len(rows) - len(jobs), "rows", MERGED)
    draft.assume_for(jobs.select(vanished.sum()).item(), "run times", VANISHED)
    jobs = jobs.with_columns(end_s=pl.when(vanished).then("until").otherwise(END))
    return jobs.drop("order", "row", "export", "until", "superseded")


def last_listed(tables: Sequence[pl.DataFrame], key: Sequence[str]) -> pl.DataFrame:
    """For each key, all its rows in the last table that has any."""
    if len(tables) == 1:
        return tables[0]
    rows = pl.concat([table.with_columns(table=number) for number, table in enumerate(tables)])
    return rows.filter(pl.col("table") == pl.col("table").max().over(key)).drop("table")


def fullest_allocations(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """For each job, its rows in the table that follows it furthest."""
    if len(tables) == 1:
        return tables[0]
    rows = pl.concat([table.with_columns(table=number) for number, table in enumerate(tables)])
    known = rows.group_by("job_id", "table").agg(START.max(), pl.col("has_end").sum(), pl.len())
    best = known.sort("start_s", "has_end", "len", "table").unique("job_id", keep="last")
    return rows.join(best, on=["job_id", "table"], how="semi", maintain_order="left")


def _check_ids(rows: pl.DataFrame, sheets: Sequence[Sheet]) -> None:
    submit = pl.col("submit_s")
    others = rows.filter(submit != submit.first().over("job_id"))
    if len(others):
        job_id, export, row = others.select("job_id", "export", "row").row(0)
        first = sheets[rows.filter(job_id=job_id)["export"][0]]
        raise sheets[export].fail("job_id")(
            row,
            f"{job_id[:60]!r} has another submit_time in {first.label}. Give each job an id of its own, "
            "or keep the tables in separate folders.",
        )
