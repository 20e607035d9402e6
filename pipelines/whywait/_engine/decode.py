"""The kernel's arrays as a run's tables."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from whywait._engine.encode import Encoded
from whywait._model import run as model
from whywait._model.tables import conform
from whywait_replay.attribution.run import Causes
from whywait_replay.attribution.state import CAUSES, DETAILS, FIRST_DETAIL, GAUGES, WAITING
from whywait_replay.cluster.limits import RULES
from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.records import GPU, MIB_PER_GB, NONE, PLENTY, Ints, Table
from whywait_replay.measures.tenancy import tenancy as tenancy_of
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import BLOCKS, Schedule

ALLOCS_AT_ONCE = 500_000  # bounds the memory of the steps between


def named(names: Sequence[str | None] | pl.Series, numbers: Ints) -> pl.Series:
    """Look each number up; NONE is null."""
    positions = pl.Series(np.ascontiguousarray(numbers, np.int64)).replace(NONE, None)
    return pl.Series(names, dtype=pl.String).gather(positions)


def unless(column: Ints, absent: int) -> pl.Series:
    return pl.Series(np.ascontiguousarray(column, np.int64)).replace(absent, None)


def cause_names(recorded: bool) -> list[str]:
    """History does not say why a job that could start was held."""
    return ["unexplained" if recorded and cause == "ordering" else cause for cause in CAUSES]


def allocations(encoded: Encoded, problem: Problem, allocs: Table[Alloc]) -> pl.DataFrame:
    """A row for each state that each allocation went through."""
    parts = (allocs[first : first + ALLOCS_AT_ONCE] for first in range(0, len(allocs) or 1, ALLOCS_AT_ONCE))
    return pl.concat(_allocations(encoded, problem, part) for part in parts)


def _allocations(encoded: Encoded, problem: Problem, allocs: Table[Alloc]) -> pl.DataFrame:
    start, end, on_node = allocs["start"], allocs["end"], allocs["node"] != NONE
    launch, ready = np.minimum(allocs["launch"], end), np.minimum(allocs["ready"], end)
    kept = allocs["job"] != NONE
    states = {
        "admitted": (start, launch, ~on_node & (start < launch)),
        "held": (start, launch, on_node & (start < launch)),
        "restoring": (launch, ready, on_node & (launch < ready)),
        "running": (ready, end, on_node & ((ready < end) | (allocs["ready"] == end) & (launch == end))),
    }
    rows = [np.flatnonzero(happens & kept) for _, _, happens in states.values()]
    row, nodes = np.concatenate(rows), problem.cluster.nodes
    first_device = np.append(nodes["first_device"], 0)[allocs["node"][row]]
    frame = pl.DataFrame(
        {
            "job_id": named(encoded.jobs["job_id"], allocs["job"][row]),
            "node": named(encoded.node_names, allocs["node"][row]),
            "gpus": allocs["gpus"][row] / GPU,
            "cpus": unless(allocs["cpus"][row], 0) / GPU,
            "memory_gb": unless(allocs["memory"][row], 0) / MIB_PER_GB,
            "start_s": np.concatenate(
                [since[r] for (since, _, _), r in zip(states.values(), rows, strict=True)]
            ),
            "end_s": np.concatenate(
                [until[r] for (_, until, _), r in zip(states.values(), rows, strict=True)]
            ),
            "state": named(list(states), np.repeat(np.arange(len(rows)), [len(r) for r in rows])),
            "device": unless(np.maximum(NONE, allocs["device"][row] - first_device), NONE),
            "inferred": allocs["inferred"][row],
        }
    )
    return conform(frame, model.ALLOCATIONS)


def waits(encoded: Encoded, causes: Causes) -> pl.DataFrame:
    rows = causes.waits
    columns = {"kind": rows["kind"].copy(), "from_s": rows["start"].copy(), "until_s": rows["end"].copy()}
    return conform(
        pl.DataFrame({"job_id": named(encoded.jobs["job_id"], rows["job"])} | columns), model.WAITS
    )


def stretches(problem: Problem, causes: Causes, recorded: bool) -> pl.DataFrame:
    rows, holders = causes.stretches, problem.quotas.holders
    detail = np.full(len(rows), NONE)
    for i in reversed(range(DETAILS.index("over_quota"))):
        detail[rows["counters"] >> (FIRST_DETAIL + i) & 1 == 1] = i
    unit = np.array([{"memory": MIB_PER_GB, "jobs": 1}.get(rule, GPU) for rule in RULES])[rows["rule"]]
    limited = rows["limit"] != NONE
    frame = pl.DataFrame(
        {
            "kind": rows["kind"].copy(),
            "from_s": rows["start"].copy(),
            "until_s": rows["end"].copy(),
            "cause": named(cause_names(recorded), rows["cause"]),
            "detail": named(DETAILS, detail),
            "root_cause": named(cause_names(recorded), rows["root"]),
            "free_gpus": rows["free_gpus"] / GPU,
            "limit_rule": named(RULES, rows["rule"]),
            "limit_size": unless(np.where(limited, rows["limit_size"], PLENTY), PLENTY) / pl.Series(unit),
            "limit_used": unless(np.where(limited, rows["limit_used"], NONE), NONE) / pl.Series(unit),
            "line": unless(rows["line"], NONE),
        }
        | {
            f"limit_{part}": named([getattr(holder, part) for holder in holders], rows["limit"])
            for part in ("tenant", "user", "qos", "gpu_type")
        }
    )
    return conform(frame, model.STRETCHES)


def blockers(encoded: Encoded, schedule: Schedule) -> pl.DataFrame:
    events = schedule.events[schedule.events["what"] == BLOCKS]
    frame = pl.DataFrame(
        {
            "line": events["subject"].copy(),
            "job_id": named(encoded.jobs["job_id"], events["value"]),
            "from_s": events["time"].copy(),
        }
    ).with_columns(until_s=pl.col("from_s").shift(-1).over("line").fill_null(schedule.end))
    return conform(
        frame.filter(pl.col("job_id").is_not_null(), pl.col("from_s") < pl.col("until_s")), model.BLOCKERS
    )


def timeline(causes: Causes, recorded: bool) -> pl.DataFrame:
    gauges, edges = dict(zip(GAUGES, causes.timeline.T, strict=True)), causes.bucket_edges
    matched = causes.timeline[:, :WAITING].sum(axis=1)
    gauges["cluster"] = gauges["in_service"] + gauges["out_of_service"]
    gauges["no_demand"] = gauges["in_service"] - gauges["allocated"] - matched
    gauges["elsewhere"] = gauges["wanted"] - matched
    gauges["allocated"] = gauges["allocated"] + gauges["draining"]
    gauges["out_of_service"] = gauges["out_of_service"] - gauges["draining"]
    by_root = zip(cause_names(recorded), CAUSES, strict=True)
    frame = pl.DataFrame(
        {"from_s": edges[:-1], "until_s": edges[1:]}
        | {f"{name}_gpu_s": gauge / GPU for name, gauge in gauges.items()}
        | {f"waiting_{name}_job_s": gauges[f"waiting_{cause}"].copy() for name, cause in by_root}
    )
    return conform(frame, model.TIMELINE).fill_null(0).filter(pl.col("from_s") < pl.col("until_s"))


def tenancy(problem: Problem, schedule: Schedule) -> pl.DataFrame:
    tenants = list(dict.fromkeys(owner.tenant for owner in problem.workload.owners))
    held = tenancy_of(problem, schedule)
    columns = {name: tenants if name == "tenant" else held[name].copy() for name in model.TENANCY}
    return pl.DataFrame(columns, model.TENANCY)
