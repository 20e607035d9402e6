"""What eviction costs a victim, and how a claimant keeps the room that it is waiting for."""

from whywait_replay.cluster.limits import charge
from whywait_replay.cluster.nodes import reindex
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.scheduler.agenda import note, set_timer
from whywait_replay.scheduler.lifecycle import quota_piece, stop_running, wait_again
from whywait_replay.scheduler.queues import dequeue
from whywait_replay.scheduler.state import CLAIMING, LEAVING, Replay, Rules


@compiled
def saved_seconds(rules: Rules, ran: int) -> int:
    """How much of a run survives: up to its last periodic checkpoint, or one taken in its grace period."""
    periodic = ran // rules.checkpoint_every_s * rules.checkpoint_every_s if rules.checkpoint_every_s else 0
    return max(periodic, ran - rules.checkpoint_takes_s if rules.grace_s >= rules.checkpoint_takes_s else 0)


@compiled
def count_stall(replay: Replay) -> None:
    if replay.clock.stalls == 0:
        replay.clock.stalled_since = replay.clock.now
    replay.clock.stalls += 1


@compiled
def evict(replay: Replay, v: int) -> None:
    count_stall(replay)
    replay.outcomes[v].preemptions += 1
    stop_running(replay, v, saved_seconds(replay.rules, max(0, replay.clock.now - replay.jobs[v].ready)))
    wait_again(replay, v, replay.rules.requeue_s)


@compiled
def give_notice(replay: Replay, v: int, claimant: int) -> None:
    victim = replay.jobs[v]
    victim.state, victim.claimant = LEAVING, claimant
    replay.jobs[claimant].awaited += 1
    set_timer(replay, v, min(victim.finish, replay.clock.now + replay.rules.grace_s))


@compiled
def fence(replay: Replay, j: int, n: int) -> None:
    """Keep others off a node until the claimant's victims have left."""
    node, job = replay.cluster.nodes[n], replay.jobs[j]
    if replay.holds[n].fenced_for != j:
        replay.holds[n].fenced_for, replay.holds[n].next_fenced, job.fenced = j, job.fenced, n
        node.closed += 1
        reindex(replay.cluster, n)


@compiled
def begin_claim(replay: Replay, j: int, s: int) -> None:
    job, cluster = replay.jobs[j], replay.cluster
    kind = cluster.kinds[job.kind]
    dequeue(replay, j)
    job.state, job.timer, job.promise = CLAIMING, NEVER, cluster.tally.pieces
    note(replay, j)
    promise = quota_piece(replay, s)
    promise.job, promise.account, promise.counts_job = NONE, NONE if kind.admitted else kind.account, True
    charge(cluster, promise, 1)


@compiled
def victim_left(replay: Replay, v: int) -> None:
    j, replay.jobs[v].claimant = replay.jobs[v].claimant, NONE
    claimant = replay.jobs[j]
    claimant.awaited -= 1
    if claimant.awaited == 0:
        lane = replay.lanes[replay.cluster.kinds[claimant.kind].lane]
        claimant.up, lane.claims = lane.claims, j


@compiled
def end_claim(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    charge(replay.cluster, replay.cluster.pieces[job.promise], -1)
    while job.fenced != NONE:
        n, job.fenced = job.fenced, replay.holds[job.fenced].next_fenced
        replay.holds[n].fenced_for = NONE
        replay.cluster.nodes[n].closed -= 1
        reindex(replay.cluster, n)
    replay.clock.epoch += 1
