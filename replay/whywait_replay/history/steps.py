"""Going through history in order, allocating to each attempt and counting what contradicts the trace."""

from typing import NamedTuple

from whywait_replay.cluster.forcing import overfill, put
from whywait_replay.cluster.limits import admitted_kind, apply_next_change, charge, limit_in_way, next_change
from whywait_replay.cluster.meters import advance_meters
from whywait_replay.cluster.nodes import free_gpus, occupy
from whywait_replay.cluster.placement import begin_search, make_exclusive, new_alloc, place, quota_alloc
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import ANY_DOMAIN, Cluster
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import GPU, NEVER, NONE, Code, Index, Table
from whywait_replay.schedule import (
    ALLOCATES,
    IS_BINDING,
    RELEASES,
    STOPS_WAITING,
    WAITS,
    WAITS_HOLDING,
    WAITS_UNQUEUED,
    Journal,
    log,
)

ENDS, POD_EXITS, IS_STATED, IS_ADMITTED, POD_BINDS, STARTS, BEGINS_WAITING = range(7)


class Attempt:
    job: Index
    kind: Index
    shape: Index  # of what it held
    loosest: Index
    first_placement: Index
    last_placement: Index
    admitted: int
    start: int
    end: int
    placed: bool  # the source names its nodes
    by_pod: bool  # and each has times of its own
    flavor: Index = NONE  # the shape that it is admitted with
    pods: Index  # on their nodes now
    unbound: Index  # still to come
    stated: Code
    waits: bool
    first_alloc: Index
    last_alloc: Index
    quota_alloc: Index = NONE
    # How it contradicts the trace, or the locality rule.
    over_quota: bool
    over_node: bool
    off_service: bool
    spread: bool


class Transition:
    time: int
    attempt: Index
    value: Index  # a placement, or a stated reason
    what: Code


class Placement:
    node: Index
    gpus: int
    share: float  # of its attempt's CPUs and memory
    end: int
    first_alloc: Index
    last_alloc: Index


class History(NamedTuple):
    cluster: Cluster
    attempts: Table[Attempt]
    transitions: Table[Transition]
    placements: Table[Placement]
    journal: Journal


@compiled
def _infer_nodes(cluster: Cluster, attempt: Attempt) -> None:
    for tried in range(3):
        cluster.search.ignores_cpus = tried == 2
        placed = place(
            cluster, cluster.shapes[attempt.loosest if tried else attempt.shape], CONSOLIDATE, ANY_DOMAIN
        )
        cluster.search.ignores_cpus = False
        if placed:
            return
    overfill(cluster, cluster.shapes[attempt.shape])


@compiled
def _keep(history: History, attempt: Attempt, a: int, account: int, time: int, end: int) -> None:
    alloc = history.cluster.allocs[a]
    alloc.job, alloc.account = attempt.job, account
    alloc.counts_job = a == attempt.first_alloc or alloc.node == NONE
    launch = max(time, attempt.start)
    alloc.start, alloc.launch, alloc.ready, alloc.end = time, launch, launch, end
    charge(history.cluster, alloc, 1)
    log(history.journal, time, ALLOCATES, a, NONE)


@compiled
def _keep_nodes(history: History, attempt: Attempt, first: int, time: int, end: int) -> None:
    """The allocations from `first` on. An attempt that was admitted has its quota already."""
    cluster = history.cluster
    account = cluster.kinds[attempt.kind].account if attempt.admitted == NEVER else NONE
    for a in range(first, cluster.counts.allocs):
        node = cluster.nodes[cluster.allocs[a].node]
        attempt.over_node |= cluster.allocs[a].gpus > 0 and free_gpus(node) < 0
        attempt.off_service |= not node.in_service
        cluster.allocs[a].inferred = not attempt.placed
        _keep(history, attempt, a, account, time, end)


@compiled
def _release(history: History, a: int, time: int) -> None:
    occupy(history.cluster, history.cluster.allocs[a], -1)
    charge(history.cluster, history.cluster.allocs[a], -1)
    history.cluster.allocs[a].end = time
    log(history.journal, time, RELEASES, a, NONE)


@compiled
def _stop_waiting(history: History, attempt: Attempt, time: int) -> None:
    if attempt.waits:
        log(history.journal, time, STOPS_WAITING, attempt.job, NONE)
    attempt.waits = False


@compiled
def _wait(history: History, attempt: Attempt, time: int) -> None:
    """Begin a wait, or go on with it as things now stand."""
    _stop_waiting(history, attempt, time)
    kind, stated, attempt.waits = attempt.kind, attempt.stated, True
    if attempt.admitted <= time:
        kind, stated = admitted_kind(history.cluster.kinds[kind], attempt.flavor), stated or IS_BINDING
    how = WAITS_HOLDING if attempt.admitted <= time or attempt.pods else WAITS_UNQUEUED if stated else WAITS
    log(history.journal, time, how, attempt.job, kind).rank = stated


@compiled
def _exceeds_limits(cluster: Cluster, attempt: Attempt) -> bool:
    kind, exceeds = cluster.kinds[attempt.kind], True
    for s in range(kind.first_shape, kind.last_shape):
        exceeds = exceeds and limit_in_way(cluster, kind.account, cluster.shapes[s])[0] != NONE
    return exceeds


@compiled
def _admit(history: History, attempt: Attempt, time: int) -> None:
    """Without a recorded flavor, it is charged for the first that its limits allow."""
    cluster = history.cluster
    kind, is_recorded = cluster.kinds[attempt.kind], attempt.flavor != NONE
    for s in range(kind.last_shape - 1, kind.last_shape if is_recorded else kind.first_shape - 1, -1):
        if attempt.flavor == NONE or limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE:
            attempt.flavor = s
    attempt.quota_alloc, held = cluster.counts.allocs, cluster.shapes[attempt.shape]
    attempt.over_quota = held.gpus >= cluster.shapes[attempt.flavor].gpus and _exceeds_limits(
        cluster, attempt
    )
    quota_alloc(cluster, held).gpu_type = cluster.shapes[attempt.flavor].gpu_type
    _keep(history, attempt, attempt.quota_alloc, kind.account, time, attempt.end)
    if time < attempt.start:
        _wait(history, attempt, time)


@compiled
def _end(history: History, attempt: Attempt) -> None:
    for a in range(attempt.first_alloc, attempt.last_alloc):
        _release(history, a, attempt.end)
    if attempt.quota_alloc != NONE:
        _release(history, attempt.quota_alloc, attempt.end)
    attempt.quota_alloc = NONE


@compiled
def _bind(history: History, attempt: Attempt, pod: Placement, time: int) -> None:
    cluster = history.cluster
    attempt.pods += 1
    if attempt.waits and attempt.pods == 1 and time < attempt.start and attempt.admitted == NEVER:
        _wait(history, attempt, time)
    pod.first_alloc, attempt.unbound = cluster.counts.allocs, attempt.unbound - 1
    put(cluster, cluster.shapes[attempt.shape], pod.node, pod.gpus, pod.share)
    pod.last_alloc = cluster.counts.allocs
    _keep_nodes(history, attempt, pod.first_alloc, time, pod.end)


@compiled
def _exit(history: History, attempt: Attempt, pod: Placement) -> None:
    """A pod that has no successor gives its quota back. The last one's goes back when the job is over."""
    cluster, attempt.pods = history.cluster, attempt.pods - 1
    for a in range(pod.first_alloc, pod.last_alloc):
        _release(history, a, pod.end)
    if attempt.quota_alloc != NONE and attempt.pods and not attempt.unbound and attempt.start <= pod.end:
        held, shape = cluster.allocs[attempt.quota_alloc], cluster.shapes[attempt.shape]
        cpus, memory = held.cpus - int(shape.cpus * pod.share), held.memory - int(shape.memory * pod.share)
        _release(history, attempt.quota_alloc, pod.end)
        attempt.quota_alloc = cluster.counts.allocs
        rest = new_alloc(cluster, NONE, max(0, held.gpus - pod.gpus), max(0, cpus), max(0, memory))
        rest.gpu_type = held.gpu_type
        _keep(history, attempt, attempt.quota_alloc, held.account, pod.end, attempt.end)


@compiled
def _take_nodes(history: History, attempt: Attempt) -> None:
    cluster, shape = history.cluster, history.cluster.shapes[attempt.shape]
    attempt.first_alloc = cluster.counts.allocs
    for i in range(attempt.first_placement, attempt.last_placement):
        put(
            cluster,
            shape,
            history.placements[i].node,
            history.placements[i].gpus,
            history.placements[i].share,
        )
    if attempt.first_placement == attempt.last_placement:
        _infer_nodes(cluster, attempt)
    elif shape.exclusive:
        make_exclusive(cluster, attempt.first_alloc)
    attempt.last_alloc = cluster.counts.allocs
    asked, nodes = cluster.shapes[cluster.kinds[attempt.kind].first_shape], 0
    begin_search(cluster, asked, CONSOLIDATE, NONE)
    for a in range(attempt.first_alloc, attempt.last_alloc):
        node = cluster.nodes[cluster.allocs[a].node]
        nodes, node.mark = nodes + (node.mark != cluster.search.mark), cluster.search.mark
    _keep_nodes(history, attempt, attempt.first_alloc, attempt.start, attempt.end)
    fewest = max(asked.workers, -(-asked.gpus // max(GPU, cluster.groups[asked.first_group].largest)))
    attempt.spread = asked.gpus > 0 and not asked.loose and nodes > fewest


@compiled
def _start(history: History, attempt: Attempt) -> None:
    _stop_waiting(history, attempt, attempt.start)
    if not attempt.by_pod:
        if attempt.admitted == NEVER:
            attempt.over_quota = _exceeds_limits(history.cluster, attempt)
        _take_nodes(history, attempt)
    if attempt.end == attempt.start:
        _end(history, attempt)


@entry_point
def reconstruct(arrays: History) -> None:
    history = by_reference(arrays)
    for i in range(len(history.transitions)):
        transition = history.transitions[i]
        attempt, what, time = history.attempts[transition.attempt], transition.what, transition.time
        while next_change(history.cluster) <= time:
            apply_next_change(history.cluster)
        advance_meters(history.cluster, time)
        if what == ENDS:
            _stop_waiting(history, attempt, time)
            _end(history, attempt)
        elif what == POD_EXITS:
            _exit(history, attempt, history.placements[transition.value])
        elif what == POD_BINDS:
            _bind(history, attempt, history.placements[transition.value], time)
        elif what == IS_ADMITTED:
            _admit(history, attempt, time)
        elif what == STARTS:
            _start(history, attempt)
        else:
            attempt.stated = transition.value if what == IS_STATED else attempt.stated
            if what == BEGINS_WAITING or (attempt.waits and time != attempt.admitted):
                _wait(history, attempt, time)
