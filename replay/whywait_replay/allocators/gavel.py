"""Gavel: each job is owed a share of time on each GPU type, and rounds go to those furthest behind."""

import numpy as np

from whywait_replay.allocators.assignment import Assignment, without_contention, zone_speeds
from whywait_replay.allocators.time_shares import time_shares
from whywait_replay.compiled.records import Floats
from whywait_replay.plugins import Grants, Round, Speeds, Zones
from whywait_replay.policy.parts import Policy
from whywait_replay.workload import Workload


def priorities(owed: Floats, received: Floats) -> Floats:
    """Infinite for a job that is owed time and has had none."""
    return np.divide(owed, received, out=np.where(owed > 0, np.inf, 0.0), where=received > 0)


def assign_by_priority(assignment: Assignment, priority: Floats, owed: Floats) -> None:
    job, zone = np.nonzero(priority)
    order = np.lexsort((zone != assignment.round.zone[job], -owed[job, zone], -priority[job, zone]))
    assignment.give(job[order], zone[order])


class Gavel:
    def __init__(self, workload: Workload, policy: Policy, speeds: Speeds, zones: Zones, seed: int) -> None:
        self.settings, self.speeds, self.zones = policy.allocation, speeds, zones
        self.restart_s, self.random = policy.preemption.restart_s, np.random.default_rng(seed % 2**64)
        size = (len(workload.jobs.eligible), len(zones.gpu_type))
        self.shares, self.owed, self.received = np.zeros(size), np.zeros(size), np.zeros(size)
        self.solved_for, self.solved_at, self.assigned_at = b"", -np.inf, -np.inf

    def __call__(self, round: Round) -> Grants:
        speed = zone_speeds(round, self.speeds, self.zones)
        fastest = speed * (speed == speed.max(1, keepdims=True))
        # Blind to types, it cannot seek the fastest; but where they are all alike, nothing needs to move.
        if (self.settings.type_aware or (fastest == speed).all()) and (
            assignment := without_contention(round, fastest)
        ):
            return assignment.grants()
        known = speed if self.settings.type_aware else np.sign(speed)
        assignment = Assignment(round)
        if round.now <= self.assigned_at + self.restart_s:  # a turn must outlast a restart
            assignment.keep(assignment.left_out)
        else:
            self._solve(round, known)
            self._take_turns(round, assignment, known)
        preference = known if self.settings.type_aware else known * (1 + self.random.random(known.shape[1]))
        assignment.offer(np.arange(len(round.job)), preference)
        running = np.flatnonzero(~assignment.left_out)
        self.received[round.job[running], assignment.zone[running]] += (
            self.shares[round.job[running], assignment.zone[running]] > 0
        )
        return assignment.grants(again_at=round.now)

    def _solve(self, round: Round, speed: Floats) -> None:
        state = round.job.tobytes() + round.capacity.tobytes()
        if state == self.solved_for or round.now < self.solved_at + self.settings.solve_every_s:
            return
        self.solved_for, self.solved_at, able = state, round.now, speed.any(1)
        self.shares[round.job] = 0
        if able.any():
            self.shares[round.job[able]] = time_shares(
                self.settings.objective,
                speed[able],
                round.gpus[able],
                round.remaining_s[able],
                round.capacity,
            )

    def _take_turns(self, round: Round, assignment: Assignment, speed: Floats) -> None:
        shares = self.shares[round.job] * (speed > 0)
        self.owed[round.job] += shares
        owed = self.owed[round.job] * (shares > 0)
        assign_by_priority(assignment, priorities(owed, self.received[round.job]), owed)
        self.assigned_at = round.now
