"""Which of its node set's nodes a job may use now. The scheduler and the classifier both ask here.

The few node sets of pools and GPU types keep running totals. Anything narrower is a mask, which costs
nothing until a job that has it is tried: a job's own restriction, and what reservations leave open to it.
"""

from whywait_replay.cluster.nodes import free_gpus
from whywait_replay.cluster.state import EVERY, Cluster, Shape
from whywait_replay.compiled.bits import WORD, lowest_bit
from whywait_replay.compiled.jit import compiled


@compiled
def open_mask(cluster: Cluster, shape: Shape) -> int:
    return EVERY if cluster.search.ignores_reservations else cluster.windows[shape.window]


@compiled
def is_restricted(cluster: Cluster, shape: Shape) -> bool:
    return shape.mask != EVERY or open_mask(cluster, shape) != EVERY


@compiled
def usable(cluster: Cluster, shape: Shape, nodeset: int, word: int) -> int:
    left = cluster.masks[shape.mask, word] & cluster.masks[open_mask(cluster, shape), word]
    return cluster.members[nodeset, word] & left


@compiled
def may_use(cluster: Cluster, shape: Shape, nodeset: int, n: int) -> bool:
    return usable(cluster, shape, nodeset, cluster.nodes[n].word) & cluster.nodes[n].bit != 0


@compiled
def free_for(cluster: Cluster, shape: Shape, nodeset: int, enough: int) -> int:
    """The free GPUs on the nodes that it may use, or CPUs for a job without. Counting stops at `enough`."""
    totals, free = cluster.nodesets[nodeset], 0
    if not is_restricted(cluster, shape):
        return totals.free_gpus if shape.gpus else totals.free_cpus
    for word in range(totals.first_word, totals.last_word):
        nodes = usable(cluster, shape, nodeset, word)
        if shape.gpus:
            nodes &= ~cluster.at_level[0, word] | cluster.sharing[word]
        while nodes and free < enough:
            node = cluster.nodes[word * WORD + lowest_bit(nodes)]
            free += node.offered_gpus if shape.gpus else node.offered_cpus
            nodes &= nodes - 1
    return free


@compiled
def free_but_down(cluster: Cluster, shape: Shape) -> int:
    """The same, on its nodes that are down or draining."""
    free = 0
    for word in range(len(cluster.down)):
        nodes = cluster.down[word] & usable(cluster, shape, shape.nodeset, word)
        while nodes:
            node = cluster.nodes[word * WORD + lowest_bit(nodes)]
            free += max(0, free_gpus(node) if shape.gpus else node.free_cpus)
            nodes &= nodes - 1
    return free
