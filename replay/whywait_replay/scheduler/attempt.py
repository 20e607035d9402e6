"""Trying one job: admitting it, placing its gang, or placing its next pod."""

from whywait_replay.cluster.limits import admitted_kind, limit_in_way
from whywait_replay.cluster.meters import confinement
from whywait_replay.cluster.placement import (
    begin_search,
    may_fit,
    place,
    place_by_count,
    place_worker,
    search_for,
    undo,
)
from whywait_replay.cluster.state import EVERY, TOP_LEVEL, Kind, Shape
from whywait_replay.compiled.bits import lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE
from whywait_replay.compiled.worklist import add
from whywait_replay.scheduler.functions import show_to_placement
from whywait_replay.scheduler.lifecycle import admit, keep_allocs, launch
from whywait_replay.scheduler.queues import dequeue, enqueue
from whywait_replay.scheduler.state import NO_ROOM, OVER_LIMIT, QUEUED, REORDERED, STARTED, Job, Replay
from whywait_replay.scheduler.wait_log import defer_log


@compiled
def awaits_admission(replay: Replay, kind: Kind) -> bool:
    """Without a step of admission, a job takes its quota with its first pod."""
    return replay.rules.admission and not kind.admitted


@compiled
def within_limits(replay: Replay, kind: Kind, s: int) -> bool:
    cluster = replay.cluster
    if kind.first_admitted != NONE and cluster.kinds[admitted_kind(kind, s)].fits_until <= replay.clock.now:
        return False
    return kind.admitted or limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE


@compiled
def any_within_limits(replay: Replay, kind: Kind) -> bool:
    within = False
    for s in range(kind.first_shape, kind.last_shape):
        within = within or within_limits(replay, kind, s)
    return within


@compiled
def goes_by_pod(replay: Replay, shape: Shape) -> bool:
    return not replay.rules.gangs and shape.workers > 1 and not shape.exclusive and not shape.seeks_domain


@compiled
def _may_hold_pods(replay: Replay, shape: Shape, pods: int) -> bool:
    """Whether the counts of free GPUs allow for so many of its smallest pods."""
    cluster = replay.cluster
    size = min(cluster.groups[shape.last_group - 1].gpus // GPU, TOP_LEVEL)
    levels = cluster.nodesets[shape.nodeset].levels & -(1 << size)
    if size == 0 or pods == 1 or levels >> TOP_LEVEL:
        return levels != 0
    while levels and pods > 0:
        level, levels = lowest_bit(levels), levels & (levels - 1)
        pods -= cluster.level_counts[shape.nodeset, level] * (level // size)
    return pods <= 0


@compiled
def might_start(replay: Replay, k: int) -> bool:
    """A quick test: False is certain."""
    kind = replay.cluster.kinds[k]
    for s in range(kind.first_shape, kind.last_shape):
        shape = replay.cluster.shapes[s]
        by_pod = goes_by_pod(replay, shape)
        has_room = _may_hold_pods(replay, shape, 1) if by_pod else may_fit(replay.cluster, shape)
        if (has_room or awaits_admission(replay, kind)) and within_limits(replay, kind, s):
            return True
    return False


@compiled
def rule_for(replay: Replay, shape: Shape) -> int:
    return replay.rules.rule if shape.rule == NONE else shape.rule


@compiled
def _place_pods(replay: Replay, job: Job, shape: Shape, pods: int) -> bool:
    """Place the job's next `pods` workers, all or none."""
    cluster, mark, a = replay.cluster, replay.cluster.counts.allocs, job.allocs
    if not _may_hold_pods(replay, shape, pods):
        return False
    begin_search(cluster, shape, rule_for(replay, shape), NONE)
    while a != NONE:
        if cluster.allocs[a].node != NONE:
            cluster.nodes[cluster.allocs[a].node].mark = cluster.search.mark
        a = cluster.allocs[a].next
    g, before = shape.first_group, 0
    for worker in range(job.placed, job.placed + pods):
        while worker >= before + cluster.groups[g].workers:
            g, before = g + 1, before + cluster.groups[g].workers
        search_for(cluster, cluster.groups[g])
        if not place_worker(cluster, cluster.search.rule):
            undo(cluster, mark)
            return False
    return True


@compiled
def find_room(replay: Replay, j: int, whole_gang: bool) -> tuple[int, int]:
    """The verdict, and the shape that won it. What was placed is left on the stack, to keep or to undo."""
    job, cluster = replay.jobs[j], replay.cluster
    kind, verdict = cluster.kinds[job.kind], OVER_LIMIT
    show_to_placement(replay, j)
    for s in range(kind.first_shape, kind.last_shape):
        if not within_limits(replay, kind, s):
            continue
        shape, verdict = cluster.shapes[s], NO_ROOM
        if awaits_admission(replay, kind):
            return STARTED, s
        if goes_by_pod(replay, shape):
            if _place_pods(replay, job, shape, shape.workers - job.placed if whole_gang else 1):
                return STARTED, s
        elif replay.failed[s] != replay.clock.epoch:
            rule, confined = (
                rule_for(replay, shape),
                confinement(cluster, NONE if kind.admitted else kind.account, shape),
            )
            cluster.search.confined = confined
            placed = place_by_count(cluster, shape, rule) or place(cluster, shape, rule, shape.domain)
            cluster.search.confined = EVERY
            if placed:
                return STARTED, s
            if confined == EVERY:
                replay.failed[s] = replay.clock.epoch
    return verdict, NONE


@compiled
def attempt(replay: Replay, j: int) -> int:
    """STARTED stands for any step forward: a job may still be queued after it."""
    job, mark = replay.jobs[j], replay.cluster.counts.allocs
    verdict, s = find_room(replay, j, False)
    if verdict != STARTED:
        return verdict
    kind, shape = replay.cluster.kinds[job.kind], replay.cluster.shapes[s]
    by_pod = goes_by_pod(replay, shape)
    if job.state == QUEUED:
        dequeue(replay, j)
    if awaits_admission(replay, kind):
        admit(replay, j, s)
        return STARTED
    for a in range(mark, replay.cluster.counts.allocs if shape.gpu_type != NONE else 0):
        replay.cluster.allocs[a].gpu_type = shape.gpu_type  # which may be a flavor
    keep_allocs(replay, j, mark, NONE if kind.admitted or by_pod else kind.account)
    job.placed += by_pod
    if not by_pod or job.placed == shape.workers:
        launch(replay, j, s)
    elif kind.admitted:
        enqueue(replay, j)
        defer_log(replay, j)
    else:
        admit(replay, j, s)
        add(replay.dirty_shards, kind.shard)
        return REORDERED
    return STARTED
