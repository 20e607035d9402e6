"""The jobs that the server still knows, from `qstat -x -t -f -F json`."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._systems.common.batch.files import Damage, json_document, text_frames
from whywait._systems.common.batch.runs import as_runs
from whywait._systems.common.batch.values import local_times, number_of, seconds_of
from whywait._systems.common.draft import Draft
from whywait._systems.pbs.requests import RESOURCES, described, outcome

COMMAND = "qstat -x -t -f -F json"
_TIMES = ("ctime", "etime", "stime", "mtime", "obittime", "Execution_Time")
_NAMES = (
    *RESOURCES, *_TIMES, "id", "user", "group", "account", "project", "jobname", "queue", "exec_host",
    "exec_vnode", "Exit_status", "job_state", "used",
)  # fmt: skip
_RUNNING, _LEFT = ["R", "E", "S", "U"], ["F", "X", "M", "C"]


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _jobs(jobs: dict[str, Any], draft: Draft) -> Iterator[dict[str, Any]]:
    for name, job in jobs.items():
        job = _table(job)
        if "[]" in name:
            waits = str(job.get("array_indices_remaining", "-")) != "-"
            first = str(job.get("array_indices_remaining")).replace(",", "-").split("-")[0].partition(":")[0]
            text = "Arrays whose waiting subjobs are left out, as qstat was run without -t"
            draft.assume_for(waits and name.replace("[]", f"[{first}]") not in jobs, "arrays", text)
            continue
        # A subjob that has not run shows little of its own.
        number, _, rest = name.partition("[")
        job = {
            key: value
            for key, value in _table(jobs.get(f"{number}[]{rest.partition(']')[2]}")).items()
            if key not in ("stime", "Exit_status")
        } | job
        yield (
            job
            | _table(job.get("Resource_List"))
            | {
                "id": name,
                "user": job.get("euser") or str(job.get("Job_Owner", "")).partition("@")[0],
                "group": job.get("egroup"),
                "account": job.get("Account_Name"),
                "jobname": job.get("Job_Name"),
                "used": seconds_of(_table(job.get("resources_used")).get("walltime")),
            }
        )


def listed(file: SourceFile, options: ReadOptions, draft: Draft) -> tuple[pl.DataFrame, int | None]:
    """With the time of the listing."""
    whole, jobs = json_document(file, "Jobs")
    if not isinstance(jobs, dict | None):
        raise WhywaitError(f"{file.label} is not the output of `{COMMAND}`. Export it again.")
    damage, batches = Damage(file, "qstat", draft, "job"), []
    for rows in text_frames(_jobs(jobs or {}, draft), _NAMES):
        rows = damage.sound(rows, {"ctime": pl.col("ctime"), "job_state": pl.col("job_state")})
        times = pl.DataFrame([local_times(rows[name], file, options, draft) for name in _TIMES])
        batches.append(_runs(described(rows).hstack(times).hstack(rows.select("job_state", "used"))))
    damage.report()
    now = number_of(whole.get("timestamp"))
    return as_runs(batches), int(now) if now and now < 1e11 else None


def _runs(rows: pl.DataFrame) -> pl.DataFrame:
    state = pl.col("job_state")
    left = state.is_in(_LEFT)
    start = pl.when(left | state.is_in(_RUNNING)).then("stime")
    return rows.with_columns(
        submit="ctime",
        eligible=pl.coalesce("etime", pl.when(state == "W").then("Execution_Time")),
        start=start,
        end=pl.when(left).then(
            pl.coalesce("obittime", start + pl.col("used").cast(pl.Int64), "mtime", "ctime")
        ),
        held=(state == "H") | (left & start.is_null() & pl.col("etime").is_null()),
        state=pl.coalesce(
            outcome(left & start.is_not_null()),
            pl.when(left).then(pl.lit("deleted")),
            pl.when(start.is_null()).then(pl.lit("queued")),
            pl.lit("running"),
        ),
    )
