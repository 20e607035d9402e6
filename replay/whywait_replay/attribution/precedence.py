"""Why a job that could have started did not, where the scheduler's order is known.

In history it stood BEHIND a waiting job of higher priority if such jobs wanted every place where it fitted,
and it was too long to be sure of ending before any of them could start. Otherwise the scheduler has one CYCLE
to notice it. After that there is no evidence.
"""

from whywait_replay.attribution.classify import room_for
from whywait_replay.attribution.state import (
    BEHIND,
    BY_AGE,
    BY_ARRIVAL,
    BY_FAIR_SHARE,
    BY_TIER,
    CYCLE,
    FAIR_SHARE,
    ORDERING,
    Attribution,
)
from whywait_replay.cluster.limits import limit_in_way
from whywait_replay.cluster.masks import usable
from whywait_replay.cluster.placement import place, undo
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import EVERY, SCRATCH, Alloc, Kind, Shape
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.compiled.worklist import add, clear
from whywait_replay.priority.usage import age_term, count_holding, fair_share_term, multifactor


@compiled
def count_usage(state: Attribution, a: int, alloc: Alloc, sign: int) -> None:
    ranking, now = state.ranking, state.progress.now
    k = ranking.kinds[alloc.job]
    shape, consumer = state.cluster.shapes[state.cluster.kinds[k].first_shape], ranking.kind_consumers[k]
    count_holding(ranking.rules, ranking.consumers, consumer, shape, ranking.billing_rates[k], sign, now)
    if sign > 0:
        push(ranking.ends, 0.0, 0.0, now + max(0, ranking.time_limits[alloc.job]), a, a)


@compiled
def _first_job(state: Attribution, t: int) -> int:
    return state.ranking.queued.first[t]


@compiled
def _since(state: Attribution, t: int) -> int:
    return state.waits[state.waiters[_first_job(state, t)].wait].start


@compiled
def priority_of(state: Attribution, k: int, since: int) -> float:
    ranking, fixed = state.ranking, 0.0
    for term in range(BY_FAIR_SHARE):
        fixed += ranking.terms[k, term]
    return multifactor(ranking.rules, fixed, since, ranking.consumers[ranking.kind_consumers[k]])


@compiled
def _rank(state: Attribution, t: int) -> None:
    state.trackers[t].priority = priority_of(state, state.trackers[t].kind, _since(state, t))


@compiled
def _is_ahead(state: Attribution, a: int, b: int) -> bool:
    tiers, first, second = state.ranking.tiers, _first_job(state, a), _first_job(state, b)
    return (tiers[first], -state.trackers[a].priority, first) < (
        tiers[second],
        -state.trackers[b].priority,
        second,
    )


@compiled
def _term(state: Attribution, t: int, factor: int) -> float:
    ranking, k = state.ranking, state.trackers[t].kind
    if factor == BY_FAIR_SHARE:
        return fair_share_term(ranking.rules, ranking.consumers[ranking.kind_consumers[k]])
    return age_term(ranking.rules, _since(state, t)) if factor == BY_AGE else ranking.terms[k, factor]


@compiled
def _deciding_factor(state: Attribution, ahead: int, t: int) -> int:
    """That in which the one ahead has the largest lead."""
    if state.ranking.tiers[_first_job(state, ahead)] < state.ranking.tiers[_first_job(state, t)]:
        return BY_TIER
    best, lead = BY_ARRIVAL, 0.0
    for factor in range(BY_TIER if state.trackers[ahead].priority > state.trackers[t].priority else 0):
        if _term(state, ahead, factor) - _term(state, t, factor) > lead:
            best, lead = factor, _term(state, ahead, factor) - _term(state, t, factor)
    return best


@compiled
def _find_claimants(state: Attribution) -> None:
    """The first in each group that waits for nodes. A job that a limit holds claims none."""
    ranking, t = state.ranking, state.by_shard.first[0]
    clear(ranking.claiming)
    while t != NONE:
        tracker = state.trackers[t]
        if tracker.cause != FAIR_SHARE and state.cluster.kinds[tracker.kind].fits_until > state.progress.now:
            _rank(state, t)
            group = ranking.groups[tracker.kind]
            if tracker.cause != ORDERING and (
                not ranking.claiming.listed[group] or _is_ahead(state, t, ranking.first_claimant[group])
            ):
                add(ranking.claiming, group)
                ranking.first_claimant[group] = t
        t = state.by_shard.links[t].after


@compiled
def _claimed(state: Attribution, kind: Kind, word: int) -> int:
    shape = state.cluster.shapes[kind.first_shape]
    if state.progress.backfills:
        return usable(state.cluster, shape, kind.nodeset, word)
    return state.cluster.masks[shape.claims, word]


@compiled
def _claimant_in_way(state: Attribution, t: int, shape: Shape) -> int:
    """Of those ahead, the first that wants a node where it fits; NONE if it also fits where none does."""
    cluster, ranking, best = state.cluster, state.ranking, NONE
    place(cluster, shape, CONSOLIDATE, shape.domain)
    for word in range(len(cluster.down)):
        cluster.masks[SCRATCH, word] = cluster.masks[EVERY, word]
    for i in range(ranking.claiming.filled.size):
        other = ranking.first_claimant[ranking.claiming.items[i]]
        if _is_ahead(state, other, t):
            kind = cluster.kinds[state.trackers[other].kind]
            for word in range(len(cluster.down)):
                cluster.masks[SCRATCH, word] &= ~_claimed(state, kind, word)
            for a in range(cluster.counts.allocs if best == NONE or _is_ahead(state, other, best) else 0):
                node = cluster.nodes[cluster.allocs[a].node]
                best = other if _claimed(state, kind, node.word) & node.bit else best
    undo(cluster, 0)
    cluster.search.confined = SCRATCH
    best = NONE if best == NONE or place(cluster, shape, CONSOLIDATE, shape.domain) else best
    cluster.search.confined = EVERY
    undo(cluster, 0)
    return best


@compiled
def _too_long_from(state: Attribution, t: int) -> int:
    """No waiting job can be planned to start before some running job's time limit ends."""
    ranking, progress, ends = state.ranking, state.progress, state.ranking.ends
    while ends.filled.size and state.allocs[ends.entries[1].item].end <= progress.now:
        pop(ends)
    limit = ranking.time_limits[_first_job(state, t)]
    if not progress.backfills or limit == NONE or ends.filled.size == 0:
        return -NEVER
    return ends.entries[1].since // progress.resolution_s * progress.resolution_s - limit + 1


@compiled
def _blocker_of(state: Attribution, t: int) -> int:
    cluster, progress, blocker = state.cluster, state.progress, NONE
    kind = cluster.kinds[state.trackers[t].kind]
    for s in range(kind.first_shape, kind.last_shape if state.ranking.claiming.filled.size else 0):
        if limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE and room_for(state, s) == NONE:
            blocker = _claimant_in_way(state, t, cluster.shapes[s])
            if blocker == NONE:
                return NONE
    if blocker != NONE and progress.now < _too_long_from(state, t):
        progress.rank_again = min(progress.rank_again, _too_long_from(state, t))
        return NONE
    return blocker


@compiled
def _give_reason(state: Attribution, t: int) -> None:
    tracker, progress, ahead = state.trackers[t], state.progress, _blocker_of(state, t)
    reason, blocker, factor = NONE, NONE, NONE
    if ahead != NONE:
        reason, blocker, factor = BEHIND, _first_job(state, ahead), _deciding_factor(state, ahead, t)
        tracker.able_since = NEVER
    elif state.root_groups[state.kind_groups[tracker.kind]].line != NONE:
        reason, tracker.able_since = BEHIND, NEVER
    else:
        tracker.able_since = max(min(tracker.able_since, progress.now), _since(state, t))
        if progress.now < tracker.able_since + progress.cycle_s:
            reason, progress.rank_again = (
                CYCLE,
                min(progress.rank_again, tracker.able_since + progress.cycle_s),
            )
    if (reason, blocker, factor) != (tracker.reason, tracker.blocker, tracker.factor) or ahead != NONE:
        tracker.reason, tracker.blocker, tracker.factor = reason, blocker, factor
        add(state.stale, t)


@compiled
def give_reasons(state: Attribution) -> None:
    """For every kind that could start."""
    state.progress.rank_again, g = NEVER, state.shard_groups.first[0]
    if g != NONE and state.progress.has_claims:
        _find_claimants(state)
    while g != NONE:
        t = state.by_root_group.first[g]
        while t != NONE:
            _give_reason(state, t)
            t = state.by_root_group.links[t].after
        g = state.shard_groups.links[g].after


@compiled
def name_factors(state: Attribution, shard: int) -> None:
    """In a replay, the journal says whom a kind stands behind. This adds what put that job ahead."""
    g = state.shard_groups.first[shard]
    while g != NONE:
        line, t = state.root_groups[g].line, state.by_root_group.first[g]
        ahead = NONE if line == NONE else state.waiters[state.blockers[line].job].tracker
        if ahead != NONE:
            _rank(state, ahead)
        while t != NONE:
            _rank(state, t)
            factor = (
                _deciding_factor(state, ahead, t) if ahead != NONE and _is_ahead(state, ahead, t) else NONE
            )
            if factor != state.trackers[t].factor:
                state.trackers[t].factor = factor
                add(state.stale, t)
            t = state.by_root_group.links[t].after
        g = state.shard_groups.links[g].after
