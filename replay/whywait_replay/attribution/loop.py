"""Going through a schedule from event to event, classifying the state that each second leaves."""

from whywait_replay.attribution.classify import SPARE_NODES
from whywait_replay.attribution.dirty import mark_limit, mark_list, mark_node
from whywait_replay.attribution.idle import advance_to, close_bucket, count_node, count_use
from whywait_replay.attribution.overtaking import mark_overtaken
from whywait_replay.attribution.precedence import count_usage
from whywait_replay.attribution.state import Attribution
from whywait_replay.attribution.trackers import begin_wait, end_wait
from whywait_replay.attribution.update import update_causes
from whywait_replay.cluster.limits import apply_next_change, charge, next_change
from whywait_replay.cluster.meters import advance_meters, next_period
from whywait_replay.cluster.nodes import current_version, free_gpus, occupy_unindexed
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import NONE
from whywait_replay.compiled.worklist import add
from whywait_replay.priority.usage import update_scores
from whywait_replay.schedule import (
    ALLOCATES,
    BLOCKS,
    RELEASES,
    SHARE_SET,
    STOPS_WAITING,
    WAITS_UNQUEUED,
    Event,
)


@compiled
def _mark_shard(state: Attribution, shard: int) -> None:
    t = state.by_shard.first[shard]
    while t != NONE:
        add(state.stale, t)
        if state.trackers[t].leader != NONE:
            add(state.stale, state.trackers[t].leader)
        t = state.by_shard.links[t].after


@compiled
def _move_alloc(state: Attribution, a: int, sign: int) -> None:
    cluster, alloc = state.cluster, state.allocs[a]
    if alloc.node != NONE:
        node = current_version(cluster, alloc.node)
        was_free = free_gpus(node)
        occupy_unindexed(cluster, alloc, sign)
        count_use(state, node, was_free, 1)
        mark_node(state, alloc.node, sign)
    if alloc.account != NONE:
        limit = cluster.charges[cluster.accounts[alloc.account].first].limit
        shard = cluster.limits[limit].shard
        was_lent = cluster.borrowed[shard] > 0
        charge(cluster, alloc, sign)
        mark_limit(state, limit)
        if state.progress.lends and was_lent != (cluster.borrowed[shard] > 0):
            _mark_shard(state, shard)
    if state.progress.cycle_s != NONE and alloc.counts_job and alloc.node != NONE:
        count_usage(state, a, alloc, sign)
    if alloc.start < alloc.launch:
        waiter = state.waiters[alloc.job]
        state.held_with[a], waiter.held = waiter.held, a if sign > 0 else NONE


@compiled
def _apply(state: Attribution, event: Event, following: Event) -> None:
    if event.what == ALLOCATES or event.what == RELEASES:
        _move_alloc(state, event.subject, 1 if event.what == ALLOCATES else -1)
    elif event.what <= WAITS_UNQUEUED:
        begin_wait(state, event.subject, event.value, event.what, int(event.rank))
    elif event.what == STOPS_WAITING:
        waits_on = following.what <= WAITS_UNQUEUED and following.subject == event.subject
        end_wait(state, event.subject, waits_on and following.time == event.time)
    elif event.what == BLOCKS:
        blocker = state.blockers[event.subject]
        if (blocker.job == NONE) != (event.value == NONE):
            mark_list(state, state.by_tenant, event.subject)
        blocker.job, blocker.rank, state.progress.has_blockers = event.value, event.rank, True
        add(state.dirty_shards, blocker.shard)
    else:
        limit = state.cluster.limits[event.subject]
        if event.what == SHARE_SET:
            limit.share = int(event.rank)
        else:
            limit.spent_out = event.value != 0
        mark_limit(state, event.subject)


@compiled
def _advance_meters(state: Attribution, time: int) -> None:
    for shard in range(len(state.dirty_shards.listed) if advance_meters(state.cluster, time) else 0):
        _mark_shard(state, shard)


@compiled
def _apply_change(state: Attribution) -> None:
    change = state.cluster.changes[state.cluster.counts.changes]
    node = change.node
    for r in range(0 if change.window == NONE else len(state.regions)):
        state.regions[r].allocations += SPARE_NODES + 1  # Any number of nodes may have closed.
        add(state.dirty_regions, r)
    for nodeset in range(0 if change.window == NONE else len(state.changed_at)):
        state.changed_at[nodeset] = state.progress.now
    _advance_meters(state, change.time)
    count_node(state, node, -1)
    _mark_shard(state, apply_next_change(state.cluster))
    count_node(state, node, 1)
    if node != NONE:
        mark_node(state, node, 1)


@compiled
def _process_second(state: Attribution, first: int) -> int:
    """Apply everything that happens now, from event `first` on, and return the next event."""
    events, progress, last = state.events, state.progress, first
    while next_change(state.cluster) <= progress.now:
        _apply_change(state)
    _advance_meters(state, progress.now)
    if progress.cycle_s != NONE:
        update_scores(state.ranking.rules, state.ranking.consumers, state.ranking.sorter, progress.now)
    if progress.rank_again <= progress.now:
        add(state.dirty_shards, 0)
    while last < len(events) and events[last].time == progress.now:
        _apply(state, events[last], events[min(last + 1, len(events) - 1)])
        last += 1
    if state.dirty_regions.filled.size or state.dirty_shards.filled.size or state.stale.filled.size:
        for e in range(first, last):
            if events[e].what == ALLOCATES:
                mark_overtaken(state, state.allocs[events[e].subject])
        update_causes(state)
    return last


@entry_point
def run_events(arrays: Attribution, end: int) -> None:
    state = by_reference(arrays)
    for n in range(len(state.cluster.nodes)):
        if state.cluster.nodes[n].is_current:
            count_node(state, n, 1)
    at = 0
    while True:
        at = _process_second(state, at)
        if state.progress.now >= end:
            close_bucket(state)
            return
        next_event = state.events[at].time if at < len(state.events) else end
        due = min(next_change(state.cluster), next_period(state.cluster), state.progress.rank_again)
        advance_to(state, min(next_event, due))
