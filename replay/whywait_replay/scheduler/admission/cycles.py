"""A cycle takes each tenant's first job, and admits those that still fit when their turn comes.

A job that cannot be admitted holds back a strict tenant. Otherwise it is parked until something is freed.
"""

import math

from whywait_replay.cluster.limits import charge
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, PLENTY
from whywait_replay.compiled.worklist import add, clear
from whywait_replay.scheduler.admission.flavors import FITS, NO_FIT, NO_VICTIMS, nominate, short_of
from whywait_replay.scheduler.admission.quota import (
    ALL,
    CPUS,
    GPUS,
    MEMORY,
    asked,
    most,
    nominal,
    own_limit,
    used,
)
from whywait_replay.scheduler.admission.victims import find_victims, take_quota_from
from whywait_replay.scheduler.attempt import within_limits
from whywait_replay.scheduler.lifecycle import admit
from whywait_replay.scheduler.lines import block_tenant
from whywait_replay.scheduler.order import rank_of
from whywait_replay.scheduler.queues import dequeue, goes_before
from whywait_replay.scheduler.state import ANYBODY, By, Replay, Tenant

UNCHANGED, MOVED_ON, EVICTED = range(3)


@compiled
def _push_turn(replay: Replay, j: int, rank: float, item: int) -> None:
    job = replay.jobs[j]
    major, minor = (rank, job.tier) if replay.rules.tiers_second else (job.tier, rank)
    push(replay.turns, major, minor, job.eligible, j, item)


@compiled
def _line_up(replay: Replay, shard: int, freed: int) -> None:
    """Link each tenant's kinds in the order of their first jobs."""
    replay.turns.filled.size, k = 0, replay.shard_queues.first[shard]
    while k != NONE:
        j = replay.queues[k].first
        if not replay.cluster.kinds[k].admitted and replay.jobs[j].parked != freed:
            _push_turn(replay, j, replay.jobs[j].key, k)
        k = replay.shard_queues.links[k].after
    while replay.turns.filled.size:
        k = pop(replay.turns)
        line = replay.cluster.kinds[k].tenant_line
        tenant = replay.tenants[line]
        if replay.admitting.listed[line]:
            replay.queues[tenant.tail].next_in_tenant = k
        else:
            tenant.head = k
        tenant.tail, replay.queues[k].next_in_tenant = k, NONE
        add(replay.admitting, line)


@compiled
def _admit_head(replay: Replay, tenant: Tenant) -> None:
    k, queues = tenant.head, replay.queues
    j, before, after = queues[k].first, NONE, queues[k].next_in_tenant
    dequeue(replay, j)
    admit(replay, j, tenant.shape)
    tenant.head = after
    if queues[k].root != NONE:
        while after != NONE and goes_before(replay, queues[after].first, queues[k].first):
            before, after = after, queues[after].next_in_tenant
        queues[k].next_in_tenant = after
        if before == NONE:
            tenant.head = k
        else:
            queues[before].next_in_tenant = k


@compiled
def _borrowed_share(replay: Replay, tenant: Tenant) -> float:
    """The GPUs that it would be borrowing over all flavors, for its weight."""
    cluster, kind, borrowed = replay.cluster, replay.cluster.kinds[tenant.head], 0
    at = replay.queues[tenant.head].tenant_limit
    if at == NONE or tenant.shape == NONE:
        return 0.0
    shape = cluster.shapes[tenant.shape]
    own = own_limit(cluster, kind, shape, GPUS)
    for i in range(cluster.accounts[kind.account].first, cluster.accounts[kind.account].last):
        limit = cluster.limits[cluster.charges[i].limit]
        held = limit.gpus + (shape.gpus if cluster.charges[i].limit == own else 0)
        borrowed += max(0, held - limit.guarantee) * limit.is_tenant
    return borrowed / replay.shares[at].weight if replay.shares[at].weight else math.inf if borrowed else 0.0


@compiled
def _rank(replay: Replay, tenant: Tenant) -> float:
    if replay.rules.order == By.BORROWING:
        return float(tenant.borrows)
    if replay.rules.order == By.BORROWED_SHARE:
        return _borrowed_share(replay, tenant)
    return rank_of(replay, replay.queues[tenant.head].first)


@compiled
def _to_keep(replay: Replay, tenant: Tenant, resource: int) -> int:
    cluster, shape = replay.cluster, replay.cluster.shapes[tenant.shape]
    at, room = own_limit(cluster, cluster.kinds[tenant.head], shape, resource), PLENTY
    if at != NONE:
        limit = cluster.limits[at]
        room = (most(limit, resource) if tenant.borrows else nominal(limit, resource)) - used(limit, resource)
    return max(0, min(room, asked(shape, resource)))


@compiled
def _keep_quota(replay: Replay, line: int) -> None:
    """For the rest of the cycle, since what others took now could not be reclaimed."""
    tenant, kept = replay.tenants[line], replay.kept_quotas[line]
    kept.gpus, kept.cpus = _to_keep(replay, tenant, GPUS), _to_keep(replay, tenant, CPUS)
    kept.memory, kept.gpu_type = (
        _to_keep(replay, tenant, MEMORY),
        replay.cluster.shapes[tenant.shape].gpu_type,
    )
    kept.account = replay.cluster.kinds[tenant.head].account
    charge(replay.cluster, kept, 1)


@compiled
def _take_turn(replay: Replay, tenant: Tenant, freed: int, is_first: bool) -> int:
    j, kind = replay.queues[tenant.head].first, replay.cluster.kinds[tenant.head]
    if tenant.mode > NO_VICTIMS:
        short = short_of(replay, j, tenant.shape)
        taken = find_victims(replay, j, tenant.shape, short, ALL) if short and tenant.mode != FITS else 0
        for i in range(taken):
            take_quota_from(replay, replay.victims[i])
        if within_limits(replay, kind, tenant.shape):
            if taken:  # A victim may have rejoined this kind's queue, ahead of the job.
                dequeue(replay, j)
                admit(replay, j, tenant.shape)
                return EVICTED
            _admit_head(replay, tenant)
            return MOVED_ON
        if tenant.mode == FITS or not is_first:  # An earlier turn took its quota, so it tries again.
            return UNCHANGED
        tenant.mode = NO_VICTIMS  # Each resource could be had by evicting, but not all together.
    if tenant.mode == NO_VICTIMS and tenant.reclaim != ANYBODY:
        _keep_quota(replay, kind.tenant_line)
    if tenant.strict:
        return UNCHANGED
    replay.jobs[j].parked, tenant.head = freed, replay.queues[tenant.head].next_in_tenant
    return MOVED_ON


@compiled
def _cycle(replay: Replay, freed: int) -> int:
    lines, result, keeper = replay.admitting, UNCHANGED, NONE
    for i in range(lines.filled.size):
        tenant = replay.tenants[lines.items[i]]
        replay.kept_quotas[lines.items[i]].account = NONE
        if tenant.head != NONE:
            nominate(replay, tenant)
            _push_turn(replay, replay.queues[tenant.head].first, _rank(replay, tenant), lines.items[i])
    while replay.turns.filled.size and result != EVICTED:
        line = pop(replay.turns)
        tenant = replay.tenants[line]
        j, tenant.held_by = replay.queues[tenant.head].first, keeper if tenant.mode > NO_VICTIMS else NONE
        result = max(result, _take_turn(replay, tenant, freed, result == UNCHANGED and keeper == NONE))
        keeper = j if tenant.mode != NO_FIT and replay.kept_quotas[line].account != NONE else keeper
    for i in range(lines.filled.size):
        charge(replay.cluster, replay.kept_quotas[lines.items[i]], -1)
    return result


@compiled
def admit_in_cycles(replay: Replay, shard: int) -> None:
    freed, result, lines = replay.clock.freed + replay.cluster.counts.changes, MOVED_ON, replay.admitting
    if len(replay.budgets) or len(replay.cluster.meters) or replay.rules.computes_shares:
        freed = replay.clock.walk  # These limits change with time alone.
    _line_up(replay, shard, freed)
    while result == MOVED_ON:
        result = _cycle(replay, freed)
    if result == EVICTED:
        add(replay.dirty_shards, shard)
    for i in range(lines.filled.size if result == UNCHANGED else 0):
        tenant = replay.tenants[lines.items[i]]
        if tenant.head != NONE:
            blocker = replay.queues[tenant.head].first if tenant.held_by == NONE else tenant.held_by
            block_tenant(replay, replay.cluster.kinds[tenant.head], blocker)
    clear(lines)
