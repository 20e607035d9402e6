"""Jobs beginning and ending their waits, and the trackers that classify them meanwhile."""

from whywait_replay.attribution.clocks import follow, read_clocks, record_stretch
from whywait_replay.attribution.dirty import catch_up
from whywait_replay.attribution.fits import set_watched
from whywait_replay.attribution.idle import count_jobs
from whywait_replay.attribution.overtaking import add_candidate, remove_candidate
from whywait_replay.attribution.state import Attribution
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import insert, remove, set_linked
from whywait_replay.compiled.records import NEVER, NONE
from whywait_replay.compiled.worklist import add
from whywait_replay.schedule import WAITS, WAITS_UNQUEUED


@compiled
def set_needs_root(state: Attribution, t: int, needs_root: bool) -> None:
    """Only a kind that could start has a root cause to look for."""
    tracker = state.trackers[t]
    if tracker.needs_root != needs_root:
        tracker.needs_root, group = needs_root, state.kind_groups[tracker.kind]
        if set_linked(state.by_root_group, group, t, needs_root):
            set_linked(state.shard_groups, state.cluster.kinds[tracker.kind].shard, group, needs_root)


@compiled
def _set_leading(state: Attribution, t: int, leading: bool) -> None:
    """One that holds nodes, has a choice of shapes, or has a limit on nodes, is under its region's number:
    any change counts.
    """
    tracker = state.trackers[t]
    kind = state.cluster.kinds[tracker.kind]
    region = state.nodeset_regions[kind.nodeset]
    may_hold = tracker.job != NONE and kind.admitted
    counts_nodes = kind.account != NONE and state.cluster.accounts[kind.account].counts_nodes
    simple = not may_hold and not counts_nodes and kind.last_shape == kind.first_shape + 1
    shape = kind.first_shape if simple else len(state.cluster.shapes) + region
    if set_linked(state.by_shape, shape, t, leading) and simple:
        set_watched(state, shape, leading)
    set_needs_root(state, t, False)
    tracker.counting, tracker.stretch, tracker.able_since = 0, NONE, NEVER
    add(state.stale, t)


@compiled
def move_to(state: Attribution, t: int, leader: int) -> None:
    """Have a tracker follow another leader, or none."""
    tracker = state.trackers[t]
    old, jobs = tracker.leader, tracker.jobs
    follow(state, t, leader)
    for at, sign in ((old, -1), (leader, 1)):
        if at != NONE:
            count_jobs(state, state.trackers[at], sign * jobs)
            state.trackers[at].followers += sign
            if state.trackers[at].followers == max(0, sign):
                _set_leading(state, at, sign > 0)
    if leader != t and leader != NONE:
        record_stretch(state, t, leader)
    kind = state.cluster.kinds[tracker.kind]
    add(state.dirty_regions, state.nodeset_regions[kind.nodeset])
    add(state.dirty_shards, kind.shard)


@compiled
def _set_waiting(state: Attribution, t: int, waiting: bool) -> None:
    kind = state.cluster.kinds[state.trackers[t].kind]
    region = state.nodeset_regions[kind.nodeset]
    state.regions[region].trackers += 1 if waiting else -1
    catch_up(state, region)
    set_linked(state.by_shard, kind.shard, t, waiting)
    if not kind.admitted:
        set_linked(state.by_limit_group, state.account_groups[1 + kind.account], t, waiting)
        set_linked(state.by_tenant, kind.tenant_line, t, waiting)
    if waiting:
        add(state.stale, t)
    elif state.trackers[t].leader != NONE:
        move_to(state, t, NONE)


@compiled
def _count_job(state: Attribution, t: int, job: int, sign: int) -> None:
    tracker = state.trackers[t]
    kind = state.cluster.kinds[tracker.kind]
    read_clocks(state, t, state.waiters[job].row, -sign)
    tracker.jobs += sign
    if state.progress.cycle_s != NONE and sign > 0:
        insert(state.ranking.queued, t, job, state.ranking.queued.last[t], NONE)
    elif state.progress.cycle_s != NONE:
        remove(state.ranking.queued, t, job)
    if tracker.leader != NONE:
        count_jobs(state, state.trackers[tracker.leader], sign)
    if tracker.jobs == max(0, sign):
        _set_waiting(state, t, sign > 0)
    add(state.dirty_regions, state.nodeset_regions[kind.nodeset])
    add(state.dirty_shards, kind.shard)


@compiled
def begin_wait(state: Attribution, job: int, k: int, how: int, stated: int) -> None:
    waiter, progress, t = state.waiters[job], state.progress, k
    if how != WAITS:
        t, progress.spare_tracker = progress.spare_tracker, state.trackers[progress.spare_tracker].next_spare
        own = state.trackers[t]
        own.kind, own.job, own.unqueued, own.stated = k, job, how == WAITS_UNQUEUED, stated
    if waiter.row == 0:
        progress.waiters += 1
        waiter.row = progress.waiters
    _count_job(state, t, job, 1)
    waiter.tracker, waiter.wait = t, progress.waits
    progress.waits += 1
    wait = state.waits[waiter.wait]
    wait.job, wait.kind, wait.start = job, t, progress.now
    if waiter.overtaken_at == NEVER:
        add_candidate(state, state.cluster.kinds[k].reach, job)


@compiled
def end_wait(state: Attribution, job: int, waits_on: bool) -> None:
    waiter, progress = state.waiters[job], state.progress
    t, wait = waiter.tracker, state.waits[waiter.wait]
    tracker = state.trackers[t]
    _count_job(state, t, job, -1)
    wait.end, waiter.tracker = progress.now, NONE
    waiter.overtaken += max(0, progress.now - max(wait.start, waiter.overtaken_at))
    if not waits_on:
        remove_candidate(state, job)
    if tracker.job != NONE:
        tracker.next_spare, progress.spare_tracker = progress.spare_tracker, t
