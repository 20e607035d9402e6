"""Adding up what is held over time."""

import numpy as np
import polars as pl
from polars import col

FOREVER = 2**60
AMOUNTS = ("gpus", "cpus", "memory_gb")
SLACK = {"gpus": 1e-6, "cpus": 1e-3, "memory_gb": 1e-3, "jobs": 0}  # the engine counts memory in MiB
STATES = ["admitted", "held", "restoring", "running"]
LAUNCHED = col("state").is_in(["restoring", "running"])
LENGTH = col("end_s") - col("start_s")


def with_takes(rows, keys):
    """Add `takes`: whether a row takes something, rather than going on from an earlier state."""
    rows = rows.with_columns(step=col("state").cast(pl.Enum(STATES)).to_physical())
    ends = rows.group_by(*keys, start_s="end_s").agg(step_before=col("step").min())
    return rows.join(ends, [*keys, "start_s"], "left").with_columns(
        takes=(col("step_before") >= col("step")).fill_null(True)
    )


def with_loads(rows, keys, amounts):
    """Add `<amount>_load`: all that the key holds once the row has started.

    A row of no length is gone before the second ends, so it meets only what outlasts that second.
    """
    rows = rows.with_columns(col(*amounts).fill_null(0))
    lasting = rows.filter(LENGTH > 0)
    moves = [
        lasting.select(*keys, *amounts, time="start_s", gained=True),
        lasting.select(*keys, -col(*amounts), time="end_s", gained=False),
    ]
    levels = (
        pl.concat(moves)
        .group_by(*keys, "time")
        .agg(col(*amounts).sum(), col(*amounts).filter("gained").sum().name.suffix("_new"))
        .sort("time")
        .with_columns(col(*amounts).cum_sum().over(keys))
        .rename({amount: f"{amount}_load" for amount in amounts})
    )
    joined = rows.sort("start_s").join_asof(
        levels, left_on="start_s", right_on="time", by=keys, check_sortedness=False
    )
    new = {a: pl.when(col("time") == col("start_s")).then(f"{a}_new").otherwise(0) for a in amounts}
    return joined.with_columns(
        col(f"{a}_load").fill_null(0) + pl.when(LENGTH == 0).then(col(a) - new[a]).otherwise(0)
        for a in amounts
    )


def _sums_until(times, weights, at, side="right"):
    order = np.argsort(times, kind="stable")
    return np.append(0, np.cumsum(weights[order]))[np.searchsorted(times[order], at, side)]


def gpus_held(rows, at, with_new=True):
    """GPUs held in each second of `at`, with or without those taken in that second."""
    start, end, gpus = (rows.filter(LENGTH > 0)[name].to_numpy() for name in ("start_s", "end_s", "gpus"))
    return _sums_until(start, gpus, at, "right" if with_new else "left") - _sums_until(end, gpus, at)


def gpu_seconds_until(rows, at):
    origin = rows["start_s"].min() or 0
    at, gpus = np.asarray(at) - origin, rows["gpus"].to_numpy()
    start, end = (rows[name].to_numpy() - origin for name in ("start_s", "end_s"))
    since_start, since_end = (
        _sums_until(t, gpus, at) * at - _sums_until(t, gpus * t, at) for t in (start, end)
    )
    return since_start - since_end
