"""Parts of a trace: the sample on which sets of changes are tried first, and the later jobs alone."""

from dataclasses import replace

import numpy as np

from whywait._studies.advice.trials import Trials
from whywait._studies.draws import cost_per_job
from whywait._studies.replays import Draws, Waits
from whywait_replay.compiled.records import NONE, Flags, Floats, Ints
from whywait_replay.workload import Jobs, Workload

SAMPLED_SHARE, FEWEST_SAMPLED = 1 / 8, 2_500
# A sample can mislead, so it must save much: in its size, and in jobs replayed under `fifo`.
MOST_SAMPLED_SHARE, LEAST_COST = 1 / 4, 50_000


def sampled_jobs(workload: Workload) -> int:
    return max(FEWEST_SAMPLED, int(SAMPLED_SHARE * len(workload.jobs.eligible)))


def sample_of(full: Trials) -> Trials | None:
    """None if it would save too little."""
    workload, policy = full.workload, full.baseline.policy
    jobs = len(workload.jobs.eligible)
    if sampled_jobs(workload) > MOST_SAMPLED_SHARE * jobs or jobs * cost_per_job(policy) < LEAST_COST:
        return None
    weights = (
        full.judge.gpus if full.goal.objective == "gpu_weighted_wait" else full.judge.counted.astype(float)
    )
    stretch = busiest_stretch(workload, full.baseline(0), weights)
    return Trials(Draws(stretch, policy), full.goal, full.runner)


def busiest_stretch(workload: Workload, waits: Waits, weights: Floats) -> Workload:
    """The consecutive arrivals that wait most, behind the jobs that were running or waiting as they began."""
    jobs, size = workload.jobs, sampled_jobs(workload)
    order = np.argsort(jobs.eligible, kind="stable")
    delays = waits.delay * weights
    waited = np.append(0, np.cumsum(np.where(waits.finished, delays, 0)[order]))
    first = int(np.argmax(waited[size:] - waited[:-size]))
    begins = jobs.eligible[order[first]]
    is_there = (waits.finished & (waits.end > begins))[order[:first]]
    kept = np.sort(np.append(order[:first][is_there], order[first:][:size]))
    return _only(_as_left(workload, waits, begins)[0], kept)


def without_backlog(workload: Workload, waits: Waits, is_later: Flags, begins: int) -> tuple[Workload, Flags]:
    """The later jobs, behind only those that were running as they began; and which of these are the later."""
    left, is_running = _as_left(workload, waits, begins)
    kept = np.flatnonzero(is_later | is_running)
    return _only(left, kept), is_later[kept]


def _as_left(workload: Workload, waits: Waits, begins: int) -> tuple[Workload, Flags]:
    """With the work that jobs had left at that moment; and which were running, who arrive a second ahead."""
    jobs, left = workload.jobs, waits.end - begins
    is_running = waits.finished & (jobs.eligible < begins) & (left > 0) & (left < jobs.duration)
    has_limit = is_running & (jobs.time_limit != NONE)
    warm = jobs._replace(
        eligible=np.where(is_running, begins - 1, np.maximum(begins, jobs.eligible)),
        duration=np.where(is_running, left, jobs.duration),
        time_limit=np.where(has_limit, (jobs.time_limit - jobs.duration + left).clip(1), jobs.time_limit),
    )
    return replace(workload, jobs=warm), is_running


def _only(workload: Workload, kept: Ints) -> Workload:
    links = workload.links
    both = np.isin(links.job, kept) & np.isin(links.predecessor, kept)
    links = links._replace(
        leaves=links.leaves[kept] if len(links.leaves) else links.leaves,
        array=links.array[kept] if len(links.array) else links.array,
        job=np.searchsorted(kept, links.job[both]),
        predecessor=np.searchsorted(kept, links.predecessor[both]),
        on_end=links.on_end[both],
    )
    return replace(workload, jobs=Jobs(*(column[kept] for column in workload.jobs)), links=links)
