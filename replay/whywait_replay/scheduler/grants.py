"""The kernel's side of an allocator's round: describing the jobs, and carrying out the grants."""

from typing import NamedTuple

from whywait_replay.cluster.limits import charge, limit_in_way
from whywait_replay.cluster.meters import confinement
from whywait_replay.cluster.placement import place_within
from whywait_replay.cluster.state import EVERY, Alloc, Cluster, Shape
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import GPU, NEVER, NONE, Flags, Ints, Table
from whywait_replay.scheduler.attempt import rule_for
from whywait_replay.scheduler.eviction import count_stall, evict
from whywait_replay.scheduler.functions import show_to_placement
from whywait_replay.scheduler.lifecycle import keep_allocs, launch, run_at, save_progress
from whywait_replay.scheduler.progress import remaining_work, run_seconds
from whywait_replay.scheduler.queues import dequeue
from whywait_replay.scheduler.speed import spread_of
from whywait_replay.scheduler.state import DONE, QUEUED, RUNNING, Replay
from whywait_replay.scheduler.wakeups import next_multiple, wake_shard


class RoundJob:
    """A present job: what the allocator is told of it, and what it grants."""

    job: int
    gpus: float
    held: float
    zone: int
    nodes: int
    eligible_s: int
    work_s: float
    remaining_s: float
    attained_gpu_s: float
    restarts: int
    tenant: int
    nodeset: int
    resizable: bool
    granted: int
    granted_zone: int
    speed_on_one: float  # 0: the speed model's
    speed_on_several: float
    tried_shape: int  # what a trial against the limits has let it have so far, or NONE
    tried_gpus: int


class RoundCounts:
    entries: int
    seen: int  # arrivals


class RoundState(NamedTuple):
    replay: Replay
    entries: Table[RoundJob]
    counts: RoundCounts
    resizable: Flags  # [job]
    node_zones: Ints
    zone_nodesets: Ints


@compiled
def _describe(state: RoundState, entry: RoundJob, j: int) -> None:
    replay = state.replay
    job, outcome, held = replay.jobs[j], replay.outcomes[j], 0
    entry.job, entry.gpus, entry.eligible_s = j, job.gpus / GPU, job.eligible
    entry.tenant, entry.resizable = replay.columns.owner_tenants[job.owner], state.resizable[j]
    entry.nodeset = replay.cluster.kinds[job.kind].nodeset
    entry.zone, a = NONE, job.allocs
    while a != NONE:
        alloc = replay.cluster.allocs[a]
        entry.zone = state.node_zones[alloc.node] if alloc.gpus else entry.zone
        held, a = held + alloc.gpus, alloc.next
    entry.held, entry.nodes, entry.restarts = held / GPU, spread_of(replay, job)[0], outcome.preemptions
    entry.work_s, entry.remaining_s = replay.columns.duration[j], remaining_work(replay, job)
    entry.attained_gpu_s = outcome.gpu_seconds + entry.held * run_seconds(replay, job)


@entry_point
def list_jobs(arrays: RoundState) -> int:
    state = by_reference(arrays)
    replay, counts, count = state.replay, state.counts, 0
    for i in range(counts.entries + replay.clock.entered - counts.seen):
        j = state.entries[i].job if i < counts.entries else replay.entered[counts.seen + i - counts.entries]
        if replay.jobs[j].state != DONE and replay.jobs[j].gpus > 0:
            _describe(state, state.entries[count], j)
            count += 1
    counts.entries, counts.seen = count, replay.clock.entered
    return count


@compiled
def _resized(cluster: Cluster, asked: Shape, gpus: int, nodeset: int) -> int:
    """The last shape and group are spare: make them a copy of `asked`, of this size, on these nodes."""
    s, source = len(cluster.shapes) - 1, cluster.groups[asked.first_group]
    shape = cluster.shapes[s]
    group = cluster.groups[shape.first_group]
    group.gpus, group.nodeset, group.workers, group.divisible = gpus, nodeset, 1, True
    group.cpus, group.memory = source.cpus * gpus // source.gpus, source.memory * gpus // source.gpus
    shape.gpus, shape.cpus, shape.memory, shape.nodeset = gpus, group.cpus, group.memory, nodeset
    shape.gpu_type, shape.exclusive, shape.mask, shape.window = (
        asked.gpu_type,
        asked.exclusive,
        asked.mask,
        asked.window,
    )
    group.largest = min(source.largest, cluster.nodesets[nodeset].largest)
    shape.nodes = -(-gpus // max(GPU, group.largest))
    return s


@compiled
def _sized(cluster: Cluster, entry: RoundJob, s: int, gpus: int) -> Shape:
    shape = cluster.shapes[s]
    return cluster.shapes[_resized(cluster, shape, gpus, shape.nodeset)] if entry.resizable else shape


@compiled
def _charge_trial(cluster: Cluster, entry: RoundJob, account: int, alloc: Alloc, sign: int) -> None:
    if entry.tried_shape != NONE:
        shape = _sized(cluster, entry, entry.tried_shape, entry.tried_gpus)
        alloc.gpus, alloc.cpus, alloc.memory = shape.gpus, shape.cpus, shape.memory
        alloc.node, alloc.start = NONE, cluster.meter_clock.tick
        alloc.gpu_type, alloc.account, alloc.counts_job = shape.gpu_type, account, True
        charge(cluster, alloc, sign)


@entry_point
def try_limits(arrays: RoundState, alloc: Alloc, places: Ints, gpus: Ints, allowed: Flags) -> None:
    """`Round.within_limits`. It leaves the limits charged with the trial, so hand it copies of them."""
    state = by_reference(arrays)
    replay, cluster = state.replay, state.replay.cluster
    for i in range(state.counts.entries):
        state.entries[i].tried_shape, a = NONE, replay.jobs[state.entries[i].job].allocs
        while a != NONE:
            charge(cluster, cluster.allocs[a], -1)
            a = cluster.allocs[a].next
    for i in range(len(places)):
        entry = state.entries[places[i]]
        kind = cluster.kinds[replay.jobs[entry.job].kind]
        _charge_trial(cluster, entry, kind.account, alloc, -1)
        for s in range(kind.first_shape, kind.last_shape):
            if limit_in_way(cluster, kind.account, _sized(cluster, entry, s, gpus[i]))[0] == NONE:
                entry.tried_shape, entry.tried_gpus, allowed[i] = s, gpus[i], True
                break
        _charge_trial(cluster, entry, kind.account, alloc, 1)


@compiled
def _apply_speed(replay: Replay, entry: RoundJob) -> None:
    job = replay.jobs[entry.job]
    nodes, reach = spread_of(replay, job)
    speed = entry.speed_on_one if nodes <= 1 else entry.speed_on_several
    speed *= replay.speeds.reach[replay.speeds.row[entry.job], reach]
    if speed > 0 and speed != job.speed:
        save_progress(replay, entry.job)
        run_at(replay, entry.job, speed)


@compiled
def _start(state: RoundState, entry: RoundJob) -> None:
    replay, cluster, j = state.replay, state.replay.cluster, entry.job
    kind, mark = cluster.kinds[replay.jobs[j].kind], cluster.counts.allocs
    zone = NONE if entry.granted_zone == NONE else state.zone_nodesets[entry.granted_zone]
    show_to_placement(replay, j)
    for asked in range(kind.first_shape, kind.last_shape):
        shape = cluster.shapes[asked]
        s = (
            _resized(cluster, shape, entry.granted, shape.nodeset if zone == NONE else zone)
            if entry.resizable
            else asked
        )
        allowed = limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE
        cluster.search.confined = confinement(cluster, kind.account, cluster.shapes[s])
        domain = shape.nodeset if entry.resizable else zone
        placed = allowed and place_within(cluster, cluster.shapes[s], rule_for(replay, shape), domain)
        cluster.search.confined = EVERY
        if placed:
            dequeue(replay, j)
            keep_allocs(replay, j, mark, kind.account)
            launch(replay, j, s)
            if replay.jobs[j].state == RUNNING and entry.resizable:  # without a speed, scaling is perfect
                run_at(replay, j, replay.jobs[j].speed * entry.granted / replay.jobs[j].gpus)
            return


@entry_point
def apply_grants(arrays: RoundState, again_at: int) -> None:
    state = by_reference(arrays)
    replay = state.replay
    for i in range(state.counts.entries):
        entry = state.entries[i]
        moved = entry.granted_zone != NONE and entry.granted_zone != entry.zone
        resized = entry.granted != round(entry.held * GPU) if entry.resizable else entry.granted == 0
        if replay.jobs[entry.job].state == RUNNING and (moved or resized):
            evict(replay, entry.job)
        if replay.jobs[entry.job].state == QUEUED and entry.granted > 0:
            push(replay.sorter, -float(entry.granted), 0.0, 0, i, i)
    while replay.sorter.filled.size:
        _start(state, state.entries[pop(replay.sorter)])
    for i in range(state.counts.entries):
        entry = state.entries[i]
        if replay.jobs[entry.job].state == RUNNING:
            _apply_speed(replay, entry)
        elif replay.jobs[entry.job].state == DONE:
            again_at = replay.clock.now  # it took no time, so its GPUs are still to give
    if replay.clock.running == 0:
        count_stall(replay)
    if again_at < NEVER:
        wake_shard(replay, 0, next_multiple(max(replay.clock.now, again_at - 1), replay.rules.round_s))
