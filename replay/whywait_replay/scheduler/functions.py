"""The scheduler's calls of a user's functions, and what those see of a job."""

import math

from whywait_replay.cluster.calls import ask, show_node
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE
from whywait_replay.compiled.worklist import add
from whywait_replay.plugins import JobView
from whywait_replay.scheduler.progress import LONGEST_RUN_S, remaining_work, run_seconds, saved_seconds
from whywait_replay.scheduler.state import RUNNING, Replay


@compiled
def _show(replay: Replay, j: int, view: JobView) -> None:
    job, columns = replay.jobs[j], replay.columns
    view.now, view.row, view.gpus, view.eligible_s = replay.clock.now, j, job.gpus / GPU, job.eligible
    view.priority, view.estimate_s = columns.priority[j], job.estimate
    view.time_limit_s = math.inf if columns.time_limit[j] == NONE else float(columns.time_limit[j])
    view.preemptions = replay.outcomes[j].preemptions
    view.tenant, view.user = columns.owner_tenants[job.owner], columns.owner_users[job.owner]
    view.running_s, view.unsaved_s = run_seconds(replay, job), 0
    view.attained_s = replay.outcomes[j].run + view.running_s
    view.true_duration_s, view.true_remaining_s = columns.duration[j], remaining_work(replay, job)
    if job.state == RUNNING:
        grace_s = replay.queues[job.kind].grace_s
        ran = max(0, replay.clock.now + grace_s - job.ready)
        view.unsaved_s = ran - saved_seconds(replay.rules, grace_s, ran)


@compiled
def _ask_about(replay: Replay, function: int, j: int) -> float:
    _show(replay, j, replay.job_view)
    return ask(replay.cluster, function, replay.job_view, replay.cluster.job_view)


@compiled
def users_key(replay: Replay, j: int) -> float:
    return _ask_about(replay, replay.cluster.calls.priority, j)


@compiled
def users_estimate(replay: Replay, j: int) -> None:
    """Below the job's time limit, it is a guess like any other."""
    job, seconds = replay.jobs[j], _ask_about(replay, replay.cluster.calls.estimate, j)
    estimate = math.ceil(min(max(seconds, 1.0), LONGEST_RUN_S))
    job.stated_limit, job.estimate = job.stated_limit and estimate >= job.estimate, estimate


@compiled
def users_victim_cost(replay: Replay, v: int, claimant: int) -> float:
    _show(replay, claimant, replay.cluster.job_view)
    return _ask_about(replay, replay.cluster.calls.victim, v)


@compiled
def show_to_placement(replay: Replay, j: int) -> None:
    """Before nodes are sought for a job by the policy's rule."""
    if replay.cluster.calls.placement:
        _show(replay, j, replay.cluster.job_view)


@compiled
def _state_changed(replay: Replay) -> None:
    """Any waiting job's key may depend on it, so every queue is gone through again."""
    for shard in range(len(replay.shards) if replay.rules.ages else 0):
        if replay.shard_queues.first[shard] != NONE:
            add(replay.dirty_shards, shard)


@compiled
def tell_of_start(replay: Replay, j: int) -> None:
    cluster, a = replay.cluster, replay.jobs[j].allocs
    _show(replay, j, cluster.job_view)
    while a != NONE:
        alloc = cluster.allocs[a]
        if alloc.node != NONE:
            show_node(cluster, alloc.node, alloc.gpus, alloc.cpus, alloc.memory)
            ask(cluster, cluster.calls.on_start, cluster.node_view, cluster.job_view)
        a = alloc.next
    _state_changed(replay)


@compiled
def tell_of_end(replay: Replay, j: int) -> None:
    _ask_about(replay, replay.cluster.calls.on_end, j)
    _state_changed(replay)
