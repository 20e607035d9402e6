"""Following history up to a snapshot's moment, so that jobs hold their nodes and usage has built up."""

from whywait_replay.cluster.forcing import overfill, put
from whywait_replay.cluster.limits import admitted_kind
from whywait_replay.cluster.nodes import is_member
from whywait_replay.cluster.placement import make_exclusive, place, quota_alloc, undo
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import ANY_DOMAIN
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.scheduler.lifecycle import keep_allocs, launch
from whywait_replay.scheduler.state import Replay


@compiled
def _shape_held(replay: Replay, j: int) -> int:
    """That of its recorded nodes, or else the first that fits."""
    cluster, held, mark = replay.cluster, replay.held, replay.cluster.counts.allocs
    kind, first, last = cluster.kinds[replay.jobs[j].kind], held.first[j], held.first[j + 1]
    for s in range(kind.first_shape, kind.last_shape):
        for i in range(first, last):
            if held.gpus[i] and is_member(cluster, cluster.shapes[s].nodeset, held.node[i]):
                return s
        if first == last and place(cluster, cluster.shapes[s], CONSOLIDATE, ANY_DOMAIN):
            undo(cluster, mark)
            return s
    return kind.first_shape


@compiled
def _take_nodes(replay: Replay, j: int, s: int) -> None:
    """Its recorded nodes, or else any."""
    cluster, held, shape = replay.cluster, replay.held, replay.cluster.shapes[s]
    first, last, mark, total = held.first[j], held.first[j + 1], cluster.counts.allocs, 0
    if first == last and not place(cluster, shape, CONSOLIDATE, ANY_DOMAIN):
        overfill(cluster, shape)
    for i in range(first, last):
        total += held.gpus[i]
    for i in range(first, last):
        put(cluster, shape, held.node[i], held.gpus[i], held.gpus[i] / total if total else 1 / (last - first))
    if first < last and shape.exclusive:
        make_exclusive(cluster, mark)


@compiled
def resume(replay: Replay, j: int) -> None:
    """Start it now, whatever the limits. One that is over by the moment needs no nodes."""
    job, cluster = replay.jobs[j], replay.cluster
    kind, runs_on = cluster.kinds[job.kind], replay.clock.now + job.work > replay.clock.takes_over
    s = _shape_held(replay, j) if runs_on else kind.first_shape
    is_admitted = kind.first_admitted != NONE or not runs_on
    if is_admitted and kind.account != NONE:  # Its quota comes before its nodes, as eviction expects.
        quota_alloc(cluster, cluster.shapes[s])
        keep_allocs(replay, j, cluster.counts.allocs - 1, kind.account)
    if runs_on:
        mark = cluster.counts.allocs
        _take_nodes(replay, j, s)
        for a in range(mark, cluster.counts.allocs if cluster.shapes[s].gpu_type != NONE else 0):
            cluster.allocs[a].gpu_type = cluster.shapes[s].gpu_type
        keep_allocs(replay, j, mark, NONE if is_admitted else kind.account)
    if kind.first_admitted != NONE:
        job.kind = admitted_kind(kind, s)
        s = cluster.kinds[job.kind].first_shape
    launch(replay, j, s)
