"""Walking the queue with reservations: a later job starts only if it delays none of them."""

from whywait_replay.cluster.placement import undo
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.scheduler.attempt import any_within_limits, attempt, find_room, might_start
from whywait_replay.scheduler.lines import block_nodes, block_tenant, nodes_are_blocked, tenant_is_blocked
from whywait_replay.scheduler.order import next_turn, offer_turn
from whywait_replay.scheduler.plan import begin_plan, give_back, leave_out_victims, plan_end, withhold
from whywait_replay.scheduler.preemption import preempt_for
from whywait_replay.scheduler.queues import next_shorter
from whywait_replay.scheduler.reservations import reserve
from whywait_replay.scheduler.state import (
    CONSERVATIVE,
    EASY,
    NO_ROOM,
    OVER_LIMIT,
    REORDERED,
    RUNNING,
    STARTED,
    Replay,
)


@compiled
def _try_around_reservations(replay: Replay, j: int) -> int:
    job = replay.jobs[j]
    queue = replay.queues[job.kind]
    if job.estimate >= queue.too_long and replay.clock.reserved_nodes:
        kind = replay.cluster.kinds[job.kind]
        return NO_ROOM if any_within_limits(replay, kind) else OVER_LIMIT
    withhold(replay, replay.clock.now + job.estimate)
    verdict = attempt(replay, j)
    give_back(replay)
    if verdict != STARTED:
        queue.too_long = min(queue.too_long, job.estimate) if might_start(replay, job.kind) else 0
    elif job.state == RUNNING and replay.clock.reserved_nodes:
        plan_end(replay, j)
    return verdict


@compiled
def _could_backfill(replay: Replay, k: int) -> bool:
    """Whether the kind's shortest job could start now. If not, none can for the rest of the walk."""
    queue, mark = replay.queues[k], replay.cluster.counts.allocs
    shortest = replay.jobs[queue.root].shortest
    if shortest >= queue.too_long:
        return False
    withhold(replay, replay.clock.now + shortest)
    fits = find_room(replay, queue.cursor, False)[0] == STARTED
    undo(replay.cluster, mark)
    give_back(replay)
    queue.too_long = queue.too_long if fits else 0
    return fits


@compiled
def _worth_planning(replay: Replay) -> bool:
    """Reservations matter only while some job further on could still start."""
    for i in range(replay.turns.filled.size):
        if _could_backfill(replay, replay.turns.entries[1 + i].item):
            return True
    return False


@compiled
def _next_to_try(replay: Replay, j: int) -> int:
    """A conservative plan has every job in it; otherwise only those that might be short enough count."""
    all_count = replay.rules.blocking == CONSERVATIVE
    return next_shorter(replay, j, NEVER if all_count else replay.queues[replay.jobs[j].kind].too_long)


@compiled
def walk_with_reservations(replay: Replay, shard: int, may_preempt: bool | None) -> None:
    rules, clock, reservations = replay.rules, replay.clock, 0
    for i in range(replay.turns.filled.size):
        k = replay.turns.entries[1 + i].item
        replay.queues[k].too_long = NEVER if might_start(replay, k) else 0
    while reservations < rules.depth:
        k = next_turn(replay)
        if k == NONE:
            break
        kind, j = replay.cluster.kinds[k], replay.queues[k].cursor
        if tenant_is_blocked(replay, kind):
            continue
        following = _next_to_try(replay, j)
        starving = clock.now - replay.jobs[j].since >= rules.reserve_after_s
        verdict = _try_around_reservations(replay, j)
        if may_preempt is not None and verdict >= OVER_LIMIT:
            verdict = preempt_for(replay, j, verdict)
        if verdict == REORDERED:
            break
        if verdict == OVER_LIMIT:
            if starving:  # else its own tenant's small jobs could keep it out for ever
                block_tenant(replay, kind, j)
            continue
        offer_turn(replay, k, following if verdict == STARTED else _next_to_try(replay, j))
        is_first = not nodes_are_blocked(replay, kind)
        if verdict == NO_ROOM and (
            rules.blocking == CONSERVATIVE or (is_first and (starving or rules.blocking == EASY))
        ):
            block_nodes(replay, kind, j)
            if not rules.preempts and not _worth_planning(replay):
                break
            if clock.reserved_nodes == 0:
                begin_plan(replay, shard)
            if may_preempt is not None and rules.whole_nodes:
                leave_out_victims(replay, j, shard)
            reserve(replay, j, starving and is_first)
            reservations += 1
    clock.reserved_nodes = 0
