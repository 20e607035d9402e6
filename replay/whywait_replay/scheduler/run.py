"""Running a replay."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.heap import new_heap
from whywait_replay.compiled.hooks import State, address_of
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.lists import new_lists
from whywait_replay.compiled.records import NEVER, NONE, Table, blank, enlarged, single, table
from whywait_replay.compiled.worklist import new_worklist
from whywait_replay.plugins import SIGNATURES, Allocator, JobView, Plugins, Sizes, Speeds, recorded_speeds
from whywait_replay.priority.tree import priority_rules
from whywait_replay.problem.build import Problem, with_room
from whywait_replay.schedule import CANCELLED, Outcome, Schedule, Watch, new_journal
from whywait_replay.scheduler import loop
from whywait_replay.scheduler.admission.initial import tenants
from whywait_replay.scheduler.dependents import new_dependents
from whywait_replay.scheduler.initial import InitialState, initial_state, may_preempt, node_plans, snapshot_of
from whywait_replay.scheduler.ranking import (
    gittins_table,
    job_columns,
)
from whywait_replay.scheduler.rounds import Rounds, zones_of
from whywait_replay.scheduler.rules import rules_of
from whywait_replay.scheduler.slots import GAP_ROWS, MOST_GAPS
from whywait_replay.scheduler.state import (
    Bound,
    Clock,
    Deferred,
    Gap,
    GapRow,
    Gaps,
    Line,
    PastRuns,
    Pick,
    Plan,
    RecentRuns,
    Replay,
    Settled,
    ShapePlan,
    Shard,
    SpeedTables,
    Step,
)
from whywait_replay.scheduler.timers import new_timers
from whywait_replay.workload import Held


class Replayed(NamedTuple):
    schedule: Schedule
    outcomes: Table[Outcome]
    kernel_seconds: float
    notes: tuple[tuple[str, str], ...]


def _new_replay(problem: Problem, initial: InitialState, speeds: Speeds, factor: int) -> Replay:
    given, jobs, nodes = problem.workload.jobs, initial.jobs, len(problem.cluster.nodes)
    ran = np.flatnonzero(given.duration != NONE)
    arrivals = ran[np.argsort(given.eligible[ran], kind="stable")]
    room = factor * (2 * len(jobs) + (200 if problem.workload.snapshot else 20_000))  # Forecasts are many.
    cluster = problem.fresh_cluster(room + problem.widest_gang)
    rules, columns = rules_of(problem.policy, jobs["tier"].max(initial=-np.inf)), job_columns(problem)
    if problem.policy.allocates:
        cluster = cluster._replace(shapes=cluster.shapes.copy(), groups=cluster.groups.copy())
    plans, closures = node_plans(problem)
    by_service = problem.policy.order.by == "attained_service"
    snapshot, bounds = snapshot_of(problem), {}
    if snapshot:
        jobs["has_started"], jobs["is_asked"] = snapshot.has_started, snapshot.is_asked
        bounds = {
            "takes_over": snapshot.moment,
            "horizon": snapshot.horizon,
            "asked": snapshot.is_asked.sum() or NONE,
        }
    return Replay(
        cluster=cluster,
        rules=rules,
        clock=single(
            Clock,
            now=problem.start,
            budgets_at=problem.start,
            **bounds,
            next_arrival=given.eligible[ran].min(initial=NEVER),
        ),
        jobs=jobs,
        outcomes=table(
            Outcome, len(jobs), status=np.where(given.duration == NONE, CANCELLED, 0), start=NEVER
        ),
        arrivals=arrivals,
        entered=np.zeros(len(jobs), np.int64),
        first_eligible=given.eligible.copy(),
        leaves=problem.workload.links.leaves,
        dependents=new_dependents(given, problem.workload.links),
        held=snapshot.held if snapshot else Held(),
        may_preempt=may_preempt(problem),
        journal=new_journal(3 * room),
        timers=new_timers(room),
        to_log=new_worklist(len(jobs)),
        queues=initial.queues,
        turns=new_heap(len(cluster.kinds)),
        shards=table(Shard, problem.shards),
        dirty_shards=new_worklist(problem.shards),
        shard_queues=new_lists(problem.shards, len(cluster.kinds)),
        shard_running=new_lists(problem.shards, len(jobs)),
        tenant_running=new_lists(problem.lines, len(jobs)),
        settled=table(Settled, problem.lines + problem.shards),
        packable=new_lists(problem.shards, len(jobs)),
        claims=new_lists(problem.shards, len(jobs)),
        lines=table(Line, problem.lines),
        tenants=tenants(problem),
        admitting=new_worklist(problem.lines),
        kept_quotas=blank(Alloc, problem.lines),
        overlaps=problem.overlaps,
        failed=np.full(len(cluster.shapes), NONE),
        columns=columns,
        speeds=SpeedTables(
            np.array(speeds.row, np.int64), *(np.array(part, float, order="C") for part in speeds[1:5])
        ),
        thresholds=np.array(problem.policy.order.thresholds if by_service else (), float),
        gittins=gittins_table(problem),
        job_view=single(JobView),
        past_runs=blank(PastRuns, columns.peers.max(initial=0) + 1),
        recent_runs=table(RecentRuns, len(problem.workload.owners)),
        priority=priority_rules(problem.policy.order),
        consumers=initial.consumers,
        shares=initial.shares,
        siblings=initial.siblings,
        budgets=np.flatnonzero(initial.shares["budget"]),
        sorter=new_heap(len(jobs) + nodes + len(initial.consumers)),
        plan=single(Plan),
        node_plans=plans,
        shape_plans=blank(ShapePlan, len(cluster.shapes)),
        closures=closures,
        steps=blank(Step, room),
        gap_rows=blank(GapRow, GAP_ROWS),
        gaps=blank(Gaps, GAP_ROWS * nodes),
        gap_times=blank(Gap, MOST_GAPS * GAP_ROWS * nodes),
        listed_gaps=np.zeros((len(cluster.down), GAP_ROWS), np.int64),
        timely_gaps=np.zeros((len(cluster.down), GAP_ROWS), np.int64),
        bounds=blank(Bound, room),
        deferred=blank(Deferred, room),
        reserved_nodes=np.zeros(nodes, np.int64),
        open_nodes=np.zeros(nodes, np.int64),
        costs=np.zeros((2, nodes), np.int64),
        picks=blank(Pick, nodes),
        victims=np.zeros(len(jobs), np.int64),
        to_rekey=np.zeros(len(jobs), np.int64),
    )


def _plug_in(replay: Replay, plugins: Plugins) -> State | None:
    columns, calls, state = replay.columns, replay.cluster.calls, None
    if plugins.new_state:
        users, tenants = (
            int(each.max(initial=NONE)) for each in (columns.owner_users, columns.owner_tenants)
        )
        state = plugins.new_state(Sizes(len(replay.jobs), len(replay.cluster.nodes), users + 2, tenants + 1))
        calls.state = state.address
    for name, function in plugins.functions.items():
        setattr(calls, name, address_of(function, SIGNATURES[name], state))
    return state


def _with_more_room(state: Replay) -> Replay:
    cluster, journal, timers = state.cluster, state.journal, state.timers
    return state._replace(
        cluster=cluster._replace(allocs=enlarged(cluster.allocs, cluster.counts.allocs)),
        journal=journal._replace(events=enlarged(journal.events, journal.filled.size)),
        timers=timers._replace(heap=enlarged(timers.heap, timers.filled.size + 2)),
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
    problem: Problem,
    seed: int = 0,
    plugins: Plugins | None = None,
    common: InitialState | None = None,
    watch: Watch | None = None,
) -> Replayed:
    """Schedule a workload under its policy. A `common` initial state saves set-up, and is left as it is."""
    policy, speeds, plugged = problem.policy, _speeds(problem, seed), plugins or Plugins()
    mechanisms = (policy.plans or None, policy.preempts or policy.admits_in_cycles or None)

    def attempt(factor: int) -> Replayed:
        initial = common.copy_for(problem) if common else initial_state(problem)
        state = _new_replay(
            problem, initial, speeds, factor * (16 if policy.allocates or policy.preempts else 1)
        )
        users_state = _plug_in(state, plugged)  # noqa: F841 - The kernel has only its address.
        run = loaded(loop.run, state, *mechanisms)
        rounds = (
            Rounds(problem, state, _allocator(problem, plugged, speeds, seed)) if policy.allocates else None
        )
        clock, arrivals = state.clock, max(1, len(state.arrivals))
        if watch:
            watch(lambda: (clock.arrived - clock.present) / arrivals)
        began = time.perf_counter()
        while (stop := run(state, *mechanisms)) != loop.ENDED:
            if rounds and stop == loop.NEEDS_ALLOCATOR:
                rounds.run_next()
            elif stop == loop.NEEDS_ROOM:
                state = _with_more_room(state)
                if rounds:
                    rounds.follow(state)
        seconds = time.perf_counter() - began
        events = state.journal.events[: state.journal.filled.size]
        allocs = state.cluster.allocs[: state.cluster.counts.allocs]
        schedule = Schedule(events, allocs, problem.start, int(state.clock.now), state.first_eligible)
        return Replayed(schedule, state.outcomes, seconds, tuple(speeds.notes))

    return with_room(attempt)
