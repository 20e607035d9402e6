"""The part of a large trace on which sets of changes are tried first, so that poor ones cost little."""

from dataclasses import replace

import numpy as np

from whywait._policies import Policy
from whywait._studies.draws import cost_per_job
from whywait._studies.figures import gpus_asked
from whywait._studies.replays import Waits
from whywait_replay.compiled.records import Ints
from whywait_replay.workload import Jobs, Workload

SAMPLED_SHARE, FEWEST_SAMPLED = 1 / 8, 2_500
# A sample can mislead, so it must save much: in its size, and in jobs replayed under `fifo`.
MOST_SAMPLED_SHARE, LEAST_COST = 1 / 4, 50_000


def sampled_jobs(workload: Workload) -> int:
    return max(FEWEST_SAMPLED, int(SAMPLED_SHARE * len(workload.jobs.eligible)))


def is_worth_sampling(workload: Workload, baseline: Policy) -> bool:
    jobs = len(workload.jobs.eligible)
    return sampled_jobs(workload) <= MOST_SAMPLED_SHARE * jobs and jobs * cost_per_job(baseline) >= LEAST_COST


def busiest_stretch(workload: Workload, waits: Waits, by_gpus: bool = False) -> Workload:
    """The consecutive arrivals that wait most, behind the jobs that were running or waiting as they began."""
    jobs, size = workload.jobs, sampled_jobs(workload)
    order = np.argsort(jobs.eligible, kind="stable")
    delays = waits.delay * gpus_asked(workload) if by_gpus else waits.delay
    waited = np.append(0, np.cumsum(np.where(waits.finished, delays, 0)[order]))
    first = int(np.argmax(waited[size:] - waited[:-size]))
    begins = jobs.eligible[order[first]]
    left = waits.end - begins
    kept = np.sort(
        np.append(order[:first][(waits.finished & (left > 0))[order[:first]]], order[first:][:size])
    )
    is_running = waits.finished & (jobs.eligible < begins) & (left < jobs.duration)
    warm = jobs._replace(
        eligible=np.where(is_running, begins - 1, np.maximum(begins, jobs.eligible)),
        duration=np.where(is_running, left, jobs.duration),
    )
    return _only(replace(workload, jobs=warm), kept)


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
