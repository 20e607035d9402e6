"""Going through history in order, allocating to each attempt and counting what contradicts the trace."""

from typing import NamedTuple

from whywait_replay.cluster.devices import device_for
from whywait_replay.cluster.limits import admitted_kind, apply_next_change, charge, limit_in_way, next_change
from whywait_replay.cluster.meters import advance_meters
from whywait_replay.cluster.nodes import free_gpus, is_member, occupy
from whywait_replay.cluster.placement import begin_search, make_exclusive, new_alloc, place, quota_alloc
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import ANY_DOMAIN, Cluster, Shape
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import GPU, NONE, Code, Index, Ints, Table
from whywait_replay.schedule import ALLOCATES, RELEASES, STOPS_WAITING, WAITS, Journal, log

# In this order within a second. Attempts with known nodes start first, so that inferred ones avoid them.
ENDS, ENDS_WAITING, STARTS_PLACED, STARTS_UNPLACED, BEGINS_WAITING, IS_ADMITTED = range(6)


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
    what: Code


class History(NamedTuple):
    cluster: Cluster
    attempts: Table[Attempt]
    transitions: Table[Transition]
    placed_nodes: Ints
    placed_gpus: Ints
    journal: Journal


@compiled
def _device_even_if_full(cluster: Cluster, n: int, gpus: int) -> int:
    node = cluster.nodes[n]
    cluster.search.gpus, cluster.search.mig_slots = gpus, 0
    best = device_for(cluster, node)
    if best == NONE:
        for d in range(node.first_device, node.last_device):
            if best == NONE or cluster.devices[d].used < cluster.devices[best].used:
                best = d
    return best


@compiled
def _put(cluster: Cluster, shape: Shape, n: int, gpus: int, share: float) -> None:
    """Put GPUs on a node whether or not they fit: the whole ones together, and any fraction by itself."""
    cpus, memory = int(shape.cpus * share), int(shape.memory * share)
    if gpus >= GPU or gpus == 0:
        occupy(cluster, new_alloc(cluster, n, gpus - gpus % GPU, cpus, memory), 1)
        cpus, memory = 0, 0
    if gpus % GPU:
        alloc = new_alloc(cluster, n, gpus % GPU, cpus, memory)
        alloc.device = _device_even_if_full(cluster, n, alloc.gpus)
        occupy(cluster, alloc, 1)


@compiled
def _emptiest(cluster: Cluster, nodeset: int, needs_gpus: bool) -> int:
    """Among the node set's nodes in service if there are any; else among all that could be meant."""
    best, most = NONE, (-1, -1, 0)
    for n in range(len(cluster.nodes)):
        node = cluster.nodes[n]
        room = free_gpus(node) if needs_gpus else node.free_cpus
        rank = (int(is_member(cluster, nodeset, n)), int(node.in_service), room)
        if (node.gpus > 0 or not needs_gpus) and rank > most:
            best, most = n, rank
    return best


@compiled
def _overfill(cluster: Cluster, shape: Shape) -> None:
    left = shape.gpus
    while True:
        n = _emptiest(cluster, shape.nodeset, shape.gpus > 0)
        if n == NONE:
            return
        node = cluster.nodes[n]
        gpus = min(left, (node.whole if node.whole > 0 else node.gpus) * GPU)
        _put(cluster, shape, n, gpus, gpus / shape.gpus if shape.gpus else 1.0)
        left -= gpus
        if left == 0:
            return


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
    _overfill(cluster, cluster.shapes[attempt.shape])


@compiled
def _use_recorded_nodes(history: History, attempt: Attempt) -> None:
    shape, total = history.cluster.shapes[attempt.shape], 0
    nodes = attempt.last_placement - attempt.first_placement
    for i in range(attempt.first_placement, attempt.last_placement):
        total += history.placed_gpus[i]
    for i in range(attempt.first_placement, attempt.last_placement):
        share = history.placed_gpus[i] / total if total else 1 / nodes
        _put(history.cluster, shape, history.placed_nodes[i], history.placed_gpus[i], share)


@compiled
def _keep(history: History, attempt: Attempt, a: int, account: int, time: int) -> None:
    alloc = history.cluster.allocs[a]
    alloc.job, alloc.account = attempt.job, account
    alloc.counts_job = a == attempt.first_alloc or alloc.node == NONE
    alloc.start, alloc.launch, alloc.ready, alloc.end = time, attempt.start, attempt.start, attempt.end
    charge(history.cluster, alloc, 1)
    log(history.journal, time, ALLOCATES, a, NONE)


@compiled
def _release(history: History, a: int, time: int) -> None:
    occupy(history.cluster, history.cluster.allocs[a], -1)
    charge(history.cluster, history.cluster.allocs[a], -1)
    log(history.journal, time, RELEASES, a, NONE)


@compiled
def _stop_waiting(history: History, attempt: Attempt, time: int) -> None:
    if attempt.waits:
        log(history.journal, time, STOPS_WAITING, attempt.job, NONE)
    if attempt.quota_alloc != NONE:
        _release(history, attempt.quota_alloc, time)
    attempt.waits, attempt.quota_alloc = False, NONE


@compiled
def _exceeds_limits(cluster: Cluster, attempt: Attempt) -> bool:
    kind, exceeds = cluster.kinds[attempt.kind], True
    for s in range(kind.first_shape, kind.last_shape):
        exceeds = exceeds and limit_in_way(cluster, kind.account, cluster.shapes[s])[0] != NONE
    return exceeds


@compiled
def _admit(history: History, attempt: Attempt, time: int) -> None:
    """It is charged for the first type of GPU that its limits allow."""
    cluster = history.cluster
    kind = cluster.kinds[attempt.kind]
    _stop_waiting(history, attempt, time)
    chosen = kind.first_shape
    for s in range(kind.last_shape - 1, kind.first_shape - 1, -1):
        chosen = s if limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE else chosen
    attempt.quota_alloc, attempt.waits = cluster.counts.allocs, True
    quota_alloc(cluster, cluster.shapes[chosen])
    _keep(history, attempt, attempt.quota_alloc, kind.account, time)
    log(history.journal, time, WAITS, attempt.job, admitted_kind(kind, chosen))


@compiled
def _end(history: History, attempt: Attempt) -> None:
    for a in range(attempt.first_alloc, attempt.last_alloc):
        _release(history, a, attempt.end)


@compiled
def _start(history: History, attempt: Attempt, inferred: bool) -> None:
    cluster = history.cluster
    kind = cluster.kinds[attempt.kind]
    _stop_waiting(history, attempt, attempt.start)
    attempt.over_quota, attempt.first_alloc = _exceeds_limits(cluster, attempt), cluster.counts.allocs
    if inferred:
        _infer_nodes(cluster, attempt)
    else:
        _use_recorded_nodes(history, attempt)
        if cluster.shapes[attempt.shape].exclusive:
            make_exclusive(cluster, attempt.first_alloc)
    attempt.last_alloc = cluster.counts.allocs
    asked, nodes = cluster.shapes[kind.first_shape], 0
    begin_search(cluster, asked, CONSOLIDATE, NONE)
    for a in range(attempt.first_alloc, attempt.last_alloc):
        node = cluster.nodes[cluster.allocs[a].node]
        nodes, node.mark = nodes + (node.mark != cluster.search.mark), cluster.search.mark
        attempt.over_node |= cluster.allocs[a].gpus > 0 and free_gpus(node) < 0
        attempt.off_service |= not node.in_service
        cluster.allocs[a].inferred = inferred
        _keep(history, attempt, a, kind.account, attempt.start)
    fewest = max(asked.workers, -(-asked.gpus // max(GPU, cluster.groups[asked.first_group].largest)))
    attempt.spread = asked.gpus > 0 and not asked.loose and nodes > fewest
    if attempt.end == attempt.start:
        _end(history, attempt)


@entry_point
def reconstruct(arrays: History) -> None:
    history = by_reference(arrays)
    for i in range(len(history.transitions)):
        transition = history.transitions[i]
        attempt = history.attempts[transition.attempt]
        while next_change(history.cluster) <= transition.time:
            apply_next_change(history.cluster)
        advance_meters(history.cluster, transition.time)
        if transition.what == ENDS:
            _end(history, attempt)
        elif transition.what == BEGINS_WAITING:
            attempt.waits = True
            log(history.journal, transition.time, WAITS, attempt.job, attempt.kind)
        elif transition.what == IS_ADMITTED:
            _admit(history, attempt, transition.time)
        elif transition.what == ENDS_WAITING:
            _stop_waiting(history, attempt, transition.time)
        else:
            _start(history, attempt, transition.what == STARTS_UNPLACED)
