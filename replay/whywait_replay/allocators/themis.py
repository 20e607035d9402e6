"""Themis: GPUs are leased by auction to the jobs that sharing has delayed most."""

import math
from typing import Any

import numpy as np

from whywait_replay.allocators.assignment import Assignment, without_contention, zone_speeds
from whywait_replay.allocators.knapsack import best_subset
from whywait_replay.compiled.records import Flags, Floats, Ints
from whywait_replay.plugins import Grants, Round, Speeds, Zones
from whywait_replay.policy.parts import Policy
from whywait_replay.workload import Workload


def rho(elapsed_s: Any, left_s: Any, alone_s: Any, contenders: Any) -> Any:
    """Finish-time fairness: its time in the shared cluster, over its time on an equal part of it."""
    return (elapsed_s + left_s) / (alone_s * contenders)


def auction(rho_if_won: Floats, rho_if_lost: Floats, sizes: Ints, room: int) -> tuple[Flags, Floats]:
    """The winners, who maximise the product of 1 / rho, and the fraction that each keeps of what it won."""
    if sizes.sum() <= room:
        return np.ones(len(sizes), bool), np.ones(len(sizes))
    gains = np.log(rho_if_lost / rho_if_won)
    won, others_without = best_subset(gains, sizes, room)
    others_with = gains[won].sum() - gains * won
    return won, np.exp(others_with - others_without).clip(max=1)


class Themis:
    def __init__(self, workload: Workload, policy: Policy, speeds: Speeds, zones: Zones, seed: int) -> None:
        self.speeds, self.zones, self.random = speeds, zones, np.random.default_rng(seed % 2**64)
        self.lease_s, self.fairness = policy.allocation.lease_s, policy.allocation.fairness
        self.least_lease_s = policy.preemption.restart_s + 1  # or it could end before any work is done
        jobs = len(workload.jobs.eligible)
        self.lease_end = np.full(jobs, -np.inf)
        self.seen_at, self.job_seconds_then = np.full(jobs, np.nan), np.zeros(jobs)
        self.job_seconds, self.last_now, self.present = 0.0, 0, 0

    def __call__(self, round: Round) -> Grants:
        self._count_contenders(round)
        speed = zone_speeds(round, self.speeds, self.zones)
        kept = np.ones(len(round.job))
        if assignment := without_contention(round, speed):
            self._lease(round, assignment.zone != round.zone, kept)
            return assignment.grants()
        assignment = Assignment(round)
        assignment.keep(self.lease_end[round.job] > round.now)
        unleased = assignment.left_out
        waiting = np.flatnonzero(unleased & speed.any(1))
        if (round.gpus[waiting] <= assignment.free.max()).any():
            bidders, others = self._hold_auctions(round, assignment, waiting, speed, kept)
            assignment.offer(np.concatenate([self.random.permutation(others), bidders]), speed)
            self._lease(round, unleased, kept)
        ends = self.lease_end[round.job[~assignment.left_out]]
        return assignment.grants(math.ceil(ends.min()) if len(ends) else None)

    def _count_contenders(self, round: Round) -> None:
        self.job_seconds += self.present * (round.now - self.last_now)
        self.last_now, self.present = round.now, len(round.job)
        new = round.job[np.isnan(self.seen_at[round.job])]
        self.seen_at[new], self.job_seconds_then[new] = round.now, self.job_seconds

    def _mean_contenders(self, jobs: Ints) -> Floats:
        """Over each job's life so far, this second included."""
        job_seconds = self.job_seconds + self.present - self.job_seconds_then[jobs]
        return job_seconds / (self.last_now + 1 - self.seen_at[jobs])

    def _hold_auctions(
        self, round: Round, assignment: Assignment, places: Ints, speed: Floats, kept: Floats
    ) -> tuple[Ints, Ints]:
        """Give the winners their zones and fill in `kept`. Returns the bidders, and the rest."""
        gpus, running_in = round.gpus[places], round.zone[places]
        preference = speed[places] * np.where(gpus[:, None] <= assignment.free, 1, 1e-9)
        zone = np.where((running_in >= 0) & (speed[places, running_in] > 0), running_in, preference.argmax(1))
        elapsed = round.now - round.eligible_s[places]
        left = round.remaining_s[places].clip(1) / speed[places, zone]
        ideal = round.work_s[places].clip(1), self._mean_contenders(round.job[places])
        if_won, if_lost = rho(elapsed, left, *ideal), rho(elapsed + self.lease_s, left, *ideal)
        worst_first = (-if_lost).argsort(kind="stable")
        bidding, rest = np.split(worst_first, [max(1, math.ceil((1 - self.fairness) * len(places) - 1e-9))])
        for z in np.unique(zone[bidding]):
            bids = bidding[zone[bidding] == z]
            if gpus[bids].sum() > assignment.free[z]:
                unit = 1 if (gpus[bids] >= 1).all() else 0.1  # fractions bid in tenths
                sizes = np.ceil(gpus[bids] / unit - 1e-9).astype(int)
                room = max(0, int(assignment.free[z] / unit))
                won, fractions = auction(if_won[bids], if_lost[bids], sizes, room)
                kept[places[bids[won]]] = fractions[won]
                bids = bids[won]
            assignment.give(places[bids], zone[bids])
        return places[bidding], places[rest]

    def _lease(self, round: Round, which: Flags, kept: Floats) -> None:
        """Full leases end together, so that even the largest gang is offered enough GPUs at once."""
        full_s = -((round.now + self.least_lease_s) // -self.lease_s) * self.lease_s - round.now
        self.lease_end[round.job[which]] = round.now + (full_s * kept[which]).clip(self.least_lease_s)
