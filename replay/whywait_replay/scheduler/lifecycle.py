"""A job's steps: it waits, is admitted, takes its nodes, runs, and stops."""

import math

from whywait_replay.cluster.devices import cut_instance
from whywait_replay.cluster.limits import admitted_kind, charge
from whywait_replay.cluster.nodes import occupy
from whywait_replay.cluster.placement import quota_alloc
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import set_linked
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.compiled.worklist import add
from whywait_replay.priority.usage import count_holding
from whywait_replay.schedule import ALLOCATES, CANCELLED, FINISHED, RELEASES, UNSCHEDULABLE, log
from whywait_replay.scheduler.dependents import pass_place_on, tell_successors
from whywait_replay.scheduler.functions import tell_of_end, tell_of_start
from whywait_replay.scheduler.keys import key_now, next_demotion, next_promotion, remember
from whywait_replay.scheduler.progress import LONGEST_RUN_S
from whywait_replay.scheduler.queues import enqueue
from whywait_replay.scheduler.shares import count_demand
from whywait_replay.scheduler.speed import modelled_speed
from whywait_replay.scheduler.state import (
    AS_ASKED,
    BACKING_OFF,
    DEPENDENT,
    DONE,
    GROWN,
    PACKED,
    QUEUED,
    RUNNING,
    Job,
    Replay,
)
from whywait_replay.scheduler.wait_log import defer_log
from whywait_replay.scheduler.wakeups import set_timer


@compiled
def keep_allocs(replay: Replay, j: int, mark: int, account: int) -> None:
    """The allocations placed since `mark` are the job's."""
    job, cluster = replay.jobs[j], replay.cluster
    for a in range(mark, cluster.counts.allocs):
        alloc = cluster.allocs[a]
        alloc.job, alloc.account, alloc.counts_job = j, account, a == mark
        alloc.start, alloc.launch, alloc.ready = replay.clock.now, NEVER, NEVER
        alloc.next, job.allocs = job.allocs, a
        charge(cluster, alloc, 1)
        log(replay.journal, replay.clock.now, ALLOCATES, a, NONE)


@compiled
def release(replay: Replay, j: int) -> None:
    job, cluster = replay.jobs[j], replay.cluster
    while job.allocs != NONE:
        alloc = cluster.allocs[job.allocs]
        occupy(cluster, alloc, -1)
        charge(cluster, alloc, -1)
        alloc.end = replay.clock.now
        log(replay.journal, alloc.end, RELEASES, job.allocs, NONE)
        job.allocs = alloc.next
    job.placed = 0
    replay.clock.freed += 1
    defer_log(replay, j)


@compiled
def _answer(replay: Replay, job: Job) -> None:
    if job.is_asked:
        job.is_asked, replay.clock.asked = False, replay.clock.asked - 1


@compiled
def _mark_done(replay: Replay, j: int, status: int) -> None:
    _answer(replay, replay.jobs[j])
    if replay.rules.computes_shares and replay.jobs[j].state != DEPENDENT:
        count_demand(replay, j, -1)
    replay.jobs[j].state, replay.jobs[j].timer, replay.outcomes[j].status = DONE, NEVER, status
    replay.clock.present -= 1
    if len(replay.dependents.unmet):
        for has_ended in range(int(replay.outcomes[j].start < NEVER), 2):
            tell_successors(replay, j, has_ended)
        pass_place_on(replay, j)


@compiled
def leaves_at(replay: Replay, j: int) -> int:
    return replay.leaves[j] if len(replay.leaves) else NEVER


@compiled
def leave(replay: Replay, j: int, status: int) -> None:
    release(replay, j)
    _mark_done(replay, j, status)


@compiled
def _set_waiting_timer(replay: Replay, j: int) -> None:
    job, rules = replay.jobs[j], replay.rules
    kind = replay.cluster.kinds[job.kind]
    relaxes = max(job.relaxes, replay.clock.now + 1) if kind.relaxed != NONE else NEVER
    times_out = job.since + rules.timeout_s if kind.admitted else NEVER
    set_timer(replay, j, min(relaxes, times_out, next_promotion(replay, job), leaves_at(replay, j)))


@compiled
def join_queue(replay: Replay, j: int, k: int) -> None:
    job, kind = replay.jobs[j], replay.cluster.kinds[k]
    job.kind, job.state = k, QUEUED
    if leaves_at(replay, j) <= replay.clock.now:
        leave(replay, j, CANCELLED)
    elif kind.fits_until <= replay.clock.now:
        leave(replay, j, UNSCHEDULABLE)
    else:
        if replay.rules.rekeys:
            job.key = key_now(replay, j)
        enqueue(replay, j)
        _set_waiting_timer(replay, j)
        defer_log(replay, j)


@compiled
def wait_again(replay: Replay, j: int, delay: int) -> None:
    """Start over from admission, after `delay` out of the queue."""
    job = replay.jobs[j]
    job.kind, job.state, job.since = job.first_kind, BACKING_OFF, replay.clock.now
    if delay:
        set_timer(replay, j, min(replay.clock.now + delay, max(replay.clock.now, leaves_at(replay, j))))
    else:
        join_queue(replay, j, job.first_kind)
    defer_log(replay, j)
    add(replay.dirty_shards, replay.cluster.kinds[job.kind].shard)


@compiled
def admit(replay: Replay, j: int, s: int) -> None:
    job = replay.jobs[j]
    kind = replay.cluster.kinds[job.kind]
    if kind.account != NONE:
        quota_alloc(replay.cluster, replay.cluster.shapes[s])
        keep_allocs(replay, j, replay.cluster.counts.allocs - 1, kind.account)
    job.since = replay.clock.now
    join_queue(replay, j, admitted_kind(kind, s))


@compiled
def save_progress(replay: Replay, j: int) -> None:
    """Count the run so far as done, before its speed changes."""
    job = replay.jobs[j]
    if replay.clock.now > job.ready:
        _record_run(replay, j, replay.clock.now - job.ready)
        job.since, job.ready = replay.clock.now, replay.clock.now


@compiled
def _record_run(replay: Replay, j: int, saved_s: int) -> None:
    job, outcome, gpus, a = replay.jobs[j], replay.outcomes[j], 0.0, replay.jobs[j].allocs
    while a != NONE:
        gpus += replay.cluster.allocs[a].gpus / GPU if replay.cluster.allocs[a].node != NONE else 0.0
        a = replay.cluster.allocs[a].next
    lost_s, done = replay.clock.now - job.since - saved_s, min(job.work, saved_s * job.speed)
    outcome.run += saved_s
    outcome.overhead += lost_s
    outcome.gpu_seconds += gpus * saved_s
    outcome.lost_gpu_seconds += gpus * lost_s
    outcome.work += done
    job.work -= done
    job.served += max(0, replay.clock.now - job.ready)
    if saved_s:
        replay.clock.stalls = 0


@compiled
def _count_running(replay: Replay, j: int, sign: int) -> None:
    job, rules = replay.jobs[j], replay.rules
    kind = replay.cluster.kinds[job.kind]
    replay.clock.running += sign
    if rules.lists_running:
        set_linked(replay.shard_running, kind.shard, j, sign > 0)
    if rules.preempts:
        set_linked(replay.tenant_running, kind.tenant_line, j, sign > 0)
        replay.settled[kind.tenant_line].as_of = -NEVER
        replay.settled[len(replay.lines) + kind.shard].as_of = -NEVER
    if rules.resizes:
        replay.clock.packed += sign * (job.sizing == PACKED)
        replay.clock.grown += sign * (job.sizing == GROWN)
        if job.sizing == AS_ASKED and job.gpus == GPU:
            set_linked(replay.packable, kind.shard, j, sign > 0)
    if rules.tracks_consumers and not rules.allocates:
        queue, shape = replay.queues[job.kind], replay.cluster.shapes[job.shape]
        count_holding(
            replay.priority,
            replay.consumers,
            queue.consumer,
            shape,
            queue.billing_rate,
            sign,
            replay.clock.now,
        )


@compiled
def stop_running(replay: Replay, j: int, saved_s: int) -> None:
    """Of its time since it was ready, `saved_s` counts as work done; all else is overhead."""
    _record_run(replay, j, saved_s)
    _count_running(replay, j, -1)
    replay.jobs[j].sizing = AS_ASKED
    release(replay, j)


@compiled
def run_at(replay: Replay, j: int, speed: float) -> None:
    job = replay.jobs[j]
    seconds = math.ceil(min(job.work / speed, LONGEST_RUN_S) - 1e-6)
    job.speed, job.finish = speed, max(job.ready + seconds, replay.clock.now + (job.work > 0))
    job.finish = min(job.finish, leaves_at(replay, j))
    set_timer(
        replay, j, min(job.finish, next_demotion(replay, job)) if len(replay.thresholds) else job.finish
    )


@compiled
def finish(replay: Replay, j: int) -> None:
    job, outcome = replay.jobs[j], replay.outcomes[j]
    stop_running(replay, j, max(0, job.finish - job.ready))
    _mark_done(replay, j, CANCELLED if job.finish == leaves_at(replay, j) else FINISHED)
    outcome.end = replay.clock.now
    if replay.rules.predicts:
        remember(replay, j, outcome.run)
    if replay.cluster.calls.on_end:
        tell_of_end(replay, j)


@compiled
def launch(replay: Replay, j: int, s: int) -> None:
    """Its gang is complete. A job of no length is over at once."""
    job, outcome, cluster, now = replay.jobs[j], replay.outcomes[j], replay.cluster, replay.clock.now
    delay, a = replay.rules.restart_s if outcome.start < NEVER else 0, job.allocs
    recut = False
    while len(cluster.devices) and a != NONE:
        recut |= cluster.allocs[a].slots != 0 and cut_instance(cluster, cluster.allocs[a])
        a = cluster.allocs[a].next
    job.shape, job.state, job.since, job.ready = s, RUNNING, now, now + delay + recut * replay.rules.recut_s
    run_at(
        replay,
        j,
        (modelled_speed(replay, j) if replay.rules.models_speed else 1.0) / cluster.shapes[s].slowdown,
    )
    a = job.allocs
    while a != NONE:
        cluster.allocs[a].launch, cluster.allocs[a].ready = now, job.ready
        a = cluster.allocs[a].next
    if outcome.start == NEVER and len(replay.dependents.unmet):
        tell_successors(replay, j, 0)
    outcome.start = min(outcome.start, now)
    _answer(replay, job)
    _count_running(replay, j, 1)
    defer_log(replay, j)
    if cluster.calls.on_start:
        tell_of_start(replay, j)
    if job.finish == now:
        finish(replay, j)
        replay.clock.epoch += 1
