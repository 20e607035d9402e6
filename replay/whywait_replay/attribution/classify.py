"""The cause of a kind's wait at this instant: the first of the four that holds."""

from whywait_replay.attribution.state import (
    CAPACITY,
    CPU_MEMORY,
    FAIR_SHARE,
    FRAGMENTATION,
    GPUS_FREE,
    LENT,
    ORDERING,
    OVER_QUOTA,
    POOL_FULL,
    SCATTERED,
    TOPOLOGY,
    WITHIN_GPUS,
    Pass,
    Watch,
)
from whywait_replay.cluster.limits import BORROWING, CEILING, LENDING, guarantee_passed, limit_in_way
from whywait_replay.cluster.nodes import occupy
from whywait_replay.cluster.placement import enough_free, spare_nodes
from whywait_replay.cluster.state import ANY_DOMAIN, Kind
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE

SPARE_NODES = 8  # a shape that fits with so many to spare is not tried again for as many starts


@compiled
def _misfit(state: Pass, s: int) -> int:
    """Why enough free GPUs give no placement, or NONE if they give one. Each try lifts one rule."""
    cluster, shape, verdict = state.cluster, state.cluster.shapes[s], state.verdicts[s]
    for lifted in range(1 if shape.countable else 3):
        if lifted == 1 and shape.domain == ANY_DOMAIN:
            continue
        cluster.search.ignores_cpus = lifted == 2
        spare = spare_nodes(
            cluster, shape, ANY_DOMAIN if lifted == 1 else shape.domain, 0 if lifted else SPARE_NODES
        )
        cluster.search.ignores_cpus = False
        if spare > 0 and not state.progress.lifted:
            verdict.fits_until = state.regions[verdict.region].takes + spare
        if spare != NONE:
            return (NONE, TOPOLOGY, CPU_MEMORY)[lifted]
    whole_short = cluster.scopes[shape.scope].free_whole * GPU < shape.gpus
    return WITHIN_GPUS if whole_short else SCATTERED


@compiled
def room_for(state: Pass, s: int) -> int:
    """NONE if the shape fits; CAPACITY if too little is free; else the detail of its fragmentation."""
    verdict = state.verdicts[s]
    if not enough_free(state.cluster, state.cluster.shapes[s]):
        return CAPACITY
    if state.regions[verdict.region].takes <= verdict.fits_until:
        return NONE
    if verdict.judged != state.progress.judgement:
        verdict.judged, verdict.detail = state.progress.judgement, _misfit(state, s)
    return verdict.detail


@compiled
def host_for(state: Pass, w: int) -> int:
    """A shared watch if only the free nodes and their line decide the cause; else the watch itself."""
    watch, cluster = state.watches[w], state.cluster
    kind = cluster.kinds[watch.kind]
    if watch.shared == NONE:
        return w
    if kind.admitted:
        return watch.shared
    if kind.has_gpus and state.fronts[kind.tenant_line].job != NONE:
        return w
    own, guaranteed = guarantee_passed(cluster, kind.account, cluster.shapes[kind.first_shape])
    if own != NONE or limit_in_way(cluster, kind.account, cluster.shapes[kind.first_shape])[0] != NONE:
        return w
    return watch.shared + guaranteed


@compiled
def _judge(state: Pass, watch: Watch, kind: Kind, s: int) -> tuple[int, int, int, int]:
    """For one of the kind's shapes: the cause, its details as bits, and the limit and rule in the way."""
    cluster = state.cluster
    shape, account = cluster.shapes[s], NONE if kind.admitted else kind.account
    scope, room = cluster.scopes[shape.scope], room_for(state, s)
    enough = room != CAPACITY
    own, guaranteed = guarantee_passed(cluster, account, shape)
    limit, rule = limit_in_way(cluster, account, shape)
    details = 0 if own == NONE else 1 << OVER_QUOTA
    lent = (
        state.progress.lends
        and (guaranteed or watch.guaranteed)
        and not enough
        and cluster.borrowed[kind.lane] > 0
    )
    lent = lent and own == NONE
    if limit != NONE and own == NONE and not enough and (rule == LENDING or (lent and rule <= CEILING)):
        limit = NONE  # What is left to lend is gone because the GPUs are.
    if limit == NONE and own != NONE and state.progress.lends and not enough:
        limit, rule = own, BORROWING
    if limit != NONE:
        pool_full = rule <= CEILING and cluster.limits[limit].ceiling >= scope.size
        return FAIR_SHARE, details | (enough << GPUS_FREE) | (pool_full << POOL_FULL), limit, rule
    if not enough:
        return CAPACITY, details | (lent << LENT), NONE, NONE
    if room != NONE:
        return FRAGMENTATION, details | (1 << room), NONE, NONE
    return ORDERING, details, NONE, NONE


@compiled
def _set_aside(state: Pass, holder: int, sign: int) -> None:
    p = NONE if holder == NONE else state.waiters[holder].held
    if p != NONE:
        state.progress.judgement += 1
        state.progress.lifted = sign < 0
        while p != NONE:
            occupy(state.cluster, state.pieces[p], sign)
            p = state.held_with[p]


@compiled
def classify(state: Pass, watch: Watch) -> None:
    """With a choice of GPU types, the one that gets furthest counts. What a job holds is free to it."""
    kind = state.cluster.kinds[watch.kind]
    _set_aside(state, watch.holder, -1)
    watch.cause = NONE
    for s in range(kind.first_shape, kind.last_shape):
        cause, details, limit, rule = _judge(state, watch, kind, s)
        if cause > watch.cause:
            watch.cause, watch.counters, watch.limit, watch.rule = cause, details | (1 << cause), limit, rule
    watch.free_gpus = state.cluster.scopes[kind.scope].free_gpus
    _set_aside(state, watch.holder, 1)
    watch.held_gpus = watch.free_gpus - state.cluster.scopes[kind.scope].free_gpus
