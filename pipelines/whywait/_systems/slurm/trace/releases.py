"""What makes a job eligible: its predecessors, and a place within its array's limit."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import polars as pl

from whywait._model.trace import DEPENDENCIES
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.nodes import peak_gpus

# Slurm notices a met dependency in its next pass. Any longer delay has another cause, such as a hold.
NOTICED_WITHIN_S = 300
MOST_PAIRS = 10_000  # of one array's tasks and their predecessors
_CLAUSE = re.compile(r"(after(?:any|ok|notok|corr|burstbuffer)?):(.+)")
_ARRAY = pl.col("id").str.extract(r"^(\d+)_")


def with_array_limits(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """A task that never started is eligible from when enough of those before it had ended."""
    limit = pl.col("--array").cast(pl.String).str.extract(r"%(\d{1,9})").cast(pl.Int64).replace(0, None)
    runs = runs.with_columns(array=pl.when(_ARRAY.is_not_null()).then(pl.format("{}@{}", _ARRAY, "submit")))
    runs = runs.with_columns(
        array_limit=pl.when(pl.col("array").is_not_null()).then(limit.max().over("array"))
    )
    runs = runs.with_columns(array=pl.when(pl.col("array_limit").is_not_null()).then("array"))
    ran = runs.drop_nulls(["array", "start"]).select(
        "array", start_s="start", end_s=pl.col("end").fill_null(2**62), gpus=1.0
    )
    peaks = dict(peak_gpus(ran, ["array"]).select("array", pl.col("gpus").cast(pl.Int64)).iter_rows())
    peak = pl.col("array").replace_strict(peaks, default=None, return_dtype=pl.Int64)
    text = "Arrays that ran more tasks at once than their % limit, which is taken to be that many"
    draft.assume_for(runs.filter(peak > pl.col("array_limit"))["array"].n_unique(), "arrays", text)
    runs = runs.with_columns(array_limit=pl.max_horizontal("array_limit", peak))
    tasks = runs.drop_nulls("array").unique("id", keep="last", maintain_order=True)
    is_waiting = pl.col("start").is_null() & (pl.col("attempt") == 0)
    tasks = tasks.sort("array", is_waiting, pl.col("id").str.extract(r"_(\d+)").cast(pl.Int64, strict=False))
    needed = pl.int_range(pl.len()).over("array") - pl.col("array_limit")
    ends = tasks.filter(~is_waiting).drop_nulls("end").sort("array", "end")
    ends = ends.select("array", needed=pl.int_range(pl.len()).over("array"), freed="end")
    beyond = tasks.with_columns(needed=needed).filter(is_waiting, pl.col("needed") >= 0)
    beyond = beyond.join(ends, ["array", "needed"], "left").select("id", "freed", throttled=True)
    text = "Array tasks that never started and lay beyond their array's % limit, taken as not yet eligible"
    draft.assume_for(beyond["freed"].null_count(), "arrays", text)
    runs = runs.join(beyond, "id", "left", maintain_order="left").with_columns(released=pl.col("eligible"))
    later = pl.when(
        pl.col("freed") < pl.coalesce("end", pl.col("freed") + 1), pl.col("eligible").is_not_null()
    )
    eligible = later.then(pl.max_horizontal("eligible", "freed"))
    return runs.with_columns(
        eligible=pl.when("throttled").then(eligible).otherwise("eligible"),
        released=pl.when(pl.col("array").is_not_null()).then(pl.col("released").min().over("array")),
    ).drop("freed", "throttled")


class Predecessor(NamedTuple):
    id: str
    start: int | None
    end: int | None
    is_replayed: bool


def references(
    text: str, job: dict[str, Any], earlier: dict[Any, list[Predecessor]]
) -> list[tuple[list[Predecessor], bool]]:
    """For each job or array that it names: those jobs, and whether it waits for their end."""
    found = []
    for clause in re.sub(r"\(\w*\)", "", text).split(","):
        if clause == "singleton":
            found.append((earlier.get((job["user"], job["name"]), [])[-1:], True))
            continue
        kind, names = parts.groups() if (parts := _CLAUSE.fullmatch(clause)) else ("afterany", clause)
        for name in names.replace("_*", "").split(":"):
            task = job["id"].partition("_")[2] if kind == "aftercorr" else ""
            name = name.partition("+")[0]
            found.append((earlier.get(f"{name}_{task}") or earlier.get(name, []), kind != "after"))
    return found


def add_dependencies(jobs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """Of jobs in order of submission. One that only its predecessors held is `released` at once."""
    depends = pl.col("--dependency").is_not_null()
    if not jobs.select(depends.any()).item():
        return jobs
    earlier: dict[Any, list[Predecessor]] = defaultdict(list)
    pairs, freed, unknown = [], [], 0
    columns = (
        "id",
        "user",
        "name",
        "submit",
        "eligible",
        "released",
        "start",
        "last_end",
        "--dependency",
        "--begin",
        "--hold",
    )
    rows = jobs.select(*columns, tasks=pl.len().over(pl.coalesce(_ARRAY, "id"))).iter_rows(named=True)
    for job in rows:
        if text := job["--dependency"]:
            named = [] if "?" in text else references(text, job, earlier)
            events = [(other, on_end) for others, on_end in named for other in others]
            times = [other.end if on_end else other.start or other.end for other, on_end in events]
            if len(events) * job["tasks"] > MOST_PAIRS:  # The last in history stands for them all.
                events = [max(zip(times, events, strict=True), key=lambda pair: pair[0] or 2**62)[1]]
            # A job that started first had its dependency taken off.
            was_lifted = job["start"] is not None and any(
                time is None or time > job["start"] for time in times
            )
            pairs += [(job["id"], other.id, on_end) for other, on_end in events if not was_lifted]
            is_known = bool(named) and ("singleton" in text or all(others for others, _ in named))
            is_known = is_known and not was_lifted and all(other.is_replayed for other, _ in events)
            unknown += not is_known
            eligible = job["released"] or job["eligible"]
            is_explained = (
                None in times
                if eligible is None
                else eligible <= max(filter(None, times), default=0) + NOTICED_WITHIN_S
            )
            if (
                is_known
                and is_explained
                and "+" not in text
                and job["--begin"] is None
                and job["--hold"] is None
            ):
                freed.append(job["id"])
        is_replayed = (job["released"] or job["eligible"] or job["start"]) is not None or freed[-1:] == [
            job["id"]
        ]
        this, plain = (
            Predecessor(job["id"], job["start"], job["last_end"], is_replayed),
            job["id"].partition("#")[0],
        )
        earlier[plain], earlier[job["user"], job["name"]] = [this], [this]
        if "_" in plain:
            earlier[plain.partition("_")[0]].append(this)
    text = "Jobs whose dependency is unknown, is on any one of several, or was lifted, eligible as recorded"
    draft.assume_for(unknown, "dependencies", text)
    draft.dependencies = pl.DataFrame(pairs, DEPENDENCIES, orient="row").unique(maintain_order=True)
    return jobs.with_columns(released=pl.when(pl.col("id").is_in(freed)).then("submit").otherwise("released"))
