"""Jobs beginning and ending their waits, and the watches that judge them meanwhile."""

from whywait_replay.attribution.clocks import follow, read_clocks, record_stretch
from whywait_replay.attribution.idle import count_jobs
from whywait_replay.attribution.overtaking import line_up, step_out
from whywait_replay.attribution.staleness import catch_up, mark_region, mark_roots, mark_stale
from whywait_replay.attribution.state import Pass
from whywait_replay.compiled.chains import set_linked
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.schedule import WAITS, WAITS_ASIDE


@compiled
def set_banded(state: Pass, w: int, banded: bool) -> None:
    """Only a kind that could start has a root cause to look for."""
    watch = state.watches[w]
    if watch.banded != banded:
        watch.banded, band = banded, state.kind_bands[watch.kind]
        if set_linked(state.by_band, band, w, banded):
            set_linked(state.lane_bands, state.cluster.kinds[watch.kind].lane, band, banded)


@compiled
def _set_judged(state: Pass, w: int, judged: bool) -> None:
    """One that holds nodes, or has a choice of shapes, is under its region's number: any change counts."""
    watch = state.watches[w]
    kind = state.cluster.kinds[watch.kind]
    region = state.scope_regions[kind.scope]
    may_hold = watch.holder != NONE and kind.admitted
    simple = not may_hold and kind.last_shape == kind.first_shape + 1
    shape = kind.first_shape if simple else len(state.cluster.shapes) + region
    if set_linked(state.by_shape, shape, w, judged) and simple:
        set_linked(state.region_shapes, region, shape, judged)
    set_banded(state, w, False)
    watch.counting, watch.stretch = 0, NONE
    mark_stale(state, w)


@compiled
def move_to(state: Pass, w: int, host: int) -> None:
    """Have a watch judged by another host, or by none."""
    watch = state.watches[w]
    old, jobs = watch.host, watch.jobs
    follow(state, w, host)
    for at, sign in ((old, -1), (host, 1)):
        if at != NONE:
            count_jobs(state, state.watches[at], sign * jobs)
            state.watches[at].guests += sign
            if state.watches[at].guests == max(0, sign):
                _set_judged(state, at, sign > 0)
    if host != w and host != NONE:
        record_stretch(state, w, host)
    kind = state.cluster.kinds[watch.kind]
    mark_region(state, state.scope_regions[kind.scope])
    mark_roots(state, kind.lane)


@compiled
def _set_waiting(state: Pass, w: int, waiting: bool) -> None:
    kind = state.cluster.kinds[state.watches[w].kind]
    region = state.scope_regions[kind.scope]
    state.regions[region].watches += 1 if waiting else -1
    catch_up(state, region)
    set_linked(state.by_lane, kind.lane, w, waiting)
    if not kind.admitted:
        set_linked(state.by_family, state.account_families[1 + kind.account], w, waiting)
        set_linked(state.by_tenant, kind.tenant_line, w, waiting)
    if waiting:
        mark_stale(state, w)
    elif state.watches[w].host != NONE:
        move_to(state, w, NONE)


@compiled
def _count_job(state: Pass, w: int, job: int, sign: int) -> None:
    watch = state.watches[w]
    kind = state.cluster.kinds[watch.kind]
    read_clocks(state, w, state.waiters[job].row, -sign)
    watch.jobs += sign
    state.progress.waiting += sign
    if watch.host != NONE:
        count_jobs(state, state.watches[watch.host], sign)
    if watch.jobs == max(0, sign):
        _set_waiting(state, w, sign > 0)
    mark_region(state, state.scope_regions[kind.scope])
    mark_roots(state, kind.lane)


@compiled
def begin_wait(state: Pass, job: int, k: int, how: int) -> None:
    waiter, progress, w = state.waiters[job], state.progress, k
    if how != WAITS:
        w, progress.spare_watch = progress.spare_watch, state.watches[progress.spare_watch].next_spare
        state.watches[w].kind, state.watches[w].holder, state.watches[w].aside = k, job, how == WAITS_ASIDE
    if waiter.row == 0:
        progress.waiters += 1
        waiter.row = progress.waiters
    _count_job(state, w, job, 1)
    waiter.watch, waiter.wait = w, progress.waits
    progress.waits += 1
    wait = state.waits[waiter.wait]
    wait.job, wait.kind, wait.start = job, w, progress.now
    if waiter.overtaken_at == NEVER:
        line_up(state, state.cluster.kinds[k].scope, job)


@compiled
def end_wait(state: Pass, job: int, waits_on: bool) -> None:
    waiter, progress = state.waiters[job], state.progress
    w, wait = waiter.watch, state.waits[waiter.wait]
    watch = state.watches[w]
    _count_job(state, w, job, -1)
    wait.end, waiter.watch = progress.now, NONE
    waiter.overtaken += max(0, progress.now - max(wait.start, waiter.overtaken_at))
    if not waits_on:
        step_out(state, job)
    if watch.holder != NONE:
        watch.next_spare, progress.spare_watch = progress.spare_watch, w
