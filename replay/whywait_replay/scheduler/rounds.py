"""Calling an allocator, written in plain Python, whenever the kernel pauses for one."""

from dataclasses import fields

import numpy as np

from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import (
    GPU,
    NEVER,
    NONE,
    Flags,
    Floats,
    Ints,
    Table,
    blank,
    copied,
    single,
)
from whywait_replay.plugins import Allocator, AllocatorError, Grants, Round, Zones, no_limits
from whywait_replay.problem.build import Problem
from whywait_replay.scheduler.grants import (
    RoundCounts,
    RoundJob,
    RoundState,
    apply_grants,
    list_jobs,
    try_limits,
)
from whywait_replay.scheduler.state import Replay

ROUND_COLUMNS = [field.name for field in fields(Round) if field.name in RoundJob.__annotations__]

CHARGED = (
    "limits",
    "borrowed",
    "meters",
    "node_uses",
    "masks",
    "windows",
)  # what a trial of limits reads and changes


def _zone_nodesets(problem: Problem) -> Ints:
    cells = np.unique(problem.cells.items)
    return cells[problem.cluster.nodesets["largest"][cells] > 0]


def zones_of(problem: Problem) -> Zones:
    nodesets, cluster = _zone_nodesets(problem), problem.cluster
    first_nodes = [problem.nodeset_nodes[nodeset].argmax() for nodeset in nodesets]
    return Zones(
        cluster.nodes["gpu_type"][first_nodes].astype(np.int64), cluster.nodesets["largest"][nodesets] // GPU
    )


def _check(entries: Table[RoundJob], usable: Flags, elastic: bool) -> None:
    granted, zone = entries["granted"], entries["granted_zone"]
    other_size = (granted != 0) & (granted != np.rint(entries["gpus"] * GPU))
    wrong = other_size & ~(entries["resizable"] & elastic & (granted > 0) & (granted % GPU == 0))
    if np.count_nonzero(wrong):
        entry = entries[int(wrong.argmax())]
        raise AllocatorError(
            f"The allocator gave {entry.granted / GPU:g} GPUs to the job in row {entry.job}, which asked for "
            f"{entry.gpus:g}. Give 0 or what was asked; or, with allocation.elastic, a whole number "
            "to a resizable job."
        )
    may_use = (usable & (zone[:, None] == np.arange(usable.shape[1]))).any(1)
    if np.count_nonzero((zone != NONE) & (granted > 0) & ~may_use):
        raise AllocatorError("The allocator put a job in a zone that it may not use. See `round.usable`.")


def _fill_in(entries: Table[RoundJob], grants: Grants) -> None:
    gpus = np.asarray(grants.gpus, float)
    speed = np.zeros((len(entries), 2)) if grants.speed is None else np.asarray(grants.speed, float)
    if (
        gpus.shape != (len(entries),)
        or speed.shape != (len(entries), 2)
        or not np.isfinite(gpus.sum() + speed.sum())
    ):
        raise AllocatorError(
            f"The allocator must give a finite number for each of the round's {len(entries)} jobs."
        )
    entries["granted"] = np.rint(gpus * GPU)
    entries["granted_zone"] = NONE if grants.zone is None else grants.zone
    entries["speed_on_one"], entries["speed_on_several"] = speed.T


class _LimitTrial:
    """Tries grants against a copy of the limits, by the rule that will judge them when they start."""

    def __init__(self, state: RoundState) -> None:
        real, self.alloc = state.replay.cluster, single(Alloc)
        copy = real._replace(**{name: getattr(real, name).copy() for name in CHARGED})
        self.state = state._replace(replay=state.replay._replace(cluster=copy))
        tables = [(getattr(copy, name), getattr(real, name)) for name in CHARGED]
        self.as_bytes = [(own.view(np.uint8), theirs.view(np.uint8)) for own, theirs in tables if own.size]
        ints = np.zeros(0, np.int64)
        self.try_limits = loaded(try_limits, self.state, self.alloc, ints, ints, np.zeros(0, bool))

    def __call__(self, jobs: Ints, gpus: Floats) -> Flags:
        places, amounts = np.array(jobs, np.int64), np.rint(np.multiply(gpus, GPU)).astype(np.int64)
        is_unknown = (places < 0) | (places >= self.state.counts.entries)
        if places.ndim != 1 or places.shape != amounts.shape or np.count_nonzero(is_unknown):
            raise AllocatorError("within_limits takes places in the round, and a number of GPUs for each.")
        allowed = np.zeros(len(places), bool)
        for own, theirs in self.as_bytes:
            own[:] = theirs
        self.try_limits(self.state, self.alloc, places, amounts, allowed)
        return allowed


class Rounds:
    def __init__(self, problem: Problem, replay: Replay, allocate: Allocator) -> None:
        workload, nodesets = problem.workload, _zone_nodesets(problem)
        node_zones = np.full(len(replay.cluster.nodes), NONE)
        for zone, nodeset in enumerate(nodesets):
            node_zones[problem.nodeset_nodes[nodeset]] = zone
        resizable = np.array([demand.resizable for demand in workload.demands], bool)[workload.jobs.demand]
        self.state = RoundState(
            replay, blank(RoundJob, len(resizable)), single(RoundCounts), resizable, node_zones, nodesets
        )
        self.usable = np.array(
            [[mask[problem.nodeset_nodes[z].argmax()] for z in nodesets] for mask in problem.nodeset_nodes]
        )
        self.allocate, self.elastic = allocate, problem.policy.allocation.elastic
        self.list_jobs = loaded(list_jobs, self.state)
        self.apply_grants = loaded(apply_grants, self.state, NEVER)
        self.is_limited = len(replay.cluster.limits) and problem.policy.sharing.mode != "none"
        self.follow(replay)

    def follow(self, replay: Replay) -> None:
        """Go on with this state, whose tables may have moved."""
        self.state = self.state._replace(replay=replay)
        self.within_limits = _LimitTrial(self.state) if self.is_limited else no_limits

    def run_next(self) -> None:
        state = self.state
        entries = state.entries[: self.list_jobs(state)]
        if not len(entries):
            return
        copy, usable = copied(entries), self.usable.take(entries["nodeset"], 0)
        capacity = state.replay.cluster.nodesets["size"][state.zone_nodesets] / GPU
        now = state.replay.clock.now
        columns = {name: copy[name] for name in ROUND_COLUMNS}
        grants = self.allocate(
            Round(now=now, usable=usable, capacity=capacity, within_limits=self.within_limits, **columns)
        )
        _fill_in(entries, grants)
        _check(entries, usable, self.elastic)
        again_at = NEVER if grants.again_at is None else int(min(grants.again_at, NEVER))
        self.apply_grants(state, now if grants.again else again_at)
