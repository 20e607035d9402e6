"""What nodes have free, the index of it, and what limits are charged, given the allocations that are held."""

from collections import Counter

from tests.reference.verify.common import same
from whywait_replay.cluster.state import TOP_LEVEL
from whywait_replay.compiled.records import GPU, NONE


def versions(cluster, n):
    """The nodes that are the same machine as this one."""
    found = [n]
    while (n := cluster.nodes[n].next_version) != found[0]:
        found.append(n)
    return found


def nodes_in(cluster, words):
    return [n for n, node in enumerate(cluster.nodes) if words[node.word] & node.bit]


def _devices(cluster, allocs):
    for d, device in enumerate(cluster.devices):
        own = [alloc for alloc in allocs if alloc.device == d]
        same(f"GPU {d}'s use", device.used, sum(alloc.gpus for alloc in own))
        same(f"GPU {d}'s MIG slots", device.slots, sum(alloc.slots for alloc in own))


def _node(cluster, n, allocs, claims, is_indexed):
    node, machine = cluster.nodes[n], versions(cluster, n)
    own = [alloc for alloc in allocs if alloc.node in machine]
    opened = {
        alloc.device for alloc in own if alloc.device != NONE and not cluster.devices[alloc.device].fixed
    }
    whole = sum(alloc.gpus // GPU for alloc in own)
    shared = [gpu for gpu in cluster.devices[node.first_device : node.last_device] if gpu.used or gpu.fixed]
    same(f"node {n}'s whole GPUs", node.whole, node.size - whole - len(opened))
    same(f"node {n}'s room on shared GPUs", node.shared_free, sum(GPU - gpu.used for gpu in shared))
    same(f"node {n}'s CPUs", node.free_cpus, node.cpus - sum(alloc.cpus for alloc in own))
    same(f"node {n}'s memory", node.free_memory, node.memory - sum(alloc.memory for alloc in own))
    offered = (max(0, node.whole * GPU + node.shared_free), max(0, node.free_cpus))
    if is_indexed:
        same(
            f"what node {n} offers",
            (node.offered_gpus, node.offered_cpus),
            offered if node.in_service else (0, 0),
        )
    same(f"node {n}'s allocations", node.allocs, len(own))
    same(f"what closes node {n}", node.closed, sum(alloc.exclusive for alloc in own) + claims)
    same(f"node {n}'s current versions", sum(cluster.nodes[v].is_current for v in machine), 1)


def _level(node):
    return min(max(0, node.whole), TOP_LEVEL) if node.in_service and not node.closed else NONE


def _bit_sets(cluster, n):
    node = cluster.nodes[n]
    levels = (cluster.at_level[:, node.word] & node.bit).nonzero()[0].tolist()
    same(f"the bit sets that hold node {n}", levels, [_level(node)] * (_level(node) != NONE))
    same(f"node {n}'s bit for shared GPUs", bool(cluster.sharing[node.word] & node.bit), node.shared_free > 0)


def _nodeset(cluster, s, nodes):
    nodeset, serving = cluster.nodesets[s], [node for node in nodes if node.in_service]
    free_gpus = sum(max(0, node.whole * GPU + node.shared_free) for node in serving)
    same(f"node set {s}'s size", nodeset.size, sum(node.gpus * GPU for node in serving))
    same(f"node set {s}'s free GPUs", nodeset.free_gpus, free_gpus)
    same(f"node set {s}'s whole GPUs", nodeset.free_whole, sum(max(0, node.whole) for node in serving))
    same(f"node set {s}'s free CPUs", nodeset.free_cpus, sum(max(0, node.free_cpus) for node in serving))
    levels = Counter(_level(node) for node in nodes if _level(node) != NONE)
    counts = {level: count for level, count in enumerate(cluster.level_counts[s].tolist()) if count}
    same(f"node set {s}'s nodes by level", counts, levels)
    same(f"node set {s}'s levels", nodeset.levels, sum(1 << level for level in levels))


def _limits(cluster, allocs):
    limits = list(cluster.limits)

    def charged_directly(at):
        for alloc in allocs:
            if alloc.account != NONE and limits[at].gpu_type in (NONE, alloc.gpu_type):
                account = cluster.accounts[alloc.account]
                yield from [alloc] * cluster.charges["limit"][account.first : account.last].tolist().count(at)

    def children(at):
        return [child for child, limit in enumerate(limits) if limit.parent == at]

    def charged(at):
        return [*charged_directly(at), *(alloc for child in children(at) for alloc in charged(child))]

    def load(at):
        below = sum(max(limits[child].kept, load(child)) for child in children(at))
        return below + sum(alloc.gpus for alloc in charged_directly(at))

    borrowed = [0] * len(cluster.borrowed)
    for at, limit in enumerate(limits):
        own = charged(at)
        for total, part in (("gpus", "gpus"), ("cpus", "cpus"), ("memory", "memory"), ("jobs", "counts_job")):
            same(f"limit {at}'s {total}", getattr(limit, total), sum(getattr(alloc, part) for alloc in own))
        same(f"limit {at}'s load", limit.load, load(at))
        if limit.meter != NONE and (mask := cluster.meters[limit.meter].held_nodes):
            nodes = sorted({alloc.node for alloc in own} - {NONE})
            same(f"the nodes that limit {at} counts", nodes_in(cluster, cluster.masks[mask]), nodes)
        borrowed[limit.shard] += max(0, limit.gpus - limit.guarantee) if limit.is_tenant else 0
    same("borrowed GPUs", cluster.borrowed.tolist(), borrowed)


def verify(cluster, allocs, claimed=(), unindexed=()):
    """Nodes are `claimed` once for each job that they are kept for. The index may lag for the `unindexed`."""
    _devices(cluster, allocs)
    for n in range(len(cluster.nodes)):
        _node(cluster, n, allocs, claimed.count(n), n not in unindexed)
        if n not in unindexed:
            _bit_sets(cluster, n)
    for s, words in enumerate(cluster.members):
        nodes = nodes_in(cluster, words)
        if set(nodes).isdisjoint(unindexed):
            _nodeset(cluster, s, [cluster.nodes[n] for n in nodes])
    _limits(cluster, allocs)
