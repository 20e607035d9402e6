"""How fast a job runs where it has been placed. A gang goes at the pace of its slowest GPU."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE
from whywait_replay.plugins import FEWEST_NODES, MORE_NODES, ONE_NODE
from whywait_replay.scheduler.state import GROWN, PACKED, Job, Replay


@compiled
def spread_of(replay: Replay, job: Job) -> tuple[int, int]:
    """How many nodes hold its GPUs; and whether they lie in one leaf (0), in one spine (1) or wider (2)."""
    cluster, nodes, reach, first, p = replay.cluster, 0, 0, NONE, job.pieces
    cluster.search.mark += 1
    while p != NONE:
        piece = cluster.pieces[p]
        if piece.node != NONE and piece.gpus > 0 and cluster.nodes[piece.node].mark != cluster.search.mark:
            node = cluster.nodes[piece.node]
            first = piece.node if first == NONE else first
            node.mark, nodes = cluster.search.mark, nodes + 1
            reach = max(
                reach,
                2
                if node.spine != cluster.nodes[first].spine
                else int(node.leaf != cluster.nodes[first].leaf),
            )
        p = piece.next
    return nodes, reach


@compiled
def modelled_speed(replay: Replay, j: int) -> float:
    job, speeds, cluster = replay.jobs[j], replay.speeds, replay.cluster
    row, (nodes, reach) = speeds.row[j], spread_of(replay, job)
    if nodes == 0:
        return 1.0
    shape = cluster.shapes[job.shape]
    fewest = max(shape.workers * shape.apart, -(-shape.gpus // max(GPU, cluster.scopes[shape.scope].largest)))
    width = ONE_NODE if nodes == 1 else FEWEST_NODES if nodes <= fewest else MORE_NODES
    rate, p = 0.0, job.pieces
    while p != NONE:
        piece = cluster.pieces[p]
        if piece.node != NONE and piece.gpus > 0:
            here = speeds.rates[row, piece.gpu_type, width]  # NONE is the last type
            rate = min(rate, here) if rate else here
        p = piece.next
    resized = speeds.shared[row] if job.form == PACKED else speeds.doubled[row] if job.form == GROWN else 1.0
    return rate * speeds.reach[row, reach] * resized
