"""The jobs that bjobs shows, as JSON."""

from datetime import UTC, datetime

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._systems.common.batch.files import Damage, json_document, text_frames
from whywait._systems.common.batch.runs import as_runs
from whywait._systems.common.batch.values import local_times, whole
from whywait._systems.common.draft import Draft
from whywait._systems.lsf.requests import with_requests

FIELDS = {
    "number": "JOBID", "index": "JOBINDEX", "state": "STAT", "user": "USER", "qos": "QUEUE",
    "project": "PROJ_NAME", "name": "JOB_NAME", "submit": "SUBMIT_TIME", "start": "START_TIME",
    "end": "FINISH_TIME", "begin": "SPECIFIED_START_TIME", "hosts": "EXEC_HOST", "tasks": "MIN_REQ_PROC",
    "effective": "EFFECTIVE_RESREQ", "combined": "COMBINED_RESREQ", "dependency": "DEPENDENCY",
    "limit": "RUNTIMELIMIT", "pending": "PENDSTATE", "ineligible": "IPENDTIME",
}  # fmt: skip
COMMAND = f'bjobs -u all -json -o "{" ".join(FIELDS.values()).lower()}"'
_NEEDED = ("JOBID", "STAT", "SUBMIT_TIME", "START_TIME", "EXEC_HOST", "COMBINED_RESREQ")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def listed(file: SourceFile, latest: int | None, options: ReadOptions, draft: Draft) -> pl.DataFrame:
    """`latest` is the log's last time, which supplies the year."""
    found = json_document(file, "RECORDS")[1]
    jobs = (
        [job for job in found if isinstance(job, dict) and "ERROR" not in job]
        if isinstance(found, list)
        else []
    )
    if absent := [name for name in _NEEDED if jobs and name not in jobs[0]]:
        raise WhywaitError(f"{file.label} lacks LSF's field {absent[0].lower()}. Export it with `{COMMAND}`.")
    damage, batches, state = Damage(file, "bjobs", draft, "job"), [], pl.col("state")
    waits, left = state.is_in(["PEND", "PSUSP", "WAIT"]), state.is_in(["DONE", "EXIT"])
    for rows in text_frames(jobs, FIELDS.values()):
        rows = rows.rename({theirs: ours for ours, theirs in FIELDS.items()}).with_columns(
            pl.col(pl.String).replace("-", None)
        )
        rows = damage.sound(
            rows, {"jobid": whole(pl.col("number")), "stat": state, "submit_time": pl.col("submit")}
        )
        # Before they come, a start and an end are estimates.
        rows = rows.with_columns(
            start=pl.when(~waits).then("start"), end=pl.when(left).then(pl.coalesce("end", "start", "submit"))
        )
        times = (_dated(rows[name], latest, file) for name in ("submit", "start", "end", "begin"))
        rows = rows.with_columns(local_times(column, file, options, draft) for column in times)
        minutes = pl.col("limit").str.extract(r"^([0-9]{1,8}(?:\.[0-9]*)?)(?:/|$)").cast(pl.Float64)
        rows = rows.with_columns(
            *(whole(pl.col(name)).alias(name) for name in ("tasks", "index")),
            ineligible=whole(pl.col("ineligible")).replace(0, None),
            hosts=pl.col("hosts").str.replace_all(":", " ", literal=True),
            requirement=pl.coalesce("effective", "combined"),
            limit=(60 * minutes).cast(pl.Int64),
            held=(state == "PSUSP")
            | (waits & pl.col("pending").eq_missing("IPEND") & pl.col("begin").is_null()),
        )
        batches.append(with_requests(rows))
    damage.report()
    return as_runs(batches)


def _dated(values: pl.Series, latest: int | None, file: SourceFile) -> pl.Series:
    """From `Mar  1 00:10 L`, or `Mar  1 00:10:05 2025`. Without a year, a time is at most a month ahead."""
    text = values.str.replace(r" [A-Z]$", "")
    has_year = text.str.contains(r" [0-9]{4}$")
    if has_year.all():
        return text
    if latest is None:
        raise WhywaitError(
            f"{file.label} has times without a year. Add lsb.acct, or export it with LSB_DISPLAY_YEAR=Y."
        )
    ahead = datetime.fromtimestamp(latest + 31 * 86_400, UTC)
    years = {month: f" {ahead.year - (number > ahead.month)}" for number, month in enumerate(_MONTHS, 1)}
    return text.zip_with(
        has_year.fill_null(True),
        text + text.str.head(3).replace_strict(years, default="", return_dtype=pl.String),
    )
