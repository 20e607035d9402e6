"""Draws: seeded copies of a trace, with the same jobs and the same load, among which it is a typical one."""

from dataclasses import replace

import numpy as np

from whywait._policies import Policy
from whywait._studies.figures import job_gpus
from whywait_replay.compiled.records import NONE, Floats
from whywait_replay.workload import Workload

# Users submit when their last job ends, so a real trace fits its own run times. Larger changes break that
# fit: a tenth with no cap raised the mean wait on Helios Venus by a third.
NUDGE, MOST_NUDGE_S = 0.1, 60
MOST_DRAWS, FEWEST_DRAWS = 8, 4  # besides draw 0, which is the trace itself
JOBS_IN_DRAWS = 1_000_000
MOST_CHOSEN_DRAWS, MOST_JOBS_IN_CHOSEN_DRAWS = (
    1000,
    30_000_000,
)  # A sweep holds its reference's draws in memory.


def drawn(workload: Workload, draw: int) -> Workload:
    """Each job runs a little longer or shorter, at random, and all together ask for the same GPU-time."""
    if not draw:
        return workload
    jobs, gpus = workload.jobs, job_gpus(workload)
    most = np.minimum(MOST_NUDGE_S, NUDGE * np.where(jobs.duration == NONE, 0, jobs.duration))
    # A job stays on its side of its time limit. Clipping only those that grow would lower the load.
    most = np.where(jobs.time_limit == NONE, most, np.minimum(most, np.abs(jobs.time_limit - jobs.duration)))
    change = most * np.random.default_rng(draw).choice([-1, 1], len(most))
    for part, weights in ((gpus > 0, gpus), (gpus == 0, np.ones(len(gpus)))):
        change[part] = _balanced(change[part], weights[part])
    return replace(workload, jobs=jobs._replace(duration=jobs.duration + np.rint(change).astype(np.int64)))


def seeded(draw: int, seed: int) -> int:
    """The number of a draw under a seed. No two seeds share any but draw 0."""
    return draw and draw + (seed << 32)


def _balanced(change: Floats, weights: Floats) -> Floats:
    """Shrink the rises or the falls, whichever weigh more, until they cancel."""
    rises, falls = (float((np.maximum(0, sign * change) * weights).sum()) for sign in (1, -1))
    least = min(rises, falls)
    return change * np.where(change > 0, least / (rises or 1), least / (falls or 1))


def draws_for(workload: Workload) -> int:
    """How many a sweep takes."""
    return draws_at(len(workload.jobs.duration))


def cost_per_job(policy: Policy) -> float:
    """Of a replay with short queues, against `fifo`."""
    return (1.0 if policy.order.by in ("arrival", "size", "true_run_time") else 3.0) + 3 * policy.plans


def draws_at(cost: float) -> int:
    """`cost` is that of one replay, in jobs."""
    return min(MOST_DRAWS, max(FEWEST_DRAWS, int(JOBS_IN_DRAWS // max(1, cost))))
