"""How far a job has got."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.scheduler.state import RUNNING, TERMINATING, Job, Replay, Rules

LONGEST_RUN_S = 1e13  # keeps times whole numbers however slow a job is made


@compiled
def run_seconds(replay: Replay, job: Job) -> int:
    """Of its present run; 0 while it waits."""
    return max(0, replay.clock.now - job.ready) if job.state == RUNNING or job.state == TERMINATING else 0


@compiled
def remaining_work(replay: Replay, job: Job) -> float:
    return max(0.0, job.work - run_seconds(replay, job) * job.speed)


@compiled
def saved_seconds(rules: Rules, grace_s: int, ran: int) -> int:
    """How much of a run survives: up to its last periodic checkpoint, or one taken in its grace period."""
    periodic = ran // rules.checkpoint_every_s * rules.checkpoint_every_s if rules.checkpoint_every_s else 0
    return max(periodic, ran - rules.checkpoint_takes_s if grace_s >= rules.checkpoint_takes_s else 0)
