"""The cause of a kind's wait at this instant: the first of the four that holds."""

from whywait_replay.attribution.state import (
    CAPACITY,
    CPU_MEMORY,
    DOWNTIME,
    FAIR_SHARE,
    FRAGMENTATION,
    GPUS_FREE,
    LENT,
    NO_NODE,
    ORDERING,
    OVER_QUOTA,
    POOL_FULL,
    RESERVED,
    SCATTERED,
    STOPPED,
    TOPOLOGY,
    WITHIN_GPUS,
    Attribution,
    Tracker,
)
from whywait_replay.cluster.limits import BORROWING, CEILING, LENDING, METER, guarantee_passed, limit_in_way
from whywait_replay.cluster.masks import free_but_down, free_for, open_mask
from whywait_replay.cluster.nodes import occupy
from whywait_replay.cluster.placement import enough_free, spare_nodes
from whywait_replay.cluster.state import ANY_DOMAIN, EVERY, Kind, Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.schedule import HAS_NO_NODE, IS_STOPPED

SPARE_NODES = 8  # a shape that fits with so many to spare is not tried again for as many starts


@compiled
def _why_fragmented(state: Attribution, s: int) -> int:
    """Why enough free GPUs give no placement, or NONE if they give one. Each try lifts one rule."""
    cluster, shape, fit = state.cluster, state.cluster.shapes[s], state.fits[s]
    for lifted in range(1 if shape.countable else 3):
        if lifted == 1 and shape.domain == ANY_DOMAIN:
            continue
        cluster.search.ignores_cpus = lifted == 2
        spare = spare_nodes(
            cluster, shape, ANY_DOMAIN if lifted == 1 else shape.domain, 0 if lifted else SPARE_NODES
        )
        cluster.search.ignores_cpus = False
        if spare > 0 and not state.progress.held_is_free:
            fit.fits_until = state.regions[fit.region].allocations + spare
        if spare != NONE:
            return (NONE, TOPOLOGY, CPU_MEMORY)[lifted]
    whole_short = cluster.nodesets[shape.nodeset].free_whole * GPU < shape.gpus
    return WITHIN_GPUS if whole_short else SCATTERED


@compiled
def _fits_but_for_reservations(state: Attribution, shape: Shape) -> bool:
    cluster = state.cluster
    if open_mask(cluster, shape) == EVERY:
        return False
    cluster.search.ignores_reservations = True
    fits = enough_free(cluster, shape) and spare_nodes(cluster, shape, shape.domain, 0) != NONE
    cluster.search.ignores_reservations = False
    return fits


@compiled
def _why_too_few(state: Attribution, shape: Shape) -> int:
    down = free_but_down(state.cluster, shape) if state.cluster.counts.down else 0
    wanted = shape.gpus or max(1, shape.cpus)
    return (
        DOWNTIME
        if down and down + free_for(state.cluster, shape, shape.nodeset, wanted) >= wanted
        else CAPACITY
    )


@compiled
def room_afresh(state: Attribution, s: int) -> int:
    """NONE if the shape fits; else CAPACITY, or a detail of that or of fragmentation."""
    fit, shape = state.fits[s], state.cluster.shapes[s]
    still_fits = state.regions[fit.region].allocations <= fit.fits_until
    if not (still_fits and shape.gpus) and not enough_free(state.cluster, shape):
        return RESERVED if _fits_but_for_reservations(state, shape) else _why_too_few(state, shape)
    if still_fits:
        return NONE
    if fit.checked != state.progress.epoch:
        fit.checked, fit.detail = state.progress.epoch, _why_fragmented(state, s)
        if fit.detail != NONE and _fits_but_for_reservations(state, shape):
            fit.detail = RESERVED
    return fit.detail


@compiled
def room_for(state: Attribution, s: int) -> int:
    """The same, once the watched shapes have been brought up to date."""
    fit = state.fits[s]
    return fit.room if fit.watched and not state.progress.held_is_free else room_afresh(state, s)


@compiled
def leader_for(state: Attribution, t: int) -> int:
    """A shared tracker if only the free nodes and their line decide the cause; else the tracker itself."""
    tracker, cluster = state.trackers[t], state.cluster
    kind = cluster.kinds[tracker.kind]
    if tracker.shared == NONE:
        return t
    if kind.admitted:
        return tracker.shared
    if kind.has_gpus and state.blockers[kind.tenant_line].job != NONE:
        return t
    own, guaranteed = guarantee_passed(cluster, kind.account, cluster.shapes[kind.first_shape])
    if own != NONE or limit_in_way(cluster, kind.account, cluster.shapes[kind.first_shape])[0] != NONE:
        return t
    return tracker.shared + guaranteed


@compiled
def _classify_shape(state: Attribution, tracker: Tracker, kind: Kind, s: int) -> tuple[int, int, int, int]:
    """For one of the kind's shapes: the cause, its details as bits, and the limit and rule in the way."""
    cluster = state.cluster
    shape, account = cluster.shapes[s], NONE if kind.admitted else kind.account
    nodeset, room = cluster.nodesets[shape.nodeset], room_for(state, s)
    enough = room != CAPACITY and room != RESERVED and room != DOWNTIME
    own, guaranteed = guarantee_passed(cluster, account, shape)
    limit, rule = limit_in_way(cluster, account, shape)
    details = 0 if own == NONE else 1 << OVER_QUOTA
    lent = (
        state.progress.lends
        and (guaranteed or tracker.guaranteed)
        and not enough
        and cluster.borrowed[kind.shard] > 0
    )
    lent = lent and own == NONE
    if limit != NONE and own == NONE and not enough and (rule == LENDING or (lent and rule <= CEILING)):
        limit = NONE  # What is left to lend is gone because the GPUs are.
    if rule == METER and cluster.meters[cluster.limits[limit].meter].is_stock:
        if room == NONE:
            return FRAGMENTATION, details | (1 << WITHIN_GPUS), limit, rule
        limit = NONE
    if limit == NONE and own != NONE and state.progress.lends and not enough:
        limit, rule = own, BORROWING
    if limit != NONE:
        pool_full = rule <= CEILING and cluster.limits[limit].ceiling >= nodeset.size
        return FAIR_SHARE, details | (enough << GPUS_FREE) | (pool_full << POOL_FULL), limit, rule
    if not enough:
        return CAPACITY, details | (lent << LENT) | (1 << room), NONE, NONE
    if room != NONE:
        return FRAGMENTATION, details | (1 << room), NONE, NONE
    return ORDERING, details, NONE, NONE


@compiled
def _count_held(state: Attribution, job: int, sign: int) -> None:
    a = NONE if job == NONE else state.waiters[job].held
    if a != NONE:
        state.progress.epoch += 1
        state.progress.held_is_free = sign < 0
        while a != NONE:
            occupy(state.cluster, state.allocs[a], sign)
            a = state.held_with[a]


@compiled
def _as_stated(tracker: Tracker) -> None:
    """No number of free GPUs would have let it start."""
    tracker.cause = FRAGMENTATION if tracker.stated == HAS_NO_NODE else FAIR_SHARE
    detail = (
        NO_NODE if tracker.stated == HAS_NO_NODE else STOPPED if tracker.stated == IS_STOPPED else FAIR_SHARE
    )
    tracker.counters, tracker.limit, tracker.rule = 1 << tracker.cause | 1 << detail, NONE, NONE


@compiled
def _promise(details: int) -> int:
    """How much a higher limit would do for a shape."""
    return 2 * (details >> GPUS_FREE & 1) - (details >> POOL_FULL & 1)


@compiled
def classify(state: Attribution, tracker: Tracker) -> None:
    """With a choice of GPU types, the one that gets furthest counts. What a job holds is free to it."""
    kind = state.cluster.kinds[tracker.kind]
    _count_held(state, tracker.job, -1)
    tracker.cause = NONE
    for s in range(kind.first_shape, kind.last_shape):
        cause, details, limit, rule = _classify_shape(state, tracker, kind, s)
        is_tied = cause == tracker.cause == FAIR_SHARE
        if cause > tracker.cause or (is_tied and _promise(details) > _promise(tracker.counters)):
            tracker.cause, tracker.counters = cause, details | (1 << cause)
            tracker.limit, tracker.rule = limit, rule
    if IS_STOPPED <= tracker.stated <= HAS_NO_NODE:
        _as_stated(tracker)
    if tracker.cause != ORDERING:
        tracker.able_since, tracker.reason, tracker.blocker, tracker.factor = NEVER, NONE, NONE, NONE
    free_gpus = state.cluster.nodesets[kind.nodeset].free_gpus
    _count_held(state, tracker.job, 1)
    tracker.held_gpus = free_gpus - state.cluster.nodesets[kind.nodeset].free_gpus
