"""A running clock for each cause of each kind. A job's share is the clock as it leaves, less as it joined."""

from whywait_replay.attribution.state import COUNTERS, FAIR_SHARE, ROOT, Attribution
from whywait_replay.cluster.limits import BORROWING, CPUS, JOBS, MEMORY, METER, RULES, SHARE, factor_on
from whywait_replay.cluster.masks import free_for, is_restricted
from whywait_replay.cluster.meters import reading
from whywait_replay.cluster.state import Cluster, Limit
from whywait_replay.compiled.bits import lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE, Ints

RULE_COUNT = len(RULES)


@compiled
def _add_row(target: Ints, row: int, source: Ints, source_row: int, sign: int) -> None:
    for counter in range(COUNTERS):
        target[row, counter] += sign * source[source_row, counter]


@compiled
def _advance(state: Attribution, t: int) -> None:
    tracker, now = state.trackers[t], state.progress.now
    counters = int(tracker.counting)
    while counters:
        state.clocks[t, lowest_bit(counters)] += now - tracker.counted_to
        counters &= counters - 1
    if tracker.counting >> FAIR_SHARE & 1 and tracker.counted_limit != NONE:
        at, has_gpus = (
            tracker.counted_limit * RULE_COUNT + tracker.counted_rule,
            state.cluster.kinds[tracker.kind].has_gpus,
        )
        state.limit_seconds[at, int(has_gpus)] += tracker.jobs * (now - tracker.counted_to)
    if tracker.stretch != NONE:
        state.stretches[tracker.stretch].end = now
    tracker.counted_to = now


@compiled
def read_clocks(state: Attribution, t: int, row: int, sign: int) -> None:
    leader = state.trackers[t].leader
    _advance(state, t)
    _add_row(state.seconds, row, state.clocks, t, sign)
    if leader != t and leader != NONE:
        _advance(state, leader)
        _add_row(state.seconds, row, state.clocks, leader, sign)


@compiled
def follow(state: Attribution, t: int, leader: int) -> None:
    """From now on the tracker's clocks run with this leader's."""
    tracker = state.trackers[t]
    _advance(state, t)
    for at, sign in ((tracker.leader, 1), (leader, -1)):
        if at != t and at != NONE:
            _advance(state, at)
            _add_row(state.clocks, t, state.clocks, at, sign)
    tracker.leader, tracker.stretch = leader, NONE


@compiled
def _size_and_use(cluster: Cluster, limit: Limit, rule: int) -> tuple[float, float]:
    if rule == METER:
        return cluster.meters[limit.meter].size, reading(cluster, cluster.meters[limit.meter])
    size, use = (limit.guarantee, limit.gpus) if rule == BORROWING else (limit.ceiling, limit.load)
    if rule in (CPUS, MEMORY):
        size, use = (limit.max_cpus, limit.cpus) if rule == CPUS else (limit.max_memory, limit.memory)
    elif rule in (JOBS, SHARE):
        size, use = (limit.max_jobs, limit.jobs) if rule == JOBS else (limit.share, limit.gpus)
    return float(size), float(use)


@compiled
def record_stretch(state: Attribution, t: int, follows: int) -> None:
    tracker, progress = state.trackers[t], state.progress
    progress.stretch_room -= max(1, tracker.followers)
    if progress.stretch_room < 0:
        tracker.stretch, progress.recorded_until = NONE, min(progress.recorded_until, progress.now)
        return
    tracker.stretch = progress.stretches
    progress.stretches += 1
    new = state.stretches[tracker.stretch]
    new.kind, new.follows, new.start, new.end = t, follows, progress.now, progress.now
    cluster, kind = state.cluster, state.cluster.kinds[tracker.kind]
    new.free_gpus = cluster.nodesets[kind.nodeset].free_gpus + tracker.held_gpus
    if kind.has_gpus and is_restricted(cluster, cluster.shapes[kind.first_shape]):
        new.free_gpus = (
            free_for(cluster, cluster.shapes[kind.first_shape], kind.nodeset, NEVER) + tracker.held_gpus
        )
    new.cause, new.root, new.counters = tracker.cause, tracker.root, tracker.counting
    new.limit, new.rule, new.line = tracker.limit, tracker.rule, tracker.counted_line
    new.blocker, new.factor, new.reach = tracker.blocker, tracker.factor, kind.reach
    if tracker.limit != NONE:
        size, new.limit_used = _size_and_use(cluster, cluster.limits[tracker.limit], tracker.rule)
        new.limit_size = size * factor_on(cluster, kind.account, tracker.limit, tracker.rule)


@compiled
def set_causes(state: Attribution, t: int, root: int, line: int, reason: int) -> None:
    """From now on the tracker's clocks run for its present cause and this root."""
    tracker = state.trackers[t]
    counters = tracker.counters | (1 << (ROOT + root)) | (0 if reason == NONE else 1 << reason)
    same_job = tracker.counted_blocker == tracker.blocker and tracker.counted_factor == tracker.factor
    same_limit = tracker.counted_limit == tracker.limit and tracker.counted_rule == tracker.rule
    if tracker.counting != counters or tracker.counted_line != line or not (same_limit and same_job):
        _advance(state, t)
        tracker.counting, tracker.root = counters, root
        tracker.counted_limit, tracker.counted_rule, tracker.counted_line = tracker.limit, tracker.rule, line
        tracker.counted_blocker, tracker.counted_factor = tracker.blocker, tracker.factor
        record_stretch(state, t, NONE)
