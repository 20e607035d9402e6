"""Running a replay."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.heap import new_heap
from whywait_replay.compiled.hooks import address_of
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import NEVER, NONE, Table, blank, single, table
from whywait_replay.plugins import Allocator, JobView, NodeView, Plugins, Speeds, recorded_speeds
from whywait_replay.problem.build import Problem, with_room
from whywait_replay.schedule import CANCELLED, Outcome, Schedule, new_journal
from whywait_replay.scheduler import loop
from whywait_replay.scheduler.consulting import Consultation, zones_of
from whywait_replay.scheduler.opening import Opening, opening_of
from whywait_replay.scheduler.ranking import (
    gittins_table,
    given_columns,
)
from whywait_replay.scheduler.rules import rules_of
from whywait_replay.scheduler.state import (
    Clock,
    Hold,
    Lane,
    Line,
    Memory,
    Pace,
    PastRuns,
    Pick,
    Replay,
    Step,
)
from whywait_replay.scheduler.timers import new_timers


class Replayed(NamedTuple):
    schedule: Schedule
    outcomes: Table[Outcome]
    kernel_seconds: float
    notes: tuple[tuple[str, str], ...]


def _new_replay(problem: Problem, opening: Opening, plugins: Plugins, speeds: Speeds, factor: int) -> Replay:
    given, jobs, nodes = problem.workload.jobs, opening.jobs, len(problem.cluster.nodes)
    ran = np.flatnonzero(given.duration != NONE)
    arrivals = ran[np.argsort(given.eligible[ran], kind="stable")]
    room = factor * (2 * len(jobs) + 20_000)
    cluster = problem.fresh_cluster(room + problem.widest_gang)
    rules, columns = rules_of(problem.policy, jobs["tier"].max(initial=-np.inf)), given_columns(problem)
    rules.priority_function = address_of(plugins.priority, JobView)
    cluster.tally.placement_function = address_of(plugins.placement, NodeView)
    if problem.policy.allocates:
        cluster = cluster._replace(shapes=cluster.shapes.copy(), groups=cluster.groups.copy())
    by_service = problem.policy.order.by == "attained_service"
    return Replay(
        cluster=cluster,
        rules=rules,
        clock=single(
            Clock,
            now=problem.start,
            budgets_at=problem.start,
            next_arrival=given.eligible[ran].min(initial=NEVER),
        ),
        jobs=jobs,
        outcomes=table(
            Outcome, len(jobs), status=np.where(given.duration == NONE, CANCELLED, 0), start=NEVER
        ),
        arrivals=arrivals,
        journal=new_journal(3 * room),
        timers=new_timers(room),
        noted=np.zeros(len(jobs), np.int64),
        queues=opening.queues,
        turns=new_heap(len(cluster.kinds)),
        lanes=table(Lane, problem.lanes),
        dirty_lanes=np.zeros(problem.lanes, np.int64),
        lines=table(Line, problem.lines),
        overlaps=problem.overlaps,
        failed=np.full(len(cluster.shapes), NONE),
        given=columns,
        speeds=Pace(
            np.array(speeds.row, np.int64), *(np.array(part, float, order="C") for part in speeds[1:5])
        ),
        thresholds=np.array(problem.policy.order.thresholds if by_service else (), float),
        gittins=gittins_table(problem),
        job_view=single(JobView),
        past_runs=blank(PastRuns, columns.peers.max(initial=0) + 1),
        memories=table(Memory, len(problem.workload.owners)),
        parties=opening.parties,
        shares=opening.shares,
        siblings=opening.siblings,
        budgets=np.flatnonzero(opening.shares["budget"]),
        sorter=new_heap(len(jobs) + nodes + len(opening.parties)),
        holds=table(Hold, nodes),
        steps=blank(Step, room),
        reserved_nodes=np.zeros(nodes, np.int64),
        picks=blank(Pick, nodes),
        victims=np.zeros(len(jobs), np.int64),
    )


def _speeds(problem: Problem, seed: int) -> Speeds:
    gpu_types = problem.quotas.gpu_types
    if not problem.policy.models_speed:
        return recorded_speeds(len(problem.job_kinds), len(gpu_types))
    from whywait_replay.speed import speeds_for

    return speeds_for(problem.workload, problem.policy, gpu_types, seed)


def _allocator(problem: Problem, plugins: Plugins, speeds: Speeds, seed: int) -> Allocator:
    if plugins.new_allocator is not None:
        return plugins.new_allocator()
    from whywait_replay.allocators import allocator_for  # scipy is slow to import

    return allocator_for(problem.workload, problem.policy, speeds, zones_of(problem), seed)


def replay(
    problem: Problem, seed: int = 0, plugins: Plugins | None = None, shared: Opening | None = None
) -> Replayed:
    """Schedule a workload under its policy. A `shared` opening saves set-up, and is left as it is."""
    policy, speeds, plugged = problem.policy, _speeds(problem, seed), plugins or Plugins()
    mechanisms = (policy.plans or None, policy.preempts or None)

    def attempt(factor: int) -> Replayed:
        opening = shared.copy_for(problem) if shared else opening_of(problem)
        state = _new_replay(
            problem, opening, plugged, speeds, factor * (16 if policy.allocates or policy.preempts else 1)
        )
        run = loaded(loop.run, state, *mechanisms)
        rounds = (
            Consultation(problem, state, _allocator(problem, plugged, speeds, seed))
            if policy.allocates
            else None
        )
        began = time.perf_counter()
        while (stop := run(state, *mechanisms)) != loop.ENDED:
            if rounds and stop == loop.NEEDS_ALLOCATOR:
                rounds.hold_round()
        seconds = time.perf_counter() - began
        events = state.journal.events[: state.journal.filled.size]
        pieces = state.cluster.pieces[: state.cluster.tally.pieces]
        schedule = Schedule(events, pieces, problem.start, int(state.clock.now))
        return Replayed(schedule, state.outcomes, seconds, tuple(speeds.notes))

    return with_room(attempt)
