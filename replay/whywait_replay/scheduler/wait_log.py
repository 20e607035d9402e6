"""Writing in the journal who waits, and how."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.compiled.worklist import add, clear
from whywait_replay.schedule import STOPS_WAITING, WAITS, WAITS_HOLDING, WAITS_UNQUEUED, log
from whywait_replay.scheduler.state import FUTURE, QUEUED, RUNNING, Replay


@compiled
def defer_log(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    if job.logged != NONE or FUTURE < job.state < RUNNING:
        add(replay.to_log, j)


@compiled
def log_waiting(replay: Replay) -> None:
    """Log who waits once the second is over, so that a wait of no length leaves no trace."""
    for i in range(replay.to_log.filled.size):
        j = replay.to_log.items[i]
        job = replay.jobs[j]
        how = WAITS_UNQUEUED if job.state != QUEUED else WAITS_HOLDING if job.placed else WAITS
        waiting = (WAITS_UNQUEUED + 1) * job.kind + how if FUTURE < job.state < RUNNING else NONE
        changed = waiting != job.logged
        if changed and job.logged != NONE:
            log(replay.journal, replay.clock.now, STOPS_WAITING, j, NONE)
        if changed and waiting != NONE:
            log(replay.journal, replay.clock.now, how, j, job.kind)
        job.logged = waiting
    clear(replay.to_log)
