"""Bringing the causes up to date once everything in a second has happened."""

from whywait_replay.attribution.classify import classify, leader_for, room_for
from whywait_replay.attribution.clocks import set_causes
from whywait_replay.attribution.dirty import mark_list, mark_region, mark_roots
from whywait_replay.attribution.idle import count_demand, match_demand
from whywait_replay.attribution.roots import root_behind
from whywait_replay.attribution.state import ORDERING, Attribution
from whywait_replay.attribution.trackers import move_to, set_needs_root
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE


@compiled
def _update_fits(state: Attribution, region: int) -> None:
    mark_list(state, state.by_shape, len(state.cluster.shapes) + region)
    s = state.region_shapes.first[region]
    while s != NONE:
        room = room_for(state, s)
        if room != state.fits[s].last_room:
            state.fits[s].last_room = room
            mark_list(state, state.by_shape, s)
        s = state.region_shapes.links[s].after


@compiled
def _update_cause(state: Attribution, t: int) -> None:
    tracker = state.trackers[t]
    if tracker.followers:
        was = tracker.cause
        classify(state, tracker)
        set_needs_root(state, t, tracker.cause == ORDERING and not tracker.unqueued)
        if tracker.cause != was:
            mark_roots(state, state.cluster.kinds[tracker.kind].shard)


@compiled
def _update_roots(state: Attribution, shard: int) -> None:
    g, state.dirty[shard] = state.shard_groups.first[shard], 0
    while g != NONE and state.progress.has_blockers:
        group = state.root_groups[g]
        root, line = root_behind(state, state.trackers[state.by_root_group.first[g]].kind)
        if root != group.root or line != group.line:
            group.root, group.line = root, line
            mark_list(state, state.by_root_group, g)
        g = state.shard_groups.links[g].after


@compiled
def _restart_clocks(state: Attribution, t: int) -> None:
    tracker = state.trackers[t]
    tracker.stale = False
    if tracker.followers:
        group = state.root_groups[state.kind_groups[tracker.kind]]
        count_demand(state, tracker, -1)
        root, line = (group.root, group.line) if tracker.needs_root else (tracker.cause, NONE)
        set_causes(state, t, root, line)
        count_demand(state, tracker, 1)
        mark_region(state, state.nodeset_regions[state.cluster.kinds[tracker.kind].nodeset])


@compiled
def update_causes(state: Attribution) -> None:
    """Leaders first, then direct causes, then roots, which are other jobs' direct causes."""
    progress = state.progress
    progress.epoch += 1
    for i in range(progress.stale):
        t = state.stale[i]
        leader = leader_for(state, t) if state.trackers[t].jobs else NONE
        if leader != state.trackers[t].leader:
            move_to(state, t, leader)
    for i in range(progress.dirty_regions):
        _update_fits(state, state.dirty_regions[i])
    for i in range(progress.stale):
        _update_cause(state, state.stale[i])
    for i in range(progress.dirty_shards):
        _update_roots(state, state.dirty_shards[i])
    for i in range(progress.stale):
        _restart_clocks(state, state.stale[i])
    for i in range(progress.dirty_regions):
        state.regions[state.dirty_regions[i]].dirty = False
        match_demand(state, state.dirty_regions[i])
    progress.dirty_regions, progress.dirty_shards, progress.stale = 0, 0, 0
