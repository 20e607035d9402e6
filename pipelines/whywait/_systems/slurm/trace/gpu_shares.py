"""Shards and MPS, which are parts of one GPU."""

from collections.abc import Sequence
from statistics import mode

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.inventory import Node

_USUAL_MPS_PER_GPU = 100


def count_shares_as_gpus(records: pl.DataFrame, nodes: Sequence[Node], draft: Draft) -> pl.DataFrame:
    for column, gres in (("shards", "shard"), ("mps", "mps")):
        shares = (pl.col(column) > 0) & (pl.col("gpus") == 0)
        asked = records.select(pl.col(column).filter(shares)).to_series()
        if asked.is_empty():
            continue
        per_gpu = {
            node.name: node.gres[gres] / node.gpus for node in nodes if node.gpus and node.gres.get(gres)
        }
        if per_gpu:
            usual = mode(per_gpu.values())
            basis = f"by their node's count per GPU (else {usual:g})"
        else:
            usual = _USUAL_MPS_PER_GPU if gres == "mps" else asked.sort()[-1]
            basis = f"at an assumed {usual:g} per GPU, since no node list gives the count"
        draft.assume_for(
            len(asked), "shared GPUs", f"Runs whose gres/{gres} became a fraction of a GPU {basis}"
        )
        on_node = (
            pl.col("nodelist").cast(pl.String).replace_strict(per_gpu, default=usual, return_dtype=pl.Float64)
        )
        # Rounded down to thousandths, so that the shares of one GPU always fit on it.
        fraction = ((pl.col(column) * 1000 / on_node).floor() / 1000).clip(0.001)
        gpus = pl.when(fraction > 1).then(fraction.ceil()).otherwise(fraction)
        records = records.with_columns(gpus=pl.when(shares).then(gpus).otherwise("gpus"))
    return records.drop("shards", "mps")
