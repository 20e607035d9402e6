"""Following history up to a snapshot's moment, so that jobs hold their nodes and usage has built up."""

from whywait_replay.cluster.forcing import overfill, put
from whywait_replay.cluster.limits import admitted_kind
from whywait_replay.cluster.nodes import is_member
from whywait_replay.cluster.placement import make_exclusive, place, quota_alloc
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import ANY_DOMAIN
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.scheduler.lifecycle import keep_allocs, launch
from whywait_replay.scheduler.state import Replay


@compiled
def _take_nodes(replay: Replay, j: int) -> int:
    """Its recorded nodes, or else any. Gives the shape that they are of."""
    cluster, held = replay.cluster, replay.held
    kind, first, last = cluster.kinds[replay.jobs[j].kind], held.first[j], held.first[j + 1]
    chosen, mark, total = kind.first_shape, cluster.counts.allocs, 0
    if first == last:
        for s in range(kind.first_shape, kind.last_shape):
            if place(cluster, cluster.shapes[s], CONSOLIDATE, ANY_DOMAIN):
                return s
        overfill(cluster, cluster.shapes[chosen])
        return chosen
    for i in range(first, last):
        total += held.gpus[i]
        for s in range(kind.last_shape - 1, kind.first_shape - 1, -1):
            if held.gpus[i] and is_member(cluster, cluster.shapes[s].nodeset, held.node[i]):
                chosen = s
    for i in range(first, last):
        share = held.gpus[i] / total if total else 1 / (last - first)
        put(cluster, cluster.shapes[chosen], held.node[i], held.gpus[i], share)
    if cluster.shapes[chosen].exclusive:
        make_exclusive(cluster, mark)
    return chosen


@compiled
def resume(replay: Replay, j: int) -> None:
    """Start it now, whatever the limits. One that is over by the moment needs no nodes."""
    job, cluster = replay.jobs[j], replay.cluster
    kind, mark = cluster.kinds[job.kind], cluster.counts.allocs
    s = kind.first_shape
    if replay.clock.now + job.work > replay.clock.takes_over:
        s = _take_nodes(replay, j)
    is_admitted = kind.first_admitted != NONE or mark == cluster.counts.allocs
    for a in range(mark, cluster.counts.allocs if cluster.shapes[s].gpu_type != NONE else 0):
        cluster.allocs[a].gpu_type = cluster.shapes[s].gpu_type
    keep_allocs(replay, j, mark, NONE if is_admitted else kind.account)
    if is_admitted and kind.account != NONE:
        quota_alloc(cluster, cluster.shapes[s])
        keep_allocs(replay, j, cluster.counts.allocs - 1, kind.account)
    if kind.first_admitted != NONE:
        job.kind = admitted_kind(kind, s)
        s = cluster.kinds[job.kind].first_shape
    launch(replay, j, s)
