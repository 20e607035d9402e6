"""Consulting an allocator, written in plain Python, whenever the kernel pauses for one."""

from dataclasses import fields

import numpy as np

from whywait_replay.cluster.state import Piece
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import GPU, NEVER, NONE, Flags, Floats, Ints, Table, blank, single
from whywait_replay.plugins import Allocator, AllocatorError, Grants, Round, Zones, no_limits
from whywait_replay.problem.build import Problem
from whywait_replay.scheduler.grants import Seat, Seating, Session, carry_out, seat_jobs, try_limits
from whywait_replay.scheduler.state import Replay

TOLD = [field.name for field in fields(Round) if field.name in Seat.__annotations__]


def _zone_scopes(problem: Problem) -> Ints:
    cells = np.unique(problem.cells.items)
    return cells[problem.cluster.scopes["largest"][cells] > 0]


def zones_of(problem: Problem) -> Zones:
    scopes, cluster = _zone_scopes(problem), problem.cluster
    first_nodes = [problem.scope_nodes[scope].argmax() for scope in scopes]
    return Zones(
        cluster.nodes["gpu_type"][first_nodes].astype(np.int64), cluster.scopes["largest"][scopes] // GPU
    )


def _check(seats: Table[Seat], usable: Flags, elastic: bool) -> None:
    granted, zone = seats["granted"], seats["granted_zone"]
    other_size = (granted != 0) & (granted != np.rint(seats["gpus"] * GPU))
    wrong = other_size & ~(seats["resizable"] & elastic & (granted > 0) & (granted % GPU == 0))
    if wrong.any():
        seat = seats[int(wrong.argmax())]
        raise AllocatorError(
            f"The allocator gave {seat.granted / GPU:g} GPUs to the job in row {seat.job}, which asked for "
            f"{seat.gpus:g}. Give 0 or what was asked; or, with allocation.elastic, a whole number "
            "to a resizable job."
        )
    placed = np.flatnonzero((zone != NONE) & (granted > 0))
    if (
        (zone[placed] < 0).any()
        or (zone[placed] >= usable.shape[1]).any()
        or not usable[placed, zone[placed]].all()
    ):
        raise AllocatorError("The allocator put a job in a zone that it may not use. See `round.usable`.")


def _fill_in(seats: Table[Seat], grants: Grants) -> None:
    gpus = np.asarray(grants.gpus, float)
    speed = np.zeros((len(seats), 2)) if grants.speed is None else np.asarray(grants.speed, float)
    if (
        gpus.shape != (len(seats),)
        or speed.shape != (len(seats), 2)
        or not np.isfinite(gpus.sum() + speed.sum())
    ):
        raise AllocatorError(
            f"The allocator must give a finite number for each of the round's {len(seats)} jobs."
        )
    seats["granted"] = np.rint(gpus * GPU)
    seats["granted_zone"] = NONE if grants.zone is None else grants.zone
    seats["speed_on_one"], seats["speed_on_several"] = speed.T


class _LimitTrial:
    """Tries grants against a copy of the limits, by the rule that will judge them when they start."""

    def __init__(self, session: Session) -> None:
        self.real, self.piece = session.replay.cluster, single(Piece)
        self.copy = self.real._replace(limits=self.real.limits.copy(), borrowed=self.real.borrowed.copy())
        self.session = session._replace(replay=session.replay._replace(cluster=self.copy))
        ints = np.zeros(0, np.int64)
        self.try_limits = loaded(try_limits, self.session, self.piece, ints, ints, np.zeros(0, bool))

    def __call__(self, jobs: Ints, gpus: Floats) -> Flags:
        places, amounts = np.array(jobs, np.int64), np.rint(np.multiply(gpus, GPU)).astype(np.int64)
        is_known = (places >= 0) & (places < self.session.seating.seats)
        if places.ndim != 1 or places.shape != amounts.shape or not is_known.all():
            raise AllocatorError("within_limits takes places in the round, and a number of GPUs for each.")
        allowed = np.zeros(len(places), bool)
        self.copy.limits[:] = self.real.limits
        self.try_limits(self.session, self.piece, places, amounts, allowed)
        return allowed


class Consultation:
    def __init__(self, problem: Problem, replay: Replay, allocate: Allocator) -> None:
        workload, scopes = problem.workload, _zone_scopes(problem)
        node_zones = np.full(len(replay.cluster.nodes), NONE)
        for zone, scope in enumerate(scopes):
            node_zones[problem.scope_nodes[scope]] = zone
        resizable = np.array([demand.resizable for demand in workload.demands], bool)[workload.jobs.demand]
        self.session = Session(
            replay, blank(Seat, len(resizable)), single(Seating), resizable, node_zones, scopes
        )
        self.usable = np.array(
            [[mask[problem.scope_nodes[z].argmax()] for z in scopes] for mask in problem.scope_nodes]
        )
        self.allocate, self.elastic = allocate, problem.policy.allocation.elastic
        self.seat_jobs, self.carry_out = (
            loaded(seat_jobs, self.session),
            loaded(carry_out, self.session, NEVER),
        )
        is_limited = len(replay.cluster.limits) and problem.policy.sharing.mode != "none"
        self.within_limits = _LimitTrial(self.session) if is_limited else no_limits

    def hold_round(self) -> None:
        session = self.session
        seats = session.seats[: self.seat_jobs(session)]
        if not len(seats):
            return
        told, usable = seats.copy(), self.usable[seats["scope"]]
        capacity = session.replay.cluster.scopes["size"][session.zone_scopes] / GPU
        now = session.replay.clock.now
        columns = {name: told[name] for name in TOLD}
        grants = self.allocate(
            Round(now=now, usable=usable, capacity=capacity, within_limits=self.within_limits, **columns)
        )
        _fill_in(seats, grants)
        _check(seats, usable, self.elastic)
        again_at = NEVER if grants.again_at is None else int(min(grants.again_at, NEVER))
        self.carry_out(session, now if grants.again else again_at)
