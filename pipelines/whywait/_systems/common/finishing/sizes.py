"""Numbers so large that a replay would spend its memory on them. They are mistakes, in any format."""

import polars as pl

from whywait._errors import WhywaitError
from whywait._files import limits
from whywait._systems.common.draft import Draft


def exclude_oversized(draft: Draft) -> None:
    column = pl.col
    draft.exclude(column("gpus") > limits.MOST_GPUS, f"it asks for more than {limits.MOST_GPUS:,} GPUs")
    crowds = draft.groups.filter(column("workers").sum().over("job_id") > limits.MOST_NODES)
    draft.exclude(
        (pl.max_horizontal("nodes", "node_count") > limits.MOST_NODES)
        | column("job_id").is_in(crowds["job_id"].implode()),
        f"it has more than {limits.MOST_NODES:,} nodes or workers",
    )
    draft.exclude(
        pl.max_horizontal("cpus", "memory_gb") > limits.LARGEST_AMOUNT,
        f"it asks for more than {limits.LARGEST_AMOUNT:,} CPUs or GB",
    )
    draft.exclude(column("duration_s") > limits.LONGEST_S, f"its run time is over {limits.LONGEST_S:,} s")


def check_history(jobs: pl.DataFrame, attempts: pl.DataFrame, observed: int, where: str) -> None:
    first = jobs.row(jobs["submit_s"].arg_min() or 0, named=True)
    if observed - first["submit_s"] > limits.LONGEST_S or max(observed, -first["submit_s"]) > limits.LATEST_S:
        latest = jobs.select(pl.max_horizontal("submit_s", "start_s", "end_s").arg_max()).item()
        raise WhywaitError(
            f"{where} runs from {first['submit_s']:,} s (job '{first['job_id'][:60]}') to {observed:,} s "
            f"(job '{jobs['job_id'][latest][:60]}'), beyond the limit of {limits.LONGEST_S:,} s in all and "
            "of the year 5138. Correct the time that is wrong."
        )
    held = attempts.filter(pl.col("gpus") > limits.MOST_GPUS)
    if len(held):
        raise WhywaitError(
            f"{where}: job '{held['job_id'][0][:60]}' held more than {limits.MOST_GPUS:,} GPUs. Correct it."
        )


def check_cluster(nodes: pl.DataFrame, jobs: pl.DataFrame, where: str) -> None:
    sizes = nodes.group_by("node", maintain_order=True).agg(pl.col("gpus").max().cast(pl.Float64))
    if len(sizes) > limits.MOST_NODES or sizes["gpus"].sum() > limits.MOST_GPUS:
        node, gpus = sizes.row(sizes["gpus"].arg_max() or 0)
        raise WhywaitError(
            f"{where} comes to {len(sizes):,} nodes and {sizes['gpus'].sum():,.0f} GPUs, {gpus:,.0f} of them "
            f"on {node[:60]}. The limits are {limits.MOST_NODES:,} and {limits.MOST_GPUS:,}. "
            "Correct the nodes, or give them with --nodes."
        )
    _check_parts(nodes["rack"], "/", limits.DEEPEST_TREE, where)
    for column in ("pool", "gpu_type"):
        _check_parts(nodes[column], "|", limits.MOST_ALTERNATIVES, where)
        _check_parts(jobs[column], "|", limits.MOST_ALTERNATIVES, where)


def _check_parts(values: pl.Series, separator: str, most: int, where: str) -> None:
    long = values.filter(values.str.len_bytes() >= most)
    crowded = long.filter(long.str.count_matches(separator, literal=True) >= most)
    if len(crowded):
        raise WhywaitError(
            f"{where}, column {values.name}: {crowded[0][:60]!r} has more than {most:,} parts. Shorten it."
        )
