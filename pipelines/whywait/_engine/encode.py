"""A trace's tables as the kernel's arrays."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whywait._model.trace import Trace
from whywait_replay.compiled.records import GPU, MIB_PER_GB, NEVER, NONE, PLENTY, Ints
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Demand, Jobs, Needs, Nodes, Owner, Service, Workers, Workload

NODE_TRAITS = ("node", "gpus", "pool", "rack", "gpu_type", "gpu_memory_gb", "cpus", "memory_gb")
REPEATED = ("job_id", "tenant", "user", "gpus", "submit_s", "eligible_s")
UNITS = {"gpus": GPU, "cpus": GPU, "memory_gb": MIB_PER_GB}


class Encoded(NamedTuple):
    """All that a replay needs of a trace, so that the rest of a large one can be let go."""

    name: str
    workload: Workload
    jobs: pl.DataFrame  # the columns that `outcomes` repeats
    node_names: pl.Series  # a node that changes its size or pool is a new node to the kernel


def ints(column: pl.Series, absent: int = NONE) -> Ints:
    return np.array(column.cast(pl.Int64).fill_null(absent).to_numpy())


def units(name: str, absent: int = 0) -> pl.Expr:
    """However little is asked for, it does not round to nothing."""
    rounded = (pl.col(name) * UNITS[name]).round().clip(0, PLENTY)
    return pl.when(pl.col(name) > 0).then(rounded.clip(1)).otherwise(rounded).cast(pl.Int64).fill_null(absent)


def numbered(frame: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The distinct rows in order of appearance, and each row's number among them."""
    varying = [name for name in frame.columns if frame[name].null_count() < len(frame)] or frame.columns
    rows = frame.lazy().with_row_index("row").select(pl.col("row").min().over(varying))
    first = rows.collect().to_series().to_numpy()
    is_first = first == np.arange(len(first), dtype=first.dtype)
    return frame.filter(is_first), (np.cumsum(is_first) - 1)[first]


@cache
def _names(alternatives: str | None) -> frozenset[str]:
    return frozenset(name.strip() for name in alternatives.split("|")) if alternatives else frozenset()


def requests(trace: Trace) -> pl.DataFrame:
    """What each job asks for, with its groups of workers written as a list of numbers and a type."""
    worker = pl.concat_str("workers", *map(units, UNITS), pl.col("gpu_type").fill_null(""), separator="\x1f")
    groups = (
        trace.groups.group_by("job_id").agg(groups=worker).with_columns(pl.col("groups").list.join("\x1e"))
    )
    asked = trace.jobs.select(*map(units, UNITS), "nodes", "pool", "gpu_type", "gpu_memory_gb", "exclusive")
    return asked.hstack(
        trace.jobs.select("job_id").join(groups, "job_id", "left", maintain_order="left").drop("job_id")
    )


def demand_of(request: dict[str, Any]) -> Demand:
    needs = Needs(_names(request["pool"]), _names(request["gpu_type"]), request["gpu_memory_gb"] or 0.0)
    if request["groups"] is None:
        whole = Workers(1, request["gpus"], request["cpus"], request["memory_gb"], needs)
        return Demand((whole,), True, request["nodes"] or 0, request["exclusive"])
    groups = []
    for group in request["groups"].split("\x1e"):
        number, gpus, cpus, memory, types = group.split("\x1f")
        own_needs = needs._replace(gpu_types=_names(types)) if types else needs
        groups.append(Workers(int(number), int(gpus), int(cpus), int(memory), own_needs))
    return Demand(tuple(groups), False, 0, request["exclusive"])


def _nodes(trace: Trace) -> tuple[Nodes, Service, pl.Series]:
    distinct, number = numbered(trace.nodes.select(NODE_TRAITS))
    amounts = distinct.select(units("cpus", PLENTY), units("memory_gb", PLENTY))
    nodes = Nodes(
        machine=numbered(distinct.select("node"))[1],
        gpus=ints(distinct["gpus"]),
        cpus=ints(amounts["cpus"]),
        memory=ints(amounts["memory_gb"]),
        gpu_memory_gb=np.array(distinct["gpu_memory_gb"].fill_null(np.inf).to_numpy()),
        pools=[_names(pool) for pool in distinct["pool"]],
        gpu_type=distinct["gpu_type"].to_list(),
        rack=distinct["rack"].to_list(),
    )
    service = Service(number, ints(trace.nodes["from_s"], -NEVER), ints(trace.nodes["until_s"], NEVER))
    return nodes, service, distinct["node"]


def encode(trace: Trace) -> Encoded:
    jobs = trace.jobs
    demands, demand = numbered(requests(trace))
    owners, owner = numbered(jobs.select("tenant", "user", "qos"))
    models = jobs["model"].drop_nulls().unique(maintain_order=True).to_list()
    nodes, service, node_names = _nodes(trace)
    workload = Workload(
        jobs=Jobs(
            eligible=ints(jobs["eligible_s"]),
            duration=ints(jobs["duration_s"]),
            time_limit=ints(jobs["time_limit_s"]),
            priority=ints(jobs["priority"], 0),
            demand=demand,
            owner=owner,
            model=ints(jobs["model"].cast(pl.Enum(models)).to_physical()),
        ),
        demands=[demand_of(request) for request in demands.iter_rows(named=True)],
        owners=[Owner(*row) for row in owners.iter_rows()],
        models=models,
        nodes=nodes,
        service=service,
        quotas=[Quota.model_construct(**row) for row in trace.quotas.iter_rows(named=True)],
    )
    return Encoded(trace.name, workload, jobs.select(REPEATED), node_names)
