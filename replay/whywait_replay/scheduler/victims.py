"""Whom a waiting job may evict, and in what order."""

import math

from whywait_replay.cluster.limits import CEILING, QUOTA, charge, factor_on, limit_in_way
from whywait_replay.cluster.masks import may_use
from whywait_replay.cluster.nodes import free_gpus, occupy
from whywait_replay.cluster.placement import enough_free
from whywait_replay.cluster.state import Kind
from whywait_replay.compiled.heap import push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import Lists
from whywait_replay.compiled.records import GPU, NEVER, NONE, PLENTY
from whywait_replay.scheduler.functions import users_victim_cost
from whywait_replay.scheduler.keys import key_now
from whywait_replay.scheduler.order import rank_of
from whywait_replay.scheduler.state import GROWN, NO_ROOM, OVER_LIMIT, RUNNING, SHELTERED, By, Replay, Settled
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
def _is_entitled(replay: Replay, k: int) -> bool:
    cluster = replay.cluster
    kind, at = cluster.kinds[k], replay.queues[k].tenant_limit
    if at == NONE or not kind.has_gpus:
        return False
    extra = 0 if kind.admitted else cluster.shapes[kind.first_shape].gpus
    return cluster.limits[at].gpus + extra <= _entitlement(replay, at) < PLENTY


@compiled
def _may_reclaim(replay: Replay, j: int) -> bool:
    k = replay.jobs[j].kind
    if not _is_entitled(replay, k):
        return False
    if replay.rules.reclaim_to_share:
        return _someone_exceeds_share(replay)
    return replay.cluster.borrowed[replay.cluster.kinds[k].shard] > 0


@compiled
def might_evict(replay: Replay, k: int) -> bool:
    """False holds for the rest of the walk, in which a tenant's holdings only grow."""
    return replay.rules.preempts and (not replay.rules.only_reclaims or _is_entitled(replay, k))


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
    elif cluster.calls.victim:
        push(replay.sorter, users_victim_cost(replay, v, j), -victim.tier, -victim.since, -v, v)
    elif reasons & ORDER:
        push(replay.sorter, -math.inf if borrows else -victim.tier, -rank, -victim.eligible, -v, v)
    elif rules.youngest_first:
        push(replay.sorter, 0.0 if borrows else 1.0, -victim.tier, -victim.since, -v, v)
    else:
        push(replay.sorter, 0.0 if borrows else 1.0, -victim.tier, cluster.shapes[victim.shape].nodes, v, v)
    return True


@compiled
def _own_quota_in_way(replay: Replay, kind: Kind, verdict: int) -> tuple[int, int]:
    """A job that evicts by order, and that its tenant's own quota stops, evicts only that tenant's jobs."""
    cluster = replay.cluster
    has_choice = kind.last_shape > kind.first_shape + 1
    if verdict != OVER_LIMIT or kind.account == NONE or has_choice or not replay.rules.for_order:
        return NONE, NONE
    at, rule = limit_in_way(cluster, kind.account, cluster.shapes[kind.first_shape])
    return (at, rule) if at != NONE and cluster.limits[at].is_tenant else (NONE, NONE)


@compiled
def _count_settled(replay: Replay, settled: Settled, running: Lists, number: int) -> None:
    now, least_s, v = replay.clock.now, max(1, replay.rules.min_run_s), running.first[number]
    jobs, gpus, next_at = 0, 0, NEVER
    while v != NONE:
        victim, v = replay.jobs[v], running.links[v].after
        if now < victim.since + least_s:
            next_at = min(next_at, victim.since + least_s)
        else:
            jobs, gpus = (
                jobs + 1,
                gpus + replay.cluster.shapes[victim.shape].gpus * (1 + (victim.sizing == GROWN)),
            )
    settled.as_of, settled.jobs, settled.gpus, settled.next_at = now, jobs, gpus, next_at


@compiled
def _is_hopeless(replay: Replay, j: int, settled: Settled, at: int, rule: int) -> bool:
    """Whether evicting all of them would not do, and no job that is still too young needs a wake-up."""
    cluster, kind = replay.cluster, replay.cluster.kinds[replay.jobs[j].kind]
    if settled.next_at < NEVER and not replay.clock.now < replay.shards[kind.shard].wake <= settled.next_at:
        return False
    wanted = 0 if replay.jobs[j].placed else cluster.shapes[kind.first_shape].gpus
    if settled.jobs == 0 or settled.gpus + cluster.nodesets[kind.nodeset].free_gpus < wanted:
        return True
    if rule not in (QUOTA, CEILING):
        return False
    limit = cluster.limits[at]
    return limit.gpus - settled.gpus + wanted > limit.ceiling * factor_on(cluster, kind.account, at, rule)


@compiled
def sort_candidates(replay: Replay, j: int, reasons: int, verdict: int) -> int:
    """Fill the sorter with possible victims, and return how many GPUs they hold."""
    kind, gpus = replay.cluster.kinds[replay.jobs[j].kind], 0
    at, rule = _own_quota_in_way(replay, kind, verdict)
    running = replay.shard_running if at == NONE else replay.tenant_running
    number = kind.shard if at == NONE else kind.tenant_line
    if replay.rules.for_order:  # Every kind that waits comes here again after each eviction.
        settled = replay.settled[len(replay.lines) + number if at == NONE else number]
        if settled.as_of != replay.clock.now:
            _count_settled(replay, settled, running, number)
        if _is_hopeless(replay, j, settled, at, rule):
            return 0
    v = running.first[number]
    while v != NONE:
        if is_evictable(replay, v) and _consider(replay, j, v, reasons, verdict == OVER_LIMIT):
            gpus += replay.cluster.shapes[replay.jobs[v].shape].gpus
        v = running.links[v].after
    return gpus
