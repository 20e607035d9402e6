"""Whose quota a job may take: that of borrowers of its flavor, and then of its own tenant's lesser jobs.

Nodes play no part, so a job that was admitted may be a victim before it has any.
"""

import math

from whywait_replay.cluster.limits import charge
from whywait_replay.cluster.state import Shape
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.schedule import RELEASES, log
from whywait_replay.scheduler.admission.quota import (
    ALL,
    RESOURCES,
    asked,
    borrowing_level,
    is_available,
    nominal,
    own_limit,
    steps_to_borrower,
    used,
)
from whywait_replay.scheduler.attempt import within_limits
from whywait_replay.scheduler.eviction import count_stall, evict, give_notice
from whywait_replay.scheduler.functions import users_victim_cost
from whywait_replay.scheduler.lifecycle import release, wait_again
from whywait_replay.scheduler.queues import dequeue, next_shorter
from whywait_replay.scheduler.state import ANYBODY, LOWER_OR_NEWER, NOBODY, QUEUED, RUNNING, Replay
from whywait_replay.scheduler.victims import is_sheltered
from whywait_replay.scheduler.wakeups import wake_shard

# Why a job is a candidate, in the order in which they are taken. The two in the middle go together.
HAS_OURS, TO_BORROW, NOT_TO_BORROW, OUTRANKED, GROUNDS = range(5)


@compiled
def _quota_of(replay: Replay, v: int) -> int:
    a = replay.jobs[v].allocs
    while a != NONE and replay.cluster.allocs[a].node != NONE:
        a = replay.cluster.allocs[a].next
    return a


@compiled
def count_quota(replay: Replay, v: int, sign: int) -> None:
    """Take a job's quota away on trial (-1), or give it back (1)."""
    charge(replay.cluster, replay.cluster.allocs[_quota_of(replay, v)], sign)


@compiled
def _permits(replay: Replay, rule: int, j: int, v: int) -> bool:
    job, victim = replay.jobs[j], replay.jobs[v]
    if rule in (NOBODY, ANYBODY):
        return rule == ANYBODY
    is_newer = rule == LOWER_OR_NEWER and job.tier == victim.tier and job.eligible < victim.eligible
    return is_newer or job.tier + replay.rules.priority_gap <= victim.tier


@compiled
def _contest(replay: Replay, j: int, shape: Shape, v: int, short: int) -> tuple[bool, int]:
    """Whether it holds what the job is short of; and if it borrows that, the steps to their cohort."""
    cluster, competes, steps = replay.cluster, False, NONE
    kind, their_kind = cluster.kinds[replay.jobs[j].kind], cluster.kinds[replay.jobs[v].kind]
    for resource in range(RESOURCES):
        if short >> resource & 1:
            own = own_limit(cluster, kind, shape, resource)
            theirs = own_limit(cluster, their_kind, cluster.shapes[their_kind.first_shape], resource)
            if theirs != NONE and cluster.limits[theirs].gpu_type == cluster.limits[own].gpu_type:
                competes, steps = True, max(steps, steps_to_borrower(cluster, own, theirs, resource))
    return competes, steps


@compiled
def _grounds(replay: Replay, j: int, shape: Shape, v: int, short: int, level: int) -> int:
    line, victim = replay.cluster.kinds[replay.jobs[j].kind].tenant_line, replay.jobs[v]
    tenant, is_own = replay.tenants[line], line == replay.cluster.kinds[victim.kind].tenant_line
    competes, steps = _contest(replay, j, shape, v, short)
    if steps != NONE and not is_own and _permits(replay, tenant.reclaim, j, v):
        may_borrow = replay.jobs[j].tier < victim.tier and -victim.tier <= tenant.evicts_to_borrow_up_to
        return HAS_OURS if level < steps else TO_BORROW if may_borrow else NOT_TO_BORROW
    is_in_reach = competes and (is_own or not replay.rules.within_tenant)
    return OUTRANKED if is_in_reach and _permits(replay, tenant.within, j, v) else NONE


@compiled
def _is_due(replay: Replay, j: int, time: int) -> bool:
    if replay.clock.now < time:
        wake_shard(replay, replay.cluster.kinds[replay.jobs[j].kind].shard, time)
        replay.clock.freed += 1
    return replay.clock.now >= time


@compiled
def _consider(replay: Replay, j: int, shape: Shape, v: int, short: int, level: int) -> int:
    """On equal grounds, the lowest priority goes first, and then the latest to be admitted."""
    a = _quota_of(replay, v)
    grounds = NONE if a == NONE or is_sheltered(replay, v) else _grounds(replay, j, shape, v, short, level)
    if grounds == NONE:
        return 0
    # The second that it is given keeps two jobs from evicting each other for ever at one instant.
    if not _is_due(replay, j, replay.cluster.allocs[a].start + max(1, replay.rules.min_run_s)):
        return 0
    rank = float(TO_BORROW if grounds == NOT_TO_BORROW else grounds)
    rank = users_victim_cost(replay, v, j) if replay.cluster.calls.victim else rank
    push(replay.sorter, rank, -replay.jobs[v].tier, -a, grounds, v)
    return 1 << grounds


@compiled
def _list_candidates(replay: Replay, j: int, shape: Shape, short: int, level: int) -> tuple[int, int]:
    """Fill `to_rekey` with each job and its grounds. Gives their number, and the grounds found, as bits."""
    shard, found = replay.cluster.kinds[replay.jobs[j].kind].shard, 0
    v = replay.shard_running.first[shard]
    while v != NONE:
        found |= _consider(replay, j, shape, v, short, level)
        v = replay.shard_running.links[v].after
    k = replay.shard_queues.first[shard]
    while k != NONE:
        v = replay.queues[k].first if replay.cluster.kinds[k].admitted else NONE
        while v != NONE:
            found |= _consider(replay, j, shape, v, short, level)
            v = next_shorter(replay, v, NEVER)
        k = replay.shard_queues.links[k].after
    count = replay.sorter.filled.size
    for i in range(count):
        grounds = replay.sorter.entries[1].tie
        replay.to_rekey[i] = GROUNDS * int(pop(replay.sorter)) + grounds
    return count, found


@compiled
def _fits(replay: Replay, j: int, s: int, checked: int, may_borrow: bool) -> bool:
    cluster = replay.cluster
    kind, shape = cluster.kinds[replay.jobs[j].kind], cluster.shapes[s]
    for resource in range(RESOURCES):
        at, amount = own_limit(cluster, kind, shape, resource), asked(shape, resource)
        if checked >> resource & 1 and at != NONE:
            borrows = used(cluster.limits[at], resource) + amount > nominal(cluster.limits[at], resource)
            if (borrows and not may_borrow) or not is_available(cluster, at, resource, amount):
                return False
    return checked != ALL or within_limits(replay, kind, s)


@compiled
def _take(replay: Replay, j: int, s: int, short: int, checked: int, count: int, may_borrow: bool) -> int:
    """Take candidates until it fits, and then spare each one that is not needed."""
    taken, fits = 0, False
    for i in range(count):
        v, grounds = replay.to_rekey[i] // GROUNDS, replay.to_rekey[i] % GROUNDS
        if fits or (grounds == NOT_TO_BORROW and may_borrow):
            continue
        # Earlier victims may have brought a borrower's tenant back within its quota.
        if grounds == OUTRANKED or _contest(replay, j, replay.cluster.shapes[s], v, short)[1] != NONE:
            count_quota(replay, v, -1)
            replay.victims[taken], taken = v, taken + 1
            fits = _fits(replay, j, s, checked, may_borrow)
    for i in range(taken - 2 if fits else -1, -1, -1):
        count_quota(replay, replay.victims[i], 1)
        if _fits(replay, j, s, checked, may_borrow):
            replay.victims[i], taken = replay.victims[taken - 1], taken - 1
        else:
            count_quota(replay, replay.victims[i], -1)
    for i in range(taken):
        count_quota(replay, replay.victims[i], 1)
    return taken if fits else 0


@compiled
def find_victims(replay: Replay, j: int, s: int, short: int, checked: int) -> int:
    """Fill `victims` with holders of the `short` resources, without whom the `checked` ones would suffice."""
    cluster, job = replay.cluster, replay.jobs[j]
    kind, shape = cluster.kinds[job.kind], cluster.shapes[s]
    tenant, level, is_under = replay.tenants[kind.tenant_line], 0, True
    if tenant.within == tenant.reclaim == NOBODY or not _is_due(replay, j, job.since + replay.rules.after_s):
        return 0
    for resource in range(RESOURCES):
        at = own_limit(cluster, kind, shape, resource)
        if checked >> resource & 1:
            level = max(level, borrowing_level(cluster, at, resource, asked(shape, resource))[0])
        if short >> resource & 1:
            is_under &= used(cluster.limits[at], resource) < nominal(cluster.limits[at], resource)
    count, found = _list_candidates(replay, j, shape, short, level)
    has_others, may_not = found & ~(1 << OUTRANKED) != 0, tenant.evicts_to_borrow_up_to == -math.inf
    tries_both = has_others and (is_under or not may_not)
    borrows_first, taken = not (tries_both and may_not and not found >> HAS_OURS & 1), 0
    for tried in range(1 + tries_both):
        taken = taken or _take(replay, j, s, short, checked, count, borrows_first == (tried == 0))
    return taken


@compiled
def take_quota_from(replay: Replay, v: int) -> None:
    """Its quota is free at once. Its nodes are free when its pods have stopped."""
    victim, allocs = replay.jobs[v], replay.cluster.allocs
    if victim.state == QUEUED:
        count_stall(replay)
        replay.outcomes[v].preemptions += 1
        dequeue(replay, v)
        release(replay, v)
        wait_again(replay, v, replay.rules.requeue_s)
    elif victim.state == RUNNING and replay.queues[victim.kind].grace_s == 0:
        evict(replay, v)
    else:
        a, before = _quota_of(replay, v), victim.allocs
        while allocs[before].next != a:
            before = allocs[before].next
        charge(replay.cluster, allocs[a], -1)
        allocs[before].next, allocs[a].end = allocs[a].next, replay.clock.now
        log(replay.journal, replay.clock.now, RELEASES, a, NONE)
        replay.clock.freed += 1
        if victim.state == RUNNING:
            give_notice(replay, v, NONE)
