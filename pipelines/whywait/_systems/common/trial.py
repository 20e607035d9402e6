"""Adding a job that was never submitted to a trace, in any format."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from whywait._model.trace import Trace

TRIAL = "trial"
UNKNOWN_RUN_S = 3600
Row = dict[str, Any]
_ALIKE = {
    "with the same user, GPUs and time limit": ("user", "gpus", "time_limit_s"),
    "with the same GPUs and time limit": ("gpus", "time_limit_s"),
    "with the same time limit": ("time_limit_s",),
    "with the same tenant and GPUs": ("tenant", "gpus"),
    "of the trace": (),
}


class RequestForm(NamedTuple):
    """How a user states a job to this scheduler."""

    label: str
    example: str
    is_file: bool = False


def parts(text: str | None) -> set[str]:
    return set(text.split("|")) if text else set()


def offered(values: pl.Series) -> list[str]:
    """All the names in a column of `a|b` lists."""
    return sorted({name for text in values.drop_nulls().unique() for name in parts(text)})


def usual(values: pl.Series) -> Any:
    return values.drop_nulls().mode().min()


def own_jobs(trace: Trace, job: Row) -> pl.DataFrame:
    """The submitted jobs of its user, or of its tenant if it has no user."""
    key = "user" if job.get("user") else "tenant"
    return trace.jobs.filter(pl.col(key) == pl.lit(job.get(key)), pl.col("job_id") != TRIAL)


def usable_nodes(trace: Trace, job: Row) -> list[Row]:
    """Those that it may use, even if they are out of service for now."""
    has_pools, only, without = trace.nodes["pool"].count(), job.get("only_nodes"), job.get("without_nodes")
    nodes = trace.nodes.unique("node", keep="last", maintain_order=True)
    if name := job.get("reservation"):
        nodes = nodes.join(trace.reservations.filter(reservation=name), "node", "semi")
    nodes = nodes.filter(
        pl.col("node").is_in(parts(only)) if only else True, ~pl.col("node").is_in(list(parts(without)))
    )
    pools, types = parts(job.get("pool") if has_pools else None), parts(job.get("gpu_type"))
    features = [set(names.split("&")) for names in parts(job.get("constraint"))]
    return [
        node
        for node in nodes.to_dicts()
        if not pools or pools & parts(node["pool"])
        if not types or types & parts(node["gpu_type"])
        if not features or any(names <= parts(node["features"]) for names in features)
    ]


def room(node: Row, worker: Row) -> float:
    """How many such workers an empty node holds."""
    sizes = [name for name in ("gpus", "cpus", "memory_gb") if worker.get(name) and node[name] is not None]
    return min((node[name] / worker[name] + 1e-9 for name in sizes), default=math.inf)


def can_fit(trace: Trace, job: Row, groups: Sequence[Row] = (), width: int | None = None) -> bool:
    """On an empty cluster. `width` is a number of nodes that the job's own row does not state."""
    nodes = usable_nodes(trace, job)
    if groups:
        gpu_workers = [each for each in groups if each["gpus"]] or groups
        return all(
            sum(min(room(n, g), g["workers"]) // 1 for n in nodes) >= g["workers"] for g in gpu_workers
        )
    if width := width or job.get("nodes"):
        return sum(room(node, job) * width >= 1 for node in nodes) >= width
    return sum(room(node, job) for node in nodes) >= 1


def with_own_limits(trace: Trace, job: Row) -> pl.DataFrame:
    """A QOS's limits for each user or account have rows only for those who have used it."""
    quotas = trace.quotas
    for qos in dict.fromkeys(filter(None, (job.get("qos"), job.get("pool_qos")))):
        for holder, other in (("user", "tenant"), ("tenant", "user")):
            rows = quotas.filter(pl.col(holder).is_not_null(), pl.col(other).is_null(), qos=qos)
            if trace.format == "slurm" and len(rows) and job.get(holder) and job[holder] not in rows[holder]:
                like = rows.filter(pl.col(holder) == pl.col(holder).first())
                quotas = quotas.vstack(like.with_columns(pl.lit(job[holder]).alias(holder)))
    return quotas


def _run_time(trace: Trace, job: Row) -> tuple[int, str]:
    ended, limit = trace.jobs.drop_nulls(["duration_s", "end_s"]), job.get("time_limit_s")
    for words, keys in _ALIKE.items():
        if all(job.get(key) is not None for key in keys):
            alike = ended.filter(True, **{key: job[key] for key in keys})
            if mean := alike.select(pl.col("duration_s").mean().ceil()).item():
                return int(min(mean, limit or mean)), f"the mean of the ended jobs {words}"
    return (max(1, limit // 2), "halfway to its time limit") if limit else (UNKNOWN_RUN_S, "an hour")


def added(trace: Trace, job: Row, groups: Sequence[Row], notes: Sequence[str]) -> Trace:
    now, (run_s, basis) = trace.observed_until_s, _run_time(trace, job)
    job = job | {
        "job_id": TRIAL,
        "submit_s": now,
        "eligible_s": now,
        "assumed_s": run_s,
        "assumed_from": basis,
    }
    said = [{"subject": TRIAL, "text": text} for text in dict.fromkeys(notes)]
    return replace(
        trace,
        jobs=trace.jobs.vstack(pl.DataFrame([job], trace.jobs.schema)),
        groups=trace.groups.vstack(
            pl.DataFrame([g | {"job_id": TRIAL} for g in groups], trace.groups.schema)
        ),
        quotas=with_own_limits(trace, job),
        assumptions=trace.assumptions.vstack(pl.DataFrame(said, trace.assumptions.schema)),
    )
