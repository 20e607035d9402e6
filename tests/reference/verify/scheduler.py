"""The scheduler's queues, lists, timers and totals, given each job's state. It holds between seconds."""

from pytest import approx

from tests.reference.verify import cluster as cluster_checks
from tests.reference.verify.common import chain, is_empty, members, read_journal, same, same_lists
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.scheduler.queues import heap_priority
from whywait_replay.scheduler.state import (
    AS_ASKED,
    CLAIMING,
    DEPENDENT,
    DONE,
    FUTURE,
    GROWN,
    PACKED,
    QUEUED,
    RUNNING,
    TERMINATING,
)


def _in_state(replay, *states):
    return [j for j, state in enumerate(replay.jobs["state"].tolist()) if state in states]


def _kind(replay, j):
    return replay.cluster.kinds[replay.jobs[j].kind]


def _place_in_line(replay, j):
    job = replay.jobs[j]
    rank = (job.key, job.tier) if replay.rules.tiers_second else (job.tier, job.key)
    return *rank, job.eligible, job.placed, j


def _subtree(replay, j, parent):
    """Its jobs, from left to right."""
    if j == NONE:
        return []
    job = replay.jobs[j]
    same(f"job {j}'s parent in its queue", job.up, parent)
    same(f"job {j} outranks its parent", parent != NONE and heap_priority(j) > heap_priority(parent), False)
    jobs = [*_subtree(replay, job.left, j), j, *_subtree(replay, job.right, j)]
    if replay.rules.plans:
        same(f"the least estimate under job {j}", job.shortest, replay.jobs["estimate"][jobs].min())
    return jobs


def _queues(replay):
    in_line, queues = (
        sorted(_in_state(replay, QUEUED), key=lambda j: _place_in_line(replay, j)),
        replay.queues,
    )
    used = {j: queues[replay.jobs[j].kind].used for j in in_line}
    for q, queue in enumerate(queues):
        own = [j for j in in_line if used[j] == q]
        same(f"queue {q}", _subtree(replay, queue.root, NONE), own)
        same(f"queue {q}'s ends", (queue.first, queue.last), (own[0], own[-1]) if own else (NONE, NONE))
        same(f"queue {q}'s jobs that hold nodes", queue.holders, sum(replay.jobs[j].placed > 0 for j in own))
    same_lists("each shard's queues", replay.shard_queues, [(_kind(replay, j).shard, used[j]) for j in used])
    for shard in range(len(replay.shards)) if replay.rules.keeps_order else ():
        firsts = [queues[q].first for q in members(replay.shard_queues, shard)]
        same(f"the order of shard {shard}'s queues", firsts, [j for j in in_line if j in firsts])


def _running(replay):
    rules, running = replay.rules, _in_state(replay, RUNNING, TERMINATING)
    same("running jobs", replay.clock.running, len(running))
    sizings = [replay.jobs[j].sizing for j in running]
    same(
        "resized jobs",
        (replay.clock.packed, replay.clock.grown),
        (sizings.count(PACKED), sizings.count(GROWN)),
    )
    alone = [j for j in running if (replay.jobs[j].sizing, replay.jobs[j].gpus) == (AS_ASKED, GPU)]
    same_lists(
        "packable jobs", replay.packable, [(_kind(replay, j).shard, j) for j in alone if rules.resizes]
    )
    by_shard = [(_kind(replay, j).shard, j) for j in running if rules.lists_running]
    by_tenant = [(_kind(replay, j).tenant_line, j) for j in running if rules.preempts]
    same_lists("each shard's running jobs", replay.shard_running, by_shard)
    same_lists("each tenant's running jobs", replay.tenant_running, by_tenant)


def _settled(replay):
    now, least_s, running = (
        replay.clock.now,
        max(1, replay.rules.min_run_s),
        _in_state(replay, RUNNING, TERMINATING),
    )
    for row in (replay.settled["as_of"] == now).nonzero()[0].tolist():
        own = [
            j
            for j in running
            if row in (_kind(replay, j).tenant_line, len(replay.lines) + _kind(replay, j).shard)
        ]
        times, settled = [replay.jobs[j].since + least_s for j in own], replay.settled[row]
        counted = sum(time <= now for time in times), min([NEVER, *(time for time in times if time > now)])
        same("jobs that have run for long enough", (settled.jobs, settled.next_at), counted)


def _consumers(replay):
    consumers, running = replay.consumers, [replay.jobs[j] for j in _in_state(replay, RUNNING, TERMINATING)]
    above = [chain(replay.queues[job.kind].consumer, consumers["parent"]) for job in running]
    for c, consumer in enumerate(consumers):
        own = [job for job, up in zip(running, above, strict=True) if c in up]
        shapes = [replay.cluster.shapes[job.shape] for job in own]
        for amount in ("gpus", "cpus", "memory"):
            held = sum(getattr(shape, amount) for shape in shapes)
            same(f"consumer {c}'s {amount}", getattr(consumer, amount), held)
        rate = sum(replay.queues[job.kind].billing_rate for job in own)
        same(f"consumer {c}'s billing rate", consumer.rate, approx(rate, abs=1e-9))


def _demand(replay, present):
    cluster, wanted = replay.cluster, [0] * len(replay.shares)
    for k in replay.jobs["first_kind"][present].tolist():
        for at in chain(replay.queues[k].tenant_limit, cluster.limits["parent"]):
            wanted[at] += cluster.shapes[cluster.kinds[k].first_shape].gpus
    same("the GPUs that tenants want", replay.shares["wanted"].tolist(), wanted)


def _timers(replay):
    heap = replay.timers.heap[1 : replay.timers.filled.size + 1]
    times, timers = heap["time"].tolist(), heap[["time", "item"]].tolist()
    same("timers before their parents", [t for i, t in enumerate(times) if i and t < times[(i - 1) // 2]], [])
    due = [(time, j) for j, time in enumerate(replay.jobs["timer"].tolist()) if time < NEVER]
    due += [(shard.wake, -1 - s) for s, shard in enumerate(replay.shards) if shard.wake > replay.clock.now]
    same("timers missing from the heap", [timer for timer in due if timer not in timers], [])
    untimed = [
        j for j in _in_state(replay, RUNNING, TERMINATING) if replay.jobs[j].timer > replay.jobs[j].finish
    ]
    same("jobs that would run past their finish", untimed, [])


def _claims(replay):
    jobs, claimants = replay.jobs, _in_state(replay, CLAIMING)
    awaiting = [jobs[v].claimant for v in _in_state(replay, TERMINATING)]
    same("victims awaited", jobs["awaited"].tolist(), [awaiting.count(j) for j in range(len(jobs))])
    ready = [(_kind(replay, j).shard, j) for j in claimants if j not in awaiting]
    same_lists("claimants whose victims have left", replay.claims, ready)


def _blockers(replay):
    listed = [line for shard in replay.shards for line in chain(shard.lines, replay.lines["next"])]
    same("lines with a blocker", sorted(listed), (replay.lines["job"] != NONE).nonzero()[0].tolist())


def _cluster(replay, logged):
    cluster, claimants = replay.cluster, [replay.jobs[j] for j in _in_state(replay, CLAIMING)]
    held = [a for job in replay.jobs for a in chain(job.allocs, cluster.allocs["next"])]
    same("allocations in the journal", logged, sorted(held))
    allocs = [cluster.allocs[a] for a in (*held, *(job.kept_quota for job in claimants))]
    claimed = [n for job in claimants for n in chain(job.kept_nodes, replay.node_plans["next_kept"])]
    cluster_checks.verify(cluster, allocs, claimed)
    serving = cluster.nodes[cluster.nodes["in_service"]]
    capacity = serving["gpus"].sum() * GPU, serving["cpus"].sum(), serving["memory"].sum()
    same("the cluster's capacity", (replay.clock.gpus, replay.clock.cpus, replay.clock.memory), capacity)


def verify(replay):
    held, waiting = read_journal(replay.journal.events[: replay.journal.filled.size])
    present = _in_state(replay, *range(FUTURE + 1, DONE))
    kinds = {j: replay.jobs[j].kind for j in _in_state(replay, *range(FUTURE + 1, RUNNING))}
    same("waiting jobs in the journal", {j: kind for j, (_, kind) in waiting.items()}, kinds)
    same("present jobs", replay.clock.present, len(present))
    is_empty("jobs to log", replay.to_log)
    if replay.clock.now >= replay.clock.takes_over:
        is_empty("shards to walk", replay.dirty_shards)
    _cluster(replay, held)
    for check in (_queues, _running, _settled, _timers, _claims, _blockers):
        check(replay)
    if replay.rules.tracks_consumers and not replay.rules.allocates:
        _consumers(replay)
    if replay.rules.computes_shares:
        _demand(replay, [j for j in present if replay.jobs[j].state != DEPENDENT])
