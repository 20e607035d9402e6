"""Which flavor a job would take, and how: at once, by borrowing, or by evicting."""

import math

from whywait_replay.cluster.limits import admitted_kind
from whywait_replay.cluster.placement import place, undo
from whywait_replay.cluster.state import Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.scheduler.admission.quota import (
    RESOURCES,
    asked,
    borrowing_level,
    is_available,
    nominal,
    own_limit,
)
from whywait_replay.scheduler.admission.victims import count_quota, find_victims
from whywait_replay.scheduler.attempt import rule_for, within_limits
from whywait_replay.scheduler.functions import show_to_placement
from whywait_replay.scheduler.state import Replay, Tenant

# From worst to best. With NO_VICTIMS the quota could be its own, but nobody can be evicted for it.
NO_FIT, NO_VICTIMS, EVICTS_OWN, EVICTS_OTHERS, FITS = range(5)


@compiled
def _is_preferred(tenant: Tenant, mode: int, borrows: int, other_mode: int, other_borrows: int) -> bool:
    if min(mode, NO_VICTIMS + 1) != min(other_mode, NO_VICTIMS + 1) or mode == NO_FIT:
        return mode > other_mode
    if borrows != other_borrows and (tenant.prefers_evicting or mode == other_mode):
        return borrows < other_borrows
    return mode > other_mode


@compiled
def short_of(replay: Replay, j: int, s: int) -> int:
    cluster, short = replay.cluster, 0
    kind, shape = cluster.kinds[replay.jobs[j].kind], cluster.shapes[s]
    for resource in range(RESOURCES):
        at = own_limit(cluster, kind, shape, resource)
        short |= int(not is_available(cluster, at, resource, asked(shape, resource))) << resource
    return short


@compiled
def _by_evicting(replay: Replay, j: int, s: int, at: int, resource: int) -> tuple[int, int]:
    cluster, line = replay.cluster, replay.cluster.kinds[replay.jobs[j].kind].tenant_line
    taken, mode = find_victims(replay, j, s, 1 << resource, 1 << resource), EVICTS_OTHERS
    for i in range(taken):
        count_quota(replay, replay.victims[i], -1)
        mode = EVICTS_OWN if cluster.kinds[replay.jobs[replay.victims[i]].kind].tenant_line == line else mode
    borrows = borrowing_level(cluster, at, resource, asked(cluster.shapes[s], resource))[0]
    for i in range(taken):
        count_quota(replay, replay.victims[i], 1)
    return mode if taken else NO_VICTIMS, borrows


@compiled
def _lacks_room(replay: Replay, j: int, shape: Shape) -> bool:
    mark = replay.cluster.counts.allocs
    show_to_placement(replay, j)
    lacks = shape.admitted_with_room and not place(
        replay.cluster, shape, rule_for(replay, shape), shape.domain
    )
    undo(replay.cluster, mark)
    return lacks


@compiled
def _judge(replay: Replay, j: int, s: int) -> tuple[int, int]:
    """A flavor is as good as it is for the worst of the resources."""
    cluster = replay.cluster
    kind, shape, short = cluster.kinds[replay.jobs[j].kind], cluster.shapes[s], short_of(replay, j, s)
    tenant, worst, worst_borrows = replay.tenants[kind.tenant_line], FITS, 0
    if cluster.kinds[admitted_kind(kind, s)].fits_until <= replay.clock.now:
        return NO_FIT, 0
    if not short and (not within_limits(replay, kind, s) or _lacks_room(replay, j, shape)):
        return NO_FIT, 0
    for resource in range(RESOURCES):
        at, amount, mode = own_limit(cluster, kind, shape, resource), asked(shape, resource), FITS
        borrows, is_within_cohort = borrowing_level(cluster, at, resource, amount)
        if short >> resource & 1:
            is_entitled = amount <= nominal(cluster.limits[at], resource) or is_within_cohort
            if not is_entitled and tenant.evicts_to_borrow_up_to == -math.inf:
                return NO_FIT, 0
            mode, borrows = _by_evicting(replay, j, s, at, resource)
        if _is_preferred(tenant, worst, worst_borrows, mode, borrows):
            worst, worst_borrows = mode, borrows
    return worst, worst_borrows


@compiled
def nominate(replay: Replay, tenant: Tenant) -> None:
    """Choose for the tenant's first job, going through the flavors in their order."""
    kind, j = replay.cluster.kinds[tenant.head], replay.queues[tenant.head].first
    tenant.shape, tenant.mode, tenant.borrows = NONE, NO_FIT, 0
    for s in range(kind.first_shape, kind.last_shape):
        mode, borrows = _judge(replay, j, s)
        stops = mode == FITS or (mode > NO_VICTIMS and tenant.stops_to_evict)
        stops = stops and (borrows == 0 or tenant.stops_to_borrow)
        if stops or _is_preferred(tenant, mode, borrows, tenant.mode, tenant.borrows):
            tenant.shape, tenant.mode, tenant.borrows = s, mode, borrows
        if stops:
            return
