"""What has to be looked at, now or later."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.schedule import STOPS_WAITING, WAITS, WAITS_HOLDING, WAITS_UNQUEUED, log
from whywait_replay.scheduler.state import FUTURE, QUEUED, RUNNING, Replay
from whywait_replay.scheduler.timers import add_timer


@compiled
def mark_dirty(replay: Replay, shard: int) -> None:
    """Have a shard's queue walked at the next decision."""
    if not replay.shards[shard].dirty:
        replay.shards[shard].dirty = True
        replay.dirty_shards[replay.clock.dirty_shards] = shard
        replay.clock.dirty_shards += 1


@compiled
def set_timer(replay: Replay, j: int, time: int) -> None:
    """A job has one timer; an earlier one stays in the heap, and is passed over."""
    replay.jobs[j].timer = min(time, NEVER)
    if time < NEVER:
        add_timer(replay.timers, time, j)


@compiled
def wake_shard(replay: Replay, shard: int, time: int) -> None:
    """Walk a shard again by `time`. Each walk asks anew for what it needs."""
    wake = replay.shards[shard].wake
    if wake <= replay.clock.now or time < wake:
        replay.shards[shard].wake = time
        add_timer(replay.timers, time, -1 - shard)


@compiled
def next_multiple(time: int, period: int) -> int:
    return (time // period + 1) * period


@compiled
def defer_log(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    if not job.to_log and (job.logged != NONE or FUTURE < job.state < RUNNING):
        job.to_log = True
        replay.to_log[replay.clock.to_log] = j
        replay.clock.to_log += 1


@compiled
def log_waiting(replay: Replay) -> None:
    """Log who waits once the second is over, so that a wait of no length leaves no trace."""
    for i in range(replay.clock.to_log):
        j = replay.to_log[i]
        job = replay.jobs[j]
        how = WAITS_UNQUEUED if job.state != QUEUED else WAITS_HOLDING if job.placed else WAITS
        waiting = (WAITS_UNQUEUED + 1) * job.kind + how if FUTURE < job.state < RUNNING else NONE
        changed = waiting != job.logged
        if changed and job.logged != NONE:
            log(replay.journal, replay.clock.now, STOPS_WAITING, j, NONE)
        if changed and waiting != NONE:
            log(replay.journal, replay.clock.now, how, j, job.kind)
        job.logged, job.to_log = waiting, False
    replay.clock.to_log = 0
