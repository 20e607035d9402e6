"""The table of jobs."""

from collections.abc import Iterator, Sequence

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.ids import repeats
from whywait._files.limits import LONGEST_S, MOST_GPUS, MOST_NODES
from whywait._files.sheet import Sheet
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.table.columns import alternatives, require
from whywait._systems.table.merging import merge_jobs

YES_NO = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


def read_jobs(sheets: Sequence[Sheet], clock: Clock, needs_run_time: bool) -> Draft:
    for sheet in sheets:
        timed = not needs_run_time or (("start_time" in sheet or "wait" in sheet) and "end_time" in sheet)
        require(sheet, "jobs", "submit_time", *(() if timed else ("duration",)), "gpus")
        if len(sheets) > 1:
            sheet.require("job_id", remedy="Ids tell which jobs several tables share: add them, or keep one.")
    label, sheets = sheets[0].label, [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise WhywaitError(f"{label} has a header but no jobs. Export a period in which jobs ran.")
    notes = [note for sheet in sheets if (note := _note_on_waits(sheet))]
    tables = [_jobs(sheet, clock) for sheet in sheets]
    draft = Draft(tables[0], calendar=bool(clock.calendar))
    if "job_id" not in sheets[0]:
        draft.assume("job ids", "There is no job_id column, so jobs are numbered by row, from 1.")
    for note in notes:
        draft.assume("starts", note)
    if len(tables) > 1:
        draft.jobs = merge_jobs(tables, sheets, draft)
    _settle_ends(draft)
    return draft


def _jobs(sheet: Sheet, clock: Clock) -> pl.DataFrame:
    times = _times(sheet, clock)
    sheet.release("submit_time", "eligible_time", "start_time", "wait", "end_time", "duration", "time_limit")
    return pl.DataFrame([_ids(sheet), *_requests(sheet), *times])


def _ids(sheet: Sheet) -> pl.Series:
    if "job_id" not in sheet:
        return pl.int_range(1, sheet.height + 1, eager=True).cast(pl.String).alias("job_id")
    ids = sheet.filled(sheet.text("job_id"))
    if (again := repeats(ids)).any():
        first = sheet.place((ids == ids.filter(again)[0]).arg_true()[0])
        sheet.refuse(
            "job_id", again, f"is also the id on {first}. Give each job one row and an id of its own."
        )
    return ids


def _requests(sheet: Sheet) -> Iterator[pl.Series]:
    gpus = sheet.filled(sheet.amount("gpus", MOST_GPUS))
    sheet.refuse("gpus", (gpus > 1) & (gpus % 1 != 0), "is more than one GPU, but not whole. Round it up.")
    readers = {
        **dict.fromkeys(("tenant", "user", "qos"), sheet.text),
        **dict.fromkeys(("name", "state", "model"), sheet.as_written),
        **dict.fromkeys(("cpus", "memory_gb", "gpu_memory_gb"), sheet.amount),
        **dict.fromkeys(("pool", "gpu_type"), lambda name: alternatives(sheet.text(name))),
        "nodes": lambda name: sheet.whole(name, MOST_NODES).replace(0, None),
        "priority": lambda name: sheet.whole(name, signed=True),
        "exclusive": lambda name: sheet.word(name, YES_NO),
    }
    yield gpus
    for name, read in readers.items():
        if name in sheet:
            yield read(name)
            sheet.release(name)


def _times(sheet: Sheet, clock: Clock) -> pl.DataFrame:
    submit = sheet.filled(sheet.time("submit_time", clock))
    eligible, start, end = (sheet.time(name, clock) for name in ("eligible_time", "start_time", "end_time"))
    duration, limit = sheet.duration("duration"), sheet.duration("time_limit")
    for name, values in (("duration", duration), ("time_limit", limit)):
        sheet.refuse(name, values < 0, "is negative. Correct it, or leave it empty if there is none.")
    sheet.refuse("duration", duration > LONGEST_S, f"is longer than {LONGEST_S:,} s. Correct it.")
    for name, values in (("eligible_time", eligible), ("start_time", start), ("end_time", end)):
        sheet.refuse(
            name, values < submit, "is before submit_time. Correct it, or leave it empty if there is none."
        )
    sheet.refuse("end_time", end < start, "is before start_time. Correct one of them.")
    if "wait" in sheet and "start_time" not in sheet:
        start = _start_after_wait(sheet, eligible.fill_null(submit), end)
    return pl.select(
        submit_s=submit,
        eligible_s=eligible,
        start_s=start,
        end_s=end,
        duration_s=duration,
        time_limit_s=limit,
    )


def _start_after_wait(sheet: Sheet, eligible: pl.Series, end: pl.Series) -> pl.Series:
    wait = sheet.duration("wait")
    sheet.refuse("wait", wait < 0, "is negative. Correct it, or leave it empty if the job did not start.")
    sheet.refuse("wait", wait > LONGEST_S, f"is longer than {LONGEST_S:,} s. Correct it.")
    start = eligible + wait
    # Three times that were each rounded can be a second out.
    sheet.refuse("wait", start > end + 1, "ends after end_time. Correct one of them.")
    return start.zip_with((start <= end).fill_null(True), end)


def _note_on_waits(sheet: Sheet) -> str | None:
    if "wait" not in sheet:
        return None
    if "start_time" in sheet:
        return "The column wait was not read, since start_time says when jobs started."
    since = "eligible_time, or else its submit_time," if "eligible_time" in sheet else "submit_time"
    return f"A job is taken to have started at its {since} plus its wait."


def _settle_ends(draft: Draft) -> None:
    """A stated duration decides when a started job ended; its allocations may yet overrule both."""
    start, duration = pl.col("start_s"), pl.col("duration_s")
    draft.assume_where(
        (pl.col("end_s") - start - duration).abs() > 1,
        "end times",
        "Jobs whose end_time is not start_time plus duration, taken to end after their duration",
    )
    draft.jobs = draft.jobs.with_columns(end_s=pl.coalesce(start + duration, "end_s"))
