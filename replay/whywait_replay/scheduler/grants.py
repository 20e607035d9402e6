"""The kernel's side of an allocator's round: describing the jobs, and carrying out the grants."""

from typing import NamedTuple

from whywait_replay.cluster.limits import charge, limit_in_way
from whywait_replay.cluster.placement import place_within
from whywait_replay.cluster.state import Cluster, Piece, Shape
from whywait_replay.compiled.heap import pop, push
from whywait_replay.compiled.jit import compiled, entry_point
from whywait_replay.compiled.records import GPU, NEVER, NONE, Flags, Ints, Table
from whywait_replay.compiled.reference import by_reference
from whywait_replay.scheduler.agenda import next_multiple, wake_lane
from whywait_replay.scheduler.eviction import count_stall, evict
from whywait_replay.scheduler.keys import remaining_work, run_seconds
from whywait_replay.scheduler.lifecycle import bank_progress, keep_pieces, launch, run_at
from whywait_replay.scheduler.pace import spread_of
from whywait_replay.scheduler.queues import dequeue
from whywait_replay.scheduler.state import DONE, QUEUED, RUNNING, Replay


class Seat:
    """A present job: what the allocator is told of it, and what it grants."""

    job: int
    gpus: float
    held: float
    zone: int
    nodes: int
    eligible_s: int
    work_s: float
    remaining_s: float
    attained_gpu_s: float
    restarts: int
    tenant: int
    scope: int
    resizable: bool
    granted: int
    granted_zone: int
    speed_on_one: float  # 0: the speed model's
    speed_on_several: float
    tried_shape: int  # what a trial against the limits has let it have so far, or NONE
    tried_gpus: int


class Seating:
    seats: int
    seen: int  # arrivals


class Session(NamedTuple):
    replay: Replay
    seats: Table[Seat]
    seating: Seating
    resizable: Flags  # [job]
    node_zones: Ints
    zone_scopes: Ints


@compiled
def _describe(session: Session, seat: Seat, j: int) -> None:
    replay = session.replay
    job, outcome, held = replay.jobs[j], replay.outcomes[j], 0
    seat.job, seat.gpus, seat.eligible_s, seat.resizable = (
        j,
        job.gpus / GPU,
        job.eligible,
        session.resizable[j],
    )
    seat.tenant, seat.scope = replay.given.owner_tenants[job.owner], replay.cluster.kinds[job.kind].scope
    seat.zone, p = NONE, job.pieces
    while p != NONE:
        piece = replay.cluster.pieces[p]
        held, seat.zone, p = (
            held + piece.gpus,
            session.node_zones[piece.node] if piece.gpus else seat.zone,
            piece.next,
        )
    seat.held, seat.nodes, seat.restarts = held / GPU, spread_of(replay, job)[0], outcome.preemptions
    seat.work_s, seat.remaining_s = replay.given.duration[j], remaining_work(replay, job)
    seat.attained_gpu_s = outcome.gpu_seconds + seat.held * run_seconds(replay, job)


@entry_point
def seat_jobs(given: Session) -> int:
    session = by_reference(given)
    replay, seating, count = session.replay, session.seating, 0
    for i in range(seating.seats + replay.clock.arrived - seating.seen):
        j = session.seats[i].job if i < seating.seats else replay.arrivals[seating.seen + i - seating.seats]
        if replay.jobs[j].state != DONE and replay.jobs[j].gpus > 0:
            _describe(session, session.seats[count], j)
            count += 1
    seating.seats, seating.seen = count, replay.clock.arrived
    return count


@compiled
def _resized(cluster: Cluster, asked: Shape, gpus: int, scope: int) -> int:
    """The last shape and group are spare: make them a copy of `asked`, of this size, on these nodes."""
    s, source = len(cluster.shapes) - 1, cluster.groups[asked.first_group]
    shape = cluster.shapes[s]
    group = cluster.groups[shape.first_group]
    group.gpus, group.scope, group.workers, group.divisible = gpus, scope, 1, True
    group.cpus, group.memory = source.cpus * gpus // source.gpus, source.memory * gpus // source.gpus
    shape.gpus, shape.cpus, shape.memory, shape.scope = gpus, group.cpus, group.memory, scope
    shape.gpu_type, shape.exclusive = asked.gpu_type, asked.exclusive
    return s


@compiled
def _sized(cluster: Cluster, seat: Seat, s: int, gpus: int) -> Shape:
    shape = cluster.shapes[s]
    return cluster.shapes[_resized(cluster, shape, gpus, shape.scope)] if seat.resizable else shape


@compiled
def _charge_trial(cluster: Cluster, seat: Seat, account: int, piece: Piece, sign: int) -> None:
    if seat.tried_shape != NONE:
        shape = _sized(cluster, seat, seat.tried_shape, seat.tried_gpus)
        piece.gpus, piece.cpus, piece.memory = shape.gpus, shape.cpus, shape.memory
        piece.gpu_type, piece.account, piece.counts_job = shape.gpu_type, account, True
        charge(cluster, piece, sign)


@entry_point
def try_limits(given: Session, piece: Piece, places: Ints, gpus: Ints, allowed: Flags) -> None:
    """`Round.within_limits`. It leaves the limits charged with the trial, so hand it copies of them."""
    session = by_reference(given)
    replay, cluster = session.replay, session.replay.cluster
    for i in range(session.seating.seats):
        session.seats[i].tried_shape, p = NONE, replay.jobs[session.seats[i].job].pieces
        while p != NONE:
            charge(cluster, cluster.pieces[p], -1)
            p = cluster.pieces[p].next
    for i in range(len(places)):
        seat = session.seats[places[i]]
        kind = cluster.kinds[replay.jobs[seat.job].kind]
        _charge_trial(cluster, seat, kind.account, piece, -1)
        for s in range(kind.first_shape, kind.last_shape):
            if limit_in_way(cluster, kind.account, _sized(cluster, seat, s, gpus[i]))[0] == NONE:
                seat.tried_shape, seat.tried_gpus, allowed[i] = s, gpus[i], True
                break
        _charge_trial(cluster, seat, kind.account, piece, 1)


@compiled
def _apply_speed(replay: Replay, seat: Seat) -> None:
    job = replay.jobs[seat.job]
    nodes, reach = spread_of(replay, job)
    speed = seat.speed_on_one if nodes <= 1 else seat.speed_on_several
    speed *= replay.speeds.reach[replay.speeds.row[seat.job], reach]
    if speed > 0 and speed != job.speed:
        bank_progress(replay, seat.job)
        run_at(replay, seat.job, speed)


@compiled
def _start(session: Session, seat: Seat) -> None:
    replay, cluster, j = session.replay, session.replay.cluster, seat.job
    kind, mark = cluster.kinds[replay.jobs[j].kind], cluster.tally.pieces
    zone = NONE if seat.granted_zone == NONE else session.zone_scopes[seat.granted_zone]
    for asked in range(kind.first_shape, kind.last_shape):
        shape = cluster.shapes[asked]
        s = (
            _resized(cluster, shape, seat.granted, shape.scope if zone == NONE else zone)
            if seat.resizable
            else asked
        )
        allowed = limit_in_way(cluster, kind.account, cluster.shapes[s])[0] == NONE
        if allowed and place_within(
            cluster, cluster.shapes[s], replay.rules.rule, shape.scope if seat.resizable else zone
        ):
            dequeue(replay, j)
            keep_pieces(replay, j, mark, kind.account)
            launch(replay, j, s)
            if replay.jobs[j].state == RUNNING and seat.resizable:  # without a speed, scaling is perfect
                run_at(replay, j, replay.jobs[j].speed * seat.granted / replay.jobs[j].gpus)
            return


@entry_point
def carry_out(given: Session, again_at: int) -> None:
    session = by_reference(given)
    replay = session.replay
    for i in range(session.seating.seats):
        seat = session.seats[i]
        moved = seat.granted_zone != NONE and seat.granted_zone != seat.zone
        resized = seat.granted != round(seat.held * GPU) if seat.resizable else seat.granted == 0
        if replay.jobs[seat.job].state == RUNNING and (moved or resized):
            evict(replay, seat.job)
        if replay.jobs[seat.job].state == QUEUED and seat.granted > 0:
            push(replay.sorter, -float(seat.granted), 0.0, 0, i, i)
    while replay.sorter.filled.size:
        _start(session, session.seats[pop(replay.sorter)])
    for i in range(session.seating.seats):
        seat = session.seats[i]
        if replay.jobs[seat.job].state == RUNNING:
            _apply_speed(replay, seat)
        elif replay.jobs[seat.job].state == DONE:
            again_at = replay.clock.now  # it took no time, so its GPUs are still to give
    if replay.clock.running == 0:
        count_stall(replay)
    if again_at < NEVER:
        wake_lane(replay, 0, next_multiple(max(replay.clock.now, again_at - 1), replay.rules.round_s))
