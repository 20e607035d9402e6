"""Finding nodes for a whole gang. `min` and `max` give ties to the node listed first."""

from tests.reference.cluster import GPU, Piece


def _piece_on(cluster, job, node, needs, held):
    """What the worker would hold there, or None if it does not fit."""
    free, whole = cluster.free(node, held), cluster.whole_free(node, held)
    if needs.cpus > free.cpus or needs.memory > free.memory:
        return None
    if needs.gpus % GPU == 0:
        return Piece(job, node, needs) if needs.gpus <= whole * GPU else None
    used = cluster.shared(node, held)
    devices = range(cluster.sizes[node].gpus // GPU)
    roomy = [d for d in devices if (used[d] + needs.gpus <= GPU if d in used else whole > 0)]
    return Piece(job, node, needs, max(roomy, key=lambda d: used.get(d, 0))) if roomy else None


def _best_piece(cluster, job, needs, nodes, held, rule):
    cost = {
        "consolidate": lambda piece: cluster.free(piece.node, held).gpus,
        "best_fit": lambda piece: cluster.free(piece.node, held).gpus,
        "spread": lambda piece: -cluster.whole_free(piece.node, held),
        "first_fit": lambda piece: 0,
    }.get(rule, lambda piece: rule(piece, held))
    return min(filter(None, (_piece_on(cluster, job, n, needs, held) for n in nodes)), key=cost, default=None)


def _divided(cluster, job, nodes, held, rule):
    """Whole empty nodes, largest first, and the remainder on the emptiest other node."""
    pieces, left = [], job.needs.gpus
    while left:
        shares = {node: job.needs.part(cluster.sizes[node].gpus, job.needs.gpus) for node in nodes}
        empty = filter(
            None, (_piece_on(cluster, job, n, needs, held + pieces) for n, needs in shares.items())
        )
        piece = max(empty, key=lambda piece: piece.needs.gpus, default=None)
        if piece is None or piece.needs.gpus > left:
            rest = job.needs.part(left, job.needs.gpus)
            piece = _best_piece(
                cluster, job, rest, nodes, held + pieces, "spread" if rule == "consolidate" else rule
            )
        if piece is None:
            return None
        pieces.append(piece)
        left -= piece.needs.gpus
    return pieces


def place(cluster, job, held, now, rule="consolidate", closed=(), reserving=True):
    """The pieces that the job would hold, or None."""
    taken = {piece.node for piece in held if piece.job and (job.exclusive or piece.job.exclusive)}
    is_open = cluster.open_to(job, now, reserving) - taken - set(closed)
    pieces = []
    for worker in (worker for group in job.groups for worker in group):
        nodes = [node for node in worker.usable if node in is_open]
        if job.divisible and all(job.needs.gpus > cluster.sizes[node].gpus for node in worker.usable):
            return _divided(cluster, job, nodes, held, rule)
        piece = _best_piece(cluster, job, worker.needs, nodes, held + pieces, rule)
        if piece is None:
            return None
        pieces.append(piece)
        if job.apart:
            is_open.remove(piece.node)
    return pieces
