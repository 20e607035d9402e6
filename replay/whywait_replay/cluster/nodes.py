"""Taking from and giving back to nodes, and keeping the index of free GPUs in step."""

from whywait_replay.cluster.state import TOP_LEVEL, Alloc, Cluster, Node
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def free_gpus(node: Node) -> int:
    return node.whole * GPU + node.shared_free


@compiled
def _move_level(cluster: Cluster, nodeset: int, old: int, new: int) -> None:
    counts = cluster.level_counts
    if old != NONE:
        counts[nodeset, old] -= 1
        cluster.nodesets[nodeset].levels &= ~(int(counts[nodeset, old] == 0) << old)  # without a branch
    if new != NONE:
        counts[nodeset, new] += 1
        cluster.nodesets[nodeset].levels |= 1 << new


@compiled
def reindex(cluster: Cluster, n: int) -> None:
    node = cluster.nodes[n]
    gpus, whole, cpus, level = 0, 0, 0, NONE
    if node.in_service:
        gpus, whole, cpus = max(0, free_gpus(node)), max(0, node.whole), max(0, node.free_cpus)
        if node.closed == 0:
            level = min(whole, TOP_LEVEL)
    for i in range(node.first_nodeset, node.last_nodeset):
        nodeset = cluster.nodesets[cluster.node_nodesets[i]]
        nodeset.free_gpus += gpus - node.offered_gpus
        nodeset.free_whole += whole - node.offered_whole
        nodeset.free_cpus += cpus - node.offered_cpus
        _move_level(cluster, cluster.node_nodesets[i], node.level, level)
    word, bit = node.word, node.bit
    if node.level != NONE:
        cluster.at_level[node.level, word] &= ~bit
    if level != NONE:
        cluster.at_level[level, word] |= bit
    if len(cluster.devices):
        cluster.sharing[word] = (cluster.sharing[word] & ~bit) | (bit if node.shared_free > 0 else 0)
    node.offered_gpus, node.offered_whole, node.offered_cpus, node.level = gpus, whole, cpus, level


@compiled
def _share_device(cluster: Cluster, node: Node, alloc: Alloc, sign: int) -> int:
    """Returns how many whole GPUs that takes."""
    device = cluster.devices[alloc.device]
    was_shared = device.used > 0 or device.fixed
    device.used += sign * alloc.gpus
    device.slots ^= alloc.slots
    opened = int(device.used > 0 or device.fixed) - int(was_shared)
    node.shared_free += opened * GPU - sign * alloc.gpus
    return opened


@compiled
def occupy_unindexed(cluster: Cluster, alloc: Alloc, sign: int) -> None:
    """As `occupy`, but no search may follow before `reindex_machine`."""
    n, whole = alloc.node, sign * (alloc.gpus // GPU)
    if alloc.device != NONE:
        whole = _share_device(cluster, cluster.nodes[n], alloc, sign)
    while True:
        node = cluster.nodes[n]
        node.whole -= whole
        node.free_cpus -= sign * alloc.cpus
        node.free_memory -= sign * alloc.memory
        node.allocs += sign
        node.closed += sign * alloc.exclusive
        n = node.next_version
        if n == alloc.node:
            return


@compiled
def reindex_machine(cluster: Cluster, first: int) -> None:
    n = first
    while True:
        reindex(cluster, n)
        n = cluster.nodes[n].next_version
        if n == first:
            return


@compiled
def occupy(cluster: Cluster, alloc: Alloc, sign: int) -> None:
    """Put an allocation on its node (sign 1), or take it off (-1)."""
    if alloc.node != NONE:
        occupy_unindexed(cluster, alloc, sign)
        reindex_machine(cluster, alloc.node)


@compiled
def current_version(cluster: Cluster, n: int) -> Node:
    while not cluster.nodes[n].is_current:
        n = cluster.nodes[n].next_version
    return cluster.nodes[n]


@compiled
def set_service(cluster: Cluster, n: int, in_service: bool, is_down: bool) -> None:
    node = cluster.nodes[n]
    if is_down != (cluster.down[node.word] & node.bit != 0):
        cluster.down[node.word] ^= node.bit
        cluster.counts.down += 1 if is_down else -1
    gained = (int(in_service) - int(node.in_service)) * node.gpus * GPU
    for i in range(node.first_nodeset, node.last_nodeset):
        cluster.nodesets[cluster.node_nodesets[i]].size += gained
    if in_service:
        current_version(cluster, n).is_current = False
        node.is_current = True
    node.in_service = in_service
    reindex(cluster, n)


@compiled
def is_member(cluster: Cluster, nodeset: int, n: int) -> bool:
    return cluster.members[nodeset, cluster.nodes[n].word] & cluster.nodes[n].bit != 0
