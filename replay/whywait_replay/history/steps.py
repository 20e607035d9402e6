"""Going through history in order, giving each attempt its pieces and counting what contradicts the trace."""

from typing import NamedTuple

from whywait_replay.cluster.devices import device_for
from whywait_replay.cluster.limits import apply_next_change, charge, limit_in_way, next_change
from whywait_replay.cluster.nodes import free_gpus, is_member, occupy
from whywait_replay.cluster.placement import begin_search, new_piece, place, seal
from whywait_replay.cluster.scores import CONSOLIDATE
from whywait_replay.cluster.state import ANY_DOMAIN, Cluster, Shape
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.records import GPU, NONE, Code, Index, Ints, Table
from whywait_replay.compiled.reference import by_reference
from whywait_replay.schedule import GIVES, STOPS_WAITING, TAKES, WAITS, Journal, log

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
    first_piece: Index
    last_piece: Index
    quota_piece: Index = NONE
    # How it contradicts the trace, or the locality rule.
    over_quota: bool
    over_node: bool
    off_service: bool
    spread: bool


class Moment:
    time: int
    attempt: Index
    what: Code


class History(NamedTuple):
    cluster: Cluster
    attempts: Table[Attempt]
    moments: Table[Moment]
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
    """Put GPUs on a node whether or not they fit: the whole ones, and any fraction as a piece of its own."""
    cpus, memory = int(shape.cpus * share), int(shape.memory * share)
    if gpus >= GPU or gpus == 0:
        occupy(cluster, new_piece(cluster, n, gpus - gpus % GPU, cpus, memory), 1)
        cpus, memory = 0, 0
    if gpus % GPU:
        piece = new_piece(cluster, n, gpus % GPU, cpus, memory)
        piece.device = _device_even_if_full(cluster, n, piece.gpus)
        occupy(cluster, piece, 1)


@compiled
def _emptiest(cluster: Cluster, scope: int, needs_gpus: bool) -> int:
    """Among the scope's nodes in service if there are any; else among all that could be meant."""
    best, most = NONE, (-1, -1, 0)
    for n in range(len(cluster.nodes)):
        node = cluster.nodes[n]
        room = free_gpus(node) if needs_gpus else node.free_cpus
        rank = (int(is_member(cluster, scope, n)), int(node.in_service), room)
        if (node.gpus > 0 or not needs_gpus) and rank > most:
            best, most = n, rank
    return best


@compiled
def _overfill(cluster: Cluster, shape: Shape) -> None:
    left = shape.gpus
    while True:
        n = _emptiest(cluster, shape.scope, shape.gpus > 0)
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
    for i in range(attempt.first_placement, attempt.last_placement):
        total += history.placed_gpus[i]
    for i in range(attempt.first_placement, attempt.last_placement):
        share = (
            history.placed_gpus[i] / total
            if total
            else 1 / (attempt.last_placement - attempt.first_placement)
        )
        _put(history.cluster, shape, history.placed_nodes[i], history.placed_gpus[i], share)


@compiled
def _keep(history: History, attempt: Attempt, p: int, account: int, time: int) -> None:
    piece = history.cluster.pieces[p]
    piece.job, piece.account, piece.counts_job = (
        attempt.job,
        account,
        p == attempt.first_piece or piece.node == NONE,
    )
    piece.start, piece.launch, piece.ready, piece.end = time, attempt.start, attempt.start, attempt.end
    charge(history.cluster, piece, 1)
    log(history.journal, time, TAKES, p, NONE)


@compiled
def _give(history: History, p: int, time: int) -> None:
    occupy(history.cluster, history.cluster.pieces[p], -1)
    charge(history.cluster, history.cluster.pieces[p], -1)
    log(history.journal, time, GIVES, p, NONE)


@compiled
def _stop_waiting(history: History, attempt: Attempt, time: int) -> None:
    if attempt.waits:
        log(history.journal, time, STOPS_WAITING, attempt.job, NONE)
    if attempt.quota_piece != NONE:
        _give(history, attempt.quota_piece, time)
    attempt.waits, attempt.quota_piece = False, NONE


@compiled
def _passes_limits(cluster: Cluster, attempt: Attempt) -> bool:
    kind, passes = cluster.kinds[attempt.kind], True
    for s in range(kind.first_shape, kind.last_shape):
        passes = passes and limit_in_way(cluster, kind.account, cluster.shapes[s])[0] != NONE
    return passes


@compiled
def _admit(history: History, attempt: Attempt, time: int) -> None:
    """It is charged for the first type of GPU that its limits allow."""
    cluster = history.cluster
    kind = cluster.kinds[attempt.kind]
    _stop_waiting(history, attempt, time)
    chosen = kind.first_shape
    for s in range(kind.last_shape - 1, kind.first_shape - 1, -1):
        chosen = s if limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE else chosen
    shape = cluster.shapes[chosen]
    attempt.quota_piece, attempt.waits = cluster.tally.pieces, True
    new_piece(cluster, NONE, shape.gpus, shape.cpus, shape.memory).gpu_type = shape.gpu_type
    _keep(history, attempt, attempt.quota_piece, kind.account, time)
    log(history.journal, time, WAITS, attempt.job, kind.first_admitted + chosen - kind.first_shape)


@compiled
def _end(history: History, attempt: Attempt) -> None:
    for p in range(attempt.first_piece, attempt.last_piece):
        _give(history, p, attempt.end)


@compiled
def _start(history: History, attempt: Attempt, inferred: bool) -> None:
    cluster = history.cluster
    kind = cluster.kinds[attempt.kind]
    _stop_waiting(history, attempt, attempt.start)
    attempt.over_quota, attempt.first_piece = _passes_limits(cluster, attempt), cluster.tally.pieces
    if inferred:
        _infer_nodes(cluster, attempt)
    else:
        _use_recorded_nodes(history, attempt)
        if cluster.shapes[attempt.shape].exclusive:
            seal(cluster, attempt.first_piece)
    attempt.last_piece = cluster.tally.pieces
    asked, nodes = cluster.shapes[kind.first_shape], 0
    begin_search(cluster, asked, CONSOLIDATE, NONE)
    for p in range(attempt.first_piece, attempt.last_piece):
        node = cluster.nodes[cluster.pieces[p].node]
        nodes, node.mark = nodes + (node.mark != cluster.search.mark), cluster.search.mark
        attempt.over_node |= cluster.pieces[p].gpus > 0 and free_gpus(node) < 0
        attempt.off_service |= not node.in_service
        cluster.pieces[p].inferred = inferred
        _keep(history, attempt, p, kind.account, attempt.start)
    fewest = max(asked.workers, -(-asked.gpus // max(GPU, cluster.scopes[asked.scope].largest)))
    attempt.spread = asked.gpus > 0 and not asked.loose and nodes > fewest
    if attempt.end == attempt.start:
        _end(history, attempt)


@entry_point
def retrace(given: History) -> None:
    history = by_reference(given)
    for i in range(len(history.moments)):
        moment = history.moments[i]
        attempt = history.attempts[moment.attempt]
        while next_change(history.cluster) <= moment.time:
            apply_next_change(history.cluster)
        if moment.what == ENDS:
            _end(history, attempt)
        elif moment.what == BEGINS_WAITING:
            attempt.waits = True
            log(history.journal, moment.time, WAITS, attempt.job, attempt.kind)
        elif moment.what == IS_ADMITTED:
            _admit(history, attempt, moment.time)
        elif moment.what == ENDS_WAITING:
            _stop_waiting(history, attempt, moment.time)
        else:
            _start(history, attempt, moment.what == STARTS_UNPLACED)
