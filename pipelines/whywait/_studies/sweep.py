"""A grid of what-ifs, each summed up in one row."""

import itertools
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from whywait._errors import WhywaitError
from whywait._model.study import SWEEP_VALUES
from whywait._policies import Policy
from whywait._studies.hardware import gpus_in_service
from whywait._studies.ranges import Range
from whywait._studies.replaying import (
    Waits,
    draws_for,
    job_tenants,
    mean,
    means_by,
    on_all_cores,
    percentiles,
    replay_draw,
    replay_draws,
    require_replayable,
)
from whywait._studies.varying import MOST_POINTS, described, number_in, varied
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

Row = dict[str, Any]
Point = tuple[Policy, dict[str, str]]

HOURS_PER_YEAR = 8760


@dataclass(frozen=True)
class Sweep:
    policies: Sequence[Policy]
    axes: Mapping[str, Sequence[str]]
    target_wait_s: float | None = None
    worth: bool = False  # find what each later policy is worth over the first
    price: float | None = None  # of a GPU-hour

    def __post_init__(self) -> None:
        count = len(self.policies) * math.prod(map(len, self.axes.values()))
        if count > MOST_POINTS:
            raise WhywaitError(
                f"That grid has {count:,} points, and the most is {MOST_POINTS:,}. Use fewer values."
            )
        for policy in self.policies:
            require_replayable(policy)
        if self.worth and len(self.policies) < 2:
            raise WhywaitError(
                "--worth compares policies. Give today's first, then the others, each with -p."
            )
        for flag, amount in (("--target-wait", self.target_wait_s), ("--price", self.price)):
            if amount is not None and not 0 <= amount < math.inf:
                raise WhywaitError(f"{flag} is {amount}. Give a number, 0 or more.")

    @property
    def points(self) -> list[Point]:
        """The first is the reference."""
        grid = [
            dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())
        ]
        reference: list[Point] = [(self.policies[0], {})] if self.axes else []
        return reference + [(policy, values) for policy in self.policies for values in grid]

    def cost(self, added_gpus: float | None) -> float | None:
        return None if self.price is None or added_gpus is None else added_gpus * HOURS_PER_YEAR * self.price


def check_points(workload: Workload, sweep: Sweep) -> None:
    """So that a bad value stops a sweep before its first replay, and not after an hour."""
    for policy, values in sweep.points:
        require_replayable(varied(workload, policy, values)[1])


def sweep_values(sweep: Sweep) -> pl.DataFrame:
    rows = [
        (point, axis, value, number_in(value))
        for point, (_, values) in enumerate(sweep.points)
        for axis, value in values.items()
    ]
    return pl.DataFrame(rows, SWEEP_VALUES, orient="row")


def sweep_points(workload: Workload, sweep: Sweep, done: Container[int] = ()) -> Iterator[Row]:
    """Rows of SWEEP_POINTS in order, but for those that are done."""
    points, gpus_today, tenants = sweep.points, gpus_in_service(workload), job_tenants(workload)
    if not (wanted := [point for point in range(len(points)) if point not in done]):
        return
    reference = replay_draws(workload, sweep.policies[0], draws_for(workload))

    def row(point: int) -> Row:
        policy, values = points[point]
        problem = prepare(*varied(workload, policy, values))
        draws = (replay_draw(problem, draw) for draw in range(len(reference))) if point else iter(reference)
        gpus = gpus_in_service(problem.workload)
        return _figures(reference, draws, *tenants) | {
            "point": point,
            "policy": policy.name,
            "oracle": problem.policy.oracle,
            "varied": described(values),
            "gpus": gpus,
            "load": float(values.get("load", 1)),
            "added_cost_per_year": sweep.cost(round(gpus - gpus_today, 1)),
        }

    yield from on_all_cores(row, wanted, workload)


def _figures(reference: list[Waits], draws: Iterator[Waits], tenants: list[str], of_job: np.ndarray) -> Row:
    own, means, changes = next(draws), [], []
    for before, after in zip(reference, itertools.chain([own], draws), strict=True):
        both = before.finished & after.finished
        means.append(mean(after.wait[both]))
        changes.append(means[-1] - mean(before.wait[both]))
    compared, change = reference[0].finished & own.finished, Range.of(changes)
    stranded = int((reference[0].finished & ~own.finished).sum())
    by_tenant = means_by(of_job[compared], own.wait[compared], len(tenants))
    return {
        "compared_jobs": int(compared.sum()),
        "stranded_jobs": stranded,
        **Range.of(means).columns("mean_wait"),
        **change.columns("change"),
        "verdict": "strands_jobs" if stranded else change.as_change,
        **percentiles(own.wait[compared]),
        "worst_tenant": tenants[by_tenant.argmax()],
        "worst_tenant_wait_s": float(by_tenant.max()),
        "lost_gpu_h": float(own.lost_gpu_s.sum()) / 3600,
    }
