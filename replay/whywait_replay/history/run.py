"""Building the `recorded` schedule."""

import time
from functools import cache
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import GPU, NEVER, NONE, Flags, Ints, Table, table
from whywait_replay.history import steps
from whywait_replay.history.heads import with_heads
from whywait_replay.history.steps import Attempt, History, Placement, Transition
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.build import Problem, prepare, with_room
from whywait_replay.schedule import Schedule, new_journal
from whywait_replay.workload import Attempts, Placements, Statements, Workload


class Reconstructed(NamedTuple):
    problem: Problem
    schedule: Schedule
    attempts: Table[Attempt]
    kernel_seconds: float


def _transitions(attempts: Attempts, placements: Placements, statements: Statements) -> Table[Transition]:
    """Within a second they come in the order of these cases. Known nodes go first, so inferred avoid them."""
    started, waited_until = attempts.start < NEVER, np.minimum(attempts.start, attempts.end)
    instant = started & (attempts.end == attempts.start)  # these are over before the others start
    lasts, pods = started & ~instant, np.flatnonzero(placements.start < placements.end)

    def when(what: int, time: Ints, happens: Flags) -> tuple[int, Ints, Ints, Ints | int]:
        return what, time[happens], np.flatnonzero(happens), NONE

    cases = [
        when(steps.ENDS, attempts.end, lasts),
        when(steps.ENDS, attempts.end, ~started),
        (steps.POD_EXITS, placements.end[pods], placements.attempt[pods], pods),
        when(steps.STARTS, attempts.start, instant & attempts.placed),
        when(steps.STARTS, attempts.start, instant & ~attempts.placed),
        (steps.IS_STATED, statements.time, statements.attempt, statements.reason),
        when(steps.IS_ADMITTED, attempts.admitted, attempts.admitted < attempts.end),
        (steps.POD_BINDS, placements.start[pods], placements.attempt[pods], pods),
        when(steps.STARTS, attempts.start, lasts & attempts.placed),
        when(steps.STARTS, attempts.start, lasts & ~attempts.placed),
        when(
            steps.BEGINS_WAITING,
            attempts.eligible,
            attempts.eligible < np.minimum(attempts.admitted, waited_until),
        ),
    ]
    times, counts = np.concatenate([case[1] for case in cases]), [len(case[1]) for case in cases]
    transitions = table(
        Transition,
        len(times),
        time=times,
        attempt=np.concatenate([case[2] for case in cases]),
        value=np.concatenate([np.full(len(case[1]), case[3], np.int32) for case in cases]),
        what=np.repeat(np.array([case[0] for case in cases], np.int8), counts),
    )
    return transitions[np.argsort(times, kind="stable")]


def _flavor_shapes(problem: Problem, attempts: Attempts) -> Ints:
    """Which of its kind's shapes each was admitted with, or NONE if that is not known."""
    flavors, kinds, types = problem.quotas.flavors, problem.cluster.kinds, problem.cluster.shapes["gpu_type"]

    @cache
    def shape_of(k: int, flavor: str | None) -> int:
        wanted = flavors.number(flavor) if flavor in flavors.type_of else None
        return next((s for s in range(kinds[k].first_shape, kinds[k].last_shape) if types[s] == wanted), NONE)

    shapes = list(map(shape_of, problem.job_kinds[attempts.job].tolist(), attempts.flavor))
    return np.array(shapes or NONE, np.int64)


def _placements(problem: Problem, rows: Table[Attempt], placements: Placements) -> Table[Placement]:
    """CPUs and memory go with the GPUs, or evenly if there are none."""
    of, shapes = placements.attempt, problem.cluster.shapes[rows["shape"][placements.attempt]]
    is_pod = rows["by_pod"][of]  # Pods may follow one another, so theirs do not add up to the job's.
    total = np.where(is_pod, shapes["gpus"], np.bincount(of, placements.gpus)[of])
    count = np.where(is_pod, shapes["workers"], np.bincount(of)[of])
    share = np.where(total > 0, placements.gpus / np.maximum(1, total), 1 / count)
    return table(
        Placement, len(of), node=placements.node, gpus=placements.gpus, share=share, end=placements.end
    )


def _attempts(problem: Problem, attempts: Attempts, placements: Placements) -> Table[Attempt]:
    shapes = np.zeros((len(problem.workload.demands), 2), np.int64)
    for demand, pair in problem.held_shapes.items():
        shapes[demand] = pair
    first = np.searchsorted(placements.attempt, np.arange(len(attempts.job) + 1))
    pods, lasting = (
        np.bincount(placements.attempt[placements.start < end], minlength=len(attempts.job))
        for end in (NEVER, placements.end)
    )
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
        placed=attempts.placed,
        by_pod=pods > 0,
        unbound=lasting,
        flavor=_flavor_shapes(problem, attempts),
    )


def reconstruct(
    workload: Workload, policy: Policy, attempts: Attempts, placements: Placements, statements: Statements
) -> Reconstructed:
    """History as a schedule, to be judged by the policy's limits and locality rule."""
    problem = prepare(
        workload,
        policy,
        admits=bool((attempts.admitted < NEVER).any()),
        held=np.unique(attempts.demand).tolist(),
        shares_gpus=bool((placements.gpus % GPU).any()),
    )
    transitions = _transitions(attempts, placements, statements)

    def attempt(factor: int) -> Reconstructed:
        room = factor * (2 * (len(attempts.job) + len(placements.node)) + problem.widest_gang)
        rows = _attempts(problem, attempts, placements)
        journal = new_journal(4 * room + 2 * len(statements.time))
        history = History(
            problem.fresh_cluster(room), rows, transitions, _placements(problem, rows, placements), journal
        )
        run = loaded(steps.reconstruct, history)
        began = time.perf_counter()
        run(history)
        seconds = time.perf_counter() - began
        events = with_heads(problem, attempts, journal.events[: journal.filled.size])
        allocs = history.cluster.allocs[: history.cluster.counts.allocs]
        end = int(attempts.end.max(initial=problem.start))
        return Reconstructed(
            problem, Schedule(events, allocs, problem.start, end, workload.jobs.eligible), rows, seconds
        )

    return with_room(attempt)
