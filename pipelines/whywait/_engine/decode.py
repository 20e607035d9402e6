"""The kernel's arrays as a run's tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from whywait._engine.encode import Encoded
from whywait._model import run as model
from whywait._model.tables import conform
from whywait._systems import system_of
from whywait_replay.attribution.run import Causes
from whywait_replay.attribution.state import (
    DETAILS,
    FACTORS,
    FIRST_DETAIL,
    GAUGES,
    ORDERING,
    WAITING,
)
from whywait_replay.cluster.limits import METER, RULES
from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.records import GPU, MIB_PER_GB, NEVER, NONE, PLENTY, Ints, Table
from whywait_replay.measures.tenancy import tenancy as tenancy_of
from whywait_replay.problem.build import Problem
from whywait_replay.problem.quotas import Holder, holder_of
from whywait_replay.schedule import BLOCKS, Schedule

ALLOCS_AT_ONCE = 500_000  # bounds the memory of the steps between


def named(names: Sequence[str | None] | pl.Series, numbers: Ints) -> pl.Series:
    """Look each number up; NONE is null."""
    if not (numbers != NONE).any():  # Nulls that are never written take no memory.
        return pl.Series(dtype=pl.String).clear(len(numbers))
    positions = pl.Series(np.ascontiguousarray(numbers, np.int64)).replace(NONE, None)
    return pl.Series(names, dtype=pl.String).gather(positions)


def unless(column: Ints, absent: int) -> pl.Series:
    return pl.Series(np.ascontiguousarray(column, np.int64)).replace(absent, None)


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


def stretches(encoded: Encoded, problem: Problem, causes: Causes) -> pl.DataFrame:
    rows = causes.stretches
    detail = np.full(len(rows), NONE)
    for i in reversed(range(DETAILS.index("over_quota"))):
        detail[rows["counters"] >> (FIRST_DETAIL + i) & 1 == 1] = i
    lacks_evidence = problem.policy.recorded & (rows["cause"] == ORDERING) & (detail == NONE)
    frame = pl.DataFrame(
        {
            "kind": rows["kind"].copy(),
            "from_s": rows["start"].copy(),
            "until_s": rows["end"].copy(),
            "cause": named(model.CAUSES, rows["cause"] + lacks_evidence),
            "detail": named(DETAILS, detail),
            "root_cause": named(model.CAUSES, rows["root"] + lacks_evidence),
            "reach": rows["reach"].copy(),
            "free_gpus": rows["free_gpus"] / GPU,
            "line": unless(rows["line"], NONE),
            "blocker": named(encoded.jobs["job_id"], rows["blocker"]),
            "factor": named(FACTORS, rows["factor"]),
        }
    )
    keys = np.where(rows["limit"] == NONE, NONE, rows["limit"].astype(np.int64) * len(RULES) + rows["rule"])
    is_finite = (rows["limit_size"] < PLENTY) | (rows["rule"] == METER)
    frame = frame.hstack(_limits(encoded, problem, keys)).with_columns(
        limit_size=(
            pl.Series(np.where(is_finite, rows["limit_size"], np.nan)) / pl.col("limit_unit")
        ).fill_nan(None),
        limit_used=(pl.lit(pl.Series(rows["limit_used"].copy())) / pl.col("limit_unit")).fill_nan(None),
    )
    return conform(frame, model.STRETCHES)


def _limits(encoded: Encoded, problem: Problem, keys: Ints) -> pl.DataFrame:
    """A key is a limit and a rule, or NONE. Only the trace's own limits have a scheduler's names."""
    found, number = np.unique(keys, return_inverse=True)
    name_of, own = system_of(encoded.format).limit_name, set(map(holder_of, problem.workload.quotas))

    def described(at: int, rule: int) -> dict[str, Any]:
        holder = problem.quotas.holders[at]
        limit = holder._asdict() | {"rule": RULES[rule]}
        for row in problem.quotas.rows.get(holder, [])[-1:]:
            limit |= {"flavor": row.flavor, "gpu_type": None if row.flavor else row.gpu_type}
        unit = holder.unit if rule == METER else {"memory": MIB_PER_GB, "jobs": 1}.get(RULES[rule], GPU)
        return limit | {"name": name_of(limit) if holder in own else None, "unit": unit}

    rows = [{} if key == NONE else described(*divmod(key, len(RULES))) for key in found.tolist()]
    columns = {name: [row.get(name) for row in rows] for name in (*Holder._fields, "flavor", "rule", "name")}
    return pl.DataFrame(
        {
            f"limit_{name}": named(values, number if any(values) else np.full(len(keys), NONE))
            for name, values in columns.items()
        }
    ).with_columns(limit_unit=np.array([row.get("unit", np.nan) for row in rows], float)[number])


def limit_waits(encoded: Encoded, problem: Problem, causes: Causes) -> pl.DataFrame:
    keys = np.flatnonzero(causes.limit_seconds.sum(axis=1))
    without_gpus, with_gpus = causes.limit_seconds[keys].T
    frame = _limits(encoded, problem, keys).with_columns(
        wait_s=without_gpus + with_gpus, gpu_job_wait_s=with_gpus.copy()
    )
    return conform(frame, model.LIMIT_WAITS)


def reaches(encoded: Encoded, problem: Problem) -> pl.DataFrame:
    service = encoded.workload.service
    masks = np.array(problem.reach_nodes, bool).reshape(len(problem.reach_nodes), len(encoded.node_names))
    reach, spell = np.nonzero(masks[:, service.node])
    rows = {
        "reach": reach.copy(),
        "node": named(encoded.node_names, service.node[spell]),
        "from_s": unless(service.start[spell], -NEVER),
        "until_s": unless(service.end[spell], NEVER),
    }
    return conform(pl.DataFrame(rows), model.REACHES)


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


def timeline(causes: Causes) -> pl.DataFrame:
    gauges, edges = dict(zip(GAUGES, causes.timeline.T, strict=True)), causes.bucket_edges
    matched = causes.timeline[:, :WAITING].sum(axis=1)
    gauges["cluster"] = gauges["in_service"] + gauges["out_of_service"]
    gauges["no_demand"] = gauges["in_service"] - gauges["allocated"] - matched
    gauges["elsewhere"] = gauges["wanted"] - matched
    gauges["allocated"] = gauges["allocated"] + gauges["draining"]
    gauges["out_of_service"] = gauges["out_of_service"] - gauges["draining"] + gauges["reserved"]
    gauges["ordering"] = gauges["ordering"] + gauges["unexplained"]
    frame = pl.DataFrame(
        {"from_s": edges[:-1], "until_s": edges[1:]}
        | {f"{name}_gpu_s": gauge / GPU for name, gauge in gauges.items()}
        | {f"waiting_{cause}_job_s": gauges[f"waiting_{cause}"].copy() for cause in model.CAUSES}
    )
    return conform(frame, model.TIMELINE).fill_null(0).filter(pl.col("from_s") < pl.col("until_s"))


def tenancy(problem: Problem, schedule: Schedule) -> pl.DataFrame:
    tenants = list(dict.fromkeys(owner.tenant for owner in problem.workload.owners))
    held = tenancy_of(problem, schedule)
    columns = {name: tenants if name == "tenant" else held[name].copy() for name in model.TENANCY}
    return pl.DataFrame(columns, model.TENANCY)
