"""A job's steps: it waits, is admitted, takes its nodes, runs, and stops."""

import math

from whywait_replay.cluster.devices import cut_instance
from whywait_replay.cluster.limits import charge
from whywait_replay.cluster.nodes import occupy
from whywait_replay.cluster.placement import new_piece
from whywait_replay.cluster.state import Kind, Piece
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.schedule import FINISHED, GIVES, TAKES, UNSCHEDULABLE, log
from whywait_replay.scheduler.agenda import note, set_timer, touch
from whywait_replay.scheduler.queues import enqueue
from whywait_replay.scheduler.shares import count_demand
from whywait_replay.scheduler.state import BACKING_OFF, DONE, QUEUED, RUNNING, Replay
from whywait_replay.scheduler.usage import count_holding


@compiled
def keep_pieces(replay: Replay, j: int, mark: int, account: int) -> None:
    """The pieces placed since `mark` are the job's."""
    job, cluster = replay.jobs[j], replay.cluster
    for p in range(mark, cluster.tally.pieces):
        piece = cluster.pieces[p]
        piece.job, piece.account, piece.counts_job = j, account, p == mark
        piece.start, piece.launch, piece.ready = replay.clock.now, NEVER, NEVER
        piece.next, job.pieces = job.pieces, p
        charge(cluster, piece, 1)
        log(replay.journal, replay.clock.now, TAKES, p, NONE)


@compiled
def release(replay: Replay, j: int) -> None:
    job, cluster = replay.jobs[j], replay.cluster
    while job.pieces != NONE:
        piece = cluster.pieces[job.pieces]
        occupy(cluster, piece, -1)
        charge(cluster, piece, -1)
        piece.end = replay.clock.now
        log(replay.journal, piece.end, GIVES, job.pieces, NONE)
        job.pieces = piece.next
    job.placed = 0
    note(replay, j)


@compiled
def leave(replay: Replay, j: int, status: int) -> None:
    release(replay, j)
    replay.jobs[j].state, replay.jobs[j].timer, replay.outcomes[j].status = DONE, NEVER, status
    replay.clock.present -= 1
    if replay.rules.computes_shares:
        count_demand(replay, j, -1)


@compiled
def _set_waiting_timer(replay: Replay, j: int) -> None:
    job, rules = replay.jobs[j], replay.rules
    kind = replay.cluster.kinds[job.kind]
    relaxes = max(job.relaxes, replay.clock.now + 1) if kind.relaxed != NONE else NEVER
    set_timer(replay, j, min(relaxes, job.since + rules.timeout_s if kind.admitted else NEVER))


@compiled
def join_queue(replay: Replay, j: int, k: int) -> None:
    job, kind = replay.jobs[j], replay.cluster.kinds[k]
    job.kind, job.state = k, QUEUED
    if kind.fits_until <= replay.clock.now:
        leave(replay, j, UNSCHEDULABLE)
    else:
        enqueue(replay, j)
        _set_waiting_timer(replay, j)
        note(replay, j)


@compiled
def wait_again(replay: Replay, j: int, delay: int) -> None:
    """Start over from admission, after `delay` out of the queue."""
    job = replay.jobs[j]
    job.kind, job.state, job.since = job.first_kind, BACKING_OFF, replay.clock.now
    if delay:
        set_timer(replay, j, replay.clock.now + delay)
    else:
        join_queue(replay, j, job.first_kind)
    touch(replay, replay.cluster.kinds[job.kind].lane)


@compiled
def quota_piece(replay: Replay, s: int) -> Piece:
    shape = replay.cluster.shapes[s]
    piece = new_piece(replay.cluster, NONE, shape.gpus, shape.cpus, shape.memory)
    piece.gpu_type = shape.gpu_type
    return piece


@compiled
def admitted_kind(kind: Kind, s: int) -> int:
    return kind.first_admitted + s - kind.first_shape


@compiled
def admit(replay: Replay, j: int, s: int) -> None:
    job = replay.jobs[j]
    kind = replay.cluster.kinds[job.kind]
    if kind.account != NONE:
        quota_piece(replay, s)
        keep_pieces(replay, j, replay.cluster.tally.pieces - 1, kind.account)
    job.since = replay.clock.now
    join_queue(replay, j, admitted_kind(kind, s))


@compiled
def _link_running(replay: Replay, lane: int, older: int, newer: int) -> None:
    if newer == NONE:
        replay.lanes[lane].newest = older
    else:
        replay.jobs[newer].left = older
    if older != NONE:
        replay.jobs[older].right = newer


@compiled
def _count_running(replay: Replay, j: int, sign: int) -> None:
    job = replay.jobs[j]
    lane = replay.cluster.kinds[job.kind].lane
    replay.clock.running += sign
    if sign > 0:
        _link_running(replay, lane, replay.lanes[lane].newest, j)
        _link_running(replay, lane, j, NONE)
    else:
        _link_running(replay, lane, job.left, job.right)
    if replay.rules.tracks_parties:
        count_holding(replay, replay.queues[job.kind].party, replay.cluster.shapes[job.shape], sign)


@compiled
def stop_running(replay: Replay, j: int, saved_s: int) -> None:
    """Of its time since it was ready, `saved_s` counts as work done; all else is overhead."""
    job, outcome = replay.jobs[j], replay.outcomes[j]
    outcome.run += saved_s
    outcome.overhead += replay.clock.now - job.since - saved_s
    job.work = max(0.0, job.work - saved_s * job.speed)
    if saved_s:
        replay.clock.stalls = 0
    _count_running(replay, j, -1)
    release(replay, j)


@compiled
def finish(replay: Replay, j: int) -> None:
    job, outcome = replay.jobs[j], replay.outcomes[j]
    stop_running(replay, j, job.finish - job.ready)
    leave(replay, j, FINISHED)
    outcome.end = replay.clock.now
    memory = replay.memories[job.owner]
    memory.before_last, memory.last = memory.last, outcome.run


@compiled
def launch(replay: Replay, j: int, s: int) -> None:
    """Its gang is complete. A job of no length is over at once."""
    job, outcome, cluster, now = replay.jobs[j], replay.outcomes[j], replay.cluster, replay.clock.now
    delay, p = replay.rules.restart_s if outcome.preemptions else 0, job.pieces
    recut = False
    while p != NONE:
        recut |= cluster.pieces[p].slots != 0 and cut_instance(cluster, cluster.pieces[p])
        p = cluster.pieces[p].next
    job.shape, job.state, job.since, job.ready = s, RUNNING, now, now + delay + recut * replay.rules.recut_s
    job.speed = 1 / cluster.shapes[s].slowdown
    job.finish = job.ready + math.ceil(job.work / job.speed - 1e-6)
    p = job.pieces
    while p != NONE:
        cluster.pieces[p].launch, cluster.pieces[p].ready = now, job.ready
        p = cluster.pieces[p].next
    outcome.start = min(outcome.start, now)
    _count_running(replay, j, 1)
    note(replay, j)
    if job.finish == now:
        finish(replay, j)
        replay.clock.epoch += 1
    else:
        set_timer(replay, j, job.finish)
