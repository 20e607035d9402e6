"""Jobs that ran, but that no node of today's list could take. History shows that they could run."""

from collections import Counter
from math import inf

import polars as pl

from whywait._model.tables import conform
from whywait._model.trace import NODES
from whywait._systems.common.draft import Draft

_SIZES = ("gpus", "cpus", "memory_gb")


def _overlap(wanted: str | None, offered: str | None) -> bool:
    return wanted is None or not set(wanted.split("|")).isdisjoint((offered or "").split("|"))


def pin_misfits(draft: Draft) -> None:
    """Each may use the nodes that it ran on, and asks for no more CPUs or memory than those have."""
    if draft.nodes.is_empty():
        return
    nodes = conform(draft.nodes, NODES).unique("node")
    kinds = Counter(nodes.select("pool", "gpu_type", pl.col(_SIZES).cast(pl.Float64).fill_null(inf)).rows())
    # A trait that no node states is dropped from all jobs later on.
    traits = [
        pl.when(nodes[name].count() > 0).then(pl.col(name).cast(pl.String)) for name in ("pool", "gpu_type")
    ]
    used = draft.placements.filter(attempt=0).select("job_id", "node")
    ran = draft.jobs.join(used.group_by("job_id").len("width"), "job_id").select(
        "job_id",
        *traits,
        *((pl.col(name).fill_null(0) / pl.col("width")).floor() for name in _SIZES),
        "width",
    )

    def fits(
        pool: str | None, gpu_type: str | None, gpus: float, cpus: float, memory: float, width: int
    ) -> bool:
        return width <= sum(
            count
            for (pools, types, *has), count in kinds.items()
            if gpus <= has[0] and cpus <= has[1] and memory <= has[2]
            if _overlap(pool, pools) and _overlap(gpu_type if gpus else None, types)
        )

    cases = ran.drop("job_id").unique()
    cases = cases.filter(pl.Series([not fits(*row) for row in cases.iter_rows()], dtype=pl.Boolean))
    misfits = used.join(ran.join(cases, cases.columns, "semi", nulls_equal=True), "job_id", "semi")
    if "job_id" in draft.groups:
        misfits = misfits.join(draft.groups, "job_id", "anti")
    had = (
        misfits.join(nodes, "node")
        .group_by("job_id")
        .agg(
            pinned=pl.col("node").sort().str.join("|"),
            **{f"most_{name}": pl.col(name).min() * pl.len() for name in _SIZES},
        )
    )
    text = "Jobs that ran, but fit no node of their partition today, confined to the nodes that they ran on"
    draft.assume_for(len(had), "nodes", text)
    is_misfit = pl.col("pinned").is_not_null()
    draft.jobs = (
        draft.jobs.join(had, "job_id", "left", maintain_order="left")
        .with_columns(
            *(pl.when(~is_misfit).then(name).alias(name) for name in ("pool", "gpu_type")),
            *(pl.col(name).clip(upper_bound=pl.col(f"most_{name}").fill_null(inf)) for name in _SIZES[1:]),
            # With fewer GPUs on them than it had, it has to find others.
            nodes=pl.when((pl.col("gpus") <= pl.col("most_gpus")).fill_null(True)).then("nodes"),
            only_nodes=pl.when(is_misfit)
            .then(pl.when(pl.col("gpus") <= pl.col("most_gpus")).then("pinned"))
            .otherwise("only_nodes"),
        )
        .drop(had.columns[1:])
    )
