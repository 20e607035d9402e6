"""What eviction costs a victim, and how a claimant keeps the room that it is waiting for."""

from whywait_replay.cluster.limits import charge
from whywait_replay.cluster.nodes import reindex
from whywait_replay.cluster.placement import quota_alloc
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import set_linked
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.compiled.worklist import add
from whywait_replay.schedule import CANCELLED
from whywait_replay.scheduler.lifecycle import leave, leaves_at, stop_running, wait_again
from whywait_replay.scheduler.progress import saved_seconds
from whywait_replay.scheduler.queues import dequeue
from whywait_replay.scheduler.state import CANCEL, CLAIMING, HELD, TERMINATING, Replay
from whywait_replay.scheduler.wait_log import defer_log
from whywait_replay.scheduler.wakeups import set_timer


@compiled
def count_stall(replay: Replay) -> None:
    if replay.clock.stalls == 0:
        replay.clock.stalled_since = replay.clock.now
    replay.clock.stalls += 1


@compiled
def evict(replay: Replay, v: int) -> None:
    count_stall(replay)
    replay.outcomes[v].preemptions += 1
    job, rules, now = replay.jobs[v], replay.rules, replay.clock.now
    queue = replay.queues[job.kind]
    stop_running(replay, v, saved_seconds(rules, queue.grace_s, max(0, now - job.ready)))
    add(replay.dirty_shards, replay.cluster.kinds[job.kind].shard)
    if queue.preempt_mode == CANCEL:
        leave(replay, v, CANCELLED)
    elif rules.hold_s:
        job.state, job.since = HELD, now
        set_timer(replay, v, min(now + rules.hold_s, leaves_at(replay, v)))
    else:
        wait_again(replay, v, rules.requeue_s)


@compiled
def end_hold(replay: Replay, j: int) -> None:
    job, outcome, now = replay.jobs[j], replay.outcomes[j], replay.clock.now
    outcome.hold += now - job.since
    outcome.overhead += now - job.since
    job.eligible = now
    wait_again(replay, j, replay.rules.requeue_s)


@compiled
def give_notice(replay: Replay, v: int, claimant: int) -> None:
    victim = replay.jobs[v]
    victim.state, victim.claimant = TERMINATING, claimant
    if claimant != NONE:
        replay.jobs[claimant].awaited += 1
    set_timer(replay, v, min(victim.finish, replay.clock.now + replay.queues[victim.kind].grace_s))


@compiled
def keep_node(replay: Replay, j: int, n: int) -> None:
    """Keep others off a node until the claimant's victims have left."""
    node, job = replay.cluster.nodes[n], replay.jobs[j]
    if replay.node_plans[n].kept_for != j:
        replay.node_plans[n].kept_for, replay.node_plans[n].next_kept, job.kept_nodes = j, job.kept_nodes, n
        node.closed += 1
        reindex(replay.cluster, n)


@compiled
def begin_claim(replay: Replay, j: int, s: int) -> None:
    job, cluster = replay.jobs[j], replay.cluster
    kind = cluster.kinds[job.kind]
    dequeue(replay, j)
    job.state, job.timer, job.kept_quota = CLAIMING, NEVER, cluster.counts.allocs
    defer_log(replay, j)
    alloc = quota_alloc(cluster, cluster.shapes[s])
    alloc.job, alloc.account, alloc.counts_job = NONE, NONE if kind.admitted else kind.account, True
    alloc.start = replay.clock.now
    charge(cluster, alloc, 1)


@compiled
def victim_left(replay: Replay, v: int) -> None:
    j, replay.jobs[v].claimant = replay.jobs[v].claimant, NONE
    if j == NONE:
        return
    claimant = replay.jobs[j]
    claimant.awaited -= 1
    if claimant.awaited == 0:
        set_linked(replay.claims, replay.cluster.kinds[claimant.kind].shard, j, True)


@compiled
def end_claim(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    charge(replay.cluster, replay.cluster.allocs[job.kept_quota], -1)
    while job.kept_nodes != NONE:
        n, job.kept_nodes = job.kept_nodes, replay.node_plans[job.kept_nodes].next_kept
        replay.node_plans[n].kept_for = NONE
        replay.cluster.nodes[n].closed -= 1
        reindex(replay.cluster, n)
    replay.clock.epoch += 1
