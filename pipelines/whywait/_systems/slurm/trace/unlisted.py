"""Nodes that jobs ran on but no list has. AllocTRES tells more of them than a request would."""

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.nodes import nodes_seen, peak_gpus, union_of


def with_unlisted_nodes(listed: pl.DataFrame, held: pl.DataFrame, until_s: int, draft: Draft) -> pl.DataFrame:
    """`held` has a row for each run and node. A node's size is the most that it held at once."""
    spans = held.filter(~pl.col("node").is_in(listed["node"].implode())).rename({"start": "start_s"})
    if spans.is_empty():
        return listed
    spans = spans.with_columns(end_s=pl.col("end").fill_null(until_s), pool="partition")
    nodes = nodes_seen(spans, union_of("held_type")).select("node", "gpus", "pool", "gpu_type")
    # Beside GPUs, the peak of CPUs says too little about their number to hold a job back on it.
    plain = spans.join(nodes.filter(gpus=0), on="node", how="semi").with_columns(gpus="cpus")
    cpus = peak_gpus(plain, ["node"]).select("node", cpus=pl.col("gpus").replace(0, None))
    nodes = nodes.join(cpus, on="node", how="left", maintain_order="left")
    if listed.is_empty():
        draft.assume(
            "nodes",
            f"There is no node list. "
            f"The cluster is estimated from the nodes that jobs ran on ({len(nodes):,}), "
            f"each with the most GPUs that it held at once ({nodes['gpus'].sum():,} in all). "
            "Put the output of sinfo in one folder with sacct's, and give the folder.",
        )
    else:
        text = "Nodes that jobs ran on but the list lacks, added with the most GPUs that they held at once"
        draft.assume_for(len(nodes), "nodes", text)
    return pl.concat([listed, nodes], how="diagonal_relaxed")
