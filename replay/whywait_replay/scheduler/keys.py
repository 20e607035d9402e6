"""A job's own place in line, which may depend on how long it has run. The lowest key goes first."""

import math

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.scheduler.functions import users_estimate, users_key
from whywait_replay.scheduler.progress import remaining_work, run_seconds
from whywait_replay.scheduler.state import RUNNING, By, Job, PastRuns, Replay


@compiled
def _service(replay: Replay, job: Job) -> float:
    """GPU-seconds since it arrived or was last promoted."""
    return (job.served + run_seconds(replay, job)) * job.gpus / GPU


@compiled
def _level(replay: Replay, service: float) -> int:
    level = 0
    while level < len(replay.thresholds) and service >= replay.thresholds[level]:
        level += 1
    return level


@compiled
def _gittins_key(replay: Replay, service: float) -> float:
    """Between 0 and 1, and lower for a higher index. The table's rows are services and their indices."""
    low, high = 0, replay.gittins.shape[1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if replay.gittins[0, middle] <= service else (low, middle)
    return 0.5 / (1 + replay.gittins[1, low])


@compiled
def next_demotion(replay: Replay, job: Job) -> int:
    level = _level(replay, _service(replay, job))
    if level == len(replay.thresholds) or job.gpus == 0:
        return NEVER
    return max(
        replay.clock.now + 1, job.ready + math.ceil(replay.thresholds[level] * GPU / job.gpus - job.served)
    )


@compiled
def next_promotion(replay: Replay, job: Job) -> int:
    if replay.rules.promote_after == 0 or job.served == 0 or (len(replay.thresholds) and job.key < 1):
        return NEVER
    return max(replay.clock.now + 1, job.since + math.ceil(replay.rules.promote_after * job.served))


@compiled
def key_now(replay: Replay, j: int) -> float:
    job, by = replay.jobs[j], replay.rules.order
    if by == By.REMAINING_TIME:
        return remaining_work(replay, job)
    if by == By.REMAINING_GPU_TIME:
        return remaining_work(replay, job) * job.gpus
    if by == By.ATTAINED_SERVICE:
        service = _service(replay, job)
        if replay.gittins.shape[1]:
            return _level(replay, service) + _gittins_key(replay, service)
        return float(_level(replay, service)) if len(replay.thresholds) else service
    if by == By.TURNS:  # the longest waiting comes first, and the longest running last
        return 2 * replay.clock.now - job.since + 0.5 if job.state == RUNNING else float(job.since)
    return users_key(replay, j) if by == By.FUNCTION else job.key


@compiled
def _mean_run(peers: PastRuns, owner: PastRuns, everyone: PastRuns, otherwise: float) -> float:
    if peers.jobs:
        return peers.seconds / peers.jobs
    if owner.jobs:
        return owner.seconds / owner.jobs
    return everyone.seconds / everyone.jobs if everyone.jobs else otherwise


@compiled
def predict(replay: Replay, j: int) -> None:
    """On arrival, from jobs that have finished by now."""
    job, rules, recent = replay.jobs[j], replay.rules, replay.recent_runs[replay.jobs[j].owner]
    if rules.learns_estimates and not job.stated_limit and recent.last != NONE:
        mean = recent.last if recent.before_last == NONE else (recent.last + recent.before_last) // 2
        job.estimate = max(1, mean)
    if replay.cluster.calls.estimate:
        users_estimate(replay, j)
    if rules.order == By.PREDICTED_RUN_TIME:
        job.key = float(job.estimate)
    elif rules.order == By.PREDICTED_GPU_TIME:
        runs = replay.past_runs
        job.key = job.gpus * _mean_run(
            runs[replay.columns.peers[j]], runs[1 + job.owner], runs[0], float(job.estimate)
        )


@compiled
def remember(replay: Replay, j: int, seconds: int) -> None:
    owner = replay.jobs[j].owner
    recent = replay.recent_runs[owner]
    recent.before_last, recent.last = recent.last, seconds
    if replay.rules.order == By.PREDICTED_GPU_TIME:
        for row in (0, 1 + int(owner), replay.columns.peers[j]):
            replay.past_runs[row].jobs += 1
            replay.past_runs[row].seconds += seconds
