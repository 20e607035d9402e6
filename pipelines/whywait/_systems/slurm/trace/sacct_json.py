"""`sacct --json`, put into the columns of the parsable form."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile

_NO_VALUE = (4294967294, 4294967295)
_SIGNS = re.compile(r'"(?:allocation_nodes|derived_exit_code|submission)"\s*:|openapi\\?/(?:dbv|slurmdbd)')
_TIMES = {"submit": "submission", "eligible": "eligible", "start": "start", "end": "end"}


class _Row(dict[str, str | None]):
    """A job that has shed its steps, which are most of the file."""


def recognises(file: SourceFile) -> bool:
    return file.head.lstrip().startswith("{") and '"jobs"' in file.head and bool(_SIGNS.search(file.head))


def batches(file: SourceFile) -> Iterator[pl.DataFrame]:
    """`line` counts jobs, from 1."""
    try:
        jobs = json.loads(file.text(), object_hook=lambda item: _row(item) if _is_job(item) else item)["jobs"]
        if not all(isinstance(job, _Row) for job in jobs):
            raise KeyError("job_id")
    except json.JSONDecodeError as error:
        raise WhywaitError(
            f"{file.label}, line {error.lineno}: not valid JSON ({error.msg}). "
            "Export it again, one export to a file."
        ) from None
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise WhywaitError(
            f"{file.label} is not laid out as `sacct --json` writes it (at {error}). "
            "Export it again, or with -P instead."
        ) from None
    if jobs:
        yield _table(jobs, file)


def _table(jobs: list[_Row], file: SourceFile) -> pl.DataFrame:
    try:
        return pl.DataFrame(jobs, schema=dict.fromkeys(jobs[0], pl.String)).with_row_index("line", 1)
    except UnicodeEncodeError as error:
        raise WhywaitError(
            f"{file.label}: {error.object[:60]!r} holds an escape for half a character. Correct or remove it."
        ) from None


def _is_job(item: dict[str, Any]) -> bool:
    return "job_id" in item and "time" in item


def _row(job: dict[str, Any]) -> _Row:
    time, tres = job["time"], job.get("tres") or {}
    state = (job.get("state") or {}).get("current")
    values = {
        "jobid": _job_id(job),
        "jobname": job.get("name"),
        **{name: job.get(name) for name in ("cluster", "user", "account", "partition", "qos")},
        "state": next(iter(state), None) if isinstance(state, list) else state,
        **{column: _number(time.get(key)) or None for column, key in _TIMES.items()},
        "elapsedraw": _number(time.get("elapsed")),
        "suspended": _number(time.get("suspended")),
        "timelimitraw": _number(time.get("limit")) or None,
        "reservation": (job.get("reservation") or {}).get("name") or None,
        "nnodes": _number(job.get("allocation_nodes")),
        "reqtres": _tres(tres.get("requested")),
        "alloctres": _tres(tres.get("allocated")),
        "nodelist": job.get("nodes"),
        "constraints": job.get("constraints"),
        "submitline": job.get("submit_line"),
    }
    return _Row({name: None if value in (None, "") else str(value) for name, value in values.items()})


def _job_id(job: dict[str, Any]) -> str:
    array, het = job.get("array") or {}, job.get("het") or {}
    if parent := _number(array.get("job_id")):
        if (task := _number(array.get("task_id"))) is not None:
            return f"{parent}_{task}"
        if tasks := array.get("task"):
            cap = _number(array.get("limits", {}).get("max", {}).get("running", {}).get("tasks"))
            return f"{parent}_[{_tasks(tasks)}{f'%{cap}' if cap and '%' not in tasks else ''}]"
    if leader := _number(het.get("job_id")):
        return f"{leader}+{_number(het.get('job_offset')) or 0}"
    return str(int(job["job_id"]))


def _tasks(tasks: str) -> str:
    """Some versions give the waiting tasks as a bit mask."""
    if not tasks.startswith("0x"):
        return tasks.strip("[]")
    bits = f"{int(tasks, 16):b}"[::-1]
    return ",".join(f"{run.start()}-{run.end() - 1}" for run in re.finditer("1+", bits))


def _number(value: Any) -> int | None:
    """Later versions wrap numbers as {set, infinite, number}."""
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    return None if value is None or value in _NO_VALUE else int(value)


def _tres(items: list[dict[str, Any]] | None) -> str:
    counted = (item for item in items or () if (_number(item.get("count")) or 0) > 0)
    return ",".join(
        f"{'/'.join(filter(None, (i['type'], i.get('name'))))}={_number(i['count'])}" for i in counted
    )
