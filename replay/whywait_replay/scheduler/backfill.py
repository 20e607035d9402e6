"""Walking the queue with reservations: a later job starts only if it delays none of them."""

from whywait_replay.cluster.placement import undo
from whywait_replay.cluster.state import Kind
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.scheduler.attempt import any_within_limits, attempt, find_room, might_start, within_limits
from whywait_replay.scheduler.lines import block_nodes, block_tenant, nodes_are_blocked, tenant_is_blocked
from whywait_replay.scheduler.order import next_turn, offer_turn, pass_turn
from whywait_replay.scheduler.plan import begin_plan, ease, give_back, leave_out_victims, plan_end, withhold
from whywait_replay.scheduler.preemption import preempt_for
from whywait_replay.scheduler.queues import next_shorter
from whywait_replay.scheduler.reservations import book_all, book_rivals, defer, might_fit_until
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
def _reads_all_nodes(replay: Replay, kind: Kind) -> bool:
    """Whether nodes on which it has no room still count: towards a domain's total, or a limit on nodes."""
    cluster = replay.cluster
    counts_nodes = kind.account != NONE and cluster.accounts[kind.account].counts_nodes
    return (
        counts_nodes
        or cluster.shapes[kind.first_shape].seeks_domain
        or cluster.shapes[kind.last_shape - 1].seeks_domain
    )


@compiled
def _try_around_reservations(replay: Replay, j: int) -> int:
    job, plan = replay.jobs[j], replay.plan
    queue, kind, verdict = replay.queues[job.kind], replay.cluster.kinds[job.kind], NO_ROOM
    if not any_within_limits(replay, kind):
        return OVER_LIMIT
    if job.estimate >= queue.too_long and (plan.reserved_nodes or plan.booked < plan.deferred):
        return NO_ROOM
    reads_all_nodes = _reads_all_nodes(replay, kind)
    if reads_all_nodes:
        book_all(replay, kind.shard)
    if reads_all_nodes or book_rivals(replay, j):
        withhold(replay, replay.clock.now + job.estimate)
        verdict = attempt(replay, j)
        give_back(replay)
    if verdict != STARTED:
        queue.too_long = min(queue.too_long, job.estimate) if might_start(replay, job.kind) else 0
        return verdict
    plan.stretch += 1
    if job.state == RUNNING and plan.is_begun:
        plan_end(replay, j)
    else:
        ease(replay)
    return STARTED


@compiled
def _could_backfill(replay: Replay, k: int) -> bool:
    """Whether the kind's shortest job could start now. If not, none can for the rest of the walk."""
    queue, mark, now = replay.queues[k], replay.cluster.counts.allocs, replay.clock.now
    if queue.cursor == NONE or replay.jobs[queue.root].shortest >= queue.too_long:
        return False
    if queue.hopeful_at == replay.plan.edits:
        return True
    fits = might_fit_until(replay, k, now + replay.jobs[queue.root].shortest)
    if fits and not replay.rules.defers:  # Here the next reservation would cost more than a trial.
        withhold(replay, now + replay.jobs[queue.root].shortest)
        fits = find_room(replay, queue.cursor, False)[0] == STARTED
        undo(replay.cluster, mark)
        give_back(replay)
    queue.too_long, queue.hopeful_at = queue.too_long if fits else 0, replay.plan.edits
    return fits


@compiled
def _worth_planning(replay: Replay) -> bool:
    """Reservations matter only while some job further on could still start."""
    for i in range(replay.turns.filled.size + 1):
        k = replay.turns.entries[i].item if i else replay.plan.hope
        if k != NONE and _could_backfill(replay, k):
            replay.plan.hope = k
            return True
    return False


@compiled
def _next_to_try(replay: Replay, j: int) -> int:
    """A conservative plan has every job in it; otherwise only those that might be short enough count."""
    all_count = replay.rules.blocking == CONSERVATIVE
    return next_shorter(replay, j, NEVER if all_count else replay.queues[replay.jobs[j].kind].too_long)


@compiled
def _reserve(replay: Replay, j: int, drain: bool, may_preempt: bool | None) -> None:
    job, plan, rules = replay.jobs[j], replay.plan, replay.rules
    kind = replay.cluster.kinds[job.kind]
    if may_preempt is not None and rules.whole_nodes:
        plan.is_begun = plan.reserved_nodes > 0
        begin_plan(replay, kind.shard)
        leave_out_victims(replay, j, kind.shard)
    for s in range(kind.first_shape, kind.last_shape):
        if within_limits(replay, kind, s):
            defer(replay, j, s, 0 if drain else job.estimate)
    if drain or not rules.defers:
        book_all(replay, kind.shard)
    elif kind.last_shape == kind.first_shape + 1:
        replay.queues[job.kind].stuck_in = plan.stretch


@compiled
def _pass_stuck_jobs(replay: Replay, most: int) -> int:
    """Note the reservations of jobs that would fare as the last of their kind did, and count them."""
    for passed in range(most):
        if replay.turns.filled.size == 0:
            return passed
        k = replay.turns.entries[1].item
        queue, j = replay.queues[k], replay.queues[k].cursor
        if queue.stuck_in != replay.plan.stretch or replay.jobs[j].estimate < queue.too_long:
            return passed
        defer(replay, j, replay.cluster.kinds[k].first_shape, replay.jobs[j].estimate)
        pass_turn(replay, k, next_shorter(replay, j, NEVER))
    return most


@compiled
def walk_with_reservations(replay: Replay, may_preempt: bool | None) -> None:
    rules, plan, reservations = replay.rules, replay.plan, 0
    plan.stretch, plan.edits, plan.hope = plan.stretch + 1, plan.edits + 1, NONE
    for i in range(replay.turns.filled.size):
        k = replay.turns.entries[1 + i].item
        replay.queues[k].too_long = NEVER if might_start(replay, k) else 0
    while reservations < rules.depth:
        k = next_turn(replay)
        if k == NONE:
            break
        kind, j = replay.cluster.kinds[k], replay.queues[k].cursor
        replay.queues[k].cursor = NONE  # unless it is offered another turn
        if tenant_is_blocked(replay, kind):
            continue
        following = _next_to_try(replay, j)
        starving = replay.clock.now - replay.jobs[j].since >= rules.reserve_after_s
        verdict = _try_around_reservations(replay, j)
        if may_preempt is not None and verdict >= OVER_LIMIT:
            verdict = preempt_for(replay, j, verdict)
        if verdict == REORDERED:
            break
        if verdict == OVER_LIMIT:
            if starving:  # else its own tenant's small jobs could keep it out for ever
                block_tenant(replay, kind, j)
                plan.stretch += 1
            continue
        is_settled = verdict == STARTED or rules.blocking == CONSERVATIVE
        offer_turn(replay, k, following if is_settled else _next_to_try(replay, j))
        is_first = not nodes_are_blocked(replay, kind)
        if verdict == NO_ROOM and (
            rules.blocking == CONSERVATIVE or (is_first and (starving or rules.blocking == EASY))
        ):
            block_nodes(replay, kind, j)
            if not rules.preempts and not _worth_planning(replay):
                break
            _reserve(replay, j, starving and is_first, may_preempt)
            reservations += 1 + _pass_stuck_jobs(replay, rules.depth - reservations - 1)
    plan.is_begun, plan.reserved_nodes, plan.deferred, plan.booked = False, 0, 0, 0
