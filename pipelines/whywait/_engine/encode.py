"""A trace's tables as the kernel's arrays."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whywait._model.trace import Trace
from whywait._systems import system_of
from whywait_replay.compiled.records import GPU, MIB_PER_GB, NEVER, NONE, PLENTY, Ints
from whywait_replay.policy.parts import Quota
from whywait_replay.problem.exemptions import with_exemptions
from whywait_replay.workload import (
    Charges,
    Demand,
    Jobs,
    Links,
    Needs,
    Nodes,
    Owner,
    Qos,
    Reservation,
    Restriction,
    Service,
    Workers,
    Workload,
)

NODE_TRAITS = (
    "node",
    "gpus",
    "pool",
    "rack",
    "gpu_type",
    "gpu_memory_gb",
    "cpus",
    "memory_gb",
    "features",
    "weight",
)
REPEATED = ("job_id", "tenant", "user", "gpus", "submit_s")
ASKED = (
    "nodes",
    "pool",
    "gpu_type",
    "gpu_memory_gb",
    "exclusive",
    "constraint",
    "only_nodes",
    "without_nodes",
    "domain",
    "grace_s",
)
CHARGED = ("reservation", "pool_qos", "licences")
UNITS = {"gpus": GPU, "cpus": GPU, "memory_gb": MIB_PER_GB}
RELEASED = pl.coalesce("released_s", "eligible_s")
RUN_TIME = pl.when((pl.col("withdrawn_s") > RELEASED).fill_null(True)).then(
    pl.coalesce(pl.col("duration_s").fill_null(0) + pl.col("assumed_s"), "duration_s")
)


class Encoded(NamedTuple):
    """All that a replay needs of a trace, so that the rest of a large one can be let go."""

    name: str
    format: str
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
    billing = pl.when(pl.lit("billing" in trace.quotas["resource"])).then("billing")
    has_typed = system_of(trace.format).checks_limits and trace.quotas["gpu_type"].count() > 0
    escapes = pl.col("gpu_type").is_null() & has_typed
    asked = trace.jobs.select(*map(units, UNITS), *ASKED, *CHARGED, billing=billing, escapes_types=escapes)
    is_there = pl.col("from_s").is_null() | (pl.col("from_s") <= pl.col("eligible_s")) & (
        pl.col("until_s") > pl.col("eligible_s") + 1
    ).fill_null(True)
    held = (
        trace.jobs.filter("resumes")
        .select("job_id", "eligible_s")
        .join(trace.placements, "job_id", maintain_order="right")
    )
    held = (
        held.filter(is_there, attempt=0)
        .group_by("job_id")
        .agg(resumes_on=pl.concat_str(units("gpus"), "node", separator=" "))
    )
    ids = trace.jobs.select("job_id")
    for more in (groups, held.with_columns(pl.col("resumes_on").list.join("\x1e"))):
        asked = asked.hstack(ids.join(more, "job_id", "left", maintain_order="left").drop("job_id"))
    return asked


@cache
def _restriction(constraint: str | None, only: str | None, without: str | None) -> Restriction:
    features = frozenset(frozenset(names.split("&")) for names in _names(constraint))
    return Restriction(features, _names(only), _names(without))


def demand_of(request: dict[str, Any]) -> Demand:
    licences = (licence.rpartition(":") for licence in sorted(_names(request["licences"])))
    counted = tuple((name, int(count)) for name, _, count in licences)
    held = (each.split(" ", 1) for each in filter(None, (request["resumes_on"] or "").split("\x1e")))
    return _workers(request)._replace(
        resumes_on=tuple((node, int(gpus)) for gpus, node in held),
        restriction=_restriction(request["constraint"], request["only_nodes"], request["without_nodes"]),
        reservation=request["reservation"],
        domain=request["domain"],
        grace_s=request["grace_s"],
        charges=Charges(
            request["pool_qos"], counted, request["billing"] or 0, escapes_types=request["escapes_types"]
        ),
    )


def _workers(request: dict[str, Any]) -> Demand:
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
        name=distinct["node"].to_list(),
        features=[_names(features) for features in distinct["features"]],
        weight=ints(distinct["weight"], 1),
    )
    service = Service(number, ints(trace.nodes["from_s"], -NEVER), ints(trace.nodes["until_s"], NEVER))
    return nodes, service, distinct["node"]


def _reservations(trace: Trace) -> tuple[Reservation, ...]:
    dates = pl.col("known_s", "from_s").fill_null(-NEVER), pl.col("until_s").fill_null(NEVER)
    spells = trace.reservations.group_by("reservation", *dates, maintain_order=True).agg("node")
    return tuple(Reservation(name, *times, frozenset(nodes)) for name, *times, nodes in spells.iter_rows())  # type: ignore[call-arg]


def _qos(trace: Trace) -> dict[str, Qos]:
    stated = trace.qos.drop("relative").to_dicts()
    rows = ({name: value for name, value in row.items() if value is not None} for row in stated)
    return {row.pop("qos"): Qos(preempts=_names(row.pop("preempts", None)), **row) for row in rows}


def _links(trace: Trace) -> Links:
    jobs, links = trace.jobs, Links()
    if jobs["withdrawn_s"].count():
        links = links._replace(leaves=ints(jobs["withdrawn_s"], NEVER))
    if jobs["array_limit"].count():
        arrays, number = numbered(jobs.select("array", "array_limit"))
        limits = ints(arrays["array_limit"], 0)
        links = links._replace(array=np.where(limits[number] > 0, number, NONE), array_limits=limits)
    rows = jobs.select("job_id").with_row_index("row").head(len(trace.dependencies) and len(jobs))
    pairs = trace.dependencies.join(rows, "job_id", maintain_order="left")
    pairs = pairs.join(rows, left_on="predecessor", right_on="job_id", maintain_order="left")
    return links._replace(
        job=ints(pairs["row"]), predecessor=ints(pairs["row_right"]), on_end=ints(pairs["on_end"])
    )


def encode(trace: Trace) -> Encoded:
    jobs = trace.jobs
    demands, demand = numbered(requests(trace))
    owners, owner = numbered(jobs.select("tenant", "user", "qos"))
    models = jobs["model"].drop_nulls().unique(maintain_order=True).to_list()
    nodes, service, node_names = _nodes(trace)
    workload = Workload(
        jobs=Jobs(
            eligible=ints(jobs.select(RELEASED).to_series()),
            duration=ints(jobs.select(RUN_TIME).to_series()),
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
        reservations=_reservations(trace),
        qos=_qos(trace),
        links=_links(trace),
        exported=trace.observed_until_s if jobs["assumed_s"].count() else NEVER,
    )
    if system_of(trace.format).checks_limits:
        workload = with_exemptions(workload, jobs["start_s"].is_not_null().to_numpy())
    return Encoded(trace.name, trace.format, workload, jobs.select(REPEATED), node_names)
