"""`scontrol show job`: what the controller knows of recent jobs, and accounting does not keep."""

import re
from collections.abc import Iterator

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.times import Clock
from whywait._systems.slurm.trace.file_kinds import readable
from whywait._systems.slurm.trace.job_times import NO_TIME

# Unlike SubmitLine, these also show what a script's #SBATCH lines asked for.
_OPTIONS = {
    "Features": "--constraint",
    "ReqNodeList": "--nodelist",
    "ExcNodeList": "--exclude",
    "Dependency": "--dependency",
    "Licenses": "--licenses",
}
_TIMES = {"SubmitTime": "listed_submit", "EligibleTime": "listed_eligible"}
# A pending job's request, under the names of sacct's columns. Its StartTime is only Slurm's guess.
AS_SACCT = {
    "jobname": "JobName",
    "account": "Account",
    "partition": "Partition",
    "qos": "QOS",
    "reservation": "Reservation",
    "timelimit": "TimeLimit",
    "reqgres": "TresPerNode",
}
_COLUMNS = (
    *AS_SACCT,
    *("jobid", "user", "reqtres", "reqnodes", "reqcpus", "listed_priority"),
    "id",
    "array",
    "listed_state",
    "listed_reason",
    *_TIMES.values(),
    *_OPTIONS.values(),
    "--exclusive",
    "--array",
)
_LATER_S = 600  # A requeue resets a job's submission time to about the end of its run.


def blocks(file: SourceFile, key: str) -> Iterator[dict[str, str]]:
    """What scontrol says of each thing. A key's first use wins over words in the free text that follows."""
    for block in re.split(rf"(?m)^[ \t]*(?={key}=)", file.text())[1:]:
        pairs = reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", block))
        found = {name: value for name, value in pairs if value not in ("", "(null)")}
        if name := re.match(r"[^\n]*? JobName=([^\n]*?)(?: UserId=|\r?\n)", block):  # It may hold spaces.
            found["JobName"] = name[1]
        yield found


def seconds(times: pl.Series, file: SourceFile, options: ReadOptions) -> pl.Series:
    def fail(_: int, problem: str) -> WhywaitError:
        return WhywaitError(f"{file.label}: {problem}")

    return Clock(options).seconds(times.replace([*NO_TIME, "None", "N/A"], None), fail)


def _row(job: dict[str, str]) -> dict[str, str | None]:
    array, task, throttle = map(job.get, ("ArrayJobId", "ArrayTaskId", "ArrayTaskThrottle"))
    tasks = task if not task or task.isdigit() else f"[{task}]"
    component = f"{job['HetJobId']}+{job.get('HetJobOffset', 0)}" if "HetJobId" in job else job.get("JobId")
    return {ours: job.get(key) for key, ours in (_OPTIONS | _TIMES).items()} | {
        **{ours: job.get(key) for ours, key in AS_SACCT.items()},
        "jobid": f"{array}_{tasks}" if array else component,
        "user": job.get("UserId", "").partition("(")[0] or None,
        "reqtres": job.get("ReqTRES", job.get("TRES")),
        "reqnodes": job.get("NumNodes", "").partition("-")[0] or None,
        "reqcpus": job.get("NumCPUs", "").partition("-")[0] or None,
        "listed_priority": job.get("Priority"),
        "id": f"{array}_{task}" if array else job.get("JobId"),
        "array": array,
        "listed_state": job.get("JobState"),
        "listed_reason": job.get("Reason"),
        "--exclusive": "" if job.get("OverSubscribe") == "NO" else None,
        "--array": f"%{throttle}" if throttle else None,
    }


def read_listed(files: list[SourceFile], options: ReadOptions) -> list[pl.DataFrame]:
    def read(file: SourceFile) -> pl.DataFrame:
        rows = pl.DataFrame(list(map(_row, blocks(file, "JobId"))), dict.fromkeys(_COLUMNS, pl.String))
        return rows.with_columns(seconds(rows[name], file, options) for name in _TIMES.values())

    none = pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.String) | dict.fromkeys(_TIMES.values(), pl.Int64))
    return [none, *readable(files, read)]


def running(listings: list[pl.DataFrame]) -> list[str]:
    """By the last listing."""
    return listings[-1].filter(listed_state="RUNNING")["id"].to_list()


def with_listed(runs: pl.DataFrame, listings: list[pl.DataFrame]) -> pl.DataFrame:
    """Fill in the options that a listing shows, and add its state, reason and eligible time."""
    listed = pl.concat(listings)
    # Waiting tasks share one entry, so a task takes what any entry of its array says.
    whole = pl.coalesce("array", "id")
    given = [name for name in _COLUMNS if name.startswith("--")]
    asked = listed.group_by(whole.alias("whole")).agg(
        pl.col(given).last(ignore_nulls=True), pl.col("listed_submit").min()
    )
    states = listed.unique("id", keep="last").select("id", "listed_state", "listed_reason", "listed_eligible")
    runs = runs.join(states, "id", "left", maintain_order="left")
    if listed.is_empty():
        return runs
    runs = runs.with_columns(whole=pl.col("id").str.extract(r"^(\d+)")).join(
        asked, "whole", "left", maintain_order="left"
    )
    is_same = (pl.col("listed_submit") <= pl.col("end").max().over("id") + _LATER_S).fill_null(True)
    return runs.with_columns(
        *(pl.coalesce(name, pl.when(is_same).then(f"{name}_right").cast(pl.Categorical)) for name in given),
        *(pl.when(is_same).then(name).alias(name) for name in ("listed_state", "listed_reason")),
    ).drop("whole", "listed_submit", *(f"{name}_right" for name in given))
