"""Putting jobs where history had them, whether or not they fit."""

from whywait_replay.cluster.devices import device_for
from whywait_replay.cluster.nodes import free_gpus, is_member, occupy
from whywait_replay.cluster.placement import new_alloc
from whywait_replay.cluster.state import Cluster, Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def _device_even_if_full(cluster: Cluster, n: int, gpus: int) -> int:
    node = cluster.nodes[n]
    cluster.search.gpus, cluster.search.mig_slots = gpus, 0
    best = device_for(cluster, node)
    if best == NONE:
        for d in range(node.first_device, node.last_device):
            if best == NONE or cluster.devices[d].used < cluster.devices[best].used:
                best = d
    return best


@compiled
def put(cluster: Cluster, shape: Shape, n: int, gpus: int, share: float) -> None:
    """Put GPUs on a node whether or not they fit: the whole ones together, and any fraction by itself."""
    cpus, memory = int(shape.cpus * share), int(shape.memory * share)
    if gpus >= GPU or gpus == 0:
        occupy(cluster, new_alloc(cluster, n, gpus - gpus % GPU, cpus, memory), 1)
        cpus, memory = 0, 0
    if gpus % GPU:
        alloc = new_alloc(cluster, n, gpus % GPU, cpus, memory)
        alloc.device = _device_even_if_full(cluster, n, alloc.gpus)
        occupy(cluster, alloc, 1)


@compiled
def _emptiest(cluster: Cluster, nodeset: int, needs_gpus: bool) -> int:
    """Among the node set's nodes in service if there are any; else among all that could be meant."""
    best, most = NONE, (-1, -1, 0)
    for n in range(len(cluster.nodes)):
        node = cluster.nodes[n]
        room = free_gpus(node) if needs_gpus else node.free_cpus
        rank = (int(is_member(cluster, nodeset, n)), int(node.in_service), room)
        if (node.gpus > 0 or not needs_gpus) and rank > most:
            best, most = n, rank
    return best


@compiled
def overfill(cluster: Cluster, shape: Shape) -> None:
    left = shape.gpus
    while True:
        n = _emptiest(cluster, shape.nodeset, shape.gpus > 0)
        if n == NONE:
            return
        node = cluster.nodes[n]
        gpus = min(left, (node.whole if node.whole > 0 else node.gpus) * GPU)
        put(cluster, shape, n, gpus, gpus / shape.gpus if shape.gpus else 1.0)
        left -= gpus
        if left == 0:
            return
