"""Reserving real nodes for a job that cannot start yet."""

from whywait_replay.cluster.masks import usable
from whywait_replay.cluster.nodes import free_gpus
from whywait_replay.cluster.state import ANY_DOMAIN, Node, Part, Shape
from whywait_replay.compiled.bits import WORD, lowest_bit
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.scheduler.attempt import within_limits
from whywait_replay.scheduler.plan import add_step, earliest_start
from whywait_replay.scheduler.state import Replay


@compiled
def _needs(shape: Shape, part: Part, node: Node) -> tuple[int, int, int]:
    if shape.exclusive:
        return max(part.gpus, node.gpus * GPU), max(part.cpus, node.cpus), max(part.memory, node.memory)
    return part.gpus, part.cpus, part.memory


@compiled
def _sort_nodes(replay: Replay, shape: Shape, part: Part, domain: int, start: int, length: int) -> None:
    """By when they are free. With no `length` the job drains them, and by how little they lack."""
    cluster = replay.cluster
    for word in range(cluster.nodesets[part.nodeset].first_word, cluster.nodesets[part.nodeset].last_word):
        nodes = usable(cluster, shape, part.nodeset, word)
        nodes &= -1 if domain == NONE else cluster.members[domain, word]
        while nodes:
            n = word * WORD + lowest_bit(nodes)
            nodes &= nodes - 1
            node = cluster.nodes[n]
            needs = _needs(shape, part, node)
            big_enough = node.gpus * GPU >= needs[0] and node.cpus >= needs[1] and node.memory >= needs[2]
            if big_enough and node.in_service and replay.node_plans[n].picked != replay.clock.pick_round:
                cost = (
                    earliest_start(replay, n, needs, start, length) if length else needs[0] - free_gpus(node)
                )
                if part.nodes > 1 or replay.sorter.filled.size == 0 or cost < replay.sorter.entries[1].since:
                    push(replay.sorter, 0.0, 0.0, cost, n, n)


@compiled
def _pick_nodes(replay: Replay, shape: Shape, domain: int, start: int, length: int) -> int:
    """Pick the best nodes for each part, and return the cost of the worst; NEVER if there are too few."""
    clock, worst = replay.clock, -NEVER
    clock.pick_round += 1
    clock.picks = 0
    for p in range(shape.first_part, shape.last_part):
        part = replay.cluster.parts[p]
        _sort_nodes(replay, shape, part, domain, start, length)
        if replay.sorter.filled.size < part.nodes:
            worst = NEVER
        for _ in range(min(part.nodes, replay.sorter.filled.size)):
            worst = max(worst, replay.sorter.entries[1].since)
            pick = replay.picks[clock.picks]
            pick.node, pick.part = pop(replay.sorter), p
            replay.node_plans[pick.node].picked = clock.pick_round
            clock.picks += 1
        replay.sorter.filled.size = 0
    return worst


@compiled
def _find_slot(replay: Replay, shape: Shape, domain: int, length: int) -> int:
    start = replay.clock.now
    while True:
        latest = _pick_nodes(replay, shape, domain, start, length)
        if latest in (start, NEVER) or length == 0 or replay.clock.picks == 1:
            return latest
        start = latest


@compiled
def _book(replay: Replay, shape: Shape, start: int, end: int) -> None:
    clock = replay.clock
    for i in range(clock.picks):
        n = replay.picks[i].node
        node = replay.cluster.nodes[n]
        gpus, cpus, memory = _needs(shape, replay.cluster.parts[replay.picks[i].part], node)
        if replay.rules.whole_nodes:
            gpus = (node.gpus + 1) * GPU  # more than it has, so that not even a job without GPUs fits
        add_step(replay, n, start, -gpus, -cpus, -memory)
        add_step(replay, n, end, gpus, cpus, memory)
        if replay.node_plans[n].reserved != clock.plan:
            replay.node_plans[n].reserved = clock.plan
            replay.reserved_nodes[clock.reserved_nodes] = n
            clock.reserved_nodes += 1


@compiled
def reserve(replay: Replay, j: int, drain: bool) -> None:
    """Book the job's earliest slot; or, to `drain`, the nodes nearest to free, from now until it starts."""
    job, cluster, rules, now = replay.jobs[j], replay.cluster, replay.rules, replay.clock.now
    kind, length = cluster.kinds[job.kind], 0 if drain else job.estimate
    if cluster.shapes[kind.first_shape].in_reservation:  # It waits for nodes that the rest cannot take.
        return
    cluster.search.ignores_reservations = not drain  # A slot is sought around them instead.
    best, best_shape, best_domain, tries = NEVER, NONE, NONE, 0
    for s in range(kind.first_shape, kind.last_shape):
        level = cluster.shapes[s].domain
        first, last = (
            (NONE, 0) if level == ANY_DOMAIN else (cluster.domains[level], cluster.domains[level + 1])
        )
        for domain in range(first, last if within_limits(replay, kind, s) else first):
            cost, tries = _find_slot(replay, cluster.shapes[s], domain, length), tries + 1
            if -NEVER < cost < best:
                best, best_shape, best_domain = cost, s, domain
    if best < NEVER and (drain or best - now <= rules.horizon_s):
        if tries > 1:
            _find_slot(replay, cluster.shapes[best_shape], best_domain, length)
        step = rules.resolution_s
        start, end = (now, NEVER) if drain else (best // step * step, -(-(best + length) // step) * step)
        _book(replay, cluster.shapes[best_shape], start, end)
    cluster.search.ignores_reservations = False
