"""The components of a heterogeneous job (`123+0`, `123+1`) start together, so they are one gang."""

import polars as pl

from whywait._systems.common.draft import Draft

_COMPONENT = r"\+\d+"
_TOTALS = ("gpus", "cpus", "memory_gb", "node_count")


def gang_id(record_id: pl.Expr) -> pl.Expr:
    return record_id.str.replace(_COMPONENT, "")


def join_components(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """The runs with each gang's components as one. The components become the draft's groups of workers."""
    is_component = runs["id"].str.contains(_COMPONENT)
    if not is_component.any():
        return runs
    components = runs.filter(is_component).sort(pl.col("id").str.len_bytes(), "id", "attempt")
    components = components.with_columns(component="id", id=gang_id(pl.col("id")))
    partitions = pl.col("partition").cast(pl.String).drop_nulls().unique(maintain_order=True).str.join("|")
    gangs = components.group_by("id", "attempt", maintain_order=True).agg(
        *(pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()) for name in _TOTALS),
        pl.col("submit", "start").min(),
        pl.col("eligible", "limit").max(),
        pl.when(pl.col("end").null_count() == 0).then(pl.col("end").max()),
        partitions.replace("", None).cast(pl.Categorical),
        pl.col("name", "user", "account", "qos", "state", "reservation", "--dependency").first(),
    )
    draft.assume_for(
        gangs["id"].n_unique(),
        "heterogeneous jobs",
        "Heterogeneous jobs, each read as one gang that holds all its components until the last ends",
    )
    draft.groups = _groups(components.filter(attempt=0))
    return pl.concat([runs.filter(~is_component), gangs.sort("id", "attempt")], how="diagonal")


def _groups(components: pl.DataFrame) -> pl.DataFrame:
    """A worker for each node, or for each GPU where the GPUs do not divide among the nodes."""
    nodes = pl.coalesce(pl.when(pl.col("start").is_not_null()).then("node_count"), "asked_nodes", 1).clip(1)
    divides = pl.col("gpus") % nodes == 0
    workers = pl.when(divides).then(nodes).otherwise(pl.col("gpus").ceil()).cast(pl.Int64)
    return components.select(
        pl.col("gpus", "cpus", "memory_gb") / workers,
        pl.col("gpu_type").cast(pl.String),
        job_id="id",
        name="component",
        workers=workers,
    )
