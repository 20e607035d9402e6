"""Summing up jobs."""

import numpy as np

from whywait_replay.compiled.records import GPU, Floats, Ints
from whywait_replay.workload import Workload


def job_gpus(workload: Workload) -> Floats:
    totals = [sum(group.number * group.gpus for group in demand.groups) for demand in workload.demands]
    return np.array(totals, float)[workload.jobs.demand] / GPU


def gpus_asked(workload: Workload) -> Floats:
    """By each job, on average from the first arrival to the last, had none of them waited."""
    jobs = workload.jobs
    seconds = np.clip(jobs.duration, 0, jobs.eligible.max() - jobs.eligible)
    return job_gpus(workload) * seconds / max(1, int(np.ptp(jobs.eligible)))


def job_tenants(workload: Workload) -> tuple[list[str], Ints]:
    """The tenants in order of name, and each job's number among them."""
    names, of_owner = np.unique(
        np.array([owner.tenant for owner in workload.owners], object), return_inverse=True
    )
    return names.tolist(), of_owner[workload.jobs.owner]


def mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else 0.0


def percentiles(seconds: Floats, figure: str = "wait") -> dict[str, float]:
    found = np.percentile(seconds if len(seconds) else [0.0], [50, 90, 99]).tolist()
    return {f"p{rank}_{figure}_s": value for rank, value in zip((50, 90, 99), found, strict=True)}


def means_by(parts: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(parts, values, count) / np.maximum(1, np.bincount(parts, minlength=count))
