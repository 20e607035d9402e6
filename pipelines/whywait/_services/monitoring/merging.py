"""New readings among those kept, with one reading of a device at any instant.

There may be hundreds of millions, so they are sorted a batch of nodes at a time, through scratch files.
"""

from pathlib import Path

import polars as pl

from whywait._model.monitoring import READINGS
from whywait._store.parquet import scan

READINGS_AT_ONCE = 2_000_000


def node_batches(readings: pl.LazyFrame) -> pl.DataFrame:
    """Each node's `batch`. Nodes with neighbouring names share one."""
    sizes = readings.group_by("node").agg(rows=pl.len().cast(pl.Int64)).sort("node")
    return sizes.select("node", batch=pl.col("rows").cum_sum() // READINGS_AT_ONCE).collect(
        engine="streaming"
    )


def merged(kept: list[Path], fresh: list[Path], scratch: Path) -> pl.LazyFrame:
    """In order of node, device and time."""
    both = pl.concat(scan(paths).select(*READINGS, is_new=paths is fresh) for paths in (kept, fresh) if paths)
    batches, spread = node_batches(both), scratch / "batches"
    both.join(batches.lazy(), on="node").sink_parquet(
        pl.PartitionBy(spread, key="batch", include_key=False), row_group_size=32_768, mkdir=True
    )
    parts = []
    for batch in batches["batch"].unique(maintain_order=True):
        parts.append(scratch / f"merged-{batch}")
        rows = scan(list((spread / f"batch={batch}").iterdir())).collect()
        _disjoint(_one_for_each_start(_in_order(rows))).select(*READINGS).write_parquet(parts[-1])
    return scan(parts)


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Numbering the devices first spares comparing their names."""
    devices = rows.select("node", "device").unique().sort("node", "device").with_row_index("gpu")
    return rows.join(devices, on=["node", "device"]).sort("gpu", "from_s")


def _one_for_each_start(rows: pl.DataFrame) -> pl.DataFrame:
    """A second scrape, or a label that changes, repeats a GPU in another series. Those are never added up."""
    repeats = ((pl.col("gpu").shift() == pl.col("gpu")) & (pl.col("from_s").diff() == 0)).fill_null(False)
    rows = rows.with_columns(
        start=(~repeats).cum_sum(), contested=repeats | repeats.shift(-1, fill_value=False)
    )
    label = pl.col("label")
    settled = (
        rows.filter("contested")
        .filter(pl.col("is_new") == pl.col("is_new").max().over("start"))
        .group_by("start", maintain_order=True)
        .agg(
            pl.first("node", "device", "gpu", "from_s"),
            pl.max("until_s", "gpus", "utilisation"),
            label=pl.when(label.min() == label.max()).then(label.min()),
        )
    )
    return rows.filter(~pl.col("contested")).select(settled.columns).merge_sorted(settled, "start")


def _disjoint(rows: pl.DataFrame) -> pl.DataFrame:
    """Where intervals overlap, the reading that began last holds, so no time is lost or counted twice."""
    covered, following = pl.col("until_s").cum_max(), pl.col("from_s").shift(-1)
    return rows.with_columns(until_s=pl.min_horizontal(covered.over("gpu"), following.over("gpu")))
