"""Replays that keep only each job's wait, on the trace itself and on its seeded draws."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from whywait._engine.plugging import blaming_functions, plugins_of
from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait_replay.compiled.records import GPU, NONE, Flags, Floats
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.schedule import FINISHED
from whywait_replay.scheduler.run import Replayed, replay
from whywait_replay.workload import Workload

Item = TypeVar("Item")
Result = TypeVar("Result")

DROPPED_SHARE = 0.01
MOST_DRAWS, FEWEST_DRAWS = 8, 4  # besides draw 0
JOBS_IN_DRAWS = 1_000_000
JOBS_AT_ONCE = 3_000_000  # over all threads, to bound memory


class Waits(NamedTuple):
    """A value for each job."""

    finished: Flags
    wait: Floats
    delay: Floats  # the wait, and the time lost to preemption
    completion: Floats
    preemptions: Floats
    lost_gpu_s: Floats


def require_replayable(policy: Policy) -> None:
    if policy.recorded:
        raise WhywaitError("History cannot be varied. In place of `recorded`, name a policy to replay.")


def waits_of(workload: Workload, result: Replayed) -> Waits:
    outcomes = result.outcomes
    completion = (outcomes["end"] - workload.jobs.eligible).astype(float)
    delay = completion - outcomes["run"]
    return Waits(
        outcomes["status"] == FINISHED,
        delay - outcomes["overhead"],
        delay,
        completion,
        outcomes["preemptions"].astype(float),
        outcomes["lost_gpu_seconds"].copy(),
    )


def drawn(workload: Workload, draw: int) -> Workload:
    """Dropped jobs stay as jobs that never started, so that all draws line up row for row."""
    ran = np.flatnonzero(workload.jobs.duration != NONE)
    if not draw or len(ran) < 2:
        return workload
    count = max(1, round(DROPPED_SHARE * len(ran)))
    duration = workload.jobs.duration.copy()
    duration[np.random.default_rng(draw).choice(ran, count, replace=False)] = NONE
    return replace(workload, jobs=workload.jobs._replace(duration=duration))


def replayed(problem: Problem, seed: int = 0) -> Replayed:
    with blaming_functions(problem.policy):
        return replay(problem, seed, plugins_of(problem.policy))


def replay_draw(problem: Problem, draw: int = 0, seed: int = 0) -> Waits:
    workload = drawn(problem.workload, draw)
    return waits_of(workload, replayed(replace(problem, workload=workload), seed))


def replay_draws(workload: Workload, policy: Policy, draws: int) -> list[Waits]:
    """Draw 0, and that many more."""
    problem = prepare(workload, policy)
    return list(on_all_cores(lambda draw: replay_draw(problem, draw), range(draws + 1), workload))


def draws_for(workload: Workload) -> int:
    """How many a study takes when the user has asked for it."""
    return min(MOST_DRAWS, max(FEWEST_DRAWS, JOBS_IN_DRAWS // max(1, len(workload.jobs.duration))))


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item], on: Workload) -> Iterator[Result]:
    """Results in order. The kernel releases the GIL, so threads are enough."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, max(1, JOBS_AT_ONCE // max(1, len(on.jobs.duration))))
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def changed(policy: Policy, **parts: dict[str, object]) -> Policy:
    """For settings that are valid by construction."""
    return policy.model_copy(
        update={part: getattr(policy, part).model_copy(update=values) for part, values in parts.items()}
    )


def job_gpus(workload: Workload) -> Floats:
    totals = [sum(group.number * group.gpus for group in demand.groups) for demand in workload.demands]
    return np.array(totals, float)[workload.jobs.demand] / GPU


def job_tenants(workload: Workload) -> tuple[list[str], np.ndarray]:
    """The tenants in order of name, and each job's number among them."""
    names, of_owner = np.unique(
        np.array([owner.tenant for owner in workload.owners], object), return_inverse=True
    )
    return names.tolist(), of_owner[workload.jobs.owner]


def mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else 0.0


def percentiles(waits: Floats) -> dict[str, float]:
    found = np.percentile(waits if len(waits) else [0.0], [50, 90, 99]).tolist()
    return dict(zip(("p50_wait_s", "p90_wait_s", "p99_wait_s"), found, strict=True))


def means_by(parts: np.ndarray, values: Floats, count: int) -> Floats:
    return np.bincount(parts, values, count) / np.maximum(1, np.bincount(parts, minlength=count))
