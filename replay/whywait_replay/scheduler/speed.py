"""How fast a job runs where it has been placed. A gang goes at the pace of its slowest GPU."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE
from whywait_replay.plugins import FEWEST_NODES, MORE_NODES, ONE_NODE
from whywait_replay.scheduler.state import GROWN, PACKED, Job, Replay


@compiled
def spread_of(replay: Replay, job: Job) -> tuple[int, int]:
    """How many nodes hold its GPUs; and whether they lie in one leaf (0), in one spine (1) or wider (2)."""
    cluster, nodes, reach, first, a = replay.cluster, 0, 0, NONE, job.allocs
    cluster.search.mark += 1
    while a != NONE:
        alloc = cluster.allocs[a]
        if alloc.node != NONE and alloc.gpus > 0 and cluster.nodes[alloc.node].mark != cluster.search.mark:
            node = cluster.nodes[alloc.node]
            first = alloc.node if first == NONE else first
            node.mark, nodes = cluster.search.mark, nodes + 1
            other = cluster.nodes[first]
            reach = max(reach, 2 if node.spine != other.spine else int(node.leaf != other.leaf))
        a = alloc.next
    return nodes, reach


@compiled
def modelled_speed(replay: Replay, j: int) -> float:
    job, speeds, cluster = replay.jobs[j], replay.speeds, replay.cluster
    row, (nodes, reach) = speeds.row[j], spread_of(replay, job)
    if nodes == 0:
        return 1.0
    shape = cluster.shapes[job.shape]
    largest = max(GPU, cluster.nodesets[shape.nodeset].largest)
    fewest = max(shape.workers * shape.apart, -(-shape.gpus // largest))
    width = ONE_NODE if nodes == 1 else FEWEST_NODES if nodes <= fewest else MORE_NODES
    rate, a = 0.0, job.allocs
    while a != NONE:
        alloc = cluster.allocs[a]
        if alloc.node != NONE and alloc.gpus > 0:
            here = speeds.rates[row, cluster.nodes[alloc.node].gpu_type, width]  # NONE is the last type
            rate = min(rate, here) if rate else here
        a = alloc.next
    resized = (
        speeds.shared[row] if job.sizing == PACKED else speeds.doubled[row] if job.sizing == GROWN else 1.0
    )
    return rate * speeds.reach[row, reach] * resized
