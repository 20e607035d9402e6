"""Bringing the causes up to date once everything in a second has happened."""

from whywait_replay.attribution.classify import classify, host_for, room_for
from whywait_replay.attribution.clocks import set_causes
from whywait_replay.attribution.idle import count_demand, match_demand
from whywait_replay.attribution.roots import root_behind
from whywait_replay.attribution.staleness import mark_chain, mark_region, mark_roots
from whywait_replay.attribution.state import ORDERING, Pass
from whywait_replay.attribution.watches import move_to, set_banded
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE


@compiled
def _review_shapes(state: Pass, region: int) -> None:
    mark_chain(state, state.by_shape, len(state.cluster.shapes) + region)
    s = state.region_shapes.first[region]
    while s != NONE:
        room = room_for(state, s)
        if room != state.verdicts[s].reviewed:
            state.verdicts[s].reviewed = room
            mark_chain(state, state.by_shape, s)
        s = state.region_shapes.links[s].after


@compiled
def _review_watch(state: Pass, w: int) -> None:
    watch = state.watches[w]
    if watch.guests:
        was = watch.cause
        classify(state, watch)
        set_banded(state, w, watch.cause == ORDERING and not watch.aside)
        if watch.cause != was:
            mark_roots(state, state.cluster.kinds[watch.kind].lane)


@compiled
def _review_bands(state: Pass, lane: int) -> None:
    b, state.dirty[lane] = state.lane_bands.first[lane], 0
    while b != NONE and state.progress.has_lines:
        band = state.bands[b]
        root, line = root_behind(state, state.watches[state.by_band.first[b]].kind)
        if root != band.root or line != band.line:
            band.root, band.line = root, line
            mark_chain(state, state.by_band, b)
        b = state.lane_bands.links[b].after


@compiled
def _restart_clocks(state: Pass, w: int) -> None:
    watch = state.watches[w]
    watch.stale = False
    if watch.guests:
        band = state.bands[state.kind_bands[watch.kind]]
        count_demand(state, watch, -1)
        set_causes(state, w, band.root if watch.banded else watch.cause, band.line if watch.banded else NONE)
        count_demand(state, watch, 1)
        mark_region(state, state.scope_regions[state.cluster.kinds[watch.kind].scope])


@compiled
def judge(state: Pass) -> None:
    """Hosts first, then direct causes, then roots, which are other jobs' direct causes."""
    progress = state.progress
    progress.judgement += 1
    for i in range(progress.stale):
        w = state.stale[i]
        host = host_for(state, w) if state.watches[w].jobs else NONE
        if host != state.watches[w].host:
            move_to(state, w, host)
    for i in range(progress.dirty_regions):
        _review_shapes(state, state.dirty_regions[i])
    for i in range(progress.stale):
        _review_watch(state, state.stale[i])
    for i in range(progress.dirty_lanes):
        _review_bands(state, state.dirty_lanes[i])
    for i in range(progress.stale):
        _restart_clocks(state, state.stale[i])
    for i in range(progress.dirty_regions):
        state.regions[state.dirty_regions[i]].dirty = False
        match_demand(state, state.dirty_regions[i])
    progress.dirty_regions, progress.dirty_lanes, progress.stale = 0, 0, 0
