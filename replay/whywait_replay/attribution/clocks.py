"""A running clock for each cause of each kind. A job's share is the clock as it leaves, less as it joined."""

from whywait_replay.attribution.state import COUNTERS, ROOT, Pass, Watch
from whywait_replay.cluster.limits import BORROWING, CPUS, JOBS, MEMORY, SHARE
from whywait_replay.cluster.state import Limit
from whywait_replay.compiled.bits import lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, OutOfRoomError


@compiled
def _wind(state: Pass, w: int) -> None:
    watch, now = state.watches[w], state.progress.now
    if watch.stretch != NONE:
        stretch = state.stretches[watch.stretch]
        counters = int(stretch.counters)
        while counters:
            state.clocks[w, lowest_bit(counters)] += now - watch.counted_to
            counters &= counters - 1
        stretch.end = now
    watch.counted_to = now


@compiled
def read_clocks(state: Pass, w: int, job: int, sign: int) -> None:
    _wind(state, w)
    for counter in range(COUNTERS):
        state.seconds[job, counter] += sign * state.clocks[w, counter]


@compiled
def _size_and_use(limit: Limit, rule: int) -> tuple[int, int]:
    if rule == CPUS:
        return limit.max_cpus, limit.cpus
    if rule == MEMORY:
        return limit.max_memory, limit.memory
    if rule == JOBS:
        return limit.max_jobs, limit.jobs
    if rule == SHARE:
        return limit.share, limit.gpus
    return (limit.guarantee, limit.gpus) if rule == BORROWING else (limit.ceiling, limit.load)


@compiled
def _continues(state: Pass, watch: Watch, counters: int, line: int) -> bool:
    if watch.stretch == NONE:
        return False
    last = state.stretches[watch.stretch]
    return (
        last.counters == counters
        and last.limit == watch.limit
        and last.rule == watch.rule
        and last.line == line
    )


@compiled
def set_causes(state: Pass, w: int, root: int, line: int) -> None:
    """From now on the watch's clocks run for its present cause and this root."""
    watch, progress = state.watches[w], state.progress
    counters = watch.counters | (1 << (ROOT + root))
    if _continues(state, watch, counters, line):
        return
    _wind(state, w)
    if progress.stretches == len(state.stretches):
        raise OutOfRoomError
    watch.stretch = progress.stretches
    progress.stretches += 1
    new = state.stretches[watch.stretch]
    new.kind, new.start, new.end, new.free_gpus = w, progress.now, progress.now, watch.free_gpus
    new.cause, new.root, new.counters, new.line = watch.cause, root, counters, line
    new.limit, new.rule = watch.limit, watch.rule
    if watch.limit != NONE:
        new.limit_size, new.limit_used = _size_and_use(state.cluster.limits[watch.limit], watch.rule)
