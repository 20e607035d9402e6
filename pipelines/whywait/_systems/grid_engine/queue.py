"""The jobs that run or wait, from `qstat -u '*' -r -ext -urg -g d -xml`."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._systems.common.batch.files import text_frames
from whywait._systems.common.batch.values import local_times, whole
from whywait._systems.common.draft import Draft

# -ext adds the project and takes away the times, which -urg brings back.
COMMAND = "qstat -u '*' -r -ext -urg -g d -xml"
_TEXTS = {
    "name": "JB_name", "user": "JB_owner", "project": "JB_project", "department": "JB_department",
    "state": "state", "slots": "slots", "submit": "JB_submission_time", "start": "JAT_start_time",
}  # fmt: skip
_NAMES = (*_TEXTS, "job_id", "qos", "hosts", "pe", "category")


def _jobs(file: SourceFile) -> Iterator[dict[str, Any]]:
    text = file.text()
    try:
        if "<!DOCTYPE" in text:
            raise ElementTree.ParseError("it declares a document type")
        jobs = list(ElementTree.fromstring(text.strip()).iter("job_list"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise WhywaitError(
            f"{file.label} is cut off, or not qstat's XML ({error}). Export it again."
        ) from None
    if jobs and not any(job.find("full_job_name") is not None for job in jobs):
        raise WhywaitError(f"{file.label} lacks what jobs ask for. Export it with `{COMMAND}`.")
    for job in jobs:
        number, task = job.findtext("JB_job_number", ""), job.findtext("tasks")
        if not re.fullmatch("[0-9]+", number + (task or "")):
            raise WhywaitError(
                f"{file.label} has a job without a number, or a range of tasks. Export it with `{COMMAND}`."
            )
        if not (job.findtext("JB_submission_time") or job.findtext("JAT_start_time")):
            raise WhywaitError(f"{file.label} has a job without any time. Export it with `{COMMAND}`.")
        queue, _, host = job.findtext("queue_name", "").partition("@")
        asked = ",".join(f"{each.get('name')}={each.text}" for each in job.iter("hard_request"))
        queues = ",".join(each.text or "" for each in job.iter("hard_req_queue"))
        pe = job.find("requested_pe")
        yield {ours: job.findtext(theirs) for ours, theirs in _TEXTS.items()} | {
            "job_id": f"{number}.{task}" if task else number,
            "qos": queue or (queues if re.fullmatch(r"[\w.-]+", queues) else None),
            "hosts": host,
            "pe": None if pe is None else pe.get("name"),
            "category": f"-q {queues} " * bool(queues) + f"-l {asked}",
        }


def listed(file: SourceFile, options: ReadOptions, draft: Draft) -> Iterator[pl.DataFrame]:
    """Like the records of `accounting`. Older versions do not say when a running job was submitted."""
    for rows in text_frames(_jobs(file), _NAMES):
        rows = rows.with_columns(
            local_times(rows[name], file, options, draft) for name in ("submit", "start")
        )
        department = pl.col("department").replace("defaultdepartment", None)
        yield rows.with_columns(
            tenant=pl.coalesce("project", department),
            slots=whole(pl.col("slots")),
            submit=pl.coalesce("submit", "start"),
            carried=pl.col("submit").is_null(),
            held=pl.col("state").str.contains("[hE]") & pl.col("start").is_null(),
        ).drop_nulls("submit")
