"""Whom a waiting job may evict, and in what order."""

from whywait_replay.cluster.limits import charge
from whywait_replay.cluster.nodes import free_gpus, is_member, occupy
from whywait_replay.cluster.placement import enough_free
from whywait_replay.compiled.heap import push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE, PLENTY
from whywait_replay.scheduler.agenda import wake_lane
from whywait_replay.scheduler.state import NO_ROOM, OVER_LIMIT, RUNNING, Replay

# Reasons to evict, as bits.
RECLAIM, PRIORITY, DEFRAGMENT = 1, 2, 4


@compiled
def lift(replay: Replay, j: int, sign: int) -> None:
    """Take a running job off the cluster on trial (-1), or put it back (1)."""
    p = replay.jobs[j].pieces
    while p != NONE:
        occupy(replay.cluster, replay.cluster.pieces[p], sign)
        charge(replay.cluster, replay.cluster.pieces[p], sign)
        p = replay.cluster.pieces[p].next
    replay.clock.epoch += 1


@compiled
def _entitlement(replay: Replay, at: int) -> float:
    if replay.rules.reclaim_to_share:
        return replay.shares[at].deserved
    return float(replay.cluster.limits[at].guarantee)


@compiled
def is_borrower(replay: Replay, v: int) -> bool:
    job = replay.jobs[v]
    at = replay.queues[job.kind].tenant_limit
    if at == NONE or not replay.cluster.kinds[job.kind].has_gpus:
        return False
    return replay.cluster.limits[at].gpus > _entitlement(replay, at)


@compiled
def _may_reclaim(replay: Replay, j: int) -> bool:
    cluster, k = replay.cluster, replay.jobs[j].kind
    kind, at = cluster.kinds[k], replay.queues[k].tenant_limit
    if at == NONE or not kind.has_gpus:
        return False
    extra = 0 if kind.admitted else cluster.shapes[kind.first_shape].gpus
    is_lent = replay.rules.reclaim_to_share or cluster.borrowed[kind.lane] > 0
    return is_lent and cluster.limits[at].gpus + extra <= _entitlement(replay, at) < PLENTY


@compiled
def reasons_for(replay: Replay, j: int, verdict: int, defragmenting: bool) -> int:
    job, rules, cluster = replay.jobs[j], replay.rules, replay.cluster
    kind = cluster.kinds[job.kind]
    scope = cluster.scopes[kind.scope]
    if scope.size - scope.free_gpus < rules.above_use * scope.size:
        return 0
    if replay.clock.now < job.since + rules.after_s:
        wake_lane(replay, kind.lane, job.since + rules.after_s)
        return 0
    if defragmenting:
        scattered = (
            verdict == NO_ROOM and kind.has_gpus and enough_free(cluster, cluster.shapes[kind.first_shape])
        )
        return DEFRAGMENT if rules.to_defragment and scattered else 0
    outranks = rules.for_priority and job.tier + rules.priority_gap <= rules.lowest_tier
    return (RECLAIM if rules.to_reclaim and _may_reclaim(replay, j) else 0) | (PRIORITY if outranks else 0)


@compiled
def outranks(replay: Replay, j: int, v: int) -> bool:
    job, victim, kinds = replay.jobs[j], replay.jobs[v], replay.cluster.kinds
    if replay.rules.within_tenant and kinds[job.kind].tenant_line != kinds[victim.kind].tenant_line:
        return False
    return job.tier + replay.rules.priority_gap <= victim.tier


@compiled
def _node_in_use(replay: Replay, v: int, scope: int) -> int:
    """One of the victim's nodes that lies in the scope, or NONE."""
    p = replay.jobs[v].pieces
    while p != NONE:
        piece = replay.cluster.pieces[p]
        if piece.node != NONE and is_member(replay.cluster, scope, piece.node):
            return piece.node
        p = piece.next
    return NONE


@compiled
def _consider(replay: Replay, j: int, v: int, reasons: int, frees_quota: bool) -> bool:
    """Borrowers go first, then the lowest priority, then the latest start. Or the emptiest node's."""
    victim, cluster = replay.jobs[v], replay.cluster
    kind = cluster.kinds[replay.jobs[j].kind]
    borrows = (
        reasons & RECLAIM
        and kind.tenant_line != cluster.kinds[victim.kind].tenant_line
        and is_borrower(replay, v)
    )
    if not (borrows or reasons & DEFRAGMENT or (reasons & PRIORITY and outranks(replay, j, v))):
        return False
    n = _node_in_use(replay, v, kind.scope)
    if n == NONE and not frees_quota:
        return False
    if replay.clock.now < victim.since + max(1, replay.rules.min_run_s):
        if replay.rules.min_run_s:
            wake_lane(replay, kind.lane, victim.since + replay.rules.min_run_s)
        return False
    if reasons & DEFRAGMENT:
        node = cluster.nodes[n]
        if free_gpus(node) == 0 or victim.tier < replay.jobs[j].tier:
            return False
        push(replay.sorter, float(node.gpus * GPU - free_gpus(node)), float(n), -victim.since, -v, v)
    else:
        push(replay.sorter, 0.0 if borrows else 1.0, -victim.tier, -victim.since, -v, v)
    return True


@compiled
def sort_candidates(replay: Replay, j: int, reasons: int, verdict: int) -> int:
    """Fill the sorter with possible victims, and return how many GPUs they hold."""
    gpus, v = 0, replay.lanes[replay.cluster.kinds[replay.jobs[j].kind].lane].newest
    while v != NONE:
        victim = replay.jobs[v]
        evictable = victim.state == RUNNING and -victim.tier < replay.rules.protected_from
        if evictable and _consider(replay, j, v, reasons, verdict == OVER_LIMIT):
            gpus += replay.cluster.shapes[victim.shape].gpus
        v = victim.left
    return gpus
