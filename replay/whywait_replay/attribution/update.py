"""Bringing the causes up to date once everything in a second has happened."""

from whywait_replay.attribution.classify import classify, leader_for
from whywait_replay.attribution.clocks import set_causes
from whywait_replay.attribution.dirty import mark_list
from whywait_replay.attribution.fits import update_fits
from whywait_replay.attribution.idle import count_demand, match_demand
from whywait_replay.attribution.precedence import give_reasons, name_factors
from whywait_replay.attribution.roots import root_behind
from whywait_replay.attribution.state import BEHIND, BINDING, CHECK, ORDERING, Attribution, Tracker
from whywait_replay.attribution.trackers import move_to, set_needs_root
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.compiled.worklist import add, clear
from whywait_replay.schedule import IS_BEHIND


@compiled
def _update_cause(state: Attribution, t: int) -> None:
    tracker = state.trackers[t]
    if tracker.followers:
        was = tracker.cause
        classify(state, tracker)
        set_needs_root(state, t, tracker.cause == ORDERING and not (tracker.unqueued or tracker.stated))
        if tracker.cause != was:
            add(state.dirty_shards, state.cluster.kinds[tracker.kind].shard)


@compiled
def _update_roots(state: Attribution, shard: int) -> None:
    g = state.shard_groups.first[shard]
    while g != NONE and state.progress.has_blockers:
        group = state.root_groups[g]
        root, line = root_behind(state, state.trackers[state.by_root_group.first[g]].kind)
        if root != group.root or line != group.line:
            group.root, group.line = root, line
            mark_list(state, state.by_root_group, g)
        g = state.shard_groups.links[g].after


@compiled
def root_of(state: Attribution, tracker: Tracker) -> tuple[int, int, int]:
    """The root cause, the line stood in, and the detail of `ordering`. In history, none means no evidence."""
    if tracker.stated and tracker.cause == ORDERING:
        return ORDERING, NONE, (BEHIND, CHECK, BINDING)[tracker.stated - IS_BEHIND]
    if not tracker.needs_root:
        return tracker.cause, NONE, NONE
    if tracker.blocker != NONE:
        return state.trackers[state.waiters[tracker.blocker].tracker].cause, NONE, BEHIND
    group = state.root_groups[state.kind_groups[tracker.kind]]
    if state.progress.is_history and group.line == NONE:
        return ORDERING, NONE, tracker.reason
    return group.root, group.line, NONE if group.line == NONE else BEHIND


@compiled
def _restart_clocks(state: Attribution, t: int) -> None:
    tracker = state.trackers[t]
    if tracker.followers:
        count_demand(state, tracker, -1)
        root, line, reason = root_of(state, tracker)
        set_causes(state, t, root, line, reason)
        count_demand(state, tracker, 1)
        add(state.dirty_regions, state.nodeset_regions[state.cluster.kinds[tracker.kind].nodeset])


@compiled
def update_causes(state: Attribution) -> None:
    """Leaders first, then direct causes, then roots, which are other jobs' direct causes."""
    state.progress.epoch += 1
    for i in range(state.stale.filled.size):
        t = state.stale.items[i]
        leader = leader_for(state, t) if state.trackers[t].jobs else NONE
        if leader != state.trackers[t].leader:
            move_to(state, t, leader)
    for i in range(state.dirty_regions.filled.size):
        update_fits(state, state.dirty_regions.items[i])
    for i in range(state.stale.filled.size):
        _update_cause(state, state.stale.items[i])
    for i in range(state.dirty_shards.filled.size):
        _update_roots(state, state.dirty_shards.items[i])
        if state.progress.cycle_s != NONE and not state.progress.is_history:
            name_factors(state, state.dirty_shards.items[i])
    if state.progress.cycle_s != NONE and state.progress.is_history:
        give_reasons(state)
    for i in range(state.stale.filled.size):
        _restart_clocks(state, state.stale.items[i])
    for i in range(state.dirty_regions.filled.size):
        match_demand(state, state.dirty_regions.items[i])
    clear(state.stale)
    clear(state.dirty_regions)
    clear(state.dirty_shards)
