"""Handing out a round's GPUs to jobs of fixed size."""

import numpy as np

from whywait_replay.allocators.knapsack import SLACK
from whywait_replay.compiled.records import NONE, Flags, Floats, Ints
from whywait_replay.plugins import FEWEST_NODES, ONE_NODE, Grants, Round, Speeds, Zones, no_limits


def zone_speeds(round: Round, speeds: Speeds, zones: Zones) -> Floats:
    """[job, zone]: its speed there on the fewest nodes, or 0 where it cannot run."""
    gpus = round.gpus[:, None]
    width = np.where(gpus <= zones.node_gpus, ONE_NODE, FEWEST_NODES)
    rates = speeds.rates[speeds.row[round.job][:, None], zones.gpu_type, width]
    return rates * (round.usable & (gpus <= round.capacity))


class Assignment:
    """The zone that each job has been given so far, and the GPUs left. Jobs are places in the round."""

    def __init__(self, round: Round, gpus: Floats | None = None) -> None:
        self.round, self.gpus = round, round.gpus if gpus is None else gpus
        self.zone = np.full(len(round.job), NONE)
        self.free = round.capacity + SLACK

    @property
    def left_out(self) -> Flags:
        return self.zone == NONE

    def give(self, jobs: Ints, zones: Ints) -> None:
        """Go down these pairs, passing over a job that has a zone, would pass a limit or does not fit."""
        while (possible := (self.gpus[jobs] <= self.free[zones]) & (self.zone[jobs] == NONE)).any():
            jobs, zones = jobs[possible], zones[possible]
            allowed = self._within_limits(jobs)
            self._fill(jobs[allowed], zones[allowed])
            # One that found no room leaves its part of a quota to those that were refused.
            if allowed.all() or (self.zone[jobs[allowed]] != NONE).all():
                return

    def _within_limits(self, jobs: Ints) -> Flags:
        if self.round.within_limits is no_limits:
            return np.ones(len(jobs), bool)
        once = jobs if len(self.free) == 1 else jobs[np.sort(np.unique(jobs, True)[1])]
        in_turn = np.concatenate([(self.zone != NONE).nonzero()[0], once])
        allowed = np.zeros(len(self.zone), bool)
        allowed[in_turn] = self.round.within_limits(in_turn, self.gpus[in_turn])
        return allowed[jobs]

    def _fill(self, jobs: Ints, zones: Ints) -> None:
        sizes = self.gpus[jobs]
        # With one zone no job comes twice, and most often all fit. Sums are taken in the same order as below.
        if len(self.free) == 1 and (left := np.subtract.accumulate(np.append(self.free, sizes)))[-1] >= 0:
            self.free, self.zone[jobs] = left[-1:], 0
            return
        free, given = self.free.tolist(), {}
        for job, zone, size in zip(jobs.tolist(), zones.tolist(), sizes.tolist(), strict=True):
            if size <= free[zone] and job not in given:
                given[job] = zone
                free[zone] -= size
        self.free, self.zone[list(given)] = np.array(free), list(given.values())

    def keep(self, which: Flags) -> None:
        """Leave these jobs where they run, if they do."""
        jobs = np.flatnonzero(which & self.left_out & (self.round.zone != NONE))
        zones = self.round.zone[jobs]
        self.zone[jobs] = zones
        self.free = self.free - np.bincount(zones, self.gpus[jobs], len(self.free))

    def offer(self, jobs: Ints, preference: Floats) -> None:
        """Give each job in turn the zone that it runs in, else the one it likes best. It refuses one at 0."""
        jobs = jobs[self.zone[jobs] == NONE]
        preference = preference[jobs]
        if preference.shape[1] == 1:  # the usual case, and much cheaper
            jobs = jobs[preference[:, 0] > 0]
            self.give(jobs, np.zeros_like(jobs))
            return
        runs_in = self.round.zone[jobs, None] == np.arange(preference.shape[1])
        ranked = np.where(runs_in, -np.inf, -preference).argsort(1, kind="stable")
        turn, rank = np.nonzero(np.take_along_axis(preference, ranked, 1))
        self.give(jobs[turn], ranked[turn, rank])

    def grants(self, again_at: int | None = None) -> Grants:
        return Grants(self.gpus * ~self.left_out, self.zone, again_at=again_at)


def without_contention(round: Round, preference: Floats) -> Assignment | None:
    """An assignment in which every job that can run has a zone that it accepts, and none moves."""
    assignment, places = Assignment(round), np.arange(len(round.job))
    can_run = preference.any(1)
    if round.gpus @ can_run > round.capacity.sum() + SLACK:
        return None
    assignment.keep((preference[places, round.zone] > 0) | ~can_run)
    assignment.offer(places, preference)
    return None if (assignment.left_out & can_run).any() else assignment
