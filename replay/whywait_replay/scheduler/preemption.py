"""Making room for a job: take candidates until it fits, then spare each one that is not needed."""

from whywait_replay.cluster.placement import place, undo
from whywait_replay.compiled.heap import pop
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.worklist import add
from whywait_replay.scheduler.attempt import find_room
from whywait_replay.scheduler.eviction import begin_claim, evict, give_notice, keep_node, victim_left
from whywait_replay.scheduler.functions import show_to_placement
from whywait_replay.scheduler.plan import give_back, withhold
from whywait_replay.scheduler.resizing import make_room
from whywait_replay.scheduler.state import REORDERED, STARTED, Replay
from whywait_replay.scheduler.victims import (
    DEFRAGMENT,
    ORDER,
    PRIORITY,
    SMALLEST_FIRST,
    count_on_trial,
    is_borrower,
    outranks,
    reasons_for,
    sort_candidates,
)


@compiled
def _would_start(replay: Replay, j: int) -> bool:
    mark = replay.cluster.counts.allocs
    verdict = find_room(replay, j, True)[0]
    undo(replay.cluster, mark)
    return verdict == STARTED


@compiled
def _take_until_it_fits(replay: Replay, j: int, reasons: int) -> tuple[int, bool, float]:
    """Also gives the last one's minor key, which is its node when defragmenting."""
    taken, fits, minor = 0, False, 0.0
    while replay.sorter.filled.size and not fits:
        minor = replay.sorter.entries[1].minor
        v = pop(replay.sorter)
        # Earlier victims may have brought a borrower's tenant back within its quota.
        if (
            reasons & (DEFRAGMENT | ORDER)
            or (reasons & PRIORITY and outranks(replay, j, v))
            or is_borrower(replay, v)
        ):
            count_on_trial(replay, v, -1)
            replay.victims[taken] = v
            taken += 1
            fits = _would_start(replay, j)
    return taken, fits, minor


@compiled
def _reprieve(replay: Replay, j: int, taken: int) -> int:
    for i in range(taken - 2, -1, -1):
        count_on_trial(replay, replay.victims[i], 1)
        if _would_start(replay, j):
            taken -= 1
            replay.victims[i] = replay.victims[taken]
        else:
            count_on_trial(replay, replay.victims[i], -1)
    return taken


@compiled
def _all_fit_elsewhere(replay: Replay, j: int, taken: int) -> bool:
    cluster, mark, fit = replay.cluster, replay.cluster.counts.allocs, taken <= replay.rules.max_moves
    find_room(replay, j, True)
    for i in range(taken):
        for other in range(i + 1, taken if fit else 0):  # The largest has the fewest places to go.
            if replay.jobs[replay.victims[other]].gpus > replay.jobs[replay.victims[i]].gpus:
                replay.victims[i], replay.victims[other] = replay.victims[other], replay.victims[i]
        shape = cluster.shapes[replay.jobs[replay.victims[i]].shape]
        show_to_placement(replay, replay.victims[i])
        fit = fit and place(cluster, shape, replay.rules.rule, shape.domain)
    undo(cluster, mark)
    return fit


@compiled
def _claim(replay: Replay, j: int) -> None:
    """With its victims lifted, find the job's room and keep it."""
    cluster, mark = replay.cluster, replay.cluster.counts.allocs
    s = find_room(replay, j, True)[1]
    placed = cluster.counts.allocs
    undo(cluster, mark)
    for a in range(mark, placed):
        keep_node(replay, j, cluster.allocs[a].node)
    begin_claim(replay, j, s)


@compiled
def _find_victims(replay: Replay, j: int, reasons: int, verdict: int) -> int:
    """Claim room for the job if there is any to be made, and return how many victims that takes."""
    kind = replay.cluster.kinds[replay.jobs[j].kind]
    free_gpus = replay.cluster.nodesets[kind.nodeset].free_gpus
    within_reach = sort_candidates(replay, j, reasons, verdict) + free_gpus
    could_fit = within_reach >= replay.cluster.shapes[kind.first_shape].gpus or replay.jobs[j].placed > 0
    taken, fits = 0, False
    while could_fit and not fits and replay.sorter.filled.size:
        taken, fits, node = _take_until_it_fits(replay, j, reasons)
        if fits:
            taken = _reprieve(replay, j, taken)
            fits = not reasons & DEFRAGMENT or _all_fit_elsewhere(replay, j, taken)
        if fits:
            _claim(replay, j)
        for i in range(taken):
            count_on_trial(replay, replay.victims[i], 1)
        # Where one node's jobs cannot all be moved, the next node's may be.
        while replay.sorter.filled.size and replay.sorter.entries[1].minor == node and not fits:
            pop(replay.sorter)
    replay.sorter.filled.size = 0
    return taken if fits else 0


@compiled
def preempt_for(replay: Replay, j: int, verdict: int) -> int:
    """REORDERED if room was made; else the verdict as it was."""
    if replay.rules.resizes and make_room(replay, j):
        add(replay.dirty_shards, replay.cluster.kinds[replay.jobs[j].kind].shard)
        return REORDERED
    for tried in range(3):  # twice to defragment, and then to evict
        reasons = reasons_for(replay, j, verdict, tried < 2)
        if reasons:
            reasons |= SMALLEST_FIRST * (tried == 1)
            withhold(replay, replay.clock.now + replay.rules.grace_s + replay.jobs[j].estimate)
            taken = _find_victims(replay, j, reasons, verdict)
            give_back(replay)
            for i in range(taken):
                give_notice(replay, replay.victims[i], j)
            for i in range(taken):
                if replay.queues[replay.jobs[replay.victims[i]].kind].grace_s == 0:
                    victim_left(replay, replay.victims[i])
                    evict(replay, replay.victims[i])
            if taken:
                add(replay.dirty_shards, replay.cluster.kinds[replay.jobs[j].kind].shard)
                return REORDERED
    return verdict
