"""Who holds back whom in one walk of the queue, and the log of it that root causes need."""

from whywait_replay.cluster.state import Kind
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.schedule import BLOCKS, log
from whywait_replay.scheduler.state import Replay

TIER_SPAN = 1e15  # wider than any key, so that one number orders blockers by tier and then by key


@compiled
def set_blocker(replay: Replay, number: int, j: int) -> None:
    line, job = replay.lines[number], replay.jobs[j]
    if line.renewed == replay.clock.walk:
        return
    line.renewed = replay.clock.walk
    if line.job == NONE:
        shard = replay.shards[replay.cluster.kinds[job.kind].shard]
        line.next, shard.lines = shard.lines, number
    if line.job != j:
        line.job = j
        rank = job.tier * TIER_SPAN + replay.queues[replay.queues[job.kind].used].key
        log(replay.journal, replay.clock.now, BLOCKS, number, j).rank = rank


@compiled
def block_tenant(replay: Replay, kind: Kind, j: int) -> None:
    set_blocker(replay, kind.tenant_line, j)
    replay.lines[kind.tenant_line].blocked = replay.clock.walk


@compiled
def block_nodes(replay: Replay, kind: Kind, j: int) -> None:
    """Hold back later jobs whose nodes overlap; but a job with GPUs never holds back one without."""
    set_blocker(replay, kind.line, j)
    for i in range(replay.overlaps.first[kind.nodeset], replay.overlaps.first[kind.nodeset + 1]):
        replay.lines[2 * replay.overlaps.items[i]].blocked = replay.clock.walk
        if not kind.has_gpus:
            replay.lines[2 * replay.overlaps.items[i] + 1].blocked = replay.clock.walk


@compiled
def tenant_is_blocked(replay: Replay, kind: Kind) -> bool:
    return kind.has_gpus and not kind.admitted and replay.lines[kind.tenant_line].blocked == replay.clock.walk


@compiled
def nodes_are_blocked(replay: Replay, kind: Kind) -> bool:
    return replay.lines[kind.line].blocked == replay.clock.walk


@compiled
def clear_blockers(replay: Replay, shard: int) -> None:
    """Log the end of each block that this walk did not renew."""
    number, replay.shards[shard].lines = replay.shards[shard].lines, NONE
    while number != NONE:
        line = replay.lines[number]
        following = line.next
        if line.renewed == replay.clock.walk:
            line.next, replay.shards[shard].lines = replay.shards[shard].lines, number
        else:
            line.job = NONE
            log(replay.journal, replay.clock.now, BLOCKS, number, NONE)
        number = following
