"""Asking to have a job or a shard looked at again later."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER
from whywait_replay.scheduler.state import Replay
from whywait_replay.scheduler.timers import add_timer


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
