"""Whether jobs kept to nodes that they may use, and to what those nodes have."""

import polars as pl
from polars import col

from tests.reference.audit.loads import AMOUNTS, FOREVER, LENGTH, SLACK, with_loads, with_takes
from tests.reference.restrictions import allows


def on_nodes(trace, run):
    """The allocations on nodes, each beside its node's row (`node_*`) as of its start."""
    rows = with_takes(run.allocations.drop_nulls("node"), ["job_id", "node"])
    dated = trace.nodes.with_columns(col("from_s").fill_null(-FOREVER), col("until_s").fill_null(FOREVER))
    dated = dated.sort("from_s").with_columns(col("until_s").cum_max().over("node"))
    return rows.sort("start_s").join_asof(
        dated.select("node", pl.exclude("node").name.prefix("node_")),
        left_on="start_s",
        right_on="node_from_s",
        by="node",
        check_sortedness=False,
    )


def _offered(wanted, offered):
    shared = col(wanted).str.split("|").list.set_intersection(col(offered).str.split("|"))
    return col(wanted).is_null() | (shared.list.len() > 0).fill_null(False)


def _usable(trace, rows, policy):
    # Allocations do not say which group they are for, so any group's type will do.
    types = (
        trace.groups.filter(col("gpus") > 0)
        .join(trace.jobs.select("job_id", of_job="gpu_type"), "job_id")
        .select("job_id", type=pl.coalesce("gpu_type", "of_job"))
        .group_by("job_id")
        .agg(types=col("type").str.join("|"), untyped=col("type").has_nulls())
    )
    needs = trace.jobs.join(types, "job_id", "left").select(
        "job_id",
        "pool",
        "gpu_memory_gb",
        gpu_type=pl.when(~col("untyped").fill_null(False)).then(pl.coalesce("types", "gpu_type")),
    )
    pairs = rows.filter("takes").join(needs, "job_id").with_columns(uses_gpus=col("gpus") > 0)
    pairs = pairs.unique(["node", "node_from_s", "pool", "gpu_type", "gpu_memory_gb", "uses_gpus"])
    if policy.sharing.pools == "keep":
        yield "a job is outside its pool", pairs.filter(~_offered("pool", "node_pool"))
    unfit = ~_offered("gpu_type", "node_gpu_type") | (col("gpu_memory_gb") > col("node_gpu_memory_gb"))
    yield "a job is on the wrong kind of GPU", pairs.filter("uses_gpus", unfit)


def _restricted(trace, rows):
    asked = trace.jobs.select("job_id", "constraint", "only_nodes", "without_nodes")
    pairs = (
        rows.filter("takes")
        .join(asked, "job_id")
        .select(*asked.columns[1:], "node", "node_features")
        .unique()
    )
    barred = [not allows(pair, pair["node"], pair["node_features"]) for pair in pairs.to_dicts()]
    yield "a job is on a node that it ruled out", pairs.filter(pl.Series(barred, dtype=pl.Boolean))


def _reserved(trace, rows):
    """A job that outwaits its reservation goes on as an ordinary one."""
    kept = trace.reservations.select(
        "node",
        col("known_s", "from_s").fill_null(-FOREVER),
        col("until_s").fill_null(FOREVER),
        name="reservation",
    )
    ends = kept.group_by(reservation="name").agg(own_end=col("until_s").max())
    asked = trace.jobs.select("job_id", "reservation", "time_limit_s").join(ends, "reservation", "left")
    starts = rows.filter("takes").select("job_id", "node", "start_s").join(asked, "job_id")
    is_inside, start = (col("start_s") < col("own_end")).fill_null(False), col("start_s")
    pairs = starts.join(kept, "node").filter(start < col("until_s"))
    runs_into = (start >= col("known_s")) & (start + col("time_limit_s").fill_null(1) > col("from_s"))
    yield "a job ran into a reservation", pairs.filter(~is_inside, runs_into | (start >= col("from_s")))
    inside = pairs.filter(col("name") == col("reservation"), start >= col("from_s"))
    outside = starts.filter(is_inside).join(inside, ["job_id", "node", "start_s"], "anti")
    yield "a job is outside its reservation", outside


def _devices(rows):
    whole = col("gpus") == col("gpus").round()
    yield "a fraction has no device", rows.filter(~whole, col("device").is_null())
    shared = with_loads(rows.drop_nulls("device"), ["node", "device"], ["gpus"])
    yield "a shared GPU is overfull", shared.filter(col("gpus_load") > 1 + SLACK["gpus"])
    if shared.is_empty():
        return
    # While anyone is on a shared GPU, all of it is lost to jobs that need whole ones.
    keys = ["node", "device"]
    fresh = (col("start_s") >= col("end_s").cum_max().shift().over(keys)).fill_null(True)
    spells = (
        shared.filter(LENGTH > 0)
        .with_columns(spell=fresh)
        .group_by(*keys, col("spell").cum_sum().over(keys))
        .agg(col("start_s").min(), col("end_s").max(), col("node_gpus", "takes").first(), gpus=1.0)
    )
    columns = ["node", "start_s", "end_s", "node_gpus", "takes", "gpus"]
    both = pl.concat([spells.select(columns), rows.filter(col("device").is_null()).select(columns)])
    yield (
        "a node has too few GPUs for its whole and shared ones",
        with_loads(both, ["node"], ["gpus"]).filter(
            "takes", col("gpus") > 0, col("gpus_load") > col("node_gpus")
        ),
    )


def _exclusive(trace, rows, policy):
    pools = [name for name, pool in policy.pools.items() if pool.exclusive]
    is_alone = col("exclusive") | policy.placement.exclusive | col("pool").is_in(pools).fill_null(False)
    alone = trace.jobs.filter(is_alone)["job_id"]
    if len(alone):
        stays = rows.unique(["job_id", "node", "start_s", "end_s"]).select(
            "job_id", "node", "start_s", "end_s", jobs=1, alone=col("job_id").is_in(alone.implode()) * 1
        )
        crowded = with_loads(stays, ["node"], ["jobs", "alone"])
        yield "an exclusive job has company", crowded.filter(col("alone_load") > 0, col("jobs_load") > 1)


def placements(trace, run, policy):
    rows = on_nodes(trace, run)
    serving = (col("start_s") < col("node_until_s")).fill_null(False)
    yield "a node took work while out of service", rows.filter("takes", ~serving)
    loaded = with_loads(rows, ["node"], AMOUNTS).filter("takes")
    for amount in AMOUNTS:
        over = col(f"{amount}_load") > col(f"node_{amount}") + SLACK[amount]
        yield f"a node is over its {amount}", loaded.filter(col(amount) > 0, over)
    yield from _usable(trace, rows, policy)
    yield from _restricted(trace, rows)
    yield from _reserved(trace, rows)
    yield from _devices(rows)
    yield from _exclusive(trace, rows, policy)
