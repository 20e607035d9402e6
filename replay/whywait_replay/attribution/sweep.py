"""Going through a schedule from event to event, judging the state that each second leaves."""

from whywait_replay.attribution.classify import classify, room_for
from whywait_replay.attribution.clocks import set_causes
from whywait_replay.attribution.idle import count_node, count_use, count_watch, flow_until, match_demand
from whywait_replay.attribution.overtaking import note_start
from whywait_replay.attribution.roots import root_behind
from whywait_replay.attribution.state import ORDERING, Pass
from whywait_replay.attribution.watches import begin_wait, end_wait, limit_changed, mark_chain, touch
from whywait_replay.cluster.limits import apply_next_change, charge, next_change
from whywait_replay.cluster.nodes import current_form, free_gpus, occupy
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.records import NONE
from whywait_replay.compiled.reference import by_reference
from whywait_replay.schedule import BLOCKS, GIVES, SHARE_SET, STOPS_WAITING, TAKES, WAITS_ASIDE, Event


@compiled
def _mark_lane(state: Pass, lane: int) -> None:
    band = state.lane_bands.first[lane]
    while band != NONE:
        mark_chain(state, state.by_band, band)
        band = state.lane_bands.links[band].after
    touch(state, lane)


@compiled
def _move_piece(state: Pass, p: int, sign: int) -> None:
    cluster, piece = state.cluster, state.pieces[p]
    if piece.node != NONE:
        node = current_form(cluster, piece.node)
        was_free = free_gpus(node)
        occupy(cluster, piece, sign)
        count_use(state, node, was_free, 1)
        if state.lane_bands.first[node.lane] != NONE:
            touch(state, node.lane)
    if piece.account != NONE:
        limit = cluster.account_limits[cluster.accounts[piece.account].first]
        lane = cluster.limits[limit].lane
        was_lent = cluster.borrowed[lane] > 0
        charge(cluster, piece, sign)
        if state.lane_bands.first[lane] != NONE:
            limit_changed(state, limit)
        if state.progress.lends and was_lent != (cluster.borrowed[lane] > 0):
            _mark_lane(state, lane)
    if piece.start < piece.launch:
        waiter = state.waiters[piece.job]
        state.held_with[p], waiter.held = waiter.held, p if sign > 0 else NONE


@compiled
def _apply(state: Pass, event: Event) -> None:
    if event.what == TAKES or event.what == GIVES:
        _move_piece(state, event.subject, 1 if event.what == TAKES else -1)
    elif event.what <= WAITS_ASIDE:
        begin_wait(state, event.subject, event.value, event.what)
    elif event.what == STOPS_WAITING:
        end_wait(state, event.subject)
    elif event.what == BLOCKS:
        front = state.fronts[event.subject]
        front.job, front.rank, state.progress.has_lines = event.value, event.rank, True
        touch(state, front.lane)
    else:
        limit = state.cluster.limits[event.subject]
        if event.what == SHARE_SET:
            limit.share = int(event.rank)
        else:
            limit.spent_out = event.value != 0
        limit_changed(state, event.subject)


@compiled
def _review_shapes(state: Pass, lane: int) -> None:
    mark_chain(state, state.by_shape, len(state.cluster.shapes) + lane)
    s = state.lane_shapes.first[lane]
    while s != NONE:
        room = room_for(state, s)
        if room != state.verdicts[s].reviewed:
            state.verdicts[s].reviewed = room
            mark_chain(state, state.by_shape, s)
        s = state.lane_shapes.links[s].after


@compiled
def _review_bands(state: Pass, lane: int) -> None:
    b = state.lane_bands.first[lane]
    while b != NONE:
        band = state.bands[b]
        root, line = root_behind(state, state.watches[state.by_band.first[b]].kind)
        if root != band.root or line != band.line:
            band.root, band.line = root, line
            mark_chain(state, state.by_band, b)
        b = state.lane_bands.links[b].after


@compiled
def _judge(state: Pass) -> None:
    """Direct causes first, since roots are other jobs' direct causes."""
    progress = state.progress
    progress.judgement += 1
    for i in range(progress.dirty_lanes):
        _review_shapes(state, state.dirty_lanes[i])
    for i in range(progress.stale):
        if state.watches[state.stale[i]].jobs:
            classify(state, state.watches[state.stale[i]])
    for i in range(progress.dirty_lanes if progress.has_lines else 0):
        _review_bands(state, state.dirty_lanes[i])
    for i in range(progress.stale):
        watch = state.watches[state.stale[i]]
        band, watch.stale = state.bands[state.kind_bands[watch.kind]], False
        if watch.jobs:
            count_watch(state, watch, -1)
            root, line = (
                (band.root, band.line) if watch.cause == ORDERING and not watch.aside else (watch.cause, NONE)
            )
            set_causes(state, state.stale[i], root, line)
            count_watch(state, watch, 1)
    for i in range(progress.dirty_lanes):
        state.dirty[state.dirty_lanes[i]] = False
        match_demand(state, state.dirty_lanes[i])
    progress.dirty_lanes, progress.stale = 0, 0


@compiled
def _second(state: Pass, first: int) -> int:
    """Apply everything that happens now, from event `first` on, and return the next event."""
    cluster, progress, last = state.cluster, state.progress, first
    while next_change(cluster) <= progress.now:
        node = cluster.changes[cluster.tally.changes].node
        count_node(state, node, -1)
        _mark_lane(state, apply_next_change(cluster))
        count_node(state, node, 1)
    while last < len(state.events) and state.events[last].time == progress.now:
        _apply(state, state.events[last])
        last += 1
    if progress.dirty_lanes == 0:
        return last
    for e in range(first, last):
        if state.events[e].what == TAKES and state.pieces[state.events[e].subject].node != NONE:
            piece = state.pieces[state.events[e].subject]
            note_start(state, piece.job, piece.node)
    _judge(state)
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
