"""A running clock for each cause of each kind. A job's share is the clock as it leaves, less as it joined."""

from whywait_replay.attribution.state import ROOT, Pass
from whywait_replay.cluster.limits import BORROWING, CPUS, JOBS, MEMORY, SHARE
from whywait_replay.cluster.state import Limit
from whywait_replay.compiled.bits import lowest_bit
from whywait_replay.compiled.instructions import add_row
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE


@compiled
def _wind(state: Pass, w: int) -> None:
    watch, now = state.watches[w], state.progress.now
    counters = int(watch.counting)
    while counters:
        state.clocks[w, lowest_bit(counters)] += now - watch.counted_to
        counters &= counters - 1
    if watch.stretch != NONE:
        state.stretches[watch.stretch].end = now
    watch.counted_to = now


@compiled
def read_clocks(state: Pass, w: int, row: int, sign: int) -> None:
    host = state.watches[w].host
    _wind(state, w)
    add_row(state.seconds, row, state.clocks, w, sign)
    if host != w and host != NONE:
        _wind(state, host)
        add_row(state.seconds, row, state.clocks, host, sign)


@compiled
def follow(state: Pass, w: int, host: int) -> None:
    """From now on the watch's clocks run with this host's."""
    watch = state.watches[w]
    _wind(state, w)
    for at, sign in ((watch.host, 1), (host, -1)):
        if at != w and at != NONE:
            _wind(state, at)
            add_row(state.clocks, w, state.clocks, at, sign)
    watch.host, watch.stretch = host, NONE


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
def record_stretch(state: Pass, w: int, follows: int) -> None:
    watch, progress = state.watches[w], state.progress
    progress.stretch_room -= max(1, watch.guests)
    if progress.stretch_room < 0:
        watch.stretch, progress.recorded_until = NONE, min(progress.recorded_until, progress.now)
        return
    watch.stretch = progress.stretches
    progress.stretches += 1
    new = state.stretches[watch.stretch]
    new.kind, new.follows, new.start, new.end = w, follows, progress.now, progress.now
    new.free_gpus = state.cluster.scopes[state.cluster.kinds[watch.kind].scope].free_gpus + watch.held_gpus
    new.cause, new.root, new.counters, new.line = watch.cause, watch.root, watch.counting, watch.counted_line
    new.limit, new.rule = watch.limit, watch.rule
    if watch.limit != NONE:
        new.limit_size, new.limit_used = _size_and_use(state.cluster.limits[watch.limit], watch.rule)


@compiled
def set_causes(state: Pass, w: int, root: int, line: int) -> None:
    """From now on the watch's clocks run for its present cause and this root."""
    watch = state.watches[w]
    counters = watch.counters | (1 << (ROOT + root))
    same_evidence = (
        watch.counted_limit == watch.limit and watch.counted_rule == watch.rule and watch.counted_line == line
    )
    if watch.counting != counters or not same_evidence:
        _wind(state, w)
        watch.counting, watch.root = counters, root
        watch.counted_limit, watch.counted_rule, watch.counted_line = watch.limit, watch.rule, line
        record_stretch(state, w, NONE)
