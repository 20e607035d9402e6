"""The event loop. In each second: finishes, then changes of quota and nodes, then arrivals, then decisions.

`may_plan` and `may_preempt` are True or None. numba compiles a version for each combination that is
used, and leaves out what None rules out, so a simple policy does not wait for the rest to compile.
"""

from whywait_replay.cluster.limits import METER, apply_next_change, limit_in_way, next_change
from whywait_replay.cluster.meters import advance_meters, next_period
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import GPU, NEVER, NONE, PLENTY
from whywait_replay.compiled.worklist import add, take_last
from whywait_replay.priority.usage import update_scores
from whywait_replay.schedule import CANCELLED, DEADLOCKED, LIVELOCKED, PENDING, UNSCHEDULABLE
from whywait_replay.scheduler.attempt import attempt
from whywait_replay.scheduler.eviction import count_stall, end_hold, evict, victim_left
from whywait_replay.scheduler.keys import predict
from whywait_replay.scheduler.lifecycle import (
    finish,
    join_queue,
    leave,
    leaves_at,
    release,
    run_at,
    stop_running,
    wait_again,
)
from whywait_replay.scheduler.queues import dequeue
from whywait_replay.scheduler.resuming import resume
from whywait_replay.scheduler.shares import (
    count_demand,
    next_budget_event,
    set_cap,
    spend_budgets,
    update_shares,
)
from whywait_replay.scheduler.state import (
    BACKING_OFF,
    DEPENDENT,
    DONE,
    FUTURE,
    HELD,
    QUEUED,
    RUNNING,
    SKIP,
    STARTED,
    TERMINATING,
    Replay,
)
from whywait_replay.scheduler.timers import drop_earliest
from whywait_replay.scheduler.wait_log import log_waiting
from whywait_replay.scheduler.wakeups import next_multiple, set_timer, wake_shard
from whywait_replay.scheduler.walk import walk

ENDED, PAUSED, NEEDS_ALLOCATOR, NEEDS_ROOM = range(4)
EVENTS_PER_CALL, WALKS_PER_CALL = 50_000, 10_000  # between calls, Python can act on Ctrl+C
STALLS_PER_JOB = 100  # so many evictions and timeouts with nothing achieved make a livelock


@compiled
def _is_due(replay: Replay) -> bool:
    """Whether the earliest timer still stands."""
    timer = replay.timers.heap[1]
    set_for = replay.jobs[timer.item].timer if timer.item >= 0 else replay.shards[-1 - timer.item].wake
    return set_for == timer.time


@compiled
def _next_event(replay: Replay) -> int:
    while replay.timers.filled.size and not _is_due(replay):
        drop_earliest(replay.timers)
    time = min(replay.timers.heap[1].time, replay.clock.next_arrival)
    if replay.clock.now < replay.clock.takes_over:
        time = min(time, replay.clock.takes_over)
    elif replay.clock.present > replay.clock.running:
        time = min(time, next_period(replay.cluster))
    return min(time, next_change(replay.cluster), next_budget_event(replay))


@compiled
def _waited_too_long(replay: Replay, j: int) -> None:
    """It is withdrawn, times out and starts over, is promoted, or settles for less locality."""
    job = replay.jobs[j]
    kind = replay.cluster.kinds[job.kind]
    dequeue(replay, j)
    if leaves_at(replay, j) <= replay.clock.now:
        leave(replay, j, CANCELLED)
        return
    if kind.admitted and replay.clock.now >= job.since + replay.rules.timeout_s:
        count_stall(replay)
        release(replay, j)
        # Gangs that time out together come back a second apart, or they would deadlock again.
        wait_again(replay, j, replay.rules.backoff_s + replay.clock.timeouts)
        replay.clock.timeouts += 1
        return
    if kind.relaxed == NONE or replay.clock.now < job.relaxes:  # its promotion
        job.served = 0
        join_queue(replay, j, job.kind)
        return
    job.first_kind = replay.cluster.kinds[job.first_kind].relaxed
    job.relaxes = replay.clock.now + replay.rules.relax_after_s
    if job.placed:
        release(replay, j)
    join_queue(replay, j, kind.relaxed if job.allocs != NONE else job.first_kind)


@compiled
def _become_eligible(replay: Replay, j: int) -> None:
    job, rules, clock = replay.jobs[j], replay.rules, replay.clock
    job.eligible, job.since, job.relaxes = clock.now, clock.now, clock.now + rules.relax_after_s
    if rules.predicts:
        predict(replay, j)
    clock.stalls = 0
    if rules.computes_shares:
        count_demand(replay, j, 1)
    if rules.allocates:
        replay.entered[clock.entered] = j
        clock.entered += 1


@compiled
def _fire_timer(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    job.timer, shard = NEVER, replay.cluster.kinds[job.kind].shard
    if job.state != RUNNING or replay.shard_queues.first[shard] != NONE or not replay.rules.starts_on_arrival:
        add(replay.dirty_shards, shard)
    if job.state == TERMINATING:
        victim_left(replay, j)
    if job.state in (RUNNING, TERMINATING) and job.finish == replay.clock.now:
        finish(replay, j)
    elif job.state == TERMINATING:
        evict(replay, j)
    elif job.state == RUNNING:
        job.demoted = replay.clock.now
        run_at(replay, j, job.speed)
    elif job.state == BACKING_OFF:
        join_queue(replay, j, job.first_kind)
    elif job.state == HELD:
        end_hold(replay, j)
    elif job.state == DEPENDENT:
        replay.first_eligible[j] = replay.clock.now
        _become_eligible(replay, j)
        join_queue(replay, j, job.first_kind)
    else:
        _waited_too_long(replay, j)


@compiled
def _fire_timers(replay: Replay) -> None:
    replay.clock.timeouts = 0
    while replay.timers.heap[1].time <= replay.clock.now:
        due, item = _is_due(replay), replay.timers.heap[1].item
        drop_earliest(replay.timers)
        if due and item >= 0:
            _fire_timer(replay, item)
        elif due:
            add(replay.dirty_shards, -1 - item)


@compiled
def _count_capacity(replay: Replay, n: int, sign: int) -> None:
    if n != NONE and replay.cluster.nodes[n].in_service:
        node, clock = replay.cluster.nodes[n], replay.clock
        clock.gpus += sign * node.gpus * GPU
        clock.cpus += sign * node.cpus
        clock.memory += sign * node.memory


@compiled
def _apply_changes(replay: Replay) -> None:
    cluster = replay.cluster
    if next_change(cluster) > replay.clock.now:
        return
    while next_change(cluster) <= replay.clock.now:
        n = cluster.changes[cluster.counts.changes].node
        _count_capacity(replay, n, -1)
        add(replay.dirty_shards, apply_next_change(cluster))
        _count_capacity(replay, n, 1)
    replay.clock.shares_stale = True
    for i in range(replay.dirty_shards.filled.size):
        k = replay.shard_queues.first[replay.dirty_shards.items[i]]
        while k != NONE:
            queue = replay.queues[k]
            while queue.root != NONE and cluster.kinds[k].fits_until <= replay.clock.now:
                j = queue.first
                dequeue(replay, j)
                leave(replay, j, UNSCHEDULABLE)
            k = replay.shard_queues.links[k].after


@compiled
def _may_go_first(replay: Replay, shard: int) -> bool:
    """Most arrivals may, and need no walk: nobody waits, or those who do are stuck and block no one."""
    rules = replay.rules
    if not rules.starts_on_arrival or not (
        rules.by_arrival_alone or replay.clock.next_arrival > replay.clock.now
    ):
        return False
    are_stuck = rules.blocking == SKIP and not rules.plans and not replay.dirty_shards.listed[shard]
    return replay.shard_queues.first[shard] == NONE or are_stuck


@compiled
def _arrive(replay: Replay, j: int) -> None:
    job, rules, clock = replay.jobs[j], replay.rules, replay.clock
    clock.arrived += 1
    is_last = clock.arrived == len(replay.arrivals)
    clock.next_arrival = NEVER if is_last else replay.jobs[replay.arrivals[clock.arrived]].eligible
    clock.present += 1
    if job.has_started:
        _become_eligible(replay, j)
        resume(replay, j)
        return
    if len(replay.dependents.unmet) and replay.dependents.unmet[j]:
        job.state = DEPENDENT
        set_timer(replay, j, leaves_at(replay, j))
        return
    _become_eligible(replay, j)
    shard = replay.cluster.kinds[job.kind].shard
    clock.epoch += 1
    tried = clock.now > clock.takes_over and _may_go_first(replay, shard)
    if not (tried and attempt(replay, j) == STARTED):
        join_queue(replay, j, job.first_kind)
        if not tried or rules.blocking != SKIP or rules.plans:
            add(replay.dirty_shards, shard)


@compiled
def _lift_caps(replay: Replay) -> bool:
    """If every gang is larger than its tenant's share, none would ever start: lift the shares for now."""
    lifted = False
    for at in range(len(replay.cluster.limits)):
        if replay.cluster.limits[at].share < PLENTY:
            set_cap(replay, at, PLENTY)
            add(replay.dirty_shards, replay.cluster.limits[at].shard)
            lifted = True
    return lifted


@compiled
def _decide(replay: Replay, may_plan: bool | None, may_preempt: bool | None) -> None:
    rules, clock = replay.rules, replay.clock
    if rules.computes_shares and clock.shares_stale:
        update_shares(replay)
    round_is_due = rules.round_s == 0 or clock.now % rules.round_s == 0
    may_lift_caps = rules.caps_at_share and round_is_due
    while replay.dirty_shards.filled.size or (may_lift_caps and not clock.running and _lift_caps(replay)):
        shard = take_last(replay.dirty_shards)
        if round_is_due:
            walk(replay, shard, may_plan, may_preempt)
        else:
            wake_shard(replay, shard, next_multiple(clock.now, rules.round_s))


@compiled
def _allocator_is_due(replay: Replay) -> bool:
    rules, clock = replay.rules, replay.clock
    is_round = rules.allocates and clock.now % rules.round_s == 0
    return is_round and replay.dirty_shards.filled.size > 0 and clock.allocated_at < clock.now


@compiled
def _is_livelocked(replay: Replay) -> bool:
    clock = replay.clock
    if clock.stalls <= STALLS_PER_JOB * clock.present:
        return False
    clock.stalls = 0
    for shard in range(len(replay.shards)):
        j = replay.shard_running.first[shard]
        while j != NONE:
            if replay.jobs[j].since <= clock.stalled_since:
                return False  # this one is getting somewhere, and its end may free the rest
            j = replay.shard_running.links[j].after
    return clock.arrived == len(replay.arrivals) and next_change(replay.cluster) == NEVER


@compiled
def _drop_unaffordable(replay: Replay) -> bool:
    """Once nothing more can happen, a job whose minutes are used up will never start."""
    cluster, dropped = replay.cluster, False
    for j in range(len(replay.jobs) if len(cluster.meters) else 0):
        kind = cluster.kinds[replay.jobs[j].kind]
        waits, shape = replay.jobs[j].state == QUEUED and not kind.admitted, cluster.shapes[kind.first_shape]
        if waits and limit_in_way(cluster, kind.account, shape)[1] == METER:
            dequeue(replay, j)
            leave(replay, j, UNSCHEDULABLE)
            add(replay.dirty_shards, kind.shard)
            dropped = True
    return dropped


@compiled
def _close(replay: Replay, livelocked: bool) -> None:
    """The schedule ends with jobs that will never finish."""
    for j in range(len(replay.jobs)):
        job = replay.jobs[j]
        if FUTURE < job.state < DONE:
            if job.state in (RUNNING, TERMINATING):
                stop_running(replay, j, 0)
            elif job.state == DEPENDENT:
                replay.first_eligible[j] = replay.clock.now
            leave(replay, j, LIVELOCKED if livelocked else DEADLOCKED if job.allocs != NONE else PENDING)
    log_waiting(replay)


@compiled
def _is_nearly_full(replay: Replay) -> bool:
    """An eighth is kept for one second's output. If even that is too little, the replay starts again."""
    journal, timers, cluster = replay.journal, replay.timers, replay.cluster
    return (
        8 * journal.filled.size > 7 * len(journal.events)
        or 8 * cluster.counts.allocs > 7 * len(cluster.allocs)
        or 8 * timers.filled.size > 7 * len(timers.heap)
    )


@entry_point
def run(arrays: Replay, may_plan: bool | None, may_preempt: bool | None) -> int:
    """Run until it has ENDED or pauses; a further call carries on."""
    replay = by_reference(arrays)
    clock, livelocked, last_walk = replay.clock, False, replay.clock.walk + WALKS_PER_CALL
    for _ in range(EVENTS_PER_CALL):
        if advance_meters(replay.cluster, clock.now):
            for shard in range(len(replay.shards)):
                add(replay.dirty_shards, shard)
        is_renewed = len(replay.budgets) > 0 and spend_budgets(replay)
        if is_renewed and not clock.running and replay.rules.timeout_s == NEVER:
            count_stall(replay)  # Gangs that hold each other up would spend one budget after another.
        decides = clock.now >= clock.takes_over
        if replay.rules.remembers_usage and decides:
            update_scores(replay.priority, replay.consumers, replay.sorter, clock.now)
        _fire_timers(replay)
        _apply_changes(replay)
        while clock.next_arrival <= clock.now:
            _arrive(replay, replay.arrivals[clock.arrived])
        if decides and _allocator_is_due(replay):
            clock.allocated_at = clock.now
            return NEEDS_ALLOCATOR
        if decides:
            _decide(replay, may_plan, may_preempt)
        log_waiting(replay)
        if clock.asked == 0 or (clock.present == 0 and clock.arrived == len(replay.arrivals)):
            return ENDED
        livelocked, time = _is_livelocked(replay), _next_event(replay)
        if time == NEVER and _drop_unaffordable(replay):
            continue
        if livelocked or time >= clock.horizon:
            _close(replay, livelocked)
            return ENDED
        clock.now = time
        if _is_nearly_full(replay):
            return NEEDS_ROOM
        if clock.walk > last_walk:
            break
    return PAUSED
