"""`sacct --json`, put into the columns of the parsable form."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import ESCAPED, SourceFile

_NO_VALUE = (4294967294, 4294967295)
_SIGNS = re.compile(r'"(?:allocation_nodes|derived_exit_code|submission)"\s*:|openapi\\?/(?:dbv|slurmdbd)')
_TIMES = {"submit": "submission", "eligible": "eligible", "start": "start", "end": "end"}
# A state is a base and flags. Of these flags, sacct's text shows the first that is set, in place of the base.
_OUTRANKING = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "RESIZING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD"),
    *("SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD", "SIGNALING"),
)
_NEVER_SHOWN = ("LAUNCH_FAILED", "RECONFIG_FAIL", "POWER_UP_NODE", "UPDATE_DB")


class _Row(dict[str, str | None]):
    """A job that has shed its steps, which are most of the file."""


def recognises(file: SourceFile) -> bool:
    """The controller's jobs, from squeue or scontrol, have `job_state`, and no `time`."""
    head = file.head
    is_jobs = head.lstrip().startswith("{") and '"jobs"' in head and bool(_SIGNS.search(head))
    return is_jobs and not re.search(r'"job_state"\s*:', head)


def check(file: SourceFile) -> None:
    """A query that failed still prints a document."""
    if re.search(r'"jobs"\s*:\s*\[\s*\]', file.head) and re.search(r'"errors"\s*:\s*\[\s*\{', file.head):
        raise WhywaitError(f"{file.label} holds sacct's error, and no jobs. Export it again.")


def batches(file: SourceFile) -> Iterator[pl.DataFrame]:
    """`line` counts jobs, from 1."""
    file.odd_bytes = "surrogateescape"  # JSON has no \x, so they are escaped once it is parsed
    try:
        jobs = json.loads(file.text(), object_hook=_shed, strict=False)["jobs"]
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
        yield pl.DataFrame(jobs, schema=dict.fromkeys(jobs[0], pl.String)).with_row_index("line", 1)


def _shed(item: dict[str, Any]) -> dict[str, Any]:
    return _row(item) if "job_id" in item and "time" in item else item


def _row(job: dict[str, Any]) -> _Row:
    time, tres = job["time"], job.get("tres") or {}
    values = {
        "jobid": _job_id(job),
        "jobname": job.get("name"),
        **{name: job.get(name) for name in ("cluster", "user", "account", "partition", "qos")},
        "state": _state((job.get("state") or {}).get("current")),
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
    return _Row({name: None if value in (None, "") else _text(value) for name, value in values.items()})


def _text(value: object) -> str:
    return str(value).encode(errors=ESCAPED).decode().replace("\\udc", "\\x")


def _state(state: list[str] | str | None) -> str | None:
    flags = state if isinstance(state, list) else (state or "").split(",")
    shown = [*(flag for flag in _OUTRANKING if flag in flags), *(f for f in flags if f not in _NEVER_SHOWN)]
    return next(iter(shown or flags), None)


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
