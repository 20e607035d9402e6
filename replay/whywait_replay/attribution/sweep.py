"""Going through a schedule from event to event, judging the state that each second leaves."""

from whywait_replay.attribution.idle import close_bucket, count_node, count_use, flow_until
from whywait_replay.attribution.judging import judge
from whywait_replay.attribution.overtaking import note_start
from whywait_replay.attribution.staleness import mark_chain, mark_limit, mark_node, mark_roots, mark_stale
from whywait_replay.attribution.state import Pass
from whywait_replay.attribution.watches import begin_wait, end_wait
from whywait_replay.cluster.limits import apply_next_change, charge, next_change
from whywait_replay.cluster.nodes import current_form, free_gpus, occupy_unindexed
from whywait_replay.compiled.instructions import add_row, prefetch
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.records import NONE
from whywait_replay.compiled.reference import by_reference
from whywait_replay.schedule import BLOCKS, GIVES, SHARE_SET, STOPS_WAITING, TAKES, WAITS_ASIDE, Event

LOOK_AHEAD = 8  # events
LONG_QUEUE = 2000  # jobs, whose records no longer stay in the cache


@compiled
def _mark_lane(state: Pass, lane: int) -> None:
    w = state.by_lane.first[lane]
    while w != NONE:
        mark_stale(state, w)
        if state.watches[w].host != NONE:
            mark_stale(state, state.watches[w].host)
        w = state.by_lane.links[w].after


@compiled
def _move_piece(state: Pass, p: int, sign: int) -> None:
    cluster, piece = state.cluster, state.pieces[p]
    if piece.node != NONE:
        node = current_form(cluster, piece.node)
        was_free = free_gpus(node)
        occupy_unindexed(cluster, piece, sign)
        count_use(state, node, was_free, 1)
        mark_node(state, piece.node, sign)
    if piece.account != NONE:
        limit = cluster.account_limits[cluster.accounts[piece.account].first]
        lane = cluster.limits[limit].lane
        was_lent = cluster.borrowed[lane] > 0
        charge(cluster, piece, sign)
        mark_limit(state, limit)
        if state.progress.lends and was_lent != (cluster.borrowed[lane] > 0):
            _mark_lane(state, lane)
    if piece.start < piece.launch:
        waiter = state.waiters[piece.job]
        state.held_with[p], waiter.held = waiter.held, p if sign > 0 else NONE


@compiled
def _apply(state: Pass, event: Event, following: Event) -> None:
    if event.what == TAKES or event.what == GIVES:
        _move_piece(state, event.subject, 1 if event.what == TAKES else -1)
    elif event.what <= WAITS_ASIDE:
        begin_wait(state, event.subject, event.value, event.what)
    elif event.what == STOPS_WAITING:
        waits_on = following.what <= WAITS_ASIDE and following.subject == event.subject
        end_wait(state, event.subject, waits_on and following.time == event.time)
    elif event.what == BLOCKS:
        front = state.fronts[event.subject]
        if (front.job == NONE) != (event.value == NONE):
            mark_chain(state, state.by_tenant, event.subject)
        front.job, front.rank, state.progress.has_lines = event.value, event.rank, True
        mark_roots(state, front.lane)
    else:
        limit = state.cluster.limits[event.subject]
        if event.what == SHARE_SET:
            limit.share = int(event.rank)
        else:
            limit.spent_out = event.value != 0
        mark_limit(state, event.subject)


@compiled
def _apply_change(state: Pass) -> None:
    node = state.cluster.changes[state.cluster.tally.changes].node
    count_node(state, node, -1)
    _mark_lane(state, apply_next_change(state.cluster))
    count_node(state, node, 1)
    if node != NONE:
        mark_node(state, node, 1)


@compiled
def _fetch_ahead(state: Pass, soon: Event, later: Event) -> None:
    prefetch(state.pieces[min(later.subject, len(state.pieces) - 1)])  # if it names no piece, no harm is done
    if state.progress.waiting > LONG_QUEUE:
        prefetch(state.waiters[min(later.subject, len(state.waiters) - 1)])
        if soon.what == STOPS_WAITING:
            prefetch(state.waits[state.waiters[soon.subject].wait])
            add_row(state.seconds, state.waiters[soon.subject].row, state.seconds, 0, 1)  # adds zeros


@compiled
def _second(state: Pass, first: int) -> int:
    """Apply everything that happens now, from event `first` on, and return the next event."""
    events, progress, last = state.events, state.progress, first
    while next_change(state.cluster) <= progress.now:
        _apply_change(state)
    while last < len(events) and events[last].time == progress.now:
        if last + 2 * LOOK_AHEAD < len(events) and len(state.pieces):
            _fetch_ahead(state, events[last + LOOK_AHEAD], events[last + 2 * LOOK_AHEAD])
        _apply(state, events[last], events[min(last + 1, len(events) - 1)])
        last += 1
    if progress.dirty_regions or progress.dirty_lanes or progress.stale:
        for e in range(first, last):
            if events[e].what == TAKES and state.pieces[events[e].subject].node != NONE:
                note_start(state, state.pieces[events[e].subject].job, state.pieces[events[e].subject].node)
        judge(state)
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
            close_bucket(state)
            return
        next_event = state.events[at].time if at < len(state.events) else end
        flow_until(state, min(next_event, next_change(state.cluster)))
