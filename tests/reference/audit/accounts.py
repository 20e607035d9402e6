"""Whether a run's tables add up, and agree with one another."""

import numpy as np
import polars as pl
from polars import col

from tests.reference.audit.loads import LAUNCHED, LENGTH, gpu_seconds_until
from whywait._model.run import CAUSES, DETAILS, GPU_USES

FINISHED = col("status") == "finished"


def _total(names, prefix="", suffix="_s"):
    return pl.sum_horizontal(f"{prefix}{name}{suffix}" for name in names)


def times(trace, run, policy):
    outcomes = run.outcomes
    spent = _total(["wait", "run", "overhead"])
    yield (
        "end - eligible is not wait + run + overhead",
        outcomes.filter(FINISHED, spent.ne_missing(col("end_s") - col("eligible_s"))),
    )
    yield "an end without a finish", outcomes.filter(~FINISHED, col("end_s").is_not_null())
    lengths = col("^.*_s$").exclude("submit_s", "eligible_s", "start_s", "end_s", "wait_by_export_s")
    yield "negative or missing seconds", outcomes.filter(pl.any_horizontal(lengths.fill_null(-1) < 0))
    yield "an allocation ends before it starts", run.allocations.filter(LENGTH < 0)
    ran = run.allocations.filter(LAUNCHED, LENGTH > 0).select("job_id", from_s="start_s", until_s="end_s")
    spans = pl.concat([ran.unique(), run.waits.drop("kind").filter(col("from_s") < col("until_s"))])
    yield (
        "a job waits or runs twice at once",
        spans.sort("job_id", "from_s").filter(
            col("job_id") == col("job_id").shift(), col("from_s") < col("until_s").shift()
        ),
    )


def causes(trace, run, policy):
    outcomes = run.outcomes
    yield "direct causes do not add up", outcomes.filter(_total(CAUSES) != col("wait_s"))
    yield "root causes do not add up", outcomes.filter(_total(CAUSES, "root_") != col("wait_s"))
    shrunk = [col(f"root_{cause}_s") < col(f"{cause}_s") for cause in CAUSES if cause != "ordering"]
    yield "a root cause is less than its direct one", outcomes.filter(pl.any_horizontal(shrunk))
    unproven = col("ordering_s") - _total(["ordering_behind", "ordering_cycle"])
    misnamed = unproven if policy.recorded else col("unexplained_s")
    yield "ordering and unexplained are mixed up", outcomes.filter(misnamed != 0)
    parts = [detail for detail in DETAILS if detail.startswith("fragmentation")]
    yield "fragmentation's parts do not add up", outcomes.filter(_total(parts) != col("fragmentation_s"))
    wholes = {d: next((cause for cause in CAUSES if d.startswith(cause)), "wait") for d in DETAILS}
    larger = [col(f"{detail}_s") > col(f"{whole}_s") for detail, whole in wholes.items()]
    yield "a detail exceeds its cause", outcomes.filter(pl.any_horizontal(larger))


def stretches(trace, run, policy):
    """A job's waits, cut by the stretches of their kind, must give its causes."""
    counters = {f"{cause}_s": col("cause") == cause for cause in CAUSES}
    counters |= {f"root_{cause}_s": col("root_cause") == cause for cause in CAUSES}
    length = col("until_s") - col("from_s")
    clocks = run.stretches.sort("from_s").select(
        "kind",
        *(holds.alias(f"is_{name}") for name, holds in counters.items()),
        *((holds * length).cum_sum().over("kind").alias(name) for name, holds in counters.items()),
        since="from_s",
        until="until_s",
    )
    readings = pl.concat(
        run.waits.select("job_id", "kind", time=edge, sign=sign)
        for edge, sign in (("from_s", -1), ("until_s", 1))
    )
    ahead = (col("until") - col("time")).clip(0)
    told = (
        readings.sort("time")
        .join_asof(clocks, left_on="time", right_on="since", by="kind", check_sortedness=False)
        .select("job_id", *((col(name) - ahead * col(f"is_{name}")) * col("sign") for name in counters))
        .group_by("job_id")
        .sum()
    )
    both = run.outcomes.select("job_id", *counters).join(told, "job_id", "left", suffix="_told")
    differs = [col(name) != col(f"{name}_told").fill_null(0) for name in counters]
    yield "waits and stretches tell other causes", both.filter(pl.any_horizontal(differs))


def timeline(trace, run, policy):
    buckets = run.timeline
    slack = 1e-3 + 1e-9 * buckets["cluster_gpu_s"].sum()
    unused = (_total(GPU_USES, suffix="_gpu_s") - col("cluster_gpu_s")).abs()
    yield "the timeline's uses do not add up", buckets.filter(unused > slack)
    yield "the timeline is negative", buckets.filter(pl.any_horizontal(col("^.*_(gpu|job)_s$") < -slack))
    yield "the timeline has a gap", buckets.filter(col("from_s") != col("until_s").shift())
    on_nodes = run.allocations.drop_nulls("node")
    since, until = (gpu_seconds_until(on_nodes, buckets[edge].to_numpy()) for edge in ("from_s", "until_s"))
    allocated = col("allocated_gpu_s") + col("over_inventory_gpu_s")
    yield (
        "the timeline disagrees with allocations",
        buckets.with_columns(held=np.asarray(until - since, float)).filter(
            (allocated - col("held")).abs() > slack
        ),
    )
    totals = [("allocated", buckets.select(allocated.sum()), on_nodes.select((LENGTH * col("gpus")).sum()))]
    for cause in CAUSES:
        waited = run.outcomes.filter(col("gpus") > 0).select(col(f"root_{cause}_s").sum())
        totals.append((cause, buckets.select(col(f"waiting_{cause}_job_s").sum()), waited))
    rows = [(name, float(shown.item()), float(true.item())) for name, shown, true in totals]
    yield (
        "the timeline's totals are off",
        pl.DataFrame(rows, ["of", "shown", "true"], orient="row").filter(
            (col("shown") - col("true")).abs() > slack
        ),
    )
