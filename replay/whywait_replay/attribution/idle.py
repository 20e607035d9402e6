"""The question turned round: what became of each GPU-second."""

from whywait_replay.attribution.state import (
    ALLOCATED,
    CAPACITY,
    CPU_MEMORY,
    ELSEWHERE,
    FAIR_SHARE,
    FREE,
    HELD_BY_ORDER,
    HELD_BY_QUOTA,
    NO_CPU_BESIDE,
    ORDERING,
    OUT_OF_SERVICE,
    OVER_INVENTORY,
    STRANDED,
    TOO_FEW,
    WAITING,
    WAITING_JOBS,
    Pass,
    Watch,
)
from whywait_replay.cluster.nodes import current_form, free_gpus
from whywait_replay.compiled.bits import lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def count_node(state: Pass, n: int, sign: int) -> None:
    """Add a node's GPUs to the flows, or take them out before it changes."""
    if n != NONE:
        node = current_form(state.cluster, n)
        free = max(0, free_gpus(node))
        state.flows[ALLOCATED] += sign * (node.gpus * GPU - free)
        state.flows[FREE if node.in_service else OUT_OF_SERVICE] += sign * free
        state.flows[OVER_INVENTORY] += sign * (free - free_gpus(node))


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
def _wanted(state: Pass, watch: Watch) -> int:
    gpus = watch.jobs * state.cluster.shapes[state.cluster.kinds[watch.kind].first_shape].gpus
    if watch.holder != NONE:
        gpus -= watch.free_gpus - state.cluster.scopes[state.cluster.kinds[watch.kind].scope].free_gpus
    return gpus


@compiled
def _match(state: Pass, watch: Watch) -> int:
    """Match a watch's demand with free GPUs that it may use and that no earlier demand has."""
    scope, wanted = state.cluster.kinds[watch.kind].scope, _wanted(state, watch)
    left = wanted
    for i in range(state.cells.first[scope], state.cells.first[scope + 1]):
        taken = min(left, state.unclaimed[state.cells.items[i]])
        state.unclaimed[state.cells.items[i]] -= taken
        left -= taken
    return wanted - left


@compiled
def _add(state: Pass, lane: int, flow: int, amount: int) -> None:
    state.lane_flows[lane, flow] += amount
    state.flows[flow] += amount


@compiled
def count_demand(state: Pass, lane: int) -> None:
    for flow in range(ALLOCATED):
        _add(state, lane, flow, -state.lane_flows[lane, flow])
    demands, w = 0, state.lane_watches[lane]
    while w != NONE:
        watch = state.watches[w]
        kind = state.cluster.kinds[watch.kind]
        if kind.has_gpus:
            _add(state, lane, WAITING, _wanted(state, watch))
            _add(state, lane, WAITING_JOBS + state.stretches[watch.stretch].root, watch.jobs)
            demands |= (watch.free_gpus > 0) << _demand_of(watch)
            for i in range(state.cells.first[kind.scope], state.cells.first[kind.scope + 1]):
                state.unclaimed[state.cells.items[i]] = state.cluster.scopes[state.cells.items[i]].free_gpus
        w = watch.after
    while demands:
        demand, w = lowest_bit(demands), state.lane_watches[lane]
        demands ^= 1 << demand
        while w != NONE:
            if _demand_of(state.watches[w]) == demand:
                _add(state, lane, demand, _match(state, state.watches[w]))
            w = state.watches[w].after


@compiled
def flow_until(state: Pass, time: int) -> None:
    """Add the present flows to the timeline, up to `time`."""
    progress, flows = state.progress, state.flows
    matched = 0
    for demand in range(WAITING):
        matched += flows[demand]
    flows[ELSEWHERE] = min(flows[FREE], flows[WAITING]) - matched
    at = max(progress.now, progress.start)
    while at < time:
        if at >= progress.start + (progress.bucket + 1) * progress.bucket_seconds:
            progress.bucket += 1
        until = min(time, progress.start + (progress.bucket + 1) * progress.bucket_seconds)
        for flow in range(len(flows)):
            state.timeline[progress.bucket, flow] += float(flows[flow]) * (until - at)
        at = until
    progress.now = time
