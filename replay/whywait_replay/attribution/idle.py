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
    state.flows[flow].level += amount
    state.flows[flow].area += float(amount) * state.progress.rest_of_bucket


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
    if was_free - free_gpus(node) != taken:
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
def count_demand(state: Pass, watch: Watch, sign: int) -> None:
    """Add a host's jobs to the demand for GPUs, or take them out before its cause changes."""
    kind = state.cluster.kinds[watch.kind]
    if watch.counting and kind.has_gpus:
        if sign > 0:
            watch.demand, watch.counted_gpus = _demand_of(watch), watch.held_gpus
        _want(state, watch, sign * watch.guest_jobs)


@compiled
def _want(state: Pass, watch: Watch, jobs: int) -> None:
    kind = state.cluster.kinds[watch.kind]
    wanted = jobs * (state.cluster.shapes[kind.first_shape].gpus - watch.counted_gpus)
    state.demands[kind.scope, watch.demand] += wanted
    add_flow(state, WAITING, wanted)
    add_flow(state, WAITING_JOBS + watch.root, jobs)


@compiled
def count_jobs(state: Pass, host: Watch, jobs: int) -> None:
    host.guest_jobs += jobs
    if host.counting and state.cluster.kinds[host.kind].has_gpus:
        _want(state, host, jobs)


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
def _set_matched(state: Pass, region: int, demand: int, matched: int) -> None:
    add_flow(state, demand, matched - state.matched[region, demand])
    state.matched[region, demand] = matched


@compiled
def match_demand(state: Pass, region: int) -> None:
    scopes = state.region_scopes
    first, last = scopes.first[region], scopes.first[region + 1]
    if last == first + 1:
        free = state.cluster.scopes[scopes.items[first]].free_gpus
        for demand in range(WAITING):
            matched = min(free, state.demands[scopes.items[first], demand])
            _set_matched(state, region, demand, matched)
            free -= matched
        return
    for i in range(first, last):
        for c in range(state.cells.first[scopes.items[i]], state.cells.first[scopes.items[i] + 1]):
            state.unclaimed[state.cells.items[c]] = state.cluster.scopes[state.cells.items[c]].free_gpus
    for demand in range(WAITING):
        matched = 0
        for i in range(first, last):
            matched += _match(state, scopes.items[i], state.demands[scopes.items[i], demand])
        _set_matched(state, region, demand, matched)


@compiled
def close_bucket(state: Pass) -> None:
    for flow in range(len(state.flows)):
        state.timeline[state.progress.bucket, flow] = state.flows[flow].area


@compiled
def flow_until(state: Pass, time: int) -> None:
    progress, flows = state.progress, state.flows
    wanted = min(flows[IN_SERVICE].level - flows[ALLOCATED].level, flows[WAITING].level)
    add_flow(state, WANTED, wanted - flows[WANTED].level)
    while time > progress.bucket_end:
        close_bucket(state)
        progress.bucket += 1
        seconds = state.bucket_edges[progress.bucket + 1] - progress.bucket_end
        progress.bucket_end += seconds
        for flow in range(len(flows)):
            flows[flow].area = float(flows[flow].level) * seconds
    progress.now, progress.rest_of_bucket = time, float(progress.bucket_end - time)
