"""Trying every kind on the empty cluster: until when it could run, and what it would take of each node."""

from whywait_replay.cluster.limits import apply_change, apply_next_change, limit_in_way, next_change
from whywait_replay.cluster.nodes import is_member
from whywait_replay.cluster.placement import place, undo
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import Cluster, Kind, Shape
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import GPU, NEVER, NONE, Ints, OutOfRoomError


@compiled
def _nodeset_holding(cluster: Cluster, shape: Shape, node: int) -> int:
    for g in range(shape.first_group, shape.last_group):
        if is_member(cluster, cluster.groups[g].nodeset, node):
            return cluster.groups[g].nodeset
    return shape.nodeset


@compiled
def _record_parts(cluster: Cluster, shape: Shape) -> None:
    """Add up the placed allocations node by node, and count runs of like nodes."""
    shape.first_part = cluster.counts.parts
    cluster.search.mark += 1
    for a in range(cluster.counts.allocs):
        node = cluster.nodes[cluster.allocs[a].node]
        if node.mark == cluster.search.mark:
            continue
        node.mark = cluster.search.mark
        if cluster.counts.parts == len(cluster.parts):
            raise OutOfRoomError
        part = cluster.parts[cluster.counts.parts]
        part.nodes, part.nodeset = 1, _nodeset_holding(cluster, shape, cluster.allocs[a].node)
        part.gpus = node.gpus * GPU - node.offered_gpus
        part.cpus, part.memory = node.cpus - node.free_cpus, node.memory - node.free_memory
        last = cluster.parts[max(shape.first_part, cluster.counts.parts - 1)]
        alike = (last.gpus, last.cpus, last.memory) == (part.gpus, part.cpus, part.memory)
        if cluster.counts.parts > shape.first_part and last.nodeset == part.nodeset and alike:
            last.nodes += 1
        else:
            cluster.counts.parts += 1
    shape.last_part = cluster.counts.parts


@compiled
def _could_run(cluster: Cluster, kind: Kind) -> bool:
    could = False
    for s in range(kind.first_shape, kind.last_shape):
        shape = cluster.shapes[s]
        if limit_in_way(cluster, kind.account, shape)[0] == NONE and place(
            cluster, shape, CONSOLIDATE, shape.domain
        ):
            if shape.last_part == 0:
                _record_parts(cluster, shape)
            undo(cluster, 0)
            could = True
    return could


@entry_point
def check_feasibility(state: Cluster, open_kinds: Ints) -> None:
    """Walk back through the configurations until each kind has met the last one that can hold it."""
    cluster = by_reference(state)
    while next_change(cluster) < NEVER:
        apply_next_change(cluster)
    left, until, at = len(open_kinds), NEVER, len(cluster.changes)
    while left and until > -NEVER:
        for i in range(left - 1, -1, -1):
            if _could_run(cluster, cluster.kinds[open_kinds[i]]):
                cluster.kinds[open_kinds[i]].fits_until = until
                left -= 1
                open_kinds[i] = open_kinds[left]
        until = cluster.changes[at - 1].time if at else -NEVER
        while until > -NEVER and cluster.changes[at - 1].time == until:
            at -= 1
            apply_change(cluster, cluster.changes[cluster.changes[at].previous])
    for i in range(left):
        cluster.kinds[open_kinds[i]].fits_until = -NEVER
