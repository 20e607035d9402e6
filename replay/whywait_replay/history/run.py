"""Building the `recorded` schedule."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import GPU, NEVER, Table, table
from whywait_replay.history import steps
from whywait_replay.history.steps import Attempt, History, Transition
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.build import Problem, prepare, with_room
from whywait_replay.schedule import Schedule, new_journal
from whywait_replay.workload import Attempts, Placements, Workload


class Reconstructed(NamedTuple):
    problem: Problem
    schedule: Schedule
    attempts: Table[Attempt]
    kernel_seconds: float


def _transitions(attempts: Attempts) -> Table[Transition]:
    started, waited_until = attempts.start < NEVER, np.minimum(attempts.start, attempts.end)
    instant = started & (attempts.end == attempts.start)  # these are over before the others start
    cases = [
        (steps.ENDS, attempts.end, started & (attempts.end > attempts.start)),
        (steps.ENDS_WAITING, attempts.end, ~started),
        (steps.STARTS_PLACED, attempts.start, instant & attempts.placed),
        (steps.STARTS_UNPLACED, attempts.start, instant & ~attempts.placed),
        (steps.STARTS_PLACED, attempts.start, started & ~instant & attempts.placed),
        (steps.STARTS_UNPLACED, attempts.start, started & ~instant & ~attempts.placed),
        (
            steps.BEGINS_WAITING,
            attempts.eligible,
            attempts.eligible < np.minimum(attempts.admitted, waited_until),
        ),
        (steps.IS_ADMITTED, attempts.admitted, attempts.admitted < waited_until),
    ]
    times = np.concatenate([when[happens] for _, when, happens in cases])
    transitions = table(
        Transition,
        len(times),
        time=times,
        attempt=np.concatenate([np.flatnonzero(happens) for _, _, happens in cases]),
        what=np.concatenate([np.full(happens.sum(), what, np.int8) for what, _, happens in cases]),
    )
    return transitions[np.argsort(times, kind="stable")]


def _attempts(problem: Problem, attempts: Attempts, placements: Placements) -> Table[Attempt]:
    shapes = np.zeros((len(problem.workload.demands), 2), np.int64)
    for demand, pair in problem.held_shapes.items():
        shapes[demand] = pair
    first = np.searchsorted(placements.attempt, np.arange(len(attempts.job) + 1))
    return table(
        Attempt,
        len(attempts.job),
        job=attempts.job,
        kind=problem.job_kinds[attempts.job],
        shape=shapes[attempts.demand, 0],
        loosest=shapes[attempts.demand, 1],
        first_placement=first[:-1],
        last_placement=first[1:],
        admitted=attempts.admitted,
        start=attempts.start,
        end=attempts.end,
    )


def reconstruct(
    workload: Workload, policy: Policy, attempts: Attempts, placements: Placements
) -> Reconstructed:
    """History as a schedule, to be judged by the policy's limits and locality rule."""
    problem = prepare(
        workload,
        policy,
        admits=bool((attempts.admitted < NEVER).any()),
        held=np.unique(attempts.demand).tolist(),
        shares_gpus=bool((placements.gpus % GPU).any()),
    )
    transitions = _transitions(attempts)

    def attempt(factor: int) -> Reconstructed:
        room = factor * (2 * (len(attempts.job) + len(placements.node)) + problem.widest_gang)
        rows = _attempts(problem, attempts, placements)
        history = History(
            problem.fresh_cluster(room), rows, transitions, *placements[1:], new_journal(4 * room)
        )
        run = loaded(steps.reconstruct, history)
        began = time.perf_counter()
        run(history)
        seconds = time.perf_counter() - began
        events = history.journal.events[: history.journal.filled.size]
        allocs = history.cluster.allocs[: history.cluster.counts.allocs]
        end = int(attempts.end.max(initial=problem.start))
        return Reconstructed(
            problem, Schedule(events, allocs, problem.start, end, workload.jobs.eligible), rows, seconds
        )

    return with_room(attempt)
