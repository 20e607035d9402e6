"""A cluster that history fits on: listed by the source, named by placements, or estimated from the load."""

import math
from collections.abc import Sequence

import polars as pl

from whywait._model.tables import conform
from whywait._model.trace import NODES
from whywait._systems.common.draft import Draft

USUAL_NODE_GPUS = 8
ASSUMED_LOAD = 0.8
MOST_ESTIMATED_NODES = 100_000
MOST_NODES_OF_A_JOB = 20_000  # placing a job takes time with the square of its nodes
REMEDY = "Give the real nodes with --nodes."


def finish_nodes(
    draft: Draft, attempts: pl.DataFrame, placements: pl.DataFrame, observed: int
) -> pl.DataFrame:
    listed, named = conform(draft.nodes, NODES), NODES.to_frame()
    runs = attempts.select("job_id", "attempt", "start_s", pl.col("end_s").fill_null(observed))
    if len(unlisted := placements.join(listed, on="node", how="anti")):
        asked = draft.jobs.select("job_id", "pool", "gpu_type")
        spans = unlisted.join(runs, on=["job_id", "attempt"]).join(asked, on="job_id")
        gpu_type = pl.col("gpu_type").drop_nulls()
        named = nodes_seen(spans, gpu_type.filter(~gpu_type.str.contains("|", literal=True)).mode().min())
    if not listed.is_empty():
        text = "Nodes that only history names, added with the most GPUs that they held at once"
        draft.assume_for(len(named), "nodes", text)
        nodes = pl.concat([listed, named])
    elif not named.is_empty():
        draft.assume(
            "nodes",
            "There is no node list. "
            f"The cluster is estimated as the {len(named):,} nodes that history names, "
            f"each with the most GPUs that it held at once ({named['gpus'].sum():,} in all). {REMEDY}",
        )
        nodes = named
    else:
        nodes = _estimate(draft, attempts, observed)
    _reconcile(draft, nodes, "pool", "pools")
    _reconcile(draft, nodes, "gpu_type", "GPU types")
    return nodes


def peak_gpus(spans: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """The most GPUs held at once in rows of `start_s`, `end_s` and `gpus`, rounded up, for each group."""
    thousandths = (pl.col("gpus") * 1000).round().cast(pl.Int64)
    rows = spans.lazy()
    changes = pl.concat(
        [
            rows.select(*by, at="start_s", change=thousandths),
            rows.select(*by, at="end_s", change=-thousandths),
        ]
    )
    steps = changes.group_by(*by, "at").agg(pl.col("change").sum()).sort("at")
    most = (pl.col("change").cum_sum().max() / 1000).ceil().cast(pl.Int64).alias("gpus")
    return (steps.group_by(by).agg(most).sort(by) if by else steps.select(most)).collect()


def nodes_seen(spans: pl.DataFrame, gpu_type: pl.Expr) -> pl.DataFrame:
    """Each `node` that history names, with the most GPUs that it held at once, and the pools of its jobs."""
    seen = spans.group_by("node").agg(pool=union_of("pool"), gpu_type=gpu_type, largest=pl.col("gpus").max())
    nodes = peak_gpus(spans, ["node"]).join(seen, on="node", maintain_order="left")
    # A run of no length adds to no peak, but shows that the node has its GPUs.
    return conform(nodes.with_columns(gpus=pl.max_horizontal("gpus", pl.col("largest").ceil())), NODES)


def union_of(column: str) -> pl.Expr:
    """Of a group's `a|b` lists."""
    joined = pl.col(column).drop_nulls().unique().cast(pl.String).str.join("|")
    return joined.str.split("|").list.unique().list.sort().list.join("|").replace("", None)


def _estimate(draft: Draft, attempts: pl.DataFrame, observed: int) -> pl.DataFrame:
    jobs = draft.jobs.select("gpus", "nodes", "node_count", "submit_s", "duration_s")
    if not draft.count(pl.col("gpus") > 0):
        draft.assume(
            "nodes", f"There is no node list and no job asks for a GPU, so nothing limits a replay. {REMEDY}"
        )
        return _alike(max(1, jobs.select(pl.col("nodes").max()).item() or 1), 0)
    if attempts["start_s"].is_not_null().any():
        spans = attempts.drop_nulls("start_s").join(draft.jobs.select("job_id", asked="gpus"), on="job_id")
        spans = spans.select(
            "start_s", pl.col("end_s").fill_null(observed), gpus=pl.coalesce("gpus", "asked")
        )
        needed, basis = peak_gpus(spans).item(), "the most GPUs that history held at once"
    else:
        submit, duration = pl.col("submit_s"), pl.col("duration_s")
        span = pl.max_horizontal(submit.max() - submit.min(), duration.max(), 1)
        needed = jobs.select((pl.col("gpus") * duration).sum() / span).item() / ASSUMED_LOAD
        basis = f"a mean load of {ASSUMED_LOAD:.0%}"
    ran = jobs.filter(pl.col("duration_s").is_not_null())
    per_node, widest, largest = (
        ran.select(
            per_node=(pl.col("gpus") / pl.coalesce("nodes", "node_count").clip(1)).ceil().max(),
            widest=pl.col("nodes").max(),
            largest=pl.col("gpus").max(),
        )
        .fill_null(0)
        .row(0)
    )
    needed = max(needed, largest)
    size = math.ceil(
        max(USUAL_NODE_GPUS, per_node, needed / MOST_ESTIMATED_NODES, largest / MOST_NODES_OF_A_JOB)
    )
    count = max(1, math.ceil(needed / size), widest)
    draft.assume(
        "nodes",
        f"There is no node list. The cluster is estimated as {count:,} nodes of {size} GPUs, "
        f"enough for {basis} and for the largest job. {REMEDY}",
    )
    return _alike(count, size)


def _alike(count: int, gpus: int) -> pl.DataFrame:
    names = [f"estimated-{index}" for index in range(min(count, MOST_ESTIMATED_NODES))]
    return conform(pl.DataFrame({"node": names, "gpus": gpus}), NODES)


def _reconcile(draft: Draft, nodes: pl.DataFrame, column: str, plural: str) -> None:
    """A constraint that only one side names cannot be checked, so it is dropped."""
    grouped = column in draft.groups and draft.groups[column].is_not_null().any()
    asked = draft.jobs[column].drop_nulls().unique()
    offered = {name for names in nodes[column].drop_nulls() for name in names.split("|")}
    if not offered and (grouped or not asked.is_empty()):
        draft.assume(plural, f"Jobs name {plural} but no node does, so any job may use any node.")
        nothing = pl.lit(None, pl.String).alias(column)
        draft.jobs = draft.jobs.with_columns(nothing)
        if grouped:
            draft.groups = draft.groups.with_columns(nothing)
    elif offered and asked.is_empty() and column == "pool":
        draft.assume(plural, "Nodes name pools but no job does, so any job may use any node.")
    elif unknown := sorted(names for names in asked if offered.isdisjoint(names.split("|"))):
        text = f"Jobs that no replay can place, as no node has their {plural} ({', '.join(unknown[:5])})"
        draft.assume_where(pl.col(column).is_in(unknown), plural, text)
