"""Where each run held its GPUs. Slurm records a job's nodes and its total, but not the split."""

from collections.abc import Mapping

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.limits import MOST_HOSTS_PER_RUN, MOST_LISTED_HOSTS, MOST_PLACEMENTS
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.hostlist import count_hosts, expand_hosts
from whywait._systems.slurm.trace.heterogeneous import gang_id


def spread_over_nodes(runs: pl.DataFrame, node_gpus: Mapping[str, int], draft: Draft) -> pl.DataFrame:
    """A row for each run and node. GPUs split as the nodes' do, or evenly where those are unknown."""
    kept = ("id", "attempt", "start", "end", "partition", "held_type")
    placed = runs.select(*kept, "gpus", "cpus", "nodelist").drop_nulls(["start", "nodelist"])
    uses = placed["nodelist"].value_counts()
    most = min(MOST_PLACEMENTS, MOST_LISTED_HOSTS + MOST_HOSTS_PER_RUN * placed.height)
    if sum(count_hosts(hostlist) * count for hostlist, count in uses.iter_rows()) > most:
        raise WhywaitError(
            f"The export's NodeList column names more than {most:,} nodes in all. "
            "Correct its ranges, or export a shorter period or only the GPU partitions (-r)."
        )
    spread = placed.join(_shares(uses["nodelist"], node_gpus), on="nodelist", maintain_order="left_right")
    gpus, weight, through, total = (pl.col(name) for name in ("gpus", "weight", "through", "total"))
    draft.assume_for(
        spread.select(((gpus > 0) & (through == weight) & (weight > 0) & (weight < total)).sum()).item(),
        "placements",
        "Runs on several nodes whose GPUs were split by the nodes' sizes, as Slurm records only the total",
    )
    whole = (gpus * through / total).ceil() - (gpus * (through - weight) / total).ceil()
    return spread.select(
        *kept,
        "node",
        gpus=pl.when(gpus >= 1).then(whole).otherwise(gpus * weight / total),
        cpus=pl.col("cpus") * weight / total,
    )


def to_placements(held: pl.DataFrame) -> pl.DataFrame:
    placements = held.select("attempt", "node", job_id="id", gpus="gpus")
    is_component = held["id"].str.contains("+", literal=True)
    if not is_component.any():
        return placements
    # Components of one gang may share a node.
    gangs = placements.filter(is_component).with_columns(job_id=gang_id(pl.col("job_id")))
    gangs = gangs.group_by("attempt", "node", "job_id", maintain_order=True).sum()
    return pl.concat([placements.filter(~is_component), gangs])


def _shares(hostlists: pl.Series, node_gpus: Mapping[str, int]) -> pl.DataFrame:
    nodes = pl.Series([expand_hosts(hostlist) for hostlist in hostlists], dtype=pl.List(pl.String))
    size = pl.col("node").replace_strict(node_gpus, default=None, return_dtype=pl.Int64)
    known = (pl.col("size").null_count() == 0) & (pl.col("size").sum() > 0)
    return (
        pl.DataFrame({"nodelist": hostlists, "node": nodes})
        .explode("node")
        .with_columns(size=size)
        .with_columns(weight=pl.when(known.over("nodelist")).then("size").otherwise(1))
        .with_columns(
            through=pl.col("weight").cum_sum().over("nodelist"), total=pl.col("weight").sum().over("nodelist")
        )
        .drop("size")
    )
