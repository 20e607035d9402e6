"""The plan: what each node is expected to have free, from now on, given running jobs and reservations."""

from whywait_replay.cluster.nodes import free_gpus, reindex
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE, OutOfRoomError
from whywait_replay.scheduler.state import TERMINATING, Job, Replay


@compiled
def first_step(replay: Replay, n: int) -> int:
    plan = replay.node_plans[n]
    return plan.steps if plan.planned == replay.clock.plan else NONE


@compiled
def add_step(replay: Replay, n: int, time: int, gpus: int, cpus: int, memory: int) -> None:
    steps, plan, clock = replay.steps, replay.node_plans[n], replay.clock
    plan.steps, plan.planned = first_step(replay, n), clock.plan
    before, at = NONE, plan.steps
    while at != NONE and steps[at].time < time:
        before, at = at, steps[at].next
    if at == NONE or steps[at].time > time:
        if clock.steps == len(steps):
            raise OutOfRoomError
        new = steps[clock.steps]
        new.time, new.gpus, new.cpus, new.memory, new.next, at = time, 0, 0, 0, at, clock.steps
        clock.steps += 1
        if before == NONE:
            plan.steps = at
        else:
            steps[before].next = at
    steps[at].gpus += gpus
    steps[at].cpus += cpus
    steps[at].memory += memory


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
    replay.clock.plan += 1
    replay.clock.steps = 0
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
def earliest_start(replay: Replay, n: int, needs: tuple[int, int, int], not_before: int, length: int) -> int:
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
def withhold(replay: Replay, until: int) -> None:
    """Hide from placement what reservations need before `until`."""
    for i in range(replay.clock.reserved_nodes):
        n = replay.reserved_nodes[i]
        node, plan, at = replay.cluster.nodes[n], replay.node_plans[n], first_step(replay, n)
        gpus, cpus, memory, short_gpus = 0, 0, 0, 0
        plan.cpus, plan.memory = 0, 0
        while at != NONE and replay.steps[at].time < until:
            step = replay.steps[at]
            gpus, cpus, memory, at = gpus - step.gpus, cpus - step.cpus, memory - step.memory, step.next
            short_gpus = max(short_gpus, gpus)
            plan.cpus, plan.memory = max(plan.cpus, cpus), max(plan.memory, memory)
        plan.whole = -(-short_gpus // GPU)
        plan.closed = plan.whole > node.whole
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
    for i in range(replay.clock.reserved_nodes):
        _shift(replay, replay.reserved_nodes[i], -1)
    replay.clock.epoch += 1
