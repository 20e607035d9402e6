"""Generated clusters with a chosen load."""

import numpy as np
import polars as pl

from whywait._systems.table import trace_from_frames

RUN_S = 3600


def frames(sizes, load, nodes=8, tenants=None, quotas=None, jobs=3000, seed=0):
    """`sizes` and `tenants` say how often each is drawn. Nodes have 8 GPUs."""
    random, tenants = np.random.default_rng(seed), tenants or {"a": 0.5, "b": 0.5}
    gap = sum(gpus * share for gpus, share in sizes.items()) * RUN_S / (8 * nodes * load)
    duration = random.exponential(RUN_S, jobs).astype(int) + 1
    tenant = random.choice(list(tenants), jobs, p=list(tenants.values()))
    table = {
        "job_id": [f"j{i}" for i in range(jobs)],
        "submit_time": np.cumsum(1 + random.exponential(gap, jobs).astype(int)),
        "duration": duration,
        "gpus": random.choice(list(sizes), jobs, p=list(sizes.values())),
        "tenant": tenant,
        "user": tenant,
        "time_limit": 2 * duration,
    }
    found = {
        "jobs": pl.DataFrame(table),
        "nodes": pl.DataFrame({"node": [f"n{i}" for i in range(nodes)], "gpus": 8}),
    }
    return found | (
        {"quotas": pl.DataFrame({"tenant": list(quotas), "gpus": list(quotas.values())})} if quotas else {}
    )


def cluster(*args, **options):
    return trace_from_frames(**frames(*args, **options), name="made")


def write(folder, tables):
    folder.mkdir(parents=True)
    for name, frame in tables.items():
        frame.write_csv(folder / f"{name}.csv")
    return folder


def small_quota(seed=0, jobs=3000):
    return frames({1: 0.6, 2: 0.4}, 0.4, quotas={"a": 14, "b": 48}, seed=seed, jobs=jobs)
