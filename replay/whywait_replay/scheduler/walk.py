"""One decision for one shard: going down the queue and starting what the policy lets start."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import remove
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.scheduler.admission.cycles import admit_in_cycles
from whywait_replay.scheduler.attempt import attempt, awaits_admission, might_start
from whywait_replay.scheduler.backfill import walk_with_reservations
from whywait_replay.scheduler.eviction import end_claim
from whywait_replay.scheduler.keys import key_now
from whywait_replay.scheduler.lifecycle import join_queue
from whywait_replay.scheduler.lines import (
    block_nodes,
    block_tenant,
    clear_blockers,
    nodes_are_blocked,
    tenant_is_blocked,
)
from whywait_replay.scheduler.order import find_heads, next_turn, offer_turn
from whywait_replay.scheduler.preemption import preempt_for
from whywait_replay.scheduler.queues import dequeue, enqueue, goes_before, next_shorter
from whywait_replay.scheduler.resizing import use_idle_gpus
from whywait_replay.scheduler.state import (
    NO_ROOM,
    OVER_LIMIT,
    PER_TENANT,
    QUEUED,
    REORDERED,
    SKIP,
    STARTED,
    STRICT,
    By,
    Replay,
)
from whywait_replay.scheduler.victims import might_evict
from whywait_replay.scheduler.wakeups import next_multiple, wake_shard


@compiled
def _gather(replay: Replay, shard: int, admitting: bool, skips: bool) -> None:
    """Give a turn to the first job of each kind that awaits admission, or of each that awaits nodes.

    Where the walk `skips` those that fail, a kind that can neither start nor evict needs no turn.
    """
    replay.turns.filled.size = 0
    k = replay.shard_queues.first[shard]
    while k != NONE:
        queue = replay.queues[k]
        in_phase = awaits_admission(replay, replay.cluster.kinds[k]) == admitting
        in_phase = in_phase and not (replay.rules.allocates and replay.cluster.kinds[k].has_gpus)
        if in_phase and (not skips or might_evict(replay, k) or might_start(replay, k)):
            queue.unseen_holders = queue.holders
            offer_turn(replay, k, queue.first)
        k = replay.shard_queues.links[k].after


@compiled
def _hold_back_others(replay: Replay, j: int, verdict: int, blocking: int) -> None:
    kind = replay.cluster.kinds[replay.jobs[j].kind]
    if blocking == STRICT and verdict == NO_ROOM:
        block_nodes(replay, kind, j)
    elif blocking == PER_TENANT or (blocking == STRICT and replay.rules.quota_blocks):
        block_tenant(replay, kind, j)


@compiled
def _walk_first_jobs(replay: Replay, shard: int) -> None:
    """Where the shard's queues are kept in order, no turns need be handed out."""
    blocking, links, k = replay.rules.blocking, replay.shard_queues.links, replay.shard_queues.first[shard]
    while k != NONE:
        queue, kind = replay.queues[k], replay.cluster.kinds[k]
        before, j, after = links[k].before, queue.first, links[k].after
        if blocking == SKIP:
            passed_over = queue.least_gpus > replay.cluster.nodesets[queue.nodeset].free_gpus
        else:
            passed_over = nodes_are_blocked(replay, kind) or tenant_is_blocked(replay, kind)
        if not passed_over:
            verdict, queue.key = attempt(replay, j), replay.jobs[j].key
            if verdict == STARTED:  # which has moved its queue further on
                after = replay.shard_queues.first[shard] if before == NONE else links[before].after
            elif blocking != SKIP:
                _hold_back_others(replay, j, verdict, blocking)
                if blocking == STRICT and verdict == NO_ROOM and kind.blocks_shard:
                    return
        k = after


@compiled
def _stopped(replay: Replay, j: int, verdict: int, blocking: int, following: int) -> None:
    job, queue = replay.jobs[j], replay.queues[replay.jobs[j].kind]
    _hold_back_others(replay, j, verdict, blocking)
    # Later jobs of the kind would fail too, unless they are further on and need another pod.
    queue.unseen_holders -= job.placed > 0
    if queue.unseen_holders > 0 or job.placed > 0:
        offer_turn(replay, job.kind, following)


@compiled
def _walk_in_order(replay: Replay, blocking: int, may_preempt: bool | None) -> None:
    while True:
        k = next_turn(replay)
        if k == NONE:
            return
        kind, j = replay.cluster.kinds[k], replay.queues[k].cursor
        if nodes_are_blocked(replay, kind) or tenant_is_blocked(replay, kind):
            continue
        following = next_shorter(replay, j, NEVER)
        verdict = attempt(replay, j)
        if may_preempt is not None and verdict >= OVER_LIMIT:
            verdict = preempt_for(replay, j, verdict)
        if verdict == REORDERED:
            return
        if verdict != STARTED:
            _stopped(replay, j, verdict, blocking, following)
            continue
        has_more_pods = replay.jobs[j].state == QUEUED and replay.jobs[j].kind == k
        goes_again = has_more_pods and (following == NONE or goes_before(replay, j, following))
        offer_turn(replay, k, j if goes_again else following)


@compiled
def _start_claimants(replay: Replay, shard: int) -> None:
    """Jobs whose victims have left go first, into the room that was kept for them."""
    while replay.claims.first[shard] != NONE:
        j = replay.claims.first[shard]
        remove(replay.claims, shard, j)
        end_claim(replay, j)
        join_queue(replay, j, replay.jobs[j].kind)
        while replay.jobs[j].state == QUEUED and attempt(replay, j) < OVER_LIMIT:
            pass


@compiled
def _age_keys(replay: Replay, shard: int) -> None:
    waiting, count, k = replay.to_rekey, 0, replay.shard_queues.first[shard]
    while k != NONE:
        j = replay.queues[k].first
        while j != NONE:
            waiting[count], count, j = j, count + 1, next_shorter(replay, j, NEVER)
        k = replay.shard_queues.links[k].after
    for i in range(count):
        j = waiting[i]
        key = key_now(replay, j)
        if key != replay.jobs[j].key:
            dequeue(replay, j)
            replay.jobs[j].key = key
            enqueue(replay, j)


@compiled
def _ask_for_wake_ups(replay: Replay, shard: int, backfilled: bool) -> None:
    rules, now = replay.rules, replay.clock.now
    if rules.plans and not backfilled:
        wake_shard(replay, shard, next_multiple(now, rules.backfill_every_s))
    drifts = rules.remembers_usage or rules.ages
    if drifts and (rules.blocking != SKIP or rules.for_order) and replay.clock.running:
        wake_shard(replay, shard, next_multiple(now, rules.period_s))
    if rules.for_order and rules.round_s and replay.clock.running:  # running jobs' keys move with time
        wake_shard(replay, shard, next_multiple(now, rules.round_s))


@compiled
def walk(replay: Replay, shard: int, may_plan: bool | None, may_preempt: bool | None) -> None:
    rules, clock = replay.rules, replay.clock
    if (
        may_preempt is None
        and replay.shard_queues.first[shard] == NONE
        and replay.shards[shard].lines == NONE
    ):
        return
    clock.walk += 1
    clock.epoch += 1
    if rules.keeps_order:
        _walk_first_jobs(replay, shard)
        clear_blockers(replay, shard)
        return
    if rules.ages:
        _age_keys(replay, shard)
    if may_preempt is not None:
        _start_claimants(replay, shard)
    if may_preempt is not None and rules.admits_in_cycles:
        admit_in_cycles(replay, shard)
    elif rules.order == By.BORROWING or rules.order == By.BORROWED_SHARE:
        find_heads(replay, shard)
    backfills = rules.plans and (rules.backfill_every_s == 0 or clock.now % rules.backfill_every_s == 0)
    for phase in range(0 if rules.admission and not rules.admits_in_cycles else 1, 2):
        admitting = phase == 0
        # Between backfill cycles the order is strict. Admitted jobs never hold one another back.
        blocking = STRICT if rules.plans and not admitting else rules.blocking
        blocking = SKIP if rules.admission and not admitting else blocking
        _gather(replay, shard, admitting, blocking == SKIP and not rules.plans)
        if may_plan is not None and backfills and not admitting:
            walk_with_reservations(replay, may_preempt)
        else:
            _walk_in_order(replay, blocking, may_preempt)
    clear_blockers(replay, shard)
    if may_preempt is not None and rules.resizes and not replay.dirty_shards.listed[shard]:
        use_idle_gpus(replay, shard)
    if replay.shard_queues.first[shard] != NONE:
        _ask_for_wake_ups(replay, shard, backfills)
