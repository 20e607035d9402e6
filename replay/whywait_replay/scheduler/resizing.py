"""Gandiva's adjustments: jobs grow into idle GPUs and shrink on demand; under overload, two share one GPU."""

from whywait_replay.cluster.devices import device_for
from whywait_replay.cluster.limits import limit_in_way
from whywait_replay.cluster.masks import may_use
from whywait_replay.cluster.nodes import occupy
from whywait_replay.cluster.placement import new_alloc, place
from whywait_replay.cluster.state import Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE
from whywait_replay.scheduler.attempt import within_limits
from whywait_replay.scheduler.functions import show_to_placement
from whywait_replay.scheduler.lifecycle import keep_allocs, launch, stop_running
from whywait_replay.scheduler.progress import run_seconds
from whywait_replay.scheduler.queues import dequeue
from whywait_replay.scheduler.state import AS_ASKED, GROWN, PACKED, RUNNING, Replay


@compiled
def _node_of(replay: Replay, j: int) -> int:
    """The node of a running job with one allocation of whole GPUs, or that had before packing; else NONE."""
    job = replay.jobs[j]
    alloc, shape = replay.cluster.allocs[job.allocs], replay.cluster.shapes[job.shape]
    plain = job.state == RUNNING and alloc.next == NONE and shape.gpus >= GPU and not shape.exclusive
    return alloc.node if plain and job.finish > replay.clock.now else NONE


@compiled
def _run_on(replay: Replay, j: int, s: int, n: int, sizing: int) -> None:
    cluster, job = replay.cluster, replay.jobs[j]
    shape, mark = cluster.shapes[s], cluster.counts.allocs
    gpus = GPU // 2 if sizing == PACKED else shape.gpus * (2 if sizing == GROWN else 1)
    alloc = new_alloc(cluster, n, gpus, shape.cpus, shape.memory)
    if sizing == PACKED:
        cluster.search.gpus, cluster.search.mig_slots = gpus, 0
        alloc.device = device_for(cluster, cluster.nodes[n])
    occupy(cluster, alloc, 1)
    keep_allocs(replay, j, mark, cluster.kinds[job.kind].account)
    job.sizing = sizing
    launch(replay, j, s)
    replay.clock.epoch += 1


@compiled
def _resize(replay: Replay, j: int, n: int, sizing: int) -> None:
    stop_running(replay, j, run_seconds(replay, replay.jobs[j]))
    _run_on(replay, j, replay.jobs[j].shape, n, sizing)


@compiled
def _shrink_one(replay: Replay, shape: Shape, shard: int) -> bool:
    v = replay.shard_running.first[shard] if replay.clock.grown else NONE
    while v != NONE:
        n = _node_of(replay, v) if replay.jobs[v].sizing == GROWN else NONE
        if n != NONE and may_use(replay.cluster, shape, shape.nodeset, n):
            _resize(replay, v, n, AS_ASKED)
            return True
        v = replay.shard_running.links[v].after
    return False


@compiled
def _partner_for(replay: Replay, j: int, shape: Shape, shard: int) -> int:
    """Packing is kept only where the two together get more done than one alone."""
    speeds, v = replay.speeds, replay.packable.first[shard]
    while v != NONE:
        n = _node_of(replay, v) if speeds.shared[speeds.row[j]] + speeds.shared[speeds.row[v]] > 1 else NONE
        if n != NONE and may_use(replay.cluster, shape, shape.nodeset, n):
            node = replay.cluster.nodes[n]
            if node.free_cpus >= shape.cpus and node.free_memory >= shape.memory and node.level != NONE:
                return v
        v = replay.packable.links[v].after
    return NONE


@compiled
def make_room(replay: Replay, j: int) -> bool:
    """Shrink one grown job on the job's nodes; failing that, pack the job with another."""
    kind = replay.cluster.kinds[replay.jobs[j].kind]
    s, shape = kind.first_shape, replay.cluster.shapes[kind.first_shape]
    if _shrink_one(replay, shape, kind.shard):
        return True
    packs = replay.rules.pack and shape.gpus == GPU and shape.workers == 1 and not shape.exclusive
    packs = packs and not kind.admitted and within_limits(replay, kind, s)
    partner = _partner_for(replay, j, shape, kind.shard) if packs else NONE
    if partner != NONE:
        n = _node_of(replay, partner)
        _resize(replay, partner, n, PACKED)
        dequeue(replay, j)
        _run_on(replay, j, s, n, PACKED)
    return partner != NONE


@compiled
def _unpack(replay: Replay, j: int, n: int, others_wait: bool) -> None:
    cluster, job = replay.cluster, replay.jobs[j]
    mark = cluster.counts.allocs
    show_to_placement(replay, j)
    if cluster.devices[cluster.allocs[job.allocs].device].used == GPU // 2:
        _resize(replay, j, n, AS_ASKED)
    elif not others_wait and place(
        cluster, cluster.shapes[job.shape], replay.rules.rule, cluster.shapes[job.shape].domain
    ):
        cluster.counts.allocs = mark
        occupy(cluster, cluster.allocs[mark], -1)
        _resize(replay, j, cluster.allocs[mark].node, AS_ASKED)


@compiled
def _may_grow(replay: Replay, j: int, n: int) -> bool:
    cluster, job = replay.cluster, replay.jobs[j]
    node, shape = cluster.nodes[n], cluster.shapes[job.shape]
    if (
        node.level == NONE
        or node.whole * GPU < shape.gpus
        or replay.speeds.doubled[replay.speeds.row[j]] <= 1
    ):
        return False
    nodeset = cluster.nodesets[shape.nodeset]
    is_quiet = nodeset.free_gpus - shape.gpus >= replay.rules.grow_while_free * nodeset.size
    return is_quiet and limit_in_way(cluster, cluster.kinds[job.kind].account, shape)[0] == NONE


@compiled
def use_idle_gpus(replay: Replay, shard: int) -> None:
    others_wait, j = replay.shard_queues.first[shard] != NONE, replay.shard_running.first[shard]
    while j != NONE and (replay.clock.packed or not others_wait):
        older, n = replay.shard_running.links[j].after, _node_of(replay, j)
        if n != NONE and replay.jobs[j].sizing == PACKED:
            if within_limits(replay, replay.cluster.kinds[replay.jobs[j].kind], replay.jobs[j].shape):
                _unpack(replay, j, n, others_wait)
        elif n != NONE and replay.jobs[j].sizing == AS_ASKED and not others_wait and _may_grow(replay, j, n):
            _resize(replay, j, n, GROWN)
        j = older
