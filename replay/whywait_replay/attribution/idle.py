"""The question turned round: what became of each GPU-second."""

from whywait_replay.attribution.state import (
    ALLOCATED,
    CAPACITY,
    CPU_MEMORY,
    DRAINING,
    FAIR_SHARE,
    HELD_BY_ORDER,
    HELD_BY_QUOTA,
    IN_SERVICE,
    KEPT,
    NO_CPU_BESIDE,
    ORDERING,
    OUT_OF_SERVICE,
    OVER_INVENTORY,
    RESERVED,
    STRANDED,
    TOO_FEW,
    UNEXPLAINED,
    WAITING,
    WAITING_JOBS,
    WANTED,
    Attribution,
    Tracker,
)
from whywait_replay.cluster.nodes import current_version, free_gpus
from whywait_replay.cluster.state import EVERY, Node
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def add_gauge(state: Attribution, gauge: int, amount: int) -> None:
    """A bucket starts out as if nothing will change, and each change corrects the rest of it."""
    state.gauges[gauge].level += amount
    state.gauges[gauge].area += float(amount) * state.progress.rest_of_bucket


@compiled
def count_node(state: Attribution, n: int, sign: int) -> None:
    """Add a node's GPUs to the gauges, or take them out before it changes."""
    if n != NONE:
        node = current_version(state.cluster, n)
        add_gauge(state, IN_SERVICE if node.in_service else OUT_OF_SERVICE, sign * node.gpus * GPU)
        count_use(state, node, node.gpus * GPU, sign)


@compiled
def count_use(state: Attribution, node: Node, was_free: int, sign: int) -> None:
    """Count what a node has lost since it had `was_free`."""
    taken = max(0, was_free) - max(0, free_gpus(node))
    add_gauge(state, ALLOCATED if node.in_service else DRAINING, sign * taken)
    if was_free - free_gpus(node) != taken:
        add_gauge(state, OVER_INVENTORY, sign * (was_free - free_gpus(node) - taken))


@compiled
def demand_of(state: Attribution, tracker: Tracker) -> int:
    """NONE if the node set's free GPUs are of no use to it: they lie outside its mask."""
    if tracker.cause == ORDERING:
        has_reason = tracker.reason != NONE or tracker.stated
        return UNEXPLAINED if state.progress.is_history and not has_reason else HELD_BY_ORDER
    if tracker.cause == FAIR_SHARE:
        return HELD_BY_QUOTA
    if tracker.cause == CAPACITY:
        is_masked = state.cluster.shapes[state.cluster.kinds[tracker.kind].first_shape].mask != EVERY
        return KEPT if tracker.counters >> RESERVED & 1 else NONE if is_masked else TOO_FEW
    return NO_CPU_BESIDE if tracker.counters >> CPU_MEMORY & 1 else STRANDED


@compiled
def count_demand(state: Attribution, tracker: Tracker, sign: int) -> None:
    """Add a leader's jobs to the demand for GPUs, or take them out before its cause changes."""
    kind = state.cluster.kinds[tracker.kind]
    if tracker.counting and kind.has_gpus:
        if sign > 0:
            tracker.demand, tracker.counted_gpus = demand_of(state, tracker), tracker.held_gpus
        _add_demand(state, tracker, sign * tracker.follower_jobs)


@compiled
def _add_demand(state: Attribution, tracker: Tracker, jobs: int) -> None:
    kind = state.cluster.kinds[tracker.kind]
    wanted = jobs * (state.cluster.shapes[kind.first_shape].gpus - tracker.counted_gpus)
    if tracker.demand != NONE:
        state.demands[kind.nodeset, tracker.demand] += wanted
    add_gauge(state, WAITING, wanted)
    add_gauge(state, WAITING_JOBS + tracker.root + (tracker.demand == UNEXPLAINED), jobs)


@compiled
def count_jobs(state: Attribution, leader: Tracker, jobs: int) -> None:
    leader.follower_jobs += jobs
    if leader.counting and state.cluster.kinds[leader.kind].has_gpus:
        _add_demand(state, leader, jobs)


@compiled
def _match(state: Attribution, nodeset: int, wanted: int) -> int:
    """Match a demand with free GPUs of the node set that no earlier demand has."""
    left = wanted
    for i in range(state.cells.first[nodeset], state.cells.first[nodeset + 1] if wanted else 0):
        taken = min(left, state.unclaimed[state.cells.items[i]])
        state.unclaimed[state.cells.items[i]] -= taken
        left -= taken
    return wanted - left


@compiled
def _set_matched(state: Attribution, region: int, demand: int, matched: int) -> None:
    add_gauge(state, demand, matched - state.matched[region, demand])
    state.matched[region, demand] = matched


@compiled
def match_demand(state: Attribution, region: int) -> None:
    nodesets = state.region_nodesets
    first, last = nodesets.first[region], nodesets.first[region + 1]
    if last == first + 1:
        free = state.cluster.nodesets[nodesets.items[first]].free_gpus
        for demand in range(WAITING):
            matched = min(free, state.demands[nodesets.items[first], demand])
            _set_matched(state, region, demand, matched)
            free -= matched
        return
    for i in range(first, last):
        for c in range(state.cells.first[nodesets.items[i]], state.cells.first[nodesets.items[i] + 1]):
            state.unclaimed[state.cells.items[c]] = state.cluster.nodesets[state.cells.items[c]].free_gpus
    for demand in range(WAITING):
        matched = 0
        for i in range(first, last):
            matched += _match(state, nodesets.items[i], state.demands[nodesets.items[i], demand])
        _set_matched(state, region, demand, matched)


@compiled
def close_bucket(state: Attribution) -> None:
    for gauge in range(len(state.gauges)):
        state.timeline[state.progress.bucket, gauge] = state.gauges[gauge].area


@compiled
def advance_to(state: Attribution, time: int) -> None:
    progress, gauges = state.progress, state.gauges
    wanted = min(gauges[IN_SERVICE].level - gauges[ALLOCATED].level, gauges[WAITING].level)
    add_gauge(state, WANTED, wanted - gauges[WANTED].level)
    while time > progress.bucket_end:
        close_bucket(state)
        progress.bucket += 1
        seconds = state.bucket_edges[progress.bucket + 1] - progress.bucket_end
        progress.bucket_end += seconds
        for gauge in range(len(gauges)):
            gauges[gauge].area = float(gauges[gauge].level) * seconds
    progress.now, progress.rest_of_bucket = time, float(progress.bucket_end - time)
