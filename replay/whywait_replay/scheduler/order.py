"""Whose turn it is. Within a kind the order is fixed; between kinds it may shift with what is running."""

import math

from whywait_replay.compiled.heap import pop, push, replace_first
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE, PLENTY
from whywait_replay.priority.state import Consumer
from whywait_replay.priority.usage import multifactor
from whywait_replay.scheduler.queues import goes_before
from whywait_replay.scheduler.state import By, Job, Replay

CONDOR_PRIORITY_FLOOR = 0.5


@compiled
def _over(amount: float, weight: float) -> float:
    return amount / weight if weight > 0 else (math.inf if amount > 0 else 0.0)


@compiled
def _by_consumer(replay: Replay, job: Job, consumer: Consumer) -> float:
    rules, clock = replay.rules, replay.clock
    if rules.order == By.MULTIFACTOR:
        return -multifactor(replay.priority, -job.key, job.eligible, consumer)
    if rules.order == By.DOMINANT_SHARE:
        shares = (
            consumer.gpus / max(1, clock.gpus),
            consumer.cpus / max(1, clock.cpus),
            consumer.memory / max(1, clock.memory),
        )
        return _over(max(shares[0], shares[1], shares[2]), consumer.weight)
    if rules.order == By.DECAYED_USAGE:
        return _over(consumer.score, consumer.weight)
    # Serving the least of priority times holdings gives each user a slice in proportion to 1 / priority.
    return _over(
        max(CONDOR_PRIORITY_FLOOR, consumer.score * (1 - replay.priority.decay)) * (consumer.rate + 1),
        consumer.weight,
    )


@compiled
def _by_limit(replay: Replay, at: int) -> float:
    limit, share, order = replay.cluster.limits[at], replay.shares[at], replay.rules.order
    if order == By.QUOTA_USE:
        return _over(limit.gpus, limit.guarantee if limit.guarantee < PLENTY else GPU)
    if order == By.SHARE_USE:
        return _over(limit.gpus, share.deserved)
    borrowed = max(0, limit.gpus + replay.jobs[share.head].gpus - limit.guarantee)
    return float(min(borrowed, 1)) if order == By.BORROWING else _over(borrowed, share.weight)


@compiled
def find_heads(replay: Replay, shard: int) -> None:
    """Kueue ranks a tenant by what its first job would borrow, so that its own jobs keep their order."""
    k = replay.shard_queues.first[shard]
    while k != NONE:
        queue = replay.queues[k]
        if queue.tenant_limit != NONE and not replay.cluster.kinds[k].admitted:
            share = replay.shares[queue.tenant_limit]
            if share.head_walk != replay.clock.walk or goes_before(replay, queue.first, share.head):
                share.head, share.head_walk = queue.first, replay.clock.walk
        k = replay.shard_queues.links[k].after


@compiled
def rank_of(replay: Replay, j: int) -> float:
    job = replay.jobs[j]
    if not replay.rules.shifting_order:
        return job.key
    queue = replay.queues[job.kind]
    if replay.rules.tracks_consumers:
        return _by_consumer(replay, job, replay.consumers[queue.consumer])
    has_quota_already = replay.rules.admission and replay.cluster.kinds[job.kind].admitted
    return 0.0 if queue.tenant_limit == NONE or has_quota_already else _by_limit(replay, queue.tenant_limit)


@compiled
def _point_at(replay: Replay, k: int, j: int) -> tuple[float, float, int, int]:
    """Move a kind's cursor, and give its new place among the turns."""
    job, queue = replay.jobs[j], replay.queues[k]
    queue.cursor, queue.key = j, rank_of(replay, j)
    major, minor = (queue.key, job.tier) if replay.rules.tiers_second else (job.tier, queue.key)
    # Jobs that arrive together take turns pod by pod.
    return major, minor, job.eligible, (int(job.placed) << 32) + j


@compiled
def offer_turn(replay: Replay, k: int, j: int) -> None:
    """Make `j` the next job of its kind to be tried in this walk."""
    if j != NONE:
        major, minor, since, tie = _point_at(replay, k, j)
        push(replay.turns, major, minor, since, tie, k)


@compiled
def pass_turn(replay: Replay, k: int, j: int) -> None:
    """The same for the kind that is first, without taking its turn."""
    if j == NONE:
        replay.queues[pop(replay.turns)].cursor = NONE
    else:
        major, minor, since, tie = _point_at(replay, k, j)
        replace_first(replay.turns, major, minor, since, tie)


@compiled
def next_turn(replay: Replay) -> int:
    """The kind whose cursor is first in line, or NONE. Starts can only have moved a kind back."""
    while replay.turns.filled.size:
        k = pop(replay.turns)
        queue = replay.queues[k]
        if not replay.rules.shifting_order or rank_of(replay, queue.cursor) <= queue.key:
            return k
        offer_turn(replay, k, queue.cursor)
    return NONE
