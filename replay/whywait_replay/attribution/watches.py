"""Keeping track of which kinds have waiting jobs, and of which an event could have changed the cause.

A cause depends on whether the shape fits, on the limits, and on the line stood in. Watches are chained
by each of the three, so that an event costs the kinds that it touches and not the length of the queue.
"""

from whywait_replay.attribution.clocks import read_clocks
from whywait_replay.attribution.idle import count_watch
from whywait_replay.attribution.overtaking import line_up, step_out
from whywait_replay.attribution.state import Pass
from whywait_replay.compiled.chains import Chains, link, unlink
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.schedule import WAITS, WAITS_ASIDE


@compiled
def touch(state: Pass, lane: int) -> None:
    if not state.dirty[lane]:
        state.dirty[lane] = True
        state.dirty_lanes[state.progress.dirty_lanes] = lane
        state.progress.dirty_lanes += 1


@compiled
def mark_stale(state: Pass, w: int) -> None:
    if not state.watches[w].stale:
        state.watches[w].stale = True
        state.stale[state.progress.stale] = w
        state.progress.stale += 1


@compiled
def mark_chain(state: Pass, chains: Chains, chain: int) -> None:
    w = chains.first[chain]
    while w != NONE:
        mark_stale(state, w)
        w = chains.links[w].after


@compiled
def limit_changed(state: Pass, limit: int) -> None:
    family = state.limit_families[limit]
    if state.family_marked[family] != state.progress.now:
        state.family_marked[family] = state.progress.now
        mark_chain(state, state.by_family, family)
    touch(state, state.cluster.limits[limit].lane)


@compiled
def _chain(state: Pass, w: int, joins: bool) -> None:
    """A holder, or a kind with a choice of shapes, is under its lane's number and is judged every time."""
    watch, cluster = state.watches[w], state.cluster
    kind, band = cluster.kinds[watch.kind], state.kind_bands[watch.kind]
    simple = watch.holder == NONE and kind.last_shape == kind.first_shape + 1
    shape = kind.first_shape if simple else len(cluster.shapes) + kind.lane
    family = state.account_families[kind.account]  # NONE is the last
    if joins:
        link(state.by_family, family, w)
        if link(state.by_shape, shape, w) and simple:
            link(state.lane_shapes, kind.lane, shape)
        if link(state.by_band, band, w):
            link(state.lane_bands, kind.lane, band)
    else:
        unlink(state.by_family, family, w)
        if unlink(state.by_shape, shape, w) and simple:
            unlink(state.lane_shapes, kind.lane, shape)
        if unlink(state.by_band, band, w):
            unlink(state.lane_bands, kind.lane, band)


@compiled
def _count_job(state: Pass, w: int, job: int, sign: int) -> None:
    watch = state.watches[w]
    read_clocks(state, w, job, -sign)
    count_watch(state, watch, -1)
    watch.jobs += sign
    count_watch(state, watch, 1)
    if watch.jobs == max(0, sign):
        _chain(state, w, sign > 0)
        mark_stale(state, w)
        watch.counting, watch.stretch = 0, NONE
    touch(state, state.cluster.kinds[watch.kind].lane)


@compiled
def begin_wait(state: Pass, job: int, k: int, how: int) -> None:
    waiter, progress, w = state.waiters[job], state.progress, k
    if how != WAITS:
        w, progress.spare_watch = progress.spare_watch, state.watches[progress.spare_watch].next_spare
        state.watches[w].kind, state.watches[w].holder, state.watches[w].aside = k, job, how == WAITS_ASIDE
    _count_job(state, w, job, 1)
    waiter.watch, waiter.wait = w, progress.waits
    progress.waits += 1
    wait = state.waits[waiter.wait]
    wait.job, wait.kind, wait.start = job, w, progress.now
    if waiter.overtaken_at == NEVER:
        line_up(state, state.cluster.kinds[k].scope, job)


@compiled
def end_wait(state: Pass, job: int) -> None:
    waiter, progress = state.waiters[job], state.progress
    w, wait = waiter.watch, state.waits[waiter.wait]
    watch = state.watches[w]
    _count_job(state, w, job, -1)
    wait.end, waiter.watch = progress.now, NONE
    waiter.overtaken += max(0, progress.now - max(wait.start, waiter.overtaken_at))
    step_out(state, state.cluster.kinds[watch.kind].scope, job)
    if watch.holder != NONE:
        watch.next_spare, progress.spare_watch = progress.spare_watch, w
