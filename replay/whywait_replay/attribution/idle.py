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
    NO_CPU_BESIDE,
    ORDERING,
    OUT_OF_SERVICE,
    OVER_INVENTORY,
    STRANDED,
    TOO_FEW,
    WAITING,
    WAITING_JOBS,
    WANTED,
    Pass,
    Watch,
)
from whywait_replay.cluster.nodes import current_form, free_gpus
from whywait_replay.cluster.state import Node
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def add_flow(state: Pass, flow: int, amount: int) -> None:
    """A bucket starts out as if nothing will change, and each change corrects the rest of it."""
    if amount:
        state.flows[flow] += amount
        state.timeline[state.progress.bucket, flow] += float(amount) * (
            state.progress.bucket_end - state.progress.now
        )


@compiled
def count_node(state: Pass, n: int, sign: int) -> None:
    """Add a node's GPUs to the flows, or take them out before it changes."""
    if n != NONE:
        node = current_form(state.cluster, n)
        add_flow(state, IN_SERVICE if node.in_service else OUT_OF_SERVICE, sign * node.gpus * GPU)
        count_use(state, node, node.gpus * GPU, sign)


@compiled
def count_use(state: Pass, node: Node, was_free: int, sign: int) -> None:
    """Count what a node has lost since it had `was_free`."""
    taken = max(0, was_free) - max(0, free_gpus(node))
    add_flow(state, ALLOCATED if node.in_service else DRAINING, sign * taken)
    add_flow(state, OVER_INVENTORY, sign * (was_free - free_gpus(node) - taken))


@compiled
def _demand_of(watch: Watch) -> int:
    if watch.cause == ORDERING:
        return HELD_BY_ORDER
    if watch.cause == FAIR_SHARE:
        return HELD_BY_QUOTA
    if watch.cause == CAPACITY:
        return TOO_FEW
    return NO_CPU_BESIDE if watch.counters >> CPU_MEMORY & 1 else STRANDED


@compiled
def count_watch(state: Pass, watch: Watch, sign: int) -> None:
    """Add a watch's jobs to the demand for GPUs, or take them out before it changes."""
    kind = state.cluster.kinds[watch.kind]
    if watch.counting and watch.jobs and kind.has_gpus:
        if sign > 0:
            watch.demand = _demand_of(watch)
            watch.wanted = watch.jobs * state.cluster.shapes[kind.first_shape].gpus - watch.held_gpus
        state.demands[kind.scope, watch.demand] += sign * watch.wanted
        add_flow(state, WAITING, sign * watch.wanted)
        add_flow(state, WAITING_JOBS + watch.root, sign * watch.jobs)


@compiled
def _match(state: Pass, scope: int, wanted: int) -> int:
    """Match a demand with free GPUs of the scope that no earlier demand has."""
    left = wanted
    for i in range(state.cells.first[scope], state.cells.first[scope + 1] if wanted else 0):
        taken = min(left, state.unclaimed[state.cells.items[i]])
        state.unclaimed[state.cells.items[i]] -= taken
        left -= taken
    return wanted - left


@compiled
def match_demand(state: Pass, lane: int) -> None:
    first, last = state.lane_scopes.first[lane], state.lane_scopes.first[lane + 1]
    if state.lane_bands.first[lane] == NONE:
        last = first
    for i in range(first, last):
        scope = state.lane_scopes.items[i]
        for c in range(state.cells.first[scope], state.cells.first[scope + 1]):
            state.unclaimed[state.cells.items[c]] = state.cluster.scopes[state.cells.items[c]].free_gpus
    for demand in range(WAITING):
        matched = 0
        for i in range(first, last):
            matched += _match(
                state, state.lane_scopes.items[i], state.demands[state.lane_scopes.items[i], demand]
            )
        add_flow(state, demand, matched - state.lane_flows[lane, demand])
        state.lane_flows[lane, demand] = matched


@compiled
def flow_until(state: Pass, time: int) -> None:
    progress, flows = state.progress, state.flows
    add_flow(state, WANTED, min(flows[IN_SERVICE] - flows[ALLOCATED], flows[WAITING]) - flows[WANTED])
    while time > progress.bucket_end:
        progress.bucket += 1
        seconds = state.bucket_edges[progress.bucket + 1] - progress.bucket_end
        progress.bucket_end += seconds
        for flow in range(len(flows)):
            state.timeline[progress.bucket, flow] = float(flows[flow]) * seconds
    progress.now = time
