"""The plan: what each node is expected to have free, from now on, given running jobs and reservations."""

from whywait_replay.cluster.nodes import free_gpus, reindex
from whywait_replay.compiled.bits import lowest_bit
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE, OutOfRoomError
from whywait_replay.scheduler.state import TERMINATING, Job, Replay
from whywait_replay.scheduler.victims import is_evictable, outranks


@compiled
def first_step(replay: Replay, n: int) -> int:
    plan = replay.node_plans[n]
    return plan.steps if plan.planned == replay.plan.number else NONE


@compiled
def add_step(replay: Replay, n: int, time: int, gpus: int, cpus: int, memory: int) -> None:
    steps, node, plan = replay.steps, replay.node_plans[n], replay.plan
    plan.edits += 1
    node.steps, node.planned = first_step(replay, n), plan.number
    while node.gap_rows:
        replay.listed_gaps[replay.cluster.nodes[n].word, lowest_bit(node.gap_rows)] &= ~replay.cluster.nodes[
            n
        ].bit
        node.gap_rows &= node.gap_rows - 1
    before, at = NONE, node.steps
    while at != NONE and steps[at].time < time:
        before, at = at, steps[at].next
    if at == NONE or steps[at].time > time:
        if plan.steps == len(steps):
            raise OutOfRoomError
        new = steps[plan.steps]
        new.time, new.gpus, new.cpus, new.memory, new.next, at = time, 0, 0, 0, at, plan.steps
        plan.steps += 1
    step = steps[at]
    step.gpus, step.cpus, step.memory = step.gpus + gpus, step.cpus + cpus, step.memory + memory
    # Like reservations that follow one another leave no step between them. A closed node opens at its first.
    if not (step.gpus or step.cpus or step.memory or replay.cluster.nodes[n].closed):
        at = step.next
    if before == NONE:
        node.steps = at
    else:
        steps[before].next = at


@compiled
def ease(replay: Replay) -> None:
    """Forget what was known of gaps and of earliest starts."""
    replay.plan.edits += 1
    replay.plan.eased, replay.plan.bounds = replay.plan.edits, 0


@compiled
def expected_end(job: Job, now: int) -> int:
    """A job past its time limit is expected to end at once; one past a guess, to take twice as long."""
    if job.state == TERMINATING:
        return job.timer
    estimate = job.estimate
    while not job.stated_limit and job.ready + estimate <= now:
        estimate *= 2
    return max(job.ready + estimate, now + 1)


@compiled
def plan_end(replay: Replay, j: int) -> None:
    end, a = expected_end(replay.jobs[j], replay.clock.now), replay.jobs[j].allocs
    while a != NONE:
        alloc = replay.cluster.allocs[a]
        if alloc.node != NONE:
            add_step(replay, alloc.node, end, alloc.gpus, alloc.cpus, alloc.memory)
        a = alloc.next


@compiled
def begin_plan(replay: Replay, shard: int) -> None:
    plan = replay.plan
    if plan.is_begun:
        return
    plan.number, plan.is_begun, plan.steps, plan.planned_for = plan.number + 1, True, 0, NONE
    ease(replay)
    j = replay.shard_running.first[shard]
    while j != NONE:
        # On a node with many jobs, adding the latest end first keeps each insertion short.
        if replay.cluster.nodesets[replay.cluster.kinds[replay.jobs[j].kind].nodeset].largest > 16 * GPU:
            push(replay.sorter, -float(expected_end(replay.jobs[j], replay.clock.now)), 0.0, 0, j, j)
        else:
            plan_end(replay, j)
        j = replay.shard_running.links[j].after
    while replay.sorter.filled.size:
        plan_end(replay, pop(replay.sorter))


@compiled
def _leave_out(replay: Replay, v: int, sign: int) -> None:
    victim, now = replay.jobs[v], replay.clock.now
    end, a, victim.left_out_of = expected_end(victim, now), victim.allocs, replay.plan.number * (sign > 0)
    while a != NONE:
        alloc = replay.cluster.allocs[a]
        for time, way in ((now, sign), (end, -sign)):
            if alloc.node != NONE:
                add_step(replay, alloc.node, time, way * alloc.gpus, way * alloc.cpus, way * alloc.memory)
        a = alloc.next
    ease(replay)


@compiled
def leave_out_victims(replay: Replay, j: int, shard: int) -> None:
    """Slurm plans a job as if all those that it may evict were gone."""
    job, last, replay.plan.planned_for = replay.jobs[j], replay.plan.planned_for, j
    if last != NONE and not replay.rules.within_tenant:
        other = replay.jobs[last]
        if job.tier == other.tier and replay.queues[job.kind].qos == replay.queues[other.kind].qos:
            return
    v = replay.shard_running.first[shard]
    while v != NONE:
        is_gone = is_evictable(replay, v) and outranks(replay, j, v)
        if is_gone != (replay.jobs[v].left_out_of == replay.plan.number):
            _leave_out(replay, v, 1 if is_gone else -1)
        v = replay.shard_running.links[v].after


@compiled
def _earliest_room(replay: Replay, n: int, needs: tuple[int, int, int], not_before: int, length: int) -> int:
    """When a node first has these GPUs, CPUs and memory free for `length` on end, or NEVER."""
    node, at = replay.cluster.nodes[n], first_step(replay, n)
    gpus, cpus, memory = free_gpus(node) - needs[0], node.free_cpus - needs[1], node.free_memory - needs[2]
    start = not_before if min(gpus, cpus, memory) >= 0 and not node.closed else NEVER
    while at != NONE and replay.steps[at].time < start + length:
        step = replay.steps[at]
        gpus, cpus, memory = gpus + step.gpus, cpus + step.cpus, memory + step.memory
        start = min(start, max(step.time, not_before)) if min(gpus, cpus, memory) >= 0 else NEVER
        at = step.next
    return start


@compiled
def earliest_start(replay: Replay, n: int, needs: tuple[int, int, int], not_before: int, length: int) -> int:
    """The same, keeping clear of the site's reservations."""
    plan, start = replay.node_plans[n], _earliest_room(replay, n, needs, not_before, length)
    while (
        plan.first_closure < plan.last_closure and replay.closures[plan.first_closure].end <= replay.clock.now
    ):
        plan.first_closure += 1
    for i in range(plan.first_closure, plan.last_closure):
        closure = replay.closures[i]
        if closure.start >= start + length:
            break
        if closure.end > start and closure.known <= replay.clock.now:
            start = NEVER if closure.end == NEVER else _earliest_room(replay, n, needs, closure.end, length)
    return start


@compiled
def needed_before(replay: Replay, n: int, until: int) -> tuple[int, int, int]:
    """How many of a node's free whole GPUs, CPUs and memory its reservations need before `until`."""
    plan, gpus, cpus, memory = replay.node_plans[n], 0, 0, 0
    if replay.plan.reserved_nodes == 0 or plan.reserved != replay.plan.number or plan.booked_from >= until:
        return 0, 0, 0
    at, most_gpus, most_cpus, most_memory = plan.steps, 0, 0, 0
    while at != NONE and replay.steps[at].time < until:
        step = replay.steps[at]
        gpus, cpus, memory, at = gpus - step.gpus, cpus - step.cpus, memory - step.memory, step.next
        most_gpus, most_cpus, most_memory = (
            max(most_gpus, gpus),
            max(most_cpus, cpus),
            max(most_memory, memory),
        )
    return -(-most_gpus // GPU), most_cpus, most_memory


@compiled
def withhold(replay: Replay, until: int) -> None:
    """Hide from placement what reservations need before `until`."""
    for i in range(replay.plan.reserved_nodes):
        n = replay.reserved_nodes[i]
        plan = replay.node_plans[n]
        plan.whole, plan.cpus, plan.memory = needed_before(replay, n, until)
        plan.closed = plan.whole > replay.cluster.nodes[n].whole
        _shift(replay, n, 1)
    replay.clock.epoch += 1


@compiled
def _shift(replay: Replay, n: int, sign: int) -> None:
    node, plan = replay.cluster.nodes[n], replay.node_plans[n]
    if plan.whole or plan.cpus or plan.memory:
        node.whole -= sign * plan.whole
        node.free_cpus -= sign * plan.cpus
        node.free_memory -= sign * plan.memory
        node.closed += sign * plan.closed
        reindex(replay.cluster, n)


@compiled
def give_back(replay: Replay) -> None:
    for i in range(replay.plan.reserved_nodes):
        _shift(replay, replay.reserved_nodes[i], -1)
    replay.clock.epoch += 1
