"""The tree of quotas, read one resource at a time."""

from whywait_replay.cluster.state import Cluster, Kind, Limit, Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, PLENTY

GPUS, CPUS, MEMORY, RESOURCES = range(4)
ALL = (1 << RESOURCES) - 1  # Sets of resources are bits.


@compiled
def asked(shape: Shape, resource: int) -> int:
    return shape.gpus if resource == GPUS else shape.cpus if resource == CPUS else shape.memory


@compiled
def used(limit: Limit, resource: int) -> int:
    return limit.load if resource == GPUS else limit.cpus if resource == CPUS else limit.memory


@compiled
def most(limit: Limit, resource: int) -> int:
    return limit.ceiling if resource == GPUS else limit.max_cpus if resource == CPUS else limit.max_memory


@compiled
def nominal(limit: Limit, resource: int) -> int:
    """A cap without a guarantee is all the tenant's own."""
    if resource == GPUS:
        return min(limit.guarantee, limit.ceiling)
    return min(limit.guaranteed_cpus if resource == CPUS else limit.guaranteed_memory, most(limit, resource))


@compiled
def own_limit(cluster: Cluster, kind: Kind, shape: Shape, resource: int) -> int:
    """Where the shape's request enters the tree: at its flavor, if that has a quota. NONE if it does not."""
    found = NONE
    if kind.account != NONE and asked(shape, resource) > 0:
        for i in range(cluster.accounts[kind.account].first, cluster.accounts[kind.account].last):
            at = cluster.charges[i].limit
            limit = cluster.limits[at]
            if (limit.is_tenant or limit.is_pool) and nominal(limit, resource) < PLENTY:
                is_flavor = limit.gpu_type == shape.gpu_type and not limit.is_pool
                found = at if is_flavor or (limit.gpu_type == NONE and found == NONE) else found
    return found


@compiled
def _beyond_kept(limit: Limit, resource: int, amount: int) -> int:
    return max(0, amount - max(0, limit.kept - limit.load)) if resource == GPUS else amount


@compiled
def is_available(cluster: Cluster, at: int, resource: int, amount: int) -> bool:
    while at != NONE and amount > 0:
        limit = cluster.limits[at]
        if used(limit, resource) + amount > most(limit, resource):
            return False
        at, amount = limit.parent, _beyond_kept(limit, resource, amount)
    return True


@compiled
def borrowing_level(cluster: Cluster, at: int, resource: int, amount: int) -> tuple[int, bool]:
    """The steps up to the first quota that holds the amount, or to the top; and whether more is above."""
    steps = 0
    while at != NONE and cluster.limits[at].parent != NONE:
        limit = cluster.limits[at]
        if used(limit, resource) + amount <= nominal(limit, resource):
            return steps, True
        at, amount, steps = limit.parent, _beyond_kept(limit, resource, amount), steps + 1
    return steps, False


@compiled
def steps_to_borrower(cluster: Cluster, own: int, theirs: int, resource: int) -> int:
    """From `own` up to the cohort that the two share. NONE unless all of their side is over its quota."""
    while theirs != NONE:
        at, steps = own, 0
        while at != NONE and at != theirs:
            at, steps = cluster.limits[at].parent, steps + 1
        if at != NONE:
            return steps if steps else NONE
        if used(cluster.limits[theirs], resource) <= nominal(cluster.limits[theirs], resource):
            return NONE
        theirs = cluster.limits[theirs].parent
    return NONE
