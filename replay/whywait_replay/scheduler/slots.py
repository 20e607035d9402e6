"""Finding in the plan the earliest time at which a shape has nodes for so long, and which nodes.

Reservations only take room away. So each answer is a lower bound for longer jobs of that shape, and what is
known of a node's gaps holds until that node is booked.
"""

from whywait_replay.cluster.masks import usable
from whywait_replay.cluster.nodes import free_gpus
from whywait_replay.cluster.state import Node, Part, Shape
from whywait_replay.compiled.bits import WORD, lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE, OutOfRoomError
from whywait_replay.scheduler.plan import earliest_start, first_step
from whywait_replay.scheduler.state import Replay

GAP_ROWS = 61  # so many kinds of needs have their gaps remembered at once; a prime spreads round amounts
MOST_GAPS = 8  # on one node; with more, its steps are read each time


@compiled
def needs_on(shape: Shape, part: Part, node: Node) -> tuple[int, int, int]:
    if shape.exclusive:
        return max(part.gpus, node.gpus * GPU), max(part.cpus, node.cpus), max(part.memory, node.memory)
    return part.gpus, part.cpus, part.memory


@compiled
def _could_hold(node: Node, needs: tuple[int, int, int]) -> bool:
    return (
        node.in_service and node.gpus * GPU >= needs[0] and node.cpus >= needs[1] and node.memory >= needs[2]
    )


@compiled
def gap_row(replay: Replay, shape: Shape, part: Part) -> int:
    number = (part.gpus + 3 * part.cpus + 7 * part.memory + shape.exclusive) % GAP_ROWS
    row = replay.gap_rows[number]
    is_same = row.gpus == part.gpus and row.cpus == part.cpus and row.memory == part.memory
    if not is_same or row.exclusive != shape.exclusive or row.since < replay.plan.eased:
        replay.plan.edits += 1
        row.gpus, row.cpus, row.memory = part.gpus, part.cpus, part.memory
        row.exclusive, row.since = shape.exclusive, replay.plan.edits
        for word in range(len(replay.cluster.down)):
            replay.listed_gaps[word, number] = 0
    return number


@compiled
def _list_gaps(replay: Replay, n: int, needs: tuple[int, int, int], entry: int) -> None:
    node, plan, gaps, now = (
        replay.cluster.nodes[n],
        replay.node_plans[n],
        replay.gaps[entry],
        replay.clock.now,
    )
    gpus, cpus, memory = free_gpus(node) - needs[0], node.free_cpus - needs[1], node.free_memory - needs[2]
    could_hold = _could_hold(node, needs)
    start = now if could_hold and min(gpus, cpus, memory) >= 0 and not node.closed else NEVER
    at, count, longest = first_step(replay, n) if could_hold else NONE, 0, 0
    while at != NONE:
        step = replay.steps[at]
        gpus, cpus, memory, at = gpus + step.gpus, cpus + step.cpus, memory + step.memory, step.next
        if min(gpus, cpus, memory) >= 0:
            start = min(start, max(step.time, now))
            continue
        if step.time > start:
            gap = replay.gap_times[min(count, MOST_GAPS - 1) * len(replay.gaps) + entry]
            gap.start, gap.end, count, longest = start, step.time, count + 1, max(longest, step.time - start)
        start = NEVER
    if could_hold and plan.first_closure < plan.last_closure:  # The site's reservations cut more gaps.
        count, longest = MOST_GAPS + 1, NEVER
    gaps.count, gaps.longest, gaps.for_good = count, longest, start


@compiled
def update_gaps(replay: Replay, shape: Shape, part: Part, row: int, word: int, nodes: int) -> None:
    """Of these nodes, list the gaps of those that have been booked since the last time."""
    nodes &= ~replay.listed_gaps[word, row]
    replay.listed_gaps[word, row] |= nodes
    while nodes:
        n, nodes = word * WORD + lowest_bit(nodes), nodes & (nodes - 1)
        replay.node_plans[n].gap_rows |= 1 << row
        _list_gaps(
            replay, n, needs_on(shape, part, replay.cluster.nodes[n]), row * len(replay.node_plans) + n
        )


@compiled
def first_gap(replay: Replay, row: int, n: int, start: int, length: int) -> int:
    """When a node first has room for so long, from `start` on; or -NEVER if its gaps are too many to list."""
    entry = row * len(replay.node_plans) + n
    gaps = replay.gaps[entry]
    if length <= gaps.longest:
        if gaps.count > MOST_GAPS:
            return -NEVER
        for i in range(gaps.count):
            gap = replay.gap_times[i * len(replay.gaps) + entry]
            if max(start, gap.start) + length <= gap.end:
                return max(start, gap.start)
    return max(start, gaps.for_good)


@compiled
def _cost_in_full(replay: Replay, shape: Shape, part: Part, n: int, start: int, length: int) -> int:
    node = replay.cluster.nodes[n]
    needs = needs_on(shape, part, node)
    if not _could_hold(node, needs):
        return NEVER
    return earliest_start(replay, n, needs, start, length) if length else needs[0] - free_gpus(node)


@compiled
def _keep_pick(replay: Replay, p: int, first: int, n: int, cost: int) -> int:
    """A part's picks begin at `first`, and are in order of cost. Gives the cost to beat, if they are full."""
    picks, plan, end = replay.picks, replay.plan, first + replay.cluster.parts[p].nodes
    plan.picks = min(plan.picks + 1, end)
    at = plan.picks - 1
    while at > first and picks[at - 1].cost > cost:
        picks[at].node, picks[at].part, picks[at].cost = picks[at - 1].node, p, picks[at - 1].cost
        at -= 1
    picks[at].node, picks[at].part, picks[at].cost = n, p, cost
    return picks[end - 1].cost if plan.picks == end else NEVER


@compiled
def _pick_for_part(replay: Replay, shape: Shape, p: int, domain: int, span: tuple[int, int, int]) -> None:
    """The nodes that are free first. With no length the job drains them: those that lack least."""
    cluster, part, first, (start, length, before) = (
        replay.cluster,
        replay.cluster.parts[p],
        replay.plan.picks,
        span,
    )
    row = gap_row(replay, shape, part)
    for word in range(cluster.nodesets[part.nodeset].first_word, cluster.nodesets[part.nodeset].last_word):
        nodes = usable(cluster, shape, part.nodeset, word)
        nodes &= -1 if domain == NONE else cluster.members[domain, word]
        if length:
            update_gaps(replay, shape, part, row, word, nodes)
        while nodes:
            n, nodes = word * WORD + lowest_bit(nodes), nodes & (nodes - 1)
            cost = first_gap(replay, row, n, start, length) if length else -NEVER
            if cost < before and replay.node_plans[n].picked != replay.plan.pick_round:
                cost = _cost_in_full(replay, shape, part, n, start, length) if cost == -NEVER else cost
                before = min(before, _keep_pick(replay, p, first, n, cost)) if cost < before else before
                if length and before == start:
                    return


@compiled
def _pick_nodes(replay: Replay, shape: Shape, domain: int, span: tuple[int, int, int]) -> int:
    """Pick the best nodes for each part, and return the cost of the worst; `span`'s last if too few."""
    plan, worst = replay.plan, -NEVER
    plan.pick_round, plan.picks = plan.pick_round + 1, 0
    for p in range(shape.first_part, shape.last_part):
        first = plan.picks
        _pick_for_part(replay, shape, p, domain, span)
        if plan.picks < first + replay.cluster.parts[p].nodes:
            return span[2]
        worst = max(worst, replay.picks[plan.picks - 1].cost)
        for i in range(first, plan.picks):
            replay.node_plans[replay.picks[i].node].picked = plan.pick_round
    return worst


@compiled
def known_bound(replay: Replay, s: int, length: int) -> int:
    known, start = replay.shape_plans[s], replay.clock.now
    at = known.bounds if known.as_of == replay.plan.eased else NONE
    while at != NONE:
        bound = replay.bounds[at]
        start, at = max(start, bound.start) if bound.length <= length else start, bound.next
    return start


@compiled
def _add_bound(replay: Replay, s: int, length: int, start: int) -> None:
    """It replaces those that it implies."""
    known, plan, bounds = replay.shape_plans[s], replay.plan, replay.bounds
    if plan.bounds == len(bounds):
        raise OutOfRoomError
    last, at = bounds[plan.bounds], known.bounds if known.as_of == plan.eased else NONE
    last.length, last.start = length, start
    known.bounds, known.as_of, plan.bounds = plan.bounds, plan.eased, plan.bounds + 1
    while at != NONE:
        if bounds[at].length < length or bounds[at].start > start:
            last.next, last = at, bounds[at]
        at = bounds[at].next
    last.next = NONE


@compiled
def find_slot(replay: Replay, s: int, domain: int, length: int, before: int) -> int:
    """The start, with its nodes in `picks`; or `before`, if it would be no earlier."""
    shape = replay.cluster.shapes[s]
    # Unlike parts compete for nodes, so that what is found depends on where the search begins.
    is_bounded = length > 0 and shape.last_part == shape.first_part + 1
    known = start = known_bound(replay, s, length) if is_bounded else replay.clock.now
    while start < before:
        was, start = start, _pick_nodes(replay, shape, domain, (start, length, before))
        if start in (was, -NEVER) or length == 0 or replay.plan.picks == 1:
            break
    if is_bounded and domain == NONE and start > known:
        _add_bound(replay, s, length, start)
    return min(start, before)
