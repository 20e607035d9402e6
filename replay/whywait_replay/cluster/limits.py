"""Quotas: charging them, and finding the one in a job's way.

Lending follows from one rule: a limit weighs on its parent with its load or with what it keeps,
whichever is more.
"""

from whywait_replay.cluster.nodes import set_service
from whywait_replay.cluster.state import Alloc, Change, Cluster, Kind, Limit, Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE, PLENTY

RULES = ("quota", "ceiling", "lending", "borrowing", "share", "budget", "cpus", "memory", "jobs")
QUOTA, CEILING, LENDING, BORROWING, SHARE, BUDGET, CPUS, MEMORY, JOBS = range(len(RULES))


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
        at, extra = cluster.account_limits[i], sign * alloc.gpus
        while at != NONE and _applies(cluster.limits[at], alloc.gpu_type):
            limit = cluster.limits[at]
            passed = _passed_up(limit, extra)
            _add(cluster, limit, alloc, sign, extra)
            at, extra = limit.parent, passed


@compiled
def _rule_broken(limit: Limit, shape: Shape, extra: int) -> int:
    overdrawn = shape.gpus > 0 and not limit.is_pool and limit.gpus + shape.gpus > limit.ceiling
    if overdrawn or (extra > 0 and limit.load + extra > limit.ceiling):
        if not overdrawn:
            return LENDING
        return CEILING if limit.ceiling > limit.guarantee else QUOTA
    if shape.gpus > 0 and limit.gpus + shape.gpus > limit.share:
        return SHARE
    if shape.gpus > 0 and limit.spent_out:
        return BUDGET
    if shape.cpus > 0 and limit.cpus + shape.cpus > limit.max_cpus:
        return CPUS
    if shape.memory > 0 and limit.memory + shape.memory > limit.max_memory:
        return MEMORY
    return JOBS if limit.jobs >= limit.max_jobs else NONE


@compiled
def limit_in_way(cluster: Cluster, account: int, shape: Shape) -> tuple[int, int]:
    """The first limit that starting this shape would pass, and the rule; NONE if it would pass none."""
    if account != NONE:
        for i in range(cluster.accounts[account].first, cluster.accounts[account].last):
            at, extra = cluster.account_limits[i], shape.gpus
            while at != NONE and _applies(cluster.limits[at], shape.gpu_type):
                limit = cluster.limits[at]
                rule = _rule_broken(limit, shape, extra)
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
            limit = cluster.limits[cluster.account_limits[i]]
            if _applies(limit, shape.gpu_type) and limit.guarantee < PLENTY:
                if limit.gpus + shape.gpus > limit.guarantee:
                    return cluster.account_limits[i], True
                guaranteed = True
    return NONE, guaranteed


@compiled
def admitted_kind(kind: Kind, s: int) -> int:
    return kind.first_admitted + s - kind.first_shape


@compiled
def _set_terms(cluster: Cluster, change: Change) -> None:
    limit = cluster.limits[change.limit]
    extra = max(change.kept, limit.load) - max(limit.kept, limit.load)
    cluster.borrowed[limit.shard] -= _borrowed(limit)
    limit.guarantee, limit.ceiling, limit.kept = change.guarantee, change.ceiling, change.kept
    limit.max_cpus, limit.max_memory, limit.max_jobs = change.max_cpus, change.max_memory, change.max_jobs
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
    if change.node != NONE:
        set_service(cluster, change.node, change.in_service)
        return cluster.nodes[change.node].shard
    _set_terms(cluster, change)
    return cluster.limits[change.limit].shard


@compiled
def apply_next_change(cluster: Cluster) -> int:
    cluster.counts.changes += 1
    return apply_change(cluster, cluster.changes[cluster.counts.changes - 1])
