"""Whom a waiting job may evict, and in what order."""

import math

from whywait_replay.cluster.limits import charge, limit_in_way
from whywait_replay.cluster.masks import may_use
from whywait_replay.cluster.nodes import free_gpus, occupy
from whywait_replay.cluster.placement import enough_free
from whywait_replay.cluster.state import Kind
from whywait_replay.compiled.heap import push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE, PLENTY
from whywait_replay.scheduler.keys import key_now
from whywait_replay.scheduler.order import rank_of
from whywait_replay.scheduler.state import NO_ROOM, OVER_LIMIT, RUNNING, SHELTERED, By, Replay
from whywait_replay.scheduler.wakeups import wake_shard

# Reasons to evict, as bits.
RECLAIM, PRIORITY, DEFRAGMENT, ORDER, SMALLEST_FIRST = 1, 2, 4, 8, 16


@compiled
def count_on_trial(replay: Replay, j: int, sign: int) -> None:
    """Take a running job off the cluster on trial (-1), or put it back (1)."""
    a = replay.jobs[j].allocs
    while a != NONE:
        occupy(replay.cluster, replay.cluster.allocs[a], sign)
        charge(replay.cluster, replay.cluster.allocs[a], sign)
        a = replay.cluster.allocs[a].next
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
def _someone_exceeds_share(replay: Replay) -> bool:
    exceeds = False
    for at in replay.siblings.items[:]:
        exceeds |= replay.cluster.limits[at].gpus > replay.shares[at].deserved
    return exceeds


@compiled
def _may_reclaim(replay: Replay, j: int) -> bool:
    cluster, k = replay.cluster, replay.jobs[j].kind
    kind, at = cluster.kinds[k], replay.queues[k].tenant_limit
    if at == NONE or not kind.has_gpus:
        return False
    extra = 0 if kind.admitted else cluster.shapes[kind.first_shape].gpus
    entitled = cluster.limits[at].gpus + extra <= _entitlement(replay, at) < PLENTY
    return entitled and (
        _someone_exceeds_share(replay) if replay.rules.reclaim_to_share else cluster.borrowed[kind.shard] > 0
    )


@compiled
def reasons_for(replay: Replay, j: int, verdict: int, defragmenting: bool) -> int:
    job, rules, cluster = replay.jobs[j], replay.rules, replay.cluster
    kind = cluster.kinds[job.kind]
    nodeset = cluster.nodesets[kind.nodeset]
    if verdict == OVER_LIMIT and not rules.for_limits:
        return 0
    if nodeset.size - nodeset.free_gpus < rules.above_use * nodeset.size:
        return 0
    if replay.clock.now < job.since + rules.after_s:
        wake_shard(replay, kind.shard, job.since + rules.after_s)
        return 0
    if defragmenting:
        scattered = (
            verdict == NO_ROOM and kind.has_gpus and enough_free(cluster, cluster.shapes[kind.first_shape])
        )
        return DEFRAGMENT if rules.to_defragment and scattered else 0
    outranks = rules.for_priority and job.tier + rules.priority_gap <= rules.lowest_tier
    qos = replay.queues[job.kind].qos
    outranks = outranks or (rules.for_qos and replay.may_preempt[qos, 0] != 0)
    reclaims = rules.to_reclaim and _may_reclaim(replay, j)
    return RECLAIM * reclaims | PRIORITY * outranks | ORDER * rules.for_order


@compiled
def is_sheltered(replay: Replay, v: int) -> bool:
    victim = replay.jobs[v]
    return -victim.tier >= replay.rules.protected_from or replay.queues[victim.kind].preempt_mode == SHELTERED


@compiled
def is_evictable(replay: Replay, v: int) -> bool:
    return replay.jobs[v].state == RUNNING and not is_sheltered(replay, v)


@compiled
def outranks(replay: Replay, j: int, v: int) -> bool:
    job, victim, kinds = replay.jobs[j], replay.jobs[v], replay.cluster.kinds
    if replay.rules.within_tenant and kinds[job.kind].tenant_line != kinds[victim.kind].tenant_line:
        return False
    if (
        replay.rules.for_qos
        and replay.may_preempt[replay.queues[job.kind].qos, 1 + replay.queues[victim.kind].qos]
    ):
        return True
    return replay.rules.for_priority and job.tier + replay.rules.priority_gap <= victim.tier


@compiled
def _node_in_use(replay: Replay, v: int, kind: Kind) -> int:
    """One of the victim's nodes that the kind may use, or NONE."""
    a, shape = replay.jobs[v].allocs, replay.cluster.shapes[kind.first_shape]
    while a != NONE:
        alloc = replay.cluster.allocs[a]
        if alloc.node != NONE and may_use(replay.cluster, shape, kind.nodeset, alloc.node):
            return alloc.node
        a = alloc.next
    return NONE


@compiled
def _comes_after(replay: Replay, j: int, v: int, rank: float) -> bool:
    """Equals keep their places, but for a job that has just dropped to the level, or exact service."""
    job, victim, own = replay.jobs[j], replay.jobs[v], rank_of(replay, j)
    if victim.tier != job.tier or rank != own:
        return victim.tier > job.tier if victim.tier != job.tier else rank > own
    if len(replay.thresholds):
        return victim.demoted == replay.clock.now
    return replay.rules.order == By.ATTAINED_SERVICE and (victim.eligible, v) > (job.eligible, j)


@compiled
def _consider(replay: Replay, j: int, v: int, reasons: int, frees_quota: bool) -> bool:
    """Borrowers go first, then the lowest priority, then the last in line or the latest to start."""
    victim, cluster, rules = replay.jobs[v], replay.cluster, replay.rules
    kind, rank = cluster.kinds[replay.jobs[j].kind], 0.0
    is_foreign = kind.tenant_line != cluster.kinds[victim.kind].tenant_line
    borrows = reasons & RECLAIM != 0 and is_foreign and is_borrower(replay, v)
    yields = reasons & DEFRAGMENT != 0 or (reasons & PRIORITY != 0 and outranks(replay, j, v))
    if reasons & ORDER:
        rank = key_now(replay, v) if rules.rekeys else rank_of(replay, v)
        yields = yields or _comes_after(replay, j, v, rank)
    n = _node_in_use(replay, v, kind) if borrows or yields else NONE
    if not (borrows or yields) or (n == NONE and not frees_quota):
        return False
    if replay.clock.now < victim.since + max(1, rules.min_run_s):
        wake_shard(replay, kind.shard, victim.since + max(1, rules.min_run_s))
        return False
    if reasons & DEFRAGMENT:  # here the emptiest node's jobs go first
        node = cluster.nodes[n]
        if free_gpus(node) == 0 or victim.tier < replay.jobs[j].tier:
            return False
        first = cluster.shapes[victim.shape].gpus if reasons & SMALLEST_FIRST else -victim.since
        push(replay.sorter, float(node.gpus * GPU - free_gpus(node)), float(n), first, -v, v)
    elif reasons & ORDER:
        push(replay.sorter, -math.inf if borrows else -victim.tier, -rank, -victim.eligible, -v, v)
    elif rules.youngest_first:
        push(replay.sorter, 0.0 if borrows else 1.0, -victim.tier, -victim.since, -v, v)
    else:
        push(replay.sorter, 0.0 if borrows else 1.0, -victim.tier, cluster.shapes[victim.shape].nodes, v, v)
    return True


@compiled
def _takes_only_from_tenant(replay: Replay, kind: Kind, verdict: int) -> bool:
    """A job that evicts by order, and that its tenant's own quota stops, evicts only that tenant's jobs."""
    cluster = replay.cluster
    if verdict != OVER_LIMIT or kind.account == NONE or kind.last_shape > kind.first_shape + 1:
        return False
    shape = cluster.shapes[kind.first_shape]
    at = limit_in_way(cluster, kind.account, shape)[0]
    return at != NONE and cluster.limits[at].is_tenant and replay.rules.for_order


@compiled
def sort_candidates(replay: Replay, j: int, reasons: int, verdict: int) -> int:
    """Fill the sorter with possible victims, and return how many GPUs they hold."""
    kind, gpus = replay.cluster.kinds[replay.jobs[j].kind], 0
    own_only = _takes_only_from_tenant(replay, kind, verdict)
    running = replay.tenant_running if own_only else replay.shard_running
    v = running.first[kind.tenant_line if own_only else kind.shard]
    while v != NONE:
        if is_evictable(replay, v) and _consider(replay, j, v, reasons, verdict == OVER_LIMIT):
            gpus += replay.cluster.shapes[replay.jobs[v].shape].gpus
        v = running.links[v].after
    return gpus
