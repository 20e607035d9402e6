"""Array tasks that have not started share one row, such as `123_[5-9,12%2]`. Each becomes a job."""

import re

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.limits import MOST_TASKS
from whywait._systems.common.draft import Draft

_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_RUNS = {"row": pl.UInt32, "parent": pl.String, "cap": pl.Int64} | dict.fromkeys(
    ("first", "stop", "step"), pl.Int64
)


def expand_arrays(records: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    is_shared = records["id"].str.contains("_[", literal=True)
    if not is_shared.any():
        return records
    shared = records.filter(is_shared)
    runs, total = [], 0
    for row, job_id in enumerate(shared["id"]):
        parent, cap, ranges = _parse(job_id, draft)
        runs += [(row, parent, cap, tasks.start, tasks.stop, tasks.step) for tasks in ranges]
        total += sum(map(len, ranges))
        if total > MOST_TASKS:
            raise WhywaitError(
                f"With job {job_id[:60]}, the export has more than {MOST_TASKS:,} array tasks that never "
                "started. Correct that row, or export a shorter period."
            )
    tasks = (
        pl.DataFrame(runs, schema=_RUNS, orient="row")
        .select("row", "parent", "cap", task=pl.int_ranges("first", "stop", "step"))
        .explode("task")
    )
    expanded = shared[tasks["row"]].with_columns(
        id=tasks.select(pl.format("{}_{}", "parent", "task")).to_series(),
        **{"--array": pl.coalesce(("%" + tasks["cap"].cast(pl.String)).cast(pl.Categorical), "--array")},
    )
    return pl.concat([records.filter(~is_shared), expanded])


def _parse(job_id: str, draft: Draft) -> tuple[str, int | None, list[range]]:
    parent, _, inside = job_id.partition("_[")
    listed, _, cap = inside.removesuffix("]").partition("%")
    parts = listed.split(",")
    if "..." in listed or not inside.endswith("]"):
        parts[-1] = ""  # the last number may have lost digits
    matches = [_RANGE.fullmatch(part) for part in parts]
    ranges = [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in matches if m]
    if not all(matches) or not all(ranges):
        reason = (
            "its list of tasks is cut short, so only those shown are jobs (export with SLURM_BITSTR_LEN=0)"
        )
        draft.add_excluded([job_id], reason)
    return parent, int(cap) if re.fullmatch(r"\d{1,9}", cap) else None, [tasks for tasks in ranges if tasks]
