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
def horizon(replay: Replay) -> int:
    """No slot is booked that begins this late."""
    return min(replay.clock.now + replay.rules.horizon_s + 1, NEVER)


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
def _list_gaps(replay: Replay, n: int, needs: tuple[int, int, int], entry: int) -> int:
    """Gives the start of the first."""
    node, plan, gaps, now = (
        replay.cluster.nodes[n],
        replay.node_plans[n],
        replay.gaps[entry],
        replay.clock.now,
    )
    gpus, cpus, memory = free_gpus(node) - needs[0], node.free_cpus - needs[1], node.free_memory - needs[2]
    could_hold = _could_hold(node, needs)
    start = now if could_hold and min(gpus, cpus, memory) >= 0 and not node.closed else NEVER
    at, count, longest, end = first_step(replay, n) if could_hold else NONE, 0, 0, now
    while at != NONE:
        step = replay.steps[at]
        gpus, cpus, memory, at = gpus + step.gpus, cpus + step.cpus, memory + step.memory, step.next
        if min(gpus, cpus, memory) >= 0:
            start = min(start, max(step.time, now))
            continue
        if step.time > start:
            gap = replay.gap_times[min(count, MOST_GAPS - 1) * len(replay.gaps) + entry]
            gap.start, gap.end, end = start, step.time, step.time
            count, longest = count + 1, max(longest, end - start)
        start = NEVER
    if could_hold and plan.first_closure < plan.last_closure:  # The site's reservations cut more gaps.
        count, longest, end = MOST_GAPS + 1, NEVER, 2 * NEVER
    gaps.count, gaps.longest, gaps.last_end, gaps.for_good = count, longest, end, start
    return start if count == 0 else now if count > MOST_GAPS else replay.gap_times[entry].start


@compiled
def update_gaps(replay: Replay, shape: Shape, part: Part, row: int, word: int, nodes: int) -> int:
    """List the gaps of those nodes that were booked since. Gives those that have room within the horizon."""
    stale = nodes & ~replay.listed_gaps[word, row]
    replay.listed_gaps[word, row] |= stale
    replay.timely_gaps[word, row] &= ~stale
    while stale:
        n, stale = word * WORD + lowest_bit(stale), stale & (stale - 1)
        replay.node_plans[n].gap_rows |= 1 << row
        node = replay.cluster.nodes[n]
        first = _list_gaps(replay, n, needs_on(shape, part, node), row * len(replay.node_plans) + n)
        replay.timely_gaps[word, row] |= node.bit if first < horizon(replay) else 0
    return nodes & replay.timely_gaps[word, row]


@compiled
def first_gap(replay: Replay, row: int, n: int, start: int, length: int) -> int:
    """When a node first has room for so long, from `start` on; or -NEVER if its gaps are too many to list."""
    entry = row * len(replay.node_plans) + n
    gaps = replay.gaps[entry]
    if length <= min(gaps.longest, gaps.last_end - start):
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
def _list_costs(replay: Replay, shape: Shape, p: int, domain: int, start: int, length: int) -> int:
    """When each node is free, until enough are at `start`. With no length the job drains: what each lacks."""
    cluster, part, count, at_start = replay.cluster, replay.cluster.parts[p], 0, 0
    row = gap_row(replay, shape, part)
    for word in range(cluster.nodesets[part.nodeset].first_word, cluster.nodesets[part.nodeset].last_word):
        nodes = usable(cluster, shape, part.nodeset, word)
        nodes &= -1 if domain == NONE else cluster.members[domain, word]
        for i in range(replay.plan.picks):
            picked = cluster.nodes[replay.picks[i].node]
            nodes &= ~picked.bit if picked.word == word else -1
        if length:
            nodes = update_gaps(replay, shape, part, row, word, nodes)
        while nodes:
            n, nodes = word * WORD + lowest_bit(nodes), nodes & (nodes - 1)
            cost = first_gap(replay, row, n, start, length) if length else -NEVER
            if cost == -NEVER:
                cost = _cost_in_full(replay, shape, part, n, start, length)
            replay.costs[0, count], replay.costs[1, count] = cost, n
            count, at_start = count + 1, at_start + (cost == start)
            if length and at_start == part.nodes:
                return count
    return count


@compiled
def _nth_cost(replay: Replay, count: int, nth: int) -> tuple[int, int]:
    """That cost, or NEVER, and how many are lower. Plain sweeps have no branch to guess, unlike a heap."""
    cost, lower = -NEVER, 0
    while True:
        least, equal = NEVER, 0
        for i in range(count):
            least = min(least, replay.costs[0, i] if replay.costs[0, i] > cost else NEVER)
        for i in range(count if lower + 1 < nth else 0):
            equal += replay.costs[0, i] == least
        if least == NEVER or lower + max(1, equal) >= nth:
            return least, lower
        cost, lower = least, lower + equal


@compiled
def _pick_nodes(replay: Replay, shape: Shape, domain: int, start: int, length: int) -> int:
    """Pick the best nodes for each part, and return the cost of the worst; NEVER if there are too few."""
    plan, worst = replay.plan, -NEVER
    plan.picks = 0
    for p in range(shape.first_part, shape.last_part):
        wanted, count = replay.cluster.parts[p].nodes, _list_costs(replay, shape, p, domain, start, length)
        cost, lower = _nth_cost(replay, count, wanted)
        worst, ties, end = max(worst, cost), wanted - lower, plan.picks + wanted
        will_search_again = length > 0 and cost > start and wanted > 1 and p + 1 == shape.last_part
        if cost == NEVER or will_search_again:
            plan.picks = 0
            break
        for i in range(count):
            if replay.costs[0, i] < cost or (replay.costs[0, i] == cost and ties > 0):
                ties -= replay.costs[0, i] == cost
                replay.picks[plan.picks].node, replay.picks[plan.picks].part = replay.costs[1, i], p
                plan.picks += 1
                if plan.picks == end:
                    break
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
        was, start = start, _pick_nodes(replay, shape, domain, start, length)
        if start in (was, -NEVER) or length == 0 or replay.plan.picks == 1:
            break
    if is_bounded and domain == NONE and start > known:
        _add_bound(replay, s, length, min(start, horizon(replay)))
    return min(start, before)
