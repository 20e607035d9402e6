"""What the backfill plan remembers of gaps and earliest starts, given its steps. It holds after a booking."""

from itertools import product

from tests.reference.verify.common import chain, same
from whywait_replay.compiled.records import GPU, NEVER, NONE
from whywait_replay.scheduler.plan import earliest_start, first_step
from whywait_replay.scheduler.slots import first_gap, horizon


def _steps(replay, n):
    return [replay.steps[at] for at in chain(first_step(replay, n), replay.steps["next"])]


def _earliest(replay, n, asked, exclusive, start, length):
    node = replay.cluster.nodes[n]
    size, needs = (node.gpus * GPU, node.cpus, node.memory), (asked.gpus, asked.cpus, asked.memory)
    if not node.in_service or any(need > has for need, has in zip(needs, size, strict=True)):
        return NEVER
    return earliest_start(replay, n, size if exclusive else needs, start, length)


def _nodes_in(replay, words):
    return [n for n, node in enumerate(replay.cluster.nodes) if words[node.word] & node.bit]


def _gaps(replay):
    now = replay.clock.now
    for r in (replay.gap_rows["since"] > replay.plan.eased).nonzero()[0].tolist():
        row = replay.gap_rows[r]
        for n, start, length in product(_nodes_in(replay, replay.listed_gaps[:, r]), (now, now + 7), (1, 9)):
            if (listed := first_gap(replay, r, n, start, length)) != -NEVER:
                same(f"node {n}'s gaps", listed, _earliest(replay, n, row, row.exclusive, start, length))
        timely = _nodes_in(replay, replay.timely_gaps[:, r])
        late = [n for n in _nodes_in(replay, replay.listed_gaps[:, r]) if n not in timely]
        missed = [n for n in late if _earliest(replay, n, row, row.exclusive, now, 1) < horizon(replay)]
        same("nodes with gaps within the horizon that are passed over", missed, [])


def _bounds(replay):
    cluster, now = replay.cluster, replay.clock.now
    for s, known in enumerate(replay.shape_plans):
        shape = cluster.shapes[s]
        for at in chain(known.bounds if known.as_of == replay.plan.eased else NONE, replay.bounds["next"]):
            bound, part = replay.bounds[at], cluster.parts[shape.first_part]
            nodes = _nodes_in(replay, cluster.members[part.nodeset] & cluster.masks[shape.mask])
            times = {now, *(step.time for n in nodes for step in _steps(replay, n))}
            early = [
                t
                for t in times
                if now <= t < bound.start
                and sum(_earliest(replay, n, part, shape.exclusive, t, bound.length) == t for n in nodes)
                >= part.nodes
            ]
            same(f"slots before shape {s}'s bound", early, [])


def _first_bookings(replay):
    for n in replay.reserved_nodes[: replay.plan.reserved_nodes].tolist():
        before = [step for step in _steps(replay, n) if step.time < replay.node_plans[n].booked_from]
        for amount in ("gpus", "cpus", "memory"):
            freed = [sum(getattr(step, amount) for step in before[: i + 1]) for i in range(len(before))]
            same(f"{amount} booked on node {n} before its first booking", min([0, *freed]), 0)


def verify(replay, _):
    for check in (_gaps, _bounds, _first_bookings):
        check(replay)
