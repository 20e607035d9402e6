"""The yardstick: a bare compiled heap loop that replays FIFO over a count of GPUs per pool."""

import time

import numba
import numpy as np
import polars as pl

from whywait._model.trace import Trace


@numba.njit(cache=False)
def _fifo(submit, duration, gpus, size, start):  # type: ignore[no-untyped-def]
    """One pool, with no nodes, quotas or causes. The heap holds running jobs by their end."""
    ends, sizes = np.empty(len(submit) + 1, np.int64), np.empty(len(submit) + 1, np.int64)
    running, free, now = 0, size, submit[0]
    for job in range(len(submit)):
        now = max(now, submit[job])
        while running and (ends[0] <= now or free < gpus[job]):
            now, free, running = max(now, ends[0]), free + sizes[0], running - 1
            at, child = 0, 1
            while child < running:
                child += child + 1 < running and ends[child + 1] < ends[child]
                if ends[child] >= ends[running]:
                    break
                ends[at], sizes[at], at, child = ends[child], sizes[child], child, 2 * child + 1
            ends[at], sizes[at] = ends[running], sizes[running]
        start[job], free, at, running = now, free - gpus[job], running, running + 1
        while at and ends[(at - 1) // 2] > now + duration[job]:
            ends[at], sizes[at], at = ends[(at - 1) // 2], sizes[(at - 1) // 2], (at - 1) // 2
        ends[at], sizes[at] = now + duration[job], gpus[job]


def floor_seconds(trace: Trace, counted: str = "gpus", repeats: int = 2) -> float:
    """The least of several timings. Where jobs and nodes name different pools, all is one pool."""
    jobs, nodes = trace.jobs.drop_nulls("duration_s").sort("eligible_s", maintain_order=True), trace.nodes
    if not set(jobs["pool"].unique()) <= set(nodes["pool"]):
        jobs, nodes = (table.with_columns(pool=pl.lit("")) for table in (jobs, nodes))
    sizes = dict(nodes.group_by("pool").agg(pl.col(counted).sum().cast(int)).rows())
    pools = [
        (*(np.array(own[column], np.int64) for column in ("eligible_s", "duration_s", counted)), sizes[pool])
        for (pool,), own in jobs.group_by("pool")
    ]
    start, timings = np.zeros(len(trace.jobs), np.int64), []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        for pool in pools:
            _fifo(*pool, start)
        timings.append(time.perf_counter() - began)
    return min(timings)
