"""Gavel's allocations: the share of time [job, zone] that each job should spend in each zone."""

from itertools import groupby

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, linprog

from whywait_replay.compiled.records import Floats

LEVELS = 3  # of water filling, each a linear program
TOLERANCE = 1e-7


def _solve(objective: Floats, rows: list[list], limits: list[Floats]) -> OptimizeResult:
    result = linprog(-objective, sparse.block_array(rows), np.concatenate(limits))
    if not result.success:
        raise ArithmeticError(f"Gavel's linear program failed: {result.message}")
    return result


class _Program:
    """A variable for each pair of a class of like jobs and a zone that it can use."""

    def __init__(self, worth: Floats, gpus: Floats, capacity: Floats) -> None:
        classes, self.of_job, count = np.unique(
            np.column_stack([gpus, worth]), axis=0, return_inverse=True, return_counts=True
        )
        self.shape = (len(classes), len(capacity))
        self.row, self.zone = np.nonzero(classes[:, 1:])
        worths, pair = classes[self.row, 1 + self.zone], np.arange(len(self.row))
        self.total = worths * count[self.row]
        self.worth = sparse.csr_array((worths, (self.row, pair)), (len(classes), len(pair)))
        use = sparse.csr_array(
            ((classes[:, 0] * count)[self.row], (self.zone, pair)), (len(capacity), len(pair))
        )
        self.rows = sparse.vstack([self.worth > 0, use])
        self.limits = np.append(np.ones(len(classes)), capacity)

    def raise_level(self, floors: Floats, rising: np.ndarray) -> tuple[float, np.ndarray]:
        """The most worth that all rising classes can have at once, and which of them can have no more."""
        rows = [[-self.worth, sparse.csr_array(rising[:, None] * 1.0)], [self.rows, None]]
        result = _solve(np.append(0 * self.total, 1), rows, [-floors * ~rising, self.limits])
        return result.x[-1], rising & (result.ineqlin.marginals[: len(floors)] < -TOLERANCE)

    def most_worth(self, floors: Floats) -> Floats:
        shares = np.zeros(self.shape)
        objective = self.total / self.total.max()
        shares[self.row, self.zone] = _solve(
            objective, [[-self.worth], [self.rows]], [-floors, self.limits]
        ).x
        return np.where(shares > TOLERANCE, shares, 0)[self.of_job]


def _water_filled(worth: Floats, gpus: Floats, capacity: float) -> Floats:
    """Shares of one zone. There the linear program has a closed form."""
    order = worth.argsort(kind="stable")
    worth_up, gpus_up = worth[order], gpus[order]
    # The level if all jobs before this one ran full time. The true level is the highest of these.
    levels = (capacity - (gpus_up.cumsum() - gpus_up)) / (gpus_up / worth_up)[::-1].cumsum()[::-1]
    return (levels.max() / worth).clip(max=1)


def max_min_shares(worth: Floats, gpus: Floats, capacity: Floats) -> Floats:
    """Maximise the least of sum(worth * share) over jobs, then the next least, and then the total."""
    if ((worth > 0).sum(1) == 1).all():
        shares = np.zeros(worth.shape)
        for zone in np.flatnonzero(worth.any(0)):
            own = worth[:, zone] > 0
            shares[own, zone] = _water_filled(worth[own, zone], gpus[own], capacity[zone])
        return shares
    program = _Program(worth / worth.max(1).min(), gpus, capacity)
    floors, rising = np.zeros(program.shape[0]), np.ones(program.shape[0], bool)
    for _ in range(LEVELS):
        if rising.any():
            level, stuck = program.raise_level(floors, rising)
            floors[rising] = level * (1 - 10 * TOLERANCE)
            rising &= ~stuck
    return program.most_worth(floors)


def most_worth_shares(worth: Floats, gpus: Floats, capacity: Floats) -> Floats:
    """Maximise the total of worth * share."""
    program = _Program(worth, gpus, capacity)
    return program.most_worth(np.zeros(program.shape[0]))


def time_shares(objective: str, speed: Floats, gpus: Floats, left_s: Floats, capacity: Floats) -> Floats:
    """Jobs come oldest first, and each has a speed above 0 somewhere."""
    # Zones that no job tells apart are solved as one and split by size, or the solver would pick favourites.
    columns = speed.T.tolist()
    distinct = [column for column, _ in groupby(sorted(columns))]  # numpy's `unique` is slow on long columns
    merged, of_zone = np.array(distinct).T, np.array([distinct.index(column) for column in columns])
    room, size = np.bincount(of_zone, capacity).astype(float), gpus[:, None]
    if objective == "fifo":
        seniority = np.arange(len(gpus), 0, -1)[:, None]
        shares = most_worth_shares(seniority * size * merged / merged.max(1, keepdims=True), gpus, room)
    elif objective == "makespan":
        shares = max_min_shares(merged / left_s[:, None].clip(left_s.max() * 1e-4 + 1), gpus, room)
    else:
        on_equal_share = merged @ room / ((merged > 0) @ room)
        shares = max_min_shares(size * merged / on_equal_share[:, None], gpus, room)
    return shares[:, of_zone] * capacity / room[of_zone].clip(TOLERANCE)
