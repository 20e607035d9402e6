"""How each placement rule rates a node for the searched worker. The lowest cost wins."""

import sys
from typing import get_args

from whywait_replay.cluster.calls import ask, show_node
from whywait_replay.cluster.devices import device_for
from whywait_replay.cluster.nodes import free_gpus, is_member
from whywait_replay.cluster.state import Cluster, Node, TypicalWorker
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE, PLENTY
from whywait_replay.policy.parts import Placement

RULE_NAMES = get_args(Placement.model_fields["rule"].annotation)
(
    CONSOLIDATE,
    BEST_FIT,
    FIRST_FIT,
    SPREAD,
    LEAST_ALLOCATED,
    MOST_ALLOCATED,
    BINPACK,
    LEAST_USED,
    FEWEST_CPUS,
    FEWEST_JOBS,
    MOST_FREE,
    NOMAD,
    PACK_THEN_SPREAD,
    LEAST_FRAGMENTATION,
    AFFINITY,
    CONSECUTIVE,
    FUNCTION,
) = range(len(RULE_NAMES))
# The scored rules that read nothing of a node but its resources.
BY_RESOURCES = frozenset(range(LEAST_ALLOCATED, len(RULE_NAMES))) - {
    FEWEST_JOBS,
    AFFINITY,
    CONSECUTIVE,
    FUNCTION,
}

RAY_SPREAD_THRESHOLD = 0.5
HIGHEST_COST = sys.float_info.max


@compiled
def _resource(cluster: Cluster, node: Node, which: int) -> tuple[float, int, int, int]:
    """Weight, capacity, use and request of GPUs (0), CPUs (1) or memory (2)."""
    search = cluster.search
    if which == 1 and node.cpus < PLENTY:
        return search.cpu_weight, node.cpus, node.cpus - node.free_cpus, search.cpus
    if which == 2 and node.memory < PLENTY:
        return search.memory_weight, node.memory, node.memory - node.free_memory, search.memory
    # GPUs stand in for a resource that the node list does not state.
    weight = (search.gpu_weight, search.cpu_weight, search.memory_weight)[which]
    return weight, node.gpus * GPU, node.gpus * GPU - free_gpus(node), search.gpus


@compiled
def weighted_score(cluster: Cluster, node: Node, rule: int) -> float:
    """From 0 to 100: Kubernetes' two scores, in its integer steps; Volcano's binpack; or the use so far."""
    total, weights = 0.0, 0.0
    for which in range(3):
        weight, capacity, used, wanted = _resource(cluster, node, which)
        if capacity == 0 or (rule == BINPACK and wanted == 0):
            continue
        weights += weight
        if rule == LEAST_ALLOCATED:
            total += weight * ((capacity - used - wanted) * 100 // capacity)
        elif rule == MOST_ALLOCATED:
            total += weight * ((used + wanted) * 100 // capacity)
        else:
            total += weight * (used + (wanted if rule == BINPACK else 0)) * 100 / capacity
    if weights == 0:
        return 0.0
    return total // weights if rule in (LEAST_ALLOCATED, MOST_ALLOCATED) else total / weights


@compiled
def nomad_score(cluster: Cluster, node: Node) -> float:
    """From 0, for a node left empty, to 18, for one left full."""
    total = 0.0
    for which in range(1, 3):
        _, capacity, used, wanted = _resource(cluster, node, which)
        total += 10.0 ** (1 - (used + wanted) / max(capacity, 1))
    return min(18.0, max(0.0, 20 - total))


@compiled
def _peak_use(cluster: Cluster, node: Node) -> float:
    peak = 0.0
    for which in range(3):
        _, capacity, used, _ = _resource(cluster, node, which)
        peak = max(peak, used / max(capacity, 1))
    return peak


@compiled
def _free(cluster: Cluster, node: Node, which: int) -> int:
    _, capacity, used, _ = _resource(cluster, node, which)
    return capacity - used


@compiled
def _unusable(cluster: Cluster, n: int, worker: TypicalWorker, gpus: int, cpus: int, device: int) -> int:
    """Free GPU capacity that `worker` could not use, once `gpus` (on `device`) and `cpus` are taken."""
    node = cluster.nodes[n]
    whole = node.whole - gpus // GPU
    usable_parts, has_part = 0, False
    for d in range(node.first_device, node.last_device):
        used = cluster.devices[d].used
        if d == device:
            whole -= used == 0
            used += gpus
        if used > 0 and GPU - used >= worker.gpus:
            usable_parts, has_part = usable_parts + GPU - used, True
    fits = (has_part or whole * GPU >= worker.gpus) and node.free_cpus - cpus >= worker.cpus
    free = free_gpus(node) - gpus
    if worker.gpus == 0 or not fits or not is_member(cluster, worker.nodeset, n):
        return free
    return free - whole * GPU - usable_parts


@compiled
def fragmentation(cluster: Cluster, n: int, gpus: int, cpus: int, device: int) -> float:
    """The free GPU capacity of a node that the next worker can be expected not to use (FGD)."""
    expected = 0.0
    for i in range(len(cluster.typical_workers)):
        worker = cluster.typical_workers[i]
        expected += worker.share * _unusable(cluster, n, worker, gpus, cpus, device)
    return expected


@compiled
def least_fragmenting(cluster: Cluster, n: int) -> tuple[float, int]:
    """The least fragmentation that the searched worker can leave on a node, and the device for that."""
    node, search = cluster.nodes[n], cluster.search
    if search.gpus % GPU == 0:
        return fragmentation(cluster, n, search.gpus, search.cpus, NONE), NONE
    best = device_for(cluster, node)
    least = fragmentation(cluster, n, search.gpus, search.cpus, best)
    if search.mig_slots == 0:
        for d in range(node.first_device, node.last_device):
            used = cluster.devices[d].used
            if d != best and used + search.gpus <= GPU and (used > 0 or node.whole > 0):
                left = fragmentation(cluster, n, search.gpus, search.cpus, d)
                if left < least:
                    least, best = left, d
    return least, best


@compiled
def _affinity_cost(node: Node, gpus: int) -> float:
    """Gandiva's choice: the least loaded node of like workers, else an empty one, else any."""
    preference = 1 if node.allocs == 0 else 0 if node.affinity == gpus else 2
    return preference + (1 - free_gpus(node) / max(GPU, node.gpus * GPU)) / 2


@compiled
def _users_cost(cluster: Cluster, n: int) -> float:
    """An infinite cost is the last resort. It must not keep a job off a node that has room."""
    show_node(cluster, n, cluster.search.gpus, cluster.search.cpus, cluster.search.memory)
    return min(ask(cluster, cluster.calls.placement, cluster.node_view, cluster.job_view), HIGHEST_COST)


@compiled
def scored_cost(cluster: Cluster, n: int, rule: int) -> float:
    node = cluster.nodes[n]
    if rule in (LEAST_ALLOCATED, MOST_ALLOCATED, BINPACK):
        return -weighted_score(cluster, node, rule)
    if rule == LEAST_USED:
        return weighted_score(cluster, node, rule)
    if rule == FEWEST_CPUS:
        return float(_free(cluster, node, 1))
    if rule == FEWEST_JOBS:
        return float(node.allocs)
    if rule == MOST_FREE:
        return -float(_free(cluster, node, 2))
    if rule == AFFINITY:
        return _affinity_cost(node, cluster.search.gpus)
    if rule == FUNCTION:
        return _users_cost(cluster, n)
    if rule == NOMAD:
        return -nomad_score(cluster, node)
    if rule == PACK_THEN_SPREAD:
        use = _peak_use(cluster, node)
        return use if use >= RAY_SPREAD_THRESHOLD else 0.0
    return least_fragmenting(cluster, n)[0] - fragmentation(cluster, n, 0, 0, NONE)
