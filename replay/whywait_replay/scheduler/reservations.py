"""Reserving real nodes for jobs that cannot start yet.

Most reservations lie too far ahead to stop any job from starting now. So they are only noted, and are worked
out, in their order, once one of them could take a node that the job being tried has room on.
"""

from whywait_replay.cluster.masks import may_use, usable
from whywait_replay.cluster.state import ANY_DOMAIN, TOP_LEVEL, Shape
from whywait_replay.compiled.bits import WORD, lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE, PLENTY, OutOfRoomError
from whywait_replay.scheduler.attempt import within_limits
from whywait_replay.scheduler.plan import add_step, begin_plan, needed_before
from whywait_replay.scheduler.slots import (
    find_slot,
    first_gap,
    gap_row,
    horizon,
    known_bound,
    needs_on,
    update_gaps,
)
from whywait_replay.scheduler.state import Replay


@compiled
def defer(replay: Replay, j: int, s: int, length: int) -> None:
    """Owe the job its earliest slot; or, with no length, the nodes nearest to free, until it starts."""
    if replay.cluster.shapes[s].in_reservation:  # It waits for nodes that the rest cannot take.
        return
    if replay.plan.deferred == len(replay.deferred):
        raise OutOfRoomError
    owed = replay.deferred[replay.plan.deferred]
    owed.job, owed.shape, owed.length = j, s, length
    replay.plan.deferred += 1


@compiled
def _book(replay: Replay, shape: Shape, start: int, end: int) -> bool:
    """Says whether it took any of the open nodes."""
    plan, took_open = replay.plan, False
    for i in range(plan.picks):
        n = replay.picks[i].node
        node, node_plan = replay.cluster.nodes[n], replay.node_plans[n]
        gpus, cpus, memory = needs_on(shape, replay.cluster.parts[replay.picks[i].part], node)
        if replay.rules.whole_nodes:
            gpus = (node.gpus + 1) * GPU  # more than it has, so that not even a job without GPUs fits
        add_step(replay, n, start, -gpus, -cpus, -memory)
        add_step(replay, n, end, gpus, cpus, memory)
        if node_plan.reserved != plan.number:
            node_plan.reserved, node_plan.booked_from = plan.number, NEVER
            replay.reserved_nodes[plan.reserved_nodes] = n
            plan.reserved_nodes += 1
        node_plan.booked_from = min(node_plan.booked_from, start)
        took_open |= node_plan.opened == plan.looks
    return took_open


@compiled
def _book_next(replay: Replay) -> bool:
    """Work out the first reservation that is owed. Says whether it took any of the open nodes."""
    cluster, rules, plan, now = replay.cluster, replay.rules, replay.plan, replay.clock.now
    j, length = replay.deferred[plan.booked].job, replay.deferred[plan.booked].length
    cluster.search.ignores_reservations = length > 0  # A slot is sought around them instead.
    best = horizon(replay) if length else NEVER
    best_shape, best_domain, is_picked, took_open = NONE, NONE, False, False
    while plan.booked < plan.deferred and replay.deferred[plan.booked].job == j:
        s, plan.booked = replay.deferred[plan.booked].shape, plan.booked + 1
        level = cluster.shapes[s].domain
        first, last = (
            (NONE, 0) if level == ANY_DOMAIN else (cluster.domains[level], cluster.domains[level + 1])
        )
        for domain in range(first, last):
            cost = find_slot(replay, s, domain, length, best if length else NEVER)
            is_picked = -NEVER < cost < best
            if is_picked:
                best, best_shape, best_domain = cost, s, domain
    if best_shape != NONE:
        if not is_picked:
            find_slot(replay, best_shape, best_domain, length, NEVER)
        step = rules.resolution_s
        start, end = (best // step * step, -(-(best + length) // step) * step) if length else (now, NEVER)
        took_open = _book(replay, cluster.shapes[best_shape], start, end)
    cluster.search.ignores_reservations = False
    return took_open


@compiled
def book_all(replay: Replay, shard: int) -> None:
    while replay.plan.booked < replay.plan.deferred:
        begin_plan(replay, shard)
        _book_next(replay)


@compiled
def _least_piece(replay: Replay, shape: Shape) -> tuple[int, int, int]:
    """Placement passes over a node with fewer whole GPUs free than this, or fewer CPUs, or less memory."""
    gpus, cpus, memory = PLENTY, PLENTY, PLENTY
    for g in range(shape.first_group, shape.last_group):
        group = replay.cluster.groups[g]
        if not (group.divisible and (shape.loose or group.gpus > group.largest)):
            gpus, cpus, memory = (
                min(gpus, group.gpus // GPU),
                min(cpus, group.cpus),
                min(memory, group.memory),
            )
        elif shape.countable and not shape.loose:
            gpus, cpus, memory = shape.level or group.largest // GPU, 0, 0
        else:
            gpus, cpus, memory = min(gpus, 1), 0, 0
    return gpus, cpus, memory


@compiled
def _list_open_nodes(replay: Replay, shape: Shape, until: int) -> bool:
    """Add those that could take a piece of the shape until then, and say whether they might hold it all."""
    cluster, plan, totals = replay.cluster, replay.plan, replay.cluster.nodesets[shape.nodeset]
    (gpus, cpus, memory), found, found_gpus = _least_piece(replay, shape), 0, 0
    for word in range(totals.first_word, totals.last_word):
        nodes, levels = 0, totals.levels & -(1 << min(gpus, TOP_LEVEL))
        while levels:
            nodes, levels = nodes | cluster.at_level[lowest_bit(levels), word], levels & (levels - 1)
        nodes &= usable(cluster, shape, shape.nodeset, word)
        while nodes:
            n, nodes = word * WORD + lowest_bit(nodes), nodes & (nodes - 1)
            node = cluster.nodes[n]
            if cpus > max(0, node.free_cpus) or memory > max(0, node.free_memory):
                continue
            needed = needed_before(replay, n, until)
            has_room = cpus <= max(0, node.free_cpus - needed[1]) and memory <= max(
                0, node.free_memory - needed[2]
            )
            if has_room and node.whole - needed[0] >= gpus:
                found, found_gpus = found + 1, found_gpus + node.whole - needed[0]
                if replay.node_plans[n].opened != plan.looks:
                    replay.node_plans[n].opened, replay.open_nodes[plan.open_nodes] = plan.looks, n
                    plan.open_nodes += 1
    if not replay.rules.gangs:
        return found > 0
    return found >= (shape.workers if shape.apart else 1) and (gpus == 0 or found_gpus >= shape.gpus // GPU)


@compiled
def might_fit_until(replay: Replay, k: int, until: int) -> bool:
    """A quick test around the reservations booked so far: False is certain. It fills `open_nodes`."""
    kind, might = replay.cluster.kinds[k], False
    replay.plan.looks, replay.plan.open_nodes = replay.plan.looks + 1, 0
    for s in range(kind.first_shape, kind.last_shape):
        if kind.last_shape == kind.first_shape + 1 or within_limits(replay, kind, s):
            might |= _list_open_nodes(replay, replay.cluster.shapes[s], until)
    return might


@compiled
def _could_take_open_node(replay: Replay, s: int, length: int, before: int) -> bool:
    """False holds whatever else is booked first."""
    cluster, shape, known = replay.cluster, replay.cluster.shapes[s], replay.shape_plans[s]
    if known.harmless_in == replay.plan.looks and length >= known.harmless:
        return False
    if shape.last_part != shape.first_part + 1:
        return True
    part, start, could = cluster.parts[shape.first_part], known_bound(replay, s, length), False
    cluster.search.ignores_reservations, row = True, gap_row(replay, shape, part)
    for i in range(replay.plan.open_nodes if start < before else 0):
        n = replay.open_nodes[i]
        if may_use(cluster, shape, part.nodeset, n):
            update_gaps(replay, shape, part, row, cluster.nodes[n].word, cluster.nodes[n].bit)
            could = first_gap(replay, row, n, start, length) < before
            if could:
                break
    could = could and (part.nodes == 1 or find_slot(replay, s, NONE, length, before) < before)
    cluster.search.ignores_reservations = False
    if not could:
        known.harmless, known.harmless_in = length, replay.plan.looks
    return could


@compiled
def book_rivals(replay: Replay, j: int) -> bool:
    """Book until what is still owed cannot affect where the job goes. False if it surely has no room."""
    job, plan, step, now = replay.jobs[j], replay.plan, replay.rules.resolution_s, replay.clock.now
    until, rival, batch = now + job.estimate, plan.booked, 1
    # A slot that begins before this could, once rounded, meet the job.
    before = min(-(-(until + replay.rules.recut_s) // step) * step, horizon(replay))
    while might_fit_until(replay, job.kind, until):
        if rival < plan.deferred:
            begin_plan(replay, replay.cluster.kinds[job.kind].shard)
        while rival < plan.deferred and not _could_take_open_node(
            replay, replay.deferred[rival].shape, replay.deferred[rival].length, before
        ):
            rival += 1
        if rival == plan.deferred:
            return True
        # A booking elsewhere can also put the rival off, but seldom does: ask again ever less often.
        last = min(rival, plan.booked + batch)
        while plan.booked <= last and not _book_next(replay):
            pass
        rival, batch = max(rival, plan.booked), min(2 * batch, plan.deferred)
    return False
