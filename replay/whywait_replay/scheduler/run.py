"""Running a replay."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.heap import new_heap
from whywait_replay.compiled.hooks import address_of
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import GPU, NEVER, NONE, Ints, Table, blank, single, table
from whywait_replay.plugins import Allocator, JobView, NodeView, Plugins, Speeds, recorded_speeds
from whywait_replay.problem.build import Problem, with_room
from whywait_replay.problem.scopes import Ragged, ragged
from whywait_replay.schedule import CANCELLED, Outcome, Schedule, new_journal
from whywait_replay.scheduler import loop
from whywait_replay.scheduler.consulting import Consultation, zones_of
from whywait_replay.scheduler.ranking import (
    asked_gpus,
    gittins_table,
    given_columns,
    job_keys,
    job_tiers,
    parties,
    weight_of,
)
from whywait_replay.scheduler.rules import rules_of
from whywait_replay.scheduler.state import (
    Clock,
    Hold,
    Job,
    Lane,
    Line,
    Memory,
    Pace,
    PastRuns,
    Pick,
    Queue,
    Replay,
    Share,
    Step,
)
from whywait_replay.scheduler.timers import new_timers


class Replayed(NamedTuple):
    schedule: Schedule
    outcomes: Table[Outcome]
    kernel_seconds: float
    notes: tuple[tuple[str, str], ...]


def _jobs(problem: Problem) -> Table[Job]:
    jobs, blocking = problem.workload.jobs, problem.policy.blocking
    stated = jobs.time_limit != NONE
    guess = jobs.duration if blocking.estimate == "oracle" else blocking.estimate_s
    killed = stated & blocking.kill_at_limit
    return table(
        Job,
        len(jobs.eligible),
        eligible=jobs.eligible,
        work=np.where(killed, np.minimum(jobs.duration, jobs.time_limit), jobs.duration),
        estimate=np.maximum(1, np.where(stated, jobs.time_limit, guess)),
        stated_limit=stated,
        gpus=asked_gpus(problem),
        owner=jobs.owner,
        first_kind=problem.job_kinds,
        kind=problem.job_kinds,
        tier=job_tiers(problem),
        key=job_keys(problem),
    )


def _queues_used(problem: Problem) -> Ints:
    """Where any failure holds back all that stand in the same lines, only the first of them need be tried."""
    policy, kinds = problem.policy, problem.cluster.kinds
    blocking, own = policy.blocking, np.arange(len(kinds))
    stops_all = blocking.mode == "per_tenant" or (blocking.mode == "strict" and blocking.quota_blocks)
    if not stops_all or policy.plans or policy.admits or policy.allocates or policy.order.shifts:
        return own
    shares = kinds["has_gpus"] & (kinds["fits_until"] == NEVER)
    lines = kinds["line"].astype(np.int64) * problem.lines + kinds["tenant_line"]
    _, first, number = np.unique(np.where(shares, lines, -1 - own), return_index=True, return_inverse=True)
    return first[number]


def _queues(problem: Problem, owner_parties: Ints) -> Table[Queue]:
    cluster = problem.cluster
    first_limits = cluster.account_limits[cluster.accounts["first"]].tolist()
    tenant_limits = np.array(
        [*(i if problem.quotas.holders[i].in_tree else NONE for i in first_limits), NONE]
    )
    kinds = cluster.kinds
    has_choice = kinds["last_shape"] - kinds["first_shape"] > 1
    return table(
        Queue,
        len(kinds),
        used=_queues_used(problem),
        scope=kinds["scope"],
        least_gpus=np.where(has_choice, 0, cluster.shapes["gpus"][kinds["first_shape"]]),
        party=owner_parties[kinds["owner"]],
        tenant_limit=tenant_limits[kinds["account"]],
    )


def _shares(problem: Problem) -> Table[Share]:
    quotas, default = problem.quotas, problem.policy.sharing.gpu_hours
    hours = [
        quotas.rows[holder][-1].gpu_hours if holder in quotas.rows else None for holder in quotas.holders
    ]
    of_tenant = problem.cluster.limits["is_tenant"] & (problem.cluster.limits["gpu_type"] == NONE)
    budgets = [
        (own or (default if tenant else 0) or 0) * 3600 * GPU
        for own, tenant in zip(hours, of_tenant, strict=True)
    ]
    return table(
        Share, len(hours), weight=[weight_of(problem, holder) for holder in quotas.holders], budget=budgets
    )


def _siblings(problem: Problem) -> Ragged:
    quotas = problem.quotas
    tenants = [holder for holder in quotas.holders if holder.in_tree and holder.gpu_type is None]
    families: dict[int, list[int]] = {}
    for holder in sorted(tenants, key=lambda holder: len(list(quotas.lineage(holder.tenant)))):
        families.setdefault(quotas.parent_of(holder), []).append(quotas.index[holder])
    return ragged(list(families.values()))


def _new_replay(problem: Problem, plugins: Plugins, speeds: Speeds, factor: int) -> Replay:
    given, jobs = problem.workload.jobs, _jobs(problem)
    ran = np.flatnonzero(given.duration != NONE)
    arrivals = ran[np.argsort(given.eligible[ran], kind="stable")]
    room = factor * (2 * len(jobs) + 20_000)
    cluster = problem.fresh_cluster(room + problem.widest_gang)
    tree, owner_parties = parties(problem)
    shares, nodes = _shares(problem), len(cluster.nodes)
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
        queues=_queues(problem, owner_parties),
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
        parties=tree,
        shares=shares,
        siblings=_siblings(problem),
        budgets=np.flatnonzero(shares["budget"]),
        sorter=new_heap(len(jobs) + nodes + len(tree)),
        holds=table(Hold, nodes),
        steps=blank(Step, room),
        reserved_nodes=np.zeros(nodes, np.int64),
        picks=blank(Pick, nodes),
        victims=np.zeros(len(jobs), np.int64),
    )


def _speeds(problem: Problem, seed: int) -> Speeds:
    gpu_types = problem.quotas.gpu_types
    if problem.policy.speed.mode == "recorded":
        return recorded_speeds(len(problem.job_kinds), len(gpu_types))
    from whywait_replay.speed import speeds_for

    return speeds_for(problem.workload, problem.policy, gpu_types, seed)


def _allocator(problem: Problem, plugins: Plugins, speeds: Speeds, seed: int) -> Allocator:
    if plugins.new_allocator is not None:
        return plugins.new_allocator()
    from whywait_replay.allocators import allocator_for  # scipy is slow to import

    return allocator_for(problem.workload, problem.policy, speeds, zones_of(problem), seed)


def replay(problem: Problem, seed: int = 0, plugins: Plugins | None = None) -> Replayed:
    """Schedule a workload under its policy."""
    policy, speeds, plugged = problem.policy, _speeds(problem, seed), plugins or Plugins()
    mechanisms = (policy.plans or None, policy.preempts or None)

    def attempt(factor: int) -> Replayed:
        state = _new_replay(
            problem, plugged, speeds, factor * (16 if policy.allocates or policy.preempts else 1)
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
