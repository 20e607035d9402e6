"""Pollux: each job's GPU count and batch size adapt, to maximise a fair mean of the jobs' goodputs."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from whywait_replay.allocators.assignment import Assignment
from whywait_replay.allocators.knapsack import cheapest_options
from whywait_replay.compiled.records import NONE, Flags, Floats, Ints
from whywait_replay.plugins import FEWEST_NODES, ONE_NODE, Grants, Round, Speeds, Zones, no_limits
from whywait_replay.policy.parts import Policy
from whywait_replay.speed.scaling import scaled_speeds, stage_ends
from whywait_replay.speed.trainings import Training, trainings
from whywait_replay.workload import Workload

LEAST_SPEEDUP = 1e-3  # added to each, as the authors do, so that a job may wait
RETHINK_ROUNDS = 10  # with no other news, restart penalties still fade
RETHINK_AGE = 0.1  # but ever more slowly: wait this share of the youngest job's age, if that is longer


def restart_factor(age_s: Any, restarts: Any, delay_s: float) -> Any:
    """What is left of a speed-up that needs one more restart."""
    return np.maximum(0, age_s - restarts * delay_s) / np.maximum(age_s + delay_s, 1)


def costs_of(speedups: Floats, power: float) -> Floats:
    """The least sum of these has the greatest power mean of speed-ups."""
    return -np.log(speedups) if power == 0 else speedups**power * (-1 / power)


class SizeTable(NamedTuple):
    """What each size does for a job. A row is a stage of a training; the last is for jobs of fixed size."""

    speeds: Floats  # [row, size, on one node / on several]
    expected: Floats  # [row, size]: on the fewest nodes; 0 for a size that it cannot take
    best_within: Floats  # [row, size]: the most of `expected` up to this size


def _sizes(rows: list[Training]) -> Floats:
    """0, 1, 2, 3, 4, 6, 8, 12, 16, ..."""
    sizes = sorted({0, *(base << shift for base in (1, 3) for shift in range(13))})
    most = max((row.model.most_gpus for row in rows), default=1)
    return np.array([size for size in sizes if size <= most], float)


def _size_table(rows: list[Training], sizes: Floats, node_gpus: int) -> SizeTable:
    parts = [scaled_speeds(row, sizes.clip(1), node_gpus) for row in rows]
    allowed = [
        np.tile((sizes > 0) & (sizes <= row.model.most_gpus), (len(p), 1))
        for row, p in zip(rows, parts, strict=True)
    ]
    speeds = np.concatenate([*parts, np.zeros((1, len(sizes), 2))])
    expected = np.where(sizes <= node_gpus, speeds[..., 0], speeds[..., 1])
    expected *= np.concatenate([*allowed, np.zeros((1, len(sizes)), bool)])
    return SizeTable(speeds, expected, np.maximum.accumulate(expected, 1))


class Pollux:
    def __init__(self, workload: Workload, policy: Policy, speeds: Speeds, zones: Zones, seed: int) -> None:
        self.speeds, self.zones, self.power = speeds, zones, policy.allocation.power
        self.delay_s, self.rethink_s = policy.preemption.restart_s, RETHINK_ROUNDS * policy.blocking.round_s
        self.row, rows, _ = trainings(workload, policy.speed, seed)
        rows = [row._replace(setting=row.setting._replace(gpus=max(row.setting.gpus, 1))) for row in rows]
        adapts = policy.allocation.elastic
        self.elastic = np.array([adapts and row.setting.gpus <= row.model.most_gpus for row in rows], bool)
        self.usual_width = np.array(
            [FEWEST_NODES if row.setting.nodes > 1 else ONE_NODE for row in rows], int
        )
        # One sorted array for all rows, so that one search finds each job's row of the table.
        self.stage_ends = np.concatenate([[], *(2 * i + stage_ends(row) for i, row in enumerate(rows))])
        self.sizes = _sizes(rows)
        self.table = cache(partial(_size_table, rows, self.sizes))
        self.home, self.granted = np.full(len(self.row), NONE), np.zeros(len(self.row))
        self.limit, self.ceiling = np.ones(len(self.row)), np.full(len(self.row), np.inf)
        self.allowed = np.zeros(len(self.row))
        self.most_gpus = np.array([row.model.most_gpus for row in rows], float)
        self.prices = [1.0] * len(zones.gpu_type)
        self.solved: dict[int, tuple[bytes, int, Ints]] = {}

    def __call__(self, round: Round) -> Grants:
        row, rates = self.row[round.job], self.speeds.row[round.job]
        elastic = round.resizable & self.elastic[row]
        done = (1 - round.remaining_s / round.work_s.clip(1)).clip(0, 1)
        stage = np.where(elastic, self.stage_ends.searchsorted(2 * row + done * (1 - 1e-9)), NONE)
        self._update_limits(round)
        least = np.where(elastic, 1, round.gpus)
        able = round.usable & (least[:, None] <= round.capacity)
        home = self._homes(round, able)
        self.allowed[round.job] = self._quota_parts(round, elastic, least, home != NONE)
        gpus, speed = np.zeros(len(row)), np.zeros((len(row), 2))
        for zone in np.flatnonzero(np.bincount(home + 1)[1:]).tolist():
            places = np.flatnonzero(home == zone)
            table = self.table(int(self.zones.node_gpus[zone]))
            option = self._options(round, zone, places, stage[places], table)
            gpus[places] = np.where(elastic[places], self.sizes[option], round.gpus[places] * (option > 0))
            on_type = self.speeds.rates[
                rates[places], self.zones.gpu_type[zone], self.usual_width[row[places]]
            ]
            speed[places] = table.speeds[stage[places], option] * on_type[:, None]
        self.granted[round.job] = gpus
        if len(round.capacity) > 1:
            self._rehome(
                round, able & ((gpus == 0) & (self.allowed[round.job] > 0))[:, None], least, gpus, home
            )
        if (home == NONE).all():
            return Grants(gpus, home)
        if (gpus != round.held).any() or (self.home[round.job] != home).any():
            return Grants(gpus, home, speed, again=True)
        stage_left_s = (self.stage_ends[stage] - 2 * row - done) * round.work_s / speed.max(1).clip(1e-9)
        rethink_s = max(self.rethink_s, (round.now - round.eligible_s.max()) * RETHINK_AGE)
        quiet_s = stage_left_s.min(where=elastic & (gpus > 0), initial=rethink_s)
        return Grants(gpus, home, speed, again_at=round.now + int(quiet_s))

    def _update_limits(self, round: Round) -> None:
        """A job may double. If its grant found no nodes, for want of CPUs or memory, it tries half."""
        granted = self.granted[round.job]
        limit = np.maximum(self.limit[round.job], 2 * round.held)
        failed = (granted > 1) & (round.held == 0)
        if failed.any():
            limit[failed] = granted[failed] // 2
            self.ceiling[round.job[failed]] = np.maximum(limit, round.gpus)[failed]
        self.limit[round.job] = np.minimum(limit, self.ceiling[round.job])

    def _quota_parts(self, round: Round, elastic: Flags, least: Floats, able: Flags) -> Floats:
        """The most that each job may have. A quota is shared out evenly: each job's least, then by size."""
        most = np.where(
            elastic, np.minimum(self.limit[round.job], self.most_gpus[self.row[round.job]]), least
        )
        if round.within_limits is no_limits:
            return most
        turn = np.argsort(-round.held, kind="stable")  # Of equals, the larger keeps what it has.
        turn = turn[able[turn]]
        size, place = np.nonzero(elastic[turn] & (self.sizes[2:, None] <= most[turn]))
        jobs, gpus = np.append(turn, turn[place]), np.append(least[turn], self.sizes[2:][size])
        parts, allowed = np.zeros(len(most)), round.within_limits(jobs, gpus)
        np.maximum.at(parts, jobs[allowed], gpus[allowed])
        return parts

    def _homes(self, round: Round, able: Flags) -> Ints:
        """A job stays in one zone while it can. A new one takes the zone where its part would do most."""
        home = np.where(round.held > 0, round.zone, self.home[round.job])
        home[~able[np.arange(len(home)), home]] = NONE
        homeless = np.flatnonzero((home == NONE) & able.any(1))
        if len(homeless):
            jobs = np.bincount(home + 1, minlength=len(round.capacity) + 1)[1:]
            for place in homeless:
                rates = self.speeds.rates[self.speeds.row[round.job[place]], self.zones.gpu_type, ONE_NODE]
                home[place] = (able[place] * rates * round.capacity / (jobs + 1)).argmax()
                jobs[home[place]] += 1
        self.home[round.job] = home
        return home

    def _rehome(self, round: Round, able: Flags, least: Floats, gpus: Floats, home: Ints) -> None:
        """From the next round, jobs that got nothing belong to a zone that has GPUs to spare."""
        if able.any():
            assignment = Assignment(round, least)
            assignment.free -= np.bincount(home + 1, gpus, len(assignment.free) + 1)[1:]
            assignment.give(*np.nonzero(able))
            self.home[round.job] = np.where(assignment.left_out, home, assignment.zone)

    def _options(self, round: Round, zone: int, places: Ints, stage: Ints, table: SizeTable) -> Ints:
        """Each job's place in `sizes`; for a job of fixed size, 1 stands for that size."""
        jobs = round.job[places]
        columns = (jobs, round.held[places], self.allowed[jobs], stage, round.capacity[zone])
        state = b"".join(column.tobytes() for column in columns)
        known, until, option = self.solved.get(zone, (b"", 0, places))
        if state != known or round.now >= until:
            sizes = self.sizes[None].repeat(len(places), 0)
            sizes[:, 1] = np.where(stage == NONE, round.gpus[places], 1)
            costs = costs_of(self._speedups(round, zone, places, stage, table) + LEAST_SPEEDUP, self.power)
            option, self.prices[zone] = cheapest_options(
                costs, sizes, round.capacity[zone], self.prices[zone]
            )
            self.solved[zone] = state, round.now + self.rethink_s, option
        return option

    def _speedups(self, round: Round, zone: int, places: Ints, stage: Ints, table: SizeTable) -> Floats:
        """[job, size]: its speed there, over its speed on an equal share of the zone."""
        held, fixed = round.held[places], stage == NONE
        share = np.ceil(round.capacity[zone] / len(places))
        speed = table.expected[stage]
        allowed = self.allowed[round.job[places]]
        speed[fixed, 1] = 1
        on_share = table.best_within[stage, self.sizes.searchsorted(share, "right") - 1]
        on_share[fixed] = (share / round.gpus[places[fixed]]).clip(max=1)

        factor = restart_factor(round.now - round.eligible_s[places], round.restarts[places], self.delay_s)
        speed *= (np.where(held > 0, factor, 1) / on_share)[:, None]
        running = np.flatnonzero(held)
        option = np.where(fixed[running], 1, self.sizes.searchsorted(held[running]))
        as_placed = table.speeds[stage[running], option, (round.nodes[places[running]] > 1).astype(int)]
        speed[running, option] = np.where(fixed[running], 1, as_placed) / on_share[running]
        within = np.where(fixed[:, None], allowed[:, None] > 0, self.sizes <= allowed[:, None])
        return speed * within
