"""Going through a schedule second by second, judging the state that each one leaves."""

from whywait_replay.attribution.classify import classify
from whywait_replay.attribution.clocks import read_clocks, set_causes
from whywait_replay.attribution.idle import count_demand, count_node, flow_until
from whywait_replay.attribution.overtaking import line_up, note_start, step_out
from whywait_replay.attribution.roots import root_of
from whywait_replay.attribution.state import Pass
from whywait_replay.cluster.limits import apply_next_change, charge, next_change
from whywait_replay.cluster.nodes import occupy
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.compiled.reference import by_reference
from whywait_replay.schedule import (
    BLOCKS,
    GIVES,
    SHARE_SET,
    STOPS_WAITING,
    TAKES,
    WAITS,
    WAITS_HOLDING,
    Event,
)


@compiled
def _touch(state: Pass, lane: int) -> None:
    if not state.dirty[lane]:
        state.dirty[lane] = True
        state.dirty_lanes[state.progress.dirty_lanes] = lane
        state.progress.dirty_lanes += 1


@compiled
def _link(state: Pass, lane: int, before: int, after: int) -> None:
    if before == NONE:
        state.lane_watches[lane] = after
    else:
        state.watches[before].after = after
    if after != NONE:
        state.watches[after].before = before


@compiled
def _begin_wait(state: Pass, job: int, k: int, holding: bool) -> None:
    kind, waiter, progress = state.cluster.kinds[k], state.waiters[job], state.progress
    w = k
    if holding:
        w, progress.spare_watch = progress.spare_watch, state.watches[progress.spare_watch].after
        state.watches[w].kind, state.watches[w].holder = k, job
    if state.watches[w].jobs == 0:
        _link(state, kind.lane, w, state.lane_watches[kind.lane])
        _link(state, kind.lane, NONE, w)
    state.watches[w].jobs += 1
    read_clocks(state, w, job, -1)
    waiter.watch, waiter.wait = w, progress.waits
    progress.waits += 1
    wait = state.waits[waiter.wait]
    wait.job, wait.kind, wait.start = job, w, progress.now
    if waiter.overtaken_at == NEVER:
        line_up(state, kind.scope, job)
    _touch(state, kind.lane)


@compiled
def _end_wait(state: Pass, job: int) -> None:
    waiter, progress = state.waiters[job], state.progress
    w, wait = waiter.watch, state.waits[waiter.wait]
    watch = state.watches[w]
    kind = state.cluster.kinds[watch.kind]
    read_clocks(state, w, job, 1)
    wait.end, waiter.watch = progress.now, NONE
    waiter.overtaken += max(0, progress.now - max(wait.start, waiter.overtaken_at))
    step_out(state, kind.scope, job)
    watch.jobs -= 1
    if watch.jobs == 0:
        _link(state, kind.lane, watch.before, watch.after)
        watch.stretch = NONE
    if watch.holder != NONE:
        watch.after, progress.spare_watch = progress.spare_watch, w
    _touch(state, kind.lane)


@compiled
def _move_piece(state: Pass, p: int, sign: int) -> None:
    cluster, piece = state.cluster, state.pieces[p]
    count_node(state, piece.node, -1)
    occupy(cluster, piece, sign)
    count_node(state, piece.node, 1)
    charge(cluster, piece, sign)
    if piece.node != NONE:
        _touch(state, cluster.nodes[piece.node].lane)
    if piece.account != NONE:
        _touch(state, cluster.limits[cluster.account_limits[cluster.accounts[piece.account].first]].lane)
    if piece.start < piece.launch:
        waiter = state.waiters[piece.job]
        state.held_with[p], waiter.held = waiter.held, p if sign > 0 else NONE


@compiled
def _apply(state: Pass, event: Event) -> None:
    cluster = state.cluster
    if event.what in (TAKES, GIVES):
        _move_piece(state, event.subject, 1 if event.what == TAKES else -1)
    elif event.what in (WAITS, WAITS_HOLDING):
        _begin_wait(state, event.subject, event.value, event.what == WAITS_HOLDING)
    elif event.what == STOPS_WAITING:
        _end_wait(state, event.subject)
    elif event.what == BLOCKS:
        front = state.fronts[event.subject]
        front.job, front.rank = event.value, event.rank
        _touch(state, front.lane)
    else:
        limit = cluster.limits[event.subject]
        if event.what == SHARE_SET:
            limit.share = int(event.rank)
        else:
            limit.spent_out = event.value != 0
        _touch(state, limit.lane)


@compiled
def _judge_lane(state: Pass, lane: int) -> None:
    w = state.lane_watches[lane]
    while w != NONE:
        classify(state, state.watches[w])
        w = state.watches[w].after
    w = state.lane_watches[lane]
    while w != NONE:
        root, line = root_of(state, state.watches[w])
        set_causes(state, w, root, line)
        w = state.watches[w].after
    count_demand(state, lane)


@compiled
def _second(state: Pass, first: int) -> int:
    """Apply everything that happens now, from event `first` on, and return the next event."""
    cluster, progress, last = state.cluster, state.progress, first
    while next_change(cluster) <= progress.now:
        node = cluster.changes[cluster.tally.changes].node
        count_node(state, node, -1)
        _touch(state, apply_next_change(cluster))
        count_node(state, node, 1)
    while last < len(state.events) and state.events[last].time == progress.now:
        _apply(state, state.events[last])
        last += 1
    for e in range(first, last):
        if state.events[e].what == TAKES and state.pieces[state.events[e].subject].node != NONE:
            piece = state.pieces[state.events[e].subject]
            note_start(state, piece.job, piece.node)
    progress.judgement += 1
    for i in range(progress.dirty_lanes):
        state.dirty[state.dirty_lanes[i]] = False
        _judge_lane(state, state.dirty_lanes[i])
    progress.dirty_lanes = 0
    return last


@entry_point
def sweep(given: Pass, end: int) -> None:
    state = by_reference(given)
    for n in range(len(state.cluster.nodes)):
        if state.cluster.nodes[n].is_current:
            count_node(state, n, 1)
    at = 0
    while True:
        at = _second(state, at)
        if state.progress.now >= end:
            return
        next_event = state.events[at].time if at < len(state.events) else end
        flow_until(state, min(next_event, next_change(state.cluster)))
