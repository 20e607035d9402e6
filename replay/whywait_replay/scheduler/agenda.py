"""What has to be looked at, now or later."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.schedule import STOPS_WAITING, WAITS, WAITS_ASIDE, WAITS_HOLDING, log
from whywait_replay.scheduler.state import FUTURE, QUEUED, RUNNING, Replay
from whywait_replay.scheduler.timers import add_timer


@compiled
def touch(replay: Replay, lane: int) -> None:
    """Have a lane's queue walked at the next decision."""
    if not replay.lanes[lane].dirty:
        replay.lanes[lane].dirty = True
        replay.dirty_lanes[replay.clock.dirty_lanes] = lane
        replay.clock.dirty_lanes += 1


@compiled
def set_timer(replay: Replay, j: int, time: int) -> None:
    """A job has one timer; an earlier one stays in the heap, and is passed over."""
    replay.jobs[j].timer = min(time, NEVER)
    if time < NEVER:
        add_timer(replay.timers, time, j)


@compiled
def wake_lane(replay: Replay, lane: int, time: int) -> None:
    """Walk a lane again by `time`. Each walk asks anew for what it needs."""
    wake = replay.lanes[lane].wake
    if wake <= replay.clock.now or time < wake:
        replay.lanes[lane].wake = time
        add_timer(replay.timers, time, -1 - lane)


@compiled
def next_multiple(time: int, period: int) -> int:
    return (time // period + 1) * period


@compiled
def note(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    if not job.noted and (job.logged != NONE or FUTURE < job.state < RUNNING):
        job.noted = True
        replay.noted[replay.clock.noted] = j
        replay.clock.noted += 1


@compiled
def log_waiting(replay: Replay) -> None:
    """Log who waits once the second is over, so that a wait of no length leaves no trace."""
    for i in range(replay.clock.noted):
        j = replay.noted[i]
        job = replay.jobs[j]
        how = WAITS_ASIDE if job.state != QUEUED else WAITS_HOLDING if job.placed else WAITS
        waiting = (WAITS_ASIDE + 1) * job.kind + how if FUTURE < job.state < RUNNING else NONE
        changed = waiting != job.logged
        if changed and job.logged != NONE:
            log(replay.journal, replay.clock.now, STOPS_WAITING, j, NONE)
        if changed and waiting != NONE:
            log(replay.journal, replay.clock.now, how, j, job.kind)
        job.logged, job.noted = waiting, False
    replay.clock.noted = 0
