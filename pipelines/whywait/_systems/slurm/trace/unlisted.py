"""Nodes that jobs ran on but no list has. AllocTRES tells more of them than a request would."""

import polars as pl

from whywait._systems.common.finishing.nodes import peak_gpus
from whywait._systems.slurm.trace.notes import Notes


def with_unlisted_nodes(listed: pl.DataFrame, held: pl.DataFrame, until_s: int, notes: Notes) -> pl.DataFrame:
    """`held` has a row for each run and node. A node's size is the most that it held at once."""
    spans = held.filter(~pl.col("node").is_in(listed["node"].implode())).rename({"start": "start_s"})
    if spans.is_empty():
        return listed
    spans = spans.with_columns(end_s=pl.col("end").fill_null(until_s))
    labels = (
        spans.group_by("node", "partition", "held_type")
        .agg(largest=pl.col("gpus").max().ceil().cast(pl.Int64))
        .group_by("node")
        .agg(pl.col("largest").max(), pool=_every("partition"), gpu_type=_every("held_type"))
    )
    nodes = peak_gpus(spans, ["node"]).join(labels, on="node", maintain_order="left")
    # A run of no length adds to no peak, but shows that the node has its GPUs.
    nodes = nodes.with_columns(gpus=pl.max_horizontal("gpus", "largest")).drop("largest")
    # Beside GPUs, the peak of CPUs says too little about their number to hold a job back on it.
    plain = spans.join(nodes.filter(gpus=0), on="node", how="semi").with_columns(gpus="cpus")
    cpus = peak_gpus(plain, ["node"]).select("node", cpus=pl.col("gpus").replace(0, None))
    nodes = nodes.join(cpus, on="node", how="left", maintain_order="left")
    if listed.is_empty():
        notes.add(
            "nodes",
            f"There is no node list. "
            f"The cluster is estimated from the nodes that jobs ran on ({len(nodes):,}), "
            f"each with the most GPUs that it held at once ({nodes['gpus'].sum():,} in all). "
            "Put the output of sinfo in one folder with sacct's, and give the folder.",
        )
    else:
        text = "Nodes that jobs ran on but the list lacks, added with the most GPUs that they held at once"
        notes.count(len(nodes), "nodes", text)
    return pl.concat([listed, nodes], how="diagonal_relaxed")


def _every(column: str) -> pl.Expr:
    joined = pl.col(column).cast(pl.String).drop_nulls().str.join("|")
    return joined.str.split("|").list.unique().list.sort().list.join("|").replace("", None)
