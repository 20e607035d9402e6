"""Quotas: charging them, and finding the one in a job's way.

Lending follows from one rule: a limit weighs on its parent with its load or with what it keeps,
whichever is more.
"""

from whywait_replay.cluster.meters import add_to_meter, advance_meters, would_pass
from whywait_replay.cluster.nodes import set_service
from whywait_replay.cluster.state import Alloc, Change, Charge, Cluster, Kind, Limit, Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE, PLENTY

RULES = ("quota", "ceiling", "lending", "borrowing", "share", "budget", "cpus", "memory", "jobs", "meter")
QUOTA, CEILING, LENDING, BORROWING, SHARE, BUDGET, CPUS, MEMORY, JOBS, METER = range(len(RULES))


@compiled
def _passed_up(limit: Limit, extra: int) -> int:
    return max(limit.kept, limit.load + extra) - max(limit.kept, limit.load)


@compiled
def _applies(limit: Limit, gpu_type: int) -> bool:
    return limit.gpu_type == NONE or limit.gpu_type == gpu_type


@compiled
def _borrowed(limit: Limit) -> int:
    return max(0, limit.gpus - limit.guarantee) * limit.is_tenant


@compiled
def _add(cluster: Cluster, limit: Limit, alloc: Alloc, sign: int, load: int) -> None:
    borrowed = _borrowed(limit)
    limit.gpus += sign * alloc.gpus
    limit.cpus += sign * alloc.cpus
    limit.memory += sign * alloc.memory
    limit.jobs += sign * alloc.counts_job
    limit.load += load
    cluster.borrowed[limit.shard] += _borrowed(limit) - borrowed


@compiled
def charge(cluster: Cluster, alloc: Alloc, sign: int) -> None:
    """Add an allocation to its account's limits (sign 1), or take it off (-1)."""
    if alloc.account == NONE:
        return
    account = cluster.accounts[alloc.account]
    if account.sole != NONE:
        _add(cluster, cluster.limits[account.sole], alloc, sign, sign * alloc.gpus)
        return
    for i in range(account.first, account.last):
        at, extra = cluster.charges[i].limit, sign * alloc.gpus
        while at != NONE and _applies(cluster.limits[at], alloc.gpu_type):
            limit = cluster.limits[at]
            if limit.meter != NONE:
                add_to_meter(cluster, cluster.meters[limit.meter], account, cluster.charges[i], alloc, sign)
            passed = _passed_up(limit, extra)
            _add(cluster, limit, alloc, sign, extra)
            at, extra = limit.parent, passed


@compiled
def _rule_broken(limit: Limit, factors: Charge, shape: Shape, extra: int) -> int:
    ceiling = limit.ceiling * factors.gpus
    overdrawn = shape.gpus > 0 and not limit.is_pool and limit.gpus + shape.gpus > ceiling
    if overdrawn or (extra > 0 and limit.load + extra > ceiling):
        if not overdrawn:
            return LENDING
        return CEILING if limit.ceiling > limit.guarantee else QUOTA
    if shape.gpus > 0 and limit.gpus + shape.gpus > limit.share:
        return SHARE
    if shape.gpus > 0 and limit.spent_out:
        return BUDGET
    if shape.cpus > 0 and limit.cpus + shape.cpus > limit.max_cpus * factors.cpus:
        return CPUS
    if shape.memory > 0 and limit.memory + shape.memory > limit.max_memory * factors.memory:
        return MEMORY
    return JOBS if limit.jobs >= limit.max_jobs * factors.jobs else NONE


@compiled
def limit_in_way(cluster: Cluster, account: int, shape: Shape) -> tuple[int, int]:
    """The first limit that starting this shape would pass, and the rule; NONE if it would pass none."""
    if account != NONE:
        for i in range(cluster.accounts[account].first, cluster.accounts[account].last):
            at, extra = cluster.charges[i].limit, shape.gpus
            while at != NONE and _applies(cluster.limits[at], shape.gpu_type):
                limit = cluster.limits[at]
                rule = _rule_broken(limit, cluster.charges[i], shape, extra)
                if limit.meter != NONE and would_pass(
                    cluster, cluster.meters[limit.meter], cluster.accounts[account], cluster.charges[i], shape
                ):
                    rule = METER
                if rule != NONE:
                    return at, rule
                at, extra = limit.parent, _passed_up(limit, extra)
    return NONE, NONE


@compiled
def guarantee_passed(cluster: Cluster, account: int, shape: Shape) -> tuple[int, bool]:
    """The job's own limit whose guarantee it would pass, or NONE; and whether it has a guarantee at all."""
    guaranteed = False
    if account != NONE and shape.gpus > 0:
        for i in range(cluster.accounts[account].first, cluster.accounts[account].last):
            limit = cluster.limits[cluster.charges[i].limit]
            if _applies(limit, shape.gpu_type) and limit.guarantee < PLENTY:
                if limit.gpus + shape.gpus > limit.guarantee * cluster.charges[i].gpus:
                    return cluster.charges[i].limit, True
                guaranteed = True
    return NONE, guaranteed


@compiled
def factor_on(cluster: Cluster, account: int, limit: int, rule: int) -> float:
    """What a rule of one of its limits is multiplied by for an account."""
    for i in range(cluster.accounts[account].first, cluster.accounts[account].last):
        factors, at = cluster.charges[i], cluster.charges[i].limit
        while at != NONE and at != limit:
            at = cluster.limits[at].parent
        if at == limit and rule != JOBS and rule != SHARE:
            return factors.cpus if rule == CPUS else factors.memory if rule == MEMORY else factors.gpus
    return 1.0


@compiled
def admitted_kind(kind: Kind, s: int) -> int:
    return kind.first_admitted + s - kind.first_shape


@compiled
def _set_terms(cluster: Cluster, change: Change) -> None:
    limit = cluster.limits[change.limit]
    if limit.meter != NONE:  # New terms start the count afresh.
        meter = cluster.meters[limit.meter]
        meter.size, meter.spent, meter.accrued = change.size, 0.0, -meter.rate * cluster.meter_clock.now
    extra = max(change.kept, limit.load) - max(limit.kept, limit.load)
    cluster.borrowed[limit.shard] -= _borrowed(limit)
    limit.guarantee, limit.ceiling, limit.kept = change.guarantee, change.ceiling, change.kept
    limit.max_cpus, limit.max_memory, limit.max_jobs = change.max_cpus, change.max_memory, change.max_jobs
    limit.guaranteed_cpus, limit.guaranteed_memory = change.guaranteed_cpus, change.guaranteed_memory
    cluster.borrowed[limit.shard] += _borrowed(limit)
    while limit.parent != NONE:
        limit = cluster.limits[limit.parent]
        passed = _passed_up(limit, extra)
        limit.load += extra
        extra = passed


@compiled
def next_change(cluster: Cluster) -> int:
    done = cluster.counts.changes
    return cluster.changes[done].time if done < len(cluster.changes) else NEVER


@compiled
def apply_change(cluster: Cluster, change: Change) -> int:
    """Apply a change of nodes or quotas, and return the shard that it touches."""
    if change.window != NONE:
        cluster.windows[change.window] = change.mask
        return 0  # With reservations there is one shard.
    if change.node != NONE:
        set_service(cluster, change.node, change.in_service, change.is_down)
        return cluster.nodes[change.node].shard
    _set_terms(cluster, change)
    return cluster.limits[change.limit].shard


@compiled
def apply_next_change(cluster: Cluster) -> int:
    advance_meters(cluster, next_change(cluster))
    cluster.counts.changes += 1
    return apply_change(cluster, cluster.changes[cluster.counts.changes - 1])
