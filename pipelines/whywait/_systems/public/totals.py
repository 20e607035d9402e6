"""Comparing a complete public trace with what its publisher counted."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from whywait._model.trace import Trace

log = logging.getLogger("whywait")

# Publishers round their means, and count the few rows that are excluded here.
MEAN_TOLERANCE = 0.005


def measure(trace: Trace) -> dict[str, float]:
    gpu_jobs = trace.jobs.select("gpus", "duration_s", "submit_s", "start_s").filter(pl.col("gpus") > 0)
    means = gpu_jobs.select(
        gpu_mean_duration_s=pl.col("duration_s").mean(),
        gpu_mean_wait_s=(pl.col("start_s") - pl.col("submit_s")).mean(),
        gpu_mean_gpus=pl.col("gpus").mean(),
    )
    nodes = trace.nodes.unique("node")
    return {
        "source_jobs": len(trace.jobs) + len(trace.excluded),
        "gpu_jobs": len(gpu_jobs),
        "nodes": len(nodes),
        "gpus": int(nodes["gpus"].sum()),
        **means.fill_null(0).row(0, named=True),
    }


def check_totals(trace: Trace, published: Mapping[str, float], own_nodes: bool = False) -> Trace:
    """Record the outcome among the assumptions, and warn of a mismatch."""
    found = measure(trace)
    totals = {
        name: total for name, total in published.items() if not (own_nodes and name in ("nodes", "gpus"))
    }
    differing = [
        f"{name} is {round(found[name], 3):,}, published {total:,}"
        for name, total in totals.items()
        if not _agrees(name, found[name], total, len(trace.excluded))
    ]
    if differing:
        text = f"The trace differs from its published totals: {'; '.join(differing)}."
        log.warning("%s", text)
    else:
        met = (f"{name} {total:,}" for name, total in totals.items())
        text = f"The trace meets its published totals: {'; '.join(met)}."
    note = pl.DataFrame({"subject": ["published totals"], "text": [text]})
    return replace(trace, assumptions=trace.assumptions.vstack(note))


def _agrees(name: str, found: float, published: float, excluded: int) -> bool:
    if name == "gpu_jobs":
        return found <= published <= found + excluded
    return math.isclose(found, published, rel_tol=MEAN_TOLERANCE if "mean" in name else 0)
