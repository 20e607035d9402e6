"""The benchmarks' workloads: an overloaded cluster, a campus, a larger `philly-pools`, and synthetic ones."""

import os
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from whywait import Trace, load_trace, make_trace

Tables = dict[str, pl.DataFrame]
CAMPUS_EXPORTS = ("2000", "20000", "20000-distinct", "200000")


def _folder(variable: str, name: str) -> Path:
    if variable not in os.environ or not Path(os.environ[variable], name).is_dir():
        sys.exit(f"Set {variable} to a folder that holds {name}, as docs/performance.md describes.")
    return Path(os.environ[variable], name)


def real_folder(name: str) -> Path:
    return _folder("WHYWAIT_TRACES", name)


def campus_folder(export: str) -> Path:
    return _folder("WHYWAIT_CAMPUS", export)


def campus(export: str) -> Trace:
    return load_trace(campus_folder(export))


def campus_policy() -> Path:
    return campus_folder("20000") / "slurm.conf"


def overloaded() -> Trace:
    """A month of Venus on 104 of its 135 nodes."""
    trace = load_trace(real_folder("venus-shared"))
    return replace(trace, nodes=trace.nodes.head(104))


def philly_tables(jobs: int, width: int = 1) -> Tables:
    """`philly-pools` again and again, up to so many jobs.

    With a `width`, each pool has that many times the nodes and quota, and each job that many twins.
    """
    folder = real_folder("philly-pools")
    given, nodes, quotas = (
        pl.read_csv(folder / f"{name}.csv", infer_schema_length=None) for name in ("jobs", "nodes", "quotas")
    )
    # Twins come a minute apart, or a single event would serve them all.
    side_by_side = pl.concat(given.with_columns(pl.col("submit_time") + 60 * twin) for twin in range(width))
    once = side_by_side.sort("submit_time", maintain_order=True)
    period = once["submit_time"].max() + 1
    repeats = (once.with_columns(pl.col("submit_time") + period * i) for i in range(-(-jobs // len(once))))
    return {
        "jobs": pl.concat(repeats).head(jobs).with_columns(job_id=pl.int_range(pl.len())),
        "nodes": pl.concat(nodes.with_columns(pl.col("node") + f"-{twin}") for twin in range(width)),
        "quotas": quotas.with_columns(pl.col("gpus") * width),
    }


def philly(jobs: int, width: int = 1) -> Trace:
    return make_trace(**philly_tables(jobs, width), name="philly")


def steady(jobs: int, load: float) -> Trace:
    """Twenty tenants on 512 GPUs, who ask for `load` times what there is. Above 1 the queue only grows."""
    random = np.random.default_rng(1)
    gpus = random.choice([1, 2, 4, 8, 16, 32], jobs, p=[0.6, 0.12, 0.12, 0.1, 0.04, 0.02])
    duration = random.exponential(3600, jobs).astype(int) + 1
    gap = np.mean(gpus * duration) / (512 * load)
    table = {
        "submit_time": np.cumsum(random.exponential(gap, jobs)).astype(int),
        "duration": duration,
        "gpus": gpus,
        "tenant": [f"team-{i}" for i in random.integers(20, size=jobs)],
    }
    nodes = {"node": [f"node-{i}" for i in range(64)], "gpus": [8] * 64}
    quotas = {"tenant": [f"team-{i}" for i in range(20)], "gpus": [64] * 20}
    return make_trace(table, nodes, quotas, name="steady")


def choosy(trace: Trace, sets: int) -> Trace:
    """Each job rules out four nodes, in one of so many ways."""
    random, nodes = np.random.default_rng(0), trace.nodes["node"].to_list()
    choices = pl.Series(["|".join(random.choice(nodes, 4, replace=False)) for _ in range(sets)])
    return replace(
        trace,
        jobs=trace.jobs.with_columns(without_nodes=choices[random.integers(sets, size=len(trace.jobs))]),
    )


def pai_shaped(jobs: int) -> Trace:
    """Made-up jobs of a thousand users, with fractions and GPU types, on PAI's real machines."""
    with tarfile.open(real_folder("pai-pieces") / "pai_machine_spec.tar.gz") as archive:
        columns = ["node", "gpu_type", "cpus", "memory_gb", "gpus"]
        spec = archive.extractfile("pai_machine_spec.csv").read()
        nodes = pl.read_csv(spec, has_header=False, new_columns=columns)
    random = np.random.default_rng(2)
    share = random.choice([0.1, 0.25, 0.5, 1, 2, 4], jobs, p=[0.1, 0.25, 0.2, 0.38, 0.05, 0.02])
    workers = np.where(share < 1, 1, random.choice([1, 2, 4, 8, 32], jobs, p=[0.7, 0.1, 0.1, 0.07, 0.03]))
    types = random.choice(["", "T4", "P100", "V100", "V100M32"], jobs, p=[0.8, 0.06, 0.08, 0.03, 0.03])
    types = np.where(share > 2, "", types)  # only the nodes of eight could hold these
    duration = np.minimum(random.lognormal(7.2, 1.7, jobs), 7 * 86400).astype(int) + 1
    gap = np.mean(share * workers * duration) / (0.8 * nodes["gpus"].sum())
    activity = 1 / np.arange(1, 1001)
    user = random.choice(1000, jobs, p=activity / activity.sum())
    table = pl.DataFrame(
        {
            "submit_time": np.cumsum(random.exponential(gap, jobs)).astype(int),
            "duration": duration,
            "gpus": share * workers,
            "nodes": workers,
            "cpus": workers * random.choice([1, 4, 6, 12], jobs),
            "memory_gb": workers * random.choice([4, 16, 30], jobs),
            "gpu_type": types,
            "user": [f"user-{i}" for i in user],
        }
    ).with_columns(pl.col("gpu_type").replace("", None), tenant="user")
    return make_trace(table, nodes, name="pai-shaped")
