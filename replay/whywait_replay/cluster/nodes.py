"""Taking from and giving back to nodes, and keeping the index of free GPUs in step."""

from whywait_replay.cluster.state import TOP_LEVEL, Cluster, Node, Piece
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def free_gpus(node: Node) -> int:
    return node.whole * GPU + node.shared_free


@compiled
def _move_level(cluster: Cluster, scope: int, old: int, new: int) -> None:
    counts = cluster.level_counts
    if old != NONE:
        counts[scope, old] -= 1
        cluster.scopes[scope].levels &= ~(int(counts[scope, old] == 0) << old)  # no branch to mispredict
    if new != NONE:
        counts[scope, new] += 1
        cluster.scopes[scope].levels |= 1 << new


@compiled
def reindex(cluster: Cluster, n: int) -> None:
    node = cluster.nodes[n]
    gpus, whole, cpus, level = 0, 0, 0, NONE
    if node.in_service:
        gpus, whole, cpus = max(0, free_gpus(node)), max(0, node.whole), max(0, node.free_cpus)
        if node.closed == 0:
            level = min(whole, TOP_LEVEL)
    for i in range(node.first_scope, node.last_scope):
        scope = cluster.scopes[cluster.node_scopes[i]]
        scope.free_gpus += gpus - node.offered_gpus
        scope.free_whole += whole - node.offered_whole
        scope.free_cpus += cpus - node.offered_cpus
        _move_level(cluster, cluster.node_scopes[i], node.level, level)
    word, bit = node.word, node.bit
    if node.level != NONE:
        cluster.at_level[node.level, word] &= ~bit
    if level != NONE:
        cluster.at_level[level, word] |= bit
    if len(cluster.devices):
        cluster.sharing[word] = (cluster.sharing[word] & ~bit) | (bit if node.shared_free > 0 else 0)
    node.offered_gpus, node.offered_whole, node.offered_cpus, node.level = gpus, whole, cpus, level


@compiled
def _share_device(cluster: Cluster, node: Node, piece: Piece, sign: int) -> int:
    """Returns how many whole GPUs that takes."""
    device = cluster.devices[piece.device]
    was_shared = device.used > 0 or device.fixed
    device.used += sign * piece.gpus
    device.slots ^= piece.slots
    opened = int(device.used > 0 or device.fixed) - int(was_shared)
    node.shared_free += opened * GPU - sign * piece.gpus
    return opened


@compiled
def occupy_unindexed(cluster: Cluster, piece: Piece, sign: int) -> None:
    """As `occupy`, but no search may follow before `reindex_machine`."""
    n, whole = piece.node, sign * (piece.gpus // GPU)
    if piece.device != NONE:
        whole = _share_device(cluster, cluster.nodes[n], piece, sign)
    while True:
        node = cluster.nodes[n]
        node.whole -= whole
        node.free_cpus -= sign * piece.cpus
        node.free_memory -= sign * piece.memory
        node.pieces += sign
        node.closed += sign * piece.exclusive
        n = node.twin
        if n == piece.node:
            return


@compiled
def reindex_machine(cluster: Cluster, first: int) -> None:
    n = first
    while True:
        reindex(cluster, n)
        n = cluster.nodes[n].twin
        if n == first:
            return


@compiled
def occupy(cluster: Cluster, piece: Piece, sign: int) -> None:
    """Put a piece on its node (sign 1), or take it off (-1)."""
    if piece.node != NONE:
        occupy_unindexed(cluster, piece, sign)
        reindex_machine(cluster, piece.node)


@compiled
def current_form(cluster: Cluster, n: int) -> Node:
    while not cluster.nodes[n].is_current:
        n = cluster.nodes[n].twin
    return cluster.nodes[n]


@compiled
def set_service(cluster: Cluster, n: int, in_service: bool) -> None:
    node = cluster.nodes[n]
    gained = (int(in_service) - int(node.in_service)) * node.gpus * GPU
    for i in range(node.first_scope, node.last_scope):
        cluster.scopes[cluster.node_scopes[i]].size += gained
    if in_service:
        current_form(cluster, n).is_current = False
        node.is_current = True
    node.in_service = in_service
    reindex(cluster, n)


@compiled
def is_member(cluster: Cluster, scope: int, n: int) -> bool:
    return cluster.members[scope, cluster.nodes[n].word] & cluster.nodes[n].bit != 0
