"""Attribution's trackers, lists and gauges, given the journal so far. It holds between seconds."""

import numpy as np

from tests.reference.verify import cluster as cluster_checks
from tests.reference.verify.common import chain, is_empty, members, read_journal, same, same_lists
from whywait_replay.attribution import state as records
from whywait_replay.attribution.classify import classify, leader_for
from whywait_replay.attribution.idle import demand_of, match_demand
from whywait_replay.attribution.roots import root_behind
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.schedule import IS_BEHIND, WAITS


def _kind(state, t):
    return state.cluster.kinds[state.trackers[t].kind]


def _region(state, t):
    return state.nodeset_regions[_kind(state, t).nodeset]


def _waiters(state, waiting, held):
    for j, waiter in enumerate(state.waiters):
        same(f"whether job {j} waits", waiter.tracker != NONE, j in waiting)
        if j in waiting:
            (how, kind), tracker = waiting[j], state.trackers[waiter.tracker]
            same(f"job {j}'s tracker", (tracker.kind, tracker.job), (kind, NONE if how == WAITS else j))
            own = [a for a in held if state.allocs[a].job == j]
            same(f"what job {j} holds", sorted(chain(waiter.held, state.held_with)), own)
    candidates = [j for j in waiting if state.waiters[j].overtaken_at == NEVER]
    for reach in range(len(state.candidates.first)):
        own = [j for j in candidates if _kind(state, state.waiters[j].tracker).reach == reach]
        by_arrival = sorted(own, key=lambda j: (state.waiters[j].eligible, j))
        same(f"reach {reach}'s jobs not yet overtaken", members(state.candidates, reach), by_arrival)


def _trackers(state, active):
    jobs, leaders = state.waiters["tracker"].tolist(), {t: leader_for(state, t) for t in active}
    for t, tracker in enumerate(state.trackers):
        followers = [f for f in active if leaders[f] == t]
        same(f"tracker {t}'s jobs", tracker.jobs, jobs.count(t))
        same(f"tracker {t}'s leader", tracker.leader, leaders.get(t, NONE))
        same(f"tracker {t}'s followers", tracker.followers, len(followers))
        same(f"tracker {t}'s followers' jobs", tracker.follower_jobs, sum(map(jobs.count, followers)))
    regions = [_region(state, t) for t in active]
    same(
        "trackers by region",
        state.regions["trackers"].tolist(),
        [*map(regions.count, range(len(state.regions)))],
    )


def _lists(state, active):
    kinds, shapes = {t: _kind(state, t) for t in active}, len(state.cluster.shapes)
    limited = {t: kind for t, kind in kinds.items() if not kind.admitted}
    same_lists("trackers by shard", state.by_shard, [(kind.shard, t) for t, kind in kinds.items()])
    same_lists("trackers by tenant", state.by_tenant, [(kind.tenant_line, t) for t, kind in limited.items()])
    by_limits = [(state.account_groups[1 + kind.account], t) for t, kind in limited.items()]
    same_lists("trackers by limits", state.by_limit_group, by_limits)
    by_shape, by_root = [], []
    for t in {state.trackers[t].leader for t in active}:
        tracker, kind = state.trackers[t], _kind(state, t)
        any_change_counts = kind.last_shape > kind.first_shape + 1 or (tracker.job != NONE and kind.admitted)
        any_change_counts |= kind.account != NONE and state.cluster.accounts[kind.account].counts_nodes
        by_shape.append((shapes + _region(state, t) if any_change_counts else kind.first_shape, t))
        if tracker.cause == records.ORDERING and not (tracker.unqueued or tracker.stated):
            by_root.append((state.kind_groups[tracker.kind], t))
    same_lists("leaders by shape", state.by_shape, by_shape)
    same_lists("leaders by root group", state.by_root_group, by_root)
    watched = {s for s, _ in by_shape if s < shapes}
    same("the watched shapes", state.fits["watched"].nonzero()[0].tolist(), sorted(watched))
    families = {(state.fits[s].region, state.fits[s].family) for s in watched}
    same_lists("families by region", state.region_families, families)
    for f, family in enumerate(state.families):
        own, memory = state.family_members[family.first : family.end], state.cluster.shapes["memory"]
        same(f"family {f}", sorted(own.tolist()), sorted(s for s in watched if state.fits[s].family == f))
        same(f"the order of family {f}", memory[own].tolist(), sorted(memory[own].tolist()))
    same_lists("root groups by shard", state.shard_groups, [(_kind(state, t).shard, g) for g, t in by_root])


def _classified_afresh(state, t):
    """A copy of the tracker, classified by itself and with nothing remembered of which shapes fit."""
    fits, tracker = state.fits.copy(), state.trackers[t : t + 1].copy()[0]
    fits["checked"], fits["fits_until"], fits["watched"] = NONE, NONE, False
    classify(state._replace(fits=fits), tracker)
    tracker.root, tracker.counted_line = tracker.cause, NONE
    if tracker.blocker != NONE:
        tracker.root = state.trackers[state.waiters[tracker.blocker].tracker].cause
    elif tracker.cause == records.ORDERING and not (tracker.unqueued or tracker.stated):
        tracker.root, tracker.counted_line = root_behind(state, tracker.kind)
    return tracker


def _causes(state, afresh):
    for t, tracker in afresh.items():
        leader = state.trackers[tracker.leader]
        counters = tracker.counters | 1 << (records.ROOT + tracker.root)
        reason = tracker.reason if tracker.counted_line == NONE else records.BEHIND
        if tracker.stated and tracker.cause == records.ORDERING:
            reason = (records.BEHIND, records.CHECK, records.BINDING)[tracker.stated - IS_BEHIND]
        counters |= 0 if reason == NONE else 1 << int(reason)
        same(f"the clocks that run for tracker {t}", bin(leader.counting), bin(counters))
        evidence = leader.counted_limit, leader.counted_rule, leader.counted_line
        same(f"tracker {t}'s evidence", evidence, (tracker.limit, tracker.rule, tracker.counted_line))


def _gauges(state, afresh):
    levels, demands = np.zeros(len(state.gauges), np.int64), np.zeros(state.demands.shape, np.int64)
    for node in state.cluster.nodes[state.cluster.nodes["is_current"]]:
        size, free = node.gpus * GPU, node.whole * GPU + node.shared_free
        levels[records.IN_SERVICE if node.in_service else records.OUT_OF_SERVICE] += size
        levels[records.ALLOCATED if node.in_service else records.DRAINING] += size - max(0, free)
        levels[records.OVER_INVENTORY] += max(0, -free)
    for t, tracker in afresh.items():
        if (kind := _kind(state, t)).has_gpus:
            wanted = tracker.jobs * (state.cluster.shapes[kind.first_shape].gpus - tracker.held_gpus)
            if (demand := demand_of(state, tracker)) != NONE:
                demands[kind.nodeset, demand] += wanted
            levels[records.WAITING] += wanted
            levels[records.WAITING_JOBS + tracker.root + (demand == records.UNEXPLAINED)] += tracker.jobs
    same("the demand for GPUs", state.demands.tolist(), demands.tolist())
    scratch = state._replace(gauges=state.gauges.copy(), matched=np.zeros(state.matched.shape, np.int64))
    for region in range(len(state.regions)):
        match_demand(scratch, region)
    levels[: records.WAITING] = scratch.matched.sum(0)
    levels[records.WANTED] = state.gauges[records.WANTED].level  # It is worked out anew as time moves on.
    same("the timeline's gauges", state.gauges["level"].tolist(), levels.tolist())


def _cluster(state, held):
    lagging = []
    for region in state.regions:
        nodes = chain(region.unindexed, state.index_entries["next"])
        same("nodes missing from an index that is in use", nodes if region.trackers else [], [])
        lagging += nodes
    same(
        "nodes missing from the index",
        state.index_entries["unindexed"].nonzero()[0].tolist(),
        sorted(lagging),
    )
    unindexed = [version for n in lagging for version in cluster_checks.versions(state.cluster, n)]
    cluster_checks.verify(state.cluster, [state.allocs[a] for a in held], unindexed=unindexed)


def verify(state, events):
    """After so many events."""
    held, waiting = read_journal(state.events[:events])
    for name in ("stale", "dirty_regions", "dirty_shards"):
        is_empty(name, getattr(state, name))
    _cluster(state, held)
    _waiters(state, waiting, held)
    active = sorted({state.waiters[j].tracker for j in waiting})
    _trackers(state, active)
    _lists(state, active)
    afresh = {t: _classified_afresh(state, t) for t in active}
    _causes(state, afresh)
    _gauges(state, afresh)
