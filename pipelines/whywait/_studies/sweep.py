"""A grid of what-ifs, each summed up in one row."""

import itertools
import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whywait._errors import WhywaitError
from whywait._model.study import SWEEP_VALUES
from whywait._policies import Policy
from whywait._progress import counted
from whywait._studies.axes import amounts_in, configured, varied
from whywait._studies.draws import FEWEST_DRAWS, MOST_CHOSEN_DRAWS, MOST_JOBS_IN_CHOSEN_DRAWS, draws_for
from whywait._studies.effects import Parts
from whywait._studies.figures import mean
from whywait._studies.grid import described, number_in, require_few_enough
from whywait._studies.hardware import gpus_in_service
from whywait._studies.measuring import Measured, interval_rows
from whywait._studies.ranges import Range
from whywait._studies.replays import Draws, Waits, require_replayable, require_unstuck
from whywait._studies.runners import Runner
from whywait._studies.runners.cores import Cores
from whywait_analytics.losers import losers_listed
from whywait_replay.compiled.records import Floats
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.initial import initial_state
from whywait_replay.workload import Workload

Row = dict[str, Any]

HOURS_PER_YEAR = 8760
TASKS_PER_THREAD = 4
OF_POINTS = ("sweep_draws", "sweep_intervals")
MOST_SEED = 2**31 - 1
OF_WAITS = ("worst_tenant", "losers", "mean_slowdown", "mean_slowdown_low", "mean_slowdown_high")


class Point(NamedTuple):
    policy: Policy  # with the values that are settings
    values: dict[str, str]


@dataclass(frozen=True)
class Sweep:
    policies: Sequence[Policy]
    axes: Mapping[str, Sequence[str]]
    target_wait_s: float | None = None
    worth: bool = False  # find what each later policy is worth over the first
    price: float | None = None  # of a GPU-hour
    draws: int | None = None  # besides the trace itself; None: by the size of the trace
    seed: int = 0

    def __post_init__(self) -> None:
        require_few_enough(len(self.policies) * math.prod(map(len, self.axes.values())))
        for policy in self.policies:
            require_replayable(policy)
        if self.worth and len(self.policies) < 2:
            raise WhywaitError(
                "--worth compares policies. Give today's first, then the others, each with -p."
            )
        for flag, amount in (("--target-wait", self.target_wait_s), ("--price", self.price)):
            if amount is not None and not 0 <= amount < math.inf:
                raise WhywaitError(f"{flag} is {amount}. Give a number, 0 or more.")
        bounds = {
            "--draws": (self.draws, FEWEST_DRAWS, MOST_CHOSEN_DRAWS),
            "--seed": (self.seed, 0, MOST_SEED),
        }
        for flag, (given, least, most) in bounds.items():
            if given is not None and not (isinstance(given, Integral) and least <= int(given) <= most):
                raise WhywaitError(f"{flag} is {given!r}. Give a whole number from {least} to {most:,}.")

    def draws_on(self, workload: Workload) -> int:
        return self.draws or draws_for(workload)

    @cached_property
    def points(self) -> list[Point]:
        """The first is the reference."""
        grid = [
            dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())
        ]
        reference = [Point(self.policies[0], {})] if self.axes else []
        return reference + [
            Point(configured(policy, values), values) for policy in self.policies for values in grid
        ]

    @property
    def questions(self) -> list[tuple[str, int]]:
        """Each has the number of the policy that it is about."""
        numbers = range(len(self.policies))
        needs = [("needs", number) for number in numbers if self.target_wait_s is not None]
        return needs + [("worth", number) for number in numbers[1:] if self.worth]

    def cost(self, added_gpus: float | None) -> float | None:
        return None if self.price is None or added_gpus is None else added_gpus * HOURS_PER_YEAR * self.price


def check_points(workload: Workload, sweep: Sweep) -> None:
    """So that a bad value stops a sweep before its first replay, and not after an hour."""
    checked, most = set(), max(FEWEST_DRAWS, MOST_JOBS_IN_CHOSEN_DRAWS // max(1, len(workload.jobs.duration)))
    if sweep.draws_on(workload) > most:
        raise WhywaitError(
            f"{sweep.draws:,} draws of this trace would take too much memory. "
            f"Give --draws {most} at most, and repeat the sweep with another --seed."
        )
    for policy, values in sweep.points:
        amounts = amounts_in(values) | {"load": 1}  # Any load within its bounds will do.
        if (key := (policy.name, *amounts.items())) not in checked:
            varied(workload, policy, amounts)
            checked.add(key)


def sweep_values(sweep: Sweep) -> pl.DataFrame:
    rows = [
        (point, axis, value, number_in(value))
        for point, (_, values) in enumerate(sweep.points)
        for axis, value in values.items()
    ]
    return pl.DataFrame(rows, SWEEP_VALUES, orient="row")


class Task(NamedTuple):
    point: Point | None  # None: the reference
    draws: list[int]


class Drawn(NamedTuple):
    """One draw of a point, on the jobs that the reference finishes too."""

    row: Row  # of SWEEP_DRAWS
    by_part: Floats  # the change for each tenant and size
    details: Row  # of draw 0 only


def sweep_points(
    workload: Workload, sweep: Sweep, done: int = 0, runner: Runner | None = None
) -> Generator[Row, None, None]:
    """Rows of SWEEP_POINTS in order, after the first `done`. Each holds its rows of OF_POINTS too."""
    if done == len(sweep.points):
        return
    runner, gpus_today = runner or Cores(workload), gpus_in_service(workload)
    draws, varying = np.arange(1 + sweep.draws_on(workload)), range(max(1, done), len(sweep.points))
    # A task prepares its point once for all its draws, so these are split only to keep every thread busy.
    shares = math.ceil(TASKS_PER_THREAD * (runner.threads - 1) / max(1, len(varying)))
    split = [share.tolist() for share in np.array_split(draws, np.clip(shares, 1, len(draws)))]
    tasks = [Task(None, [draw]) for draw in draws.tolist()]
    tasks += [Task(sweep.points[number], share) for number in varying for share in split]
    parts = Parts(workload)
    results = runner.map(partial(_replay, Draws(workload, sweep.policies[0], sweep.seed)), tasks)
    drawn = itertools.chain.from_iterable(counted("replaying", results, len(tasks)))
    for number in (0, *varying):
        row = _row(sweep, number, list(itertools.islice(drawn, len(draws))), gpus_today, parts)
        if number >= done:
            yield row


def _replay(reference: Draws, task: Task) -> list[Drawn]:
    require_unstuck(reference.policy, reference(0))
    if task.point is None:
        return [_compared(reference, reference.workload, draw, reference(draw)) for draw in task.draws]
    problem = prepare(*varied(reference.workload, task.point.policy, amounts_in(task.point.values)))
    replay = partial(
        reference.replay, problem, shared=initial_state(problem) if len(task.draws) > 1 else None
    )
    return [_compared(reference, problem.workload, draw, replay(draw)) for draw in task.draws]


def _compared(reference: Draws, workload: Workload, draw: int, after: Waits) -> Drawn:
    before, parts = reference(draw), reference.parts
    both = reference.compared(draw) & after.finished
    measured, change = Measured(workload, after, both), after.wait - before.wait
    row = measured.summary() | {
        "draw": draw,
        "change_s": mean(change[both]),
        "stranded_jobs": int((before.finished & ~after.finished).sum()),
        "failed": after.stuck > 0 or not both.any(),
    }
    details: Row = {}
    if not draw:
        by_tenant = parts.means(after.wait, both)[: len(parts.tenants)]
        flaw = "jobs are left unfinished" if row["stranded_jobs"] else None
        details = {
            "gpus": gpus_in_service(workload),
            "worst_tenant": parts.tenants[by_tenant.argmax()],
            "worst_tenant_wait_s": float(by_tenant.max()),
            "lost_gpu_h": float(after.lost_gpu_s.sum()) / 3600,
            "before": (parts.counts(both), parts.means(before.wait, both)),
            "intervals": list(interval_rows(Measured(reference.workload, before, both), measured, flaw)),
        }
    return Drawn(row, parts.means(change, both), details)


def _row(sweep: Sweep, number: int, draws: list[Drawn], gpus_today: float, parts: Parts) -> Row:
    def over_draws(column: str) -> Range:
        return Range.of(draw.row[column] for draw in draws)

    (policy, values), own, details = sweep.points[number], draws[0].row, draws[0].details
    change, stranded = over_draws("change_s"), over_draws("stranded_jobs")
    (counts, before), intervals = details.pop("before"), details.pop("intervals")
    effects = parts.effects(counts, before, [draw.by_part for draw in draws])
    # A draw that strands jobs leaves out those that wait longest, so it cannot vouch for a gain.
    is_flattered = change.as_change == "better" and stranded.high > 0
    row = {
        "point": number,
        "policy": policy.name,
        "oracle": policy.oracle,
        "varied": described(values),
        "load": float(values.get("load", 1)),
        "draws": len(draws) - 1,
        "seed": sweep.seed,
        **own,
        **details,
        **over_draws("mean_wait_s").columns("mean_wait"),
        **over_draws("mean_completion_s").columns("mean_completion"),
        **over_draws("mean_slowdown").columns("mean_slowdown", ""),
        **change.columns("change"),
        "verdict": "strands_jobs" if stranded.value else "unclear" if is_flattered else change.as_change,
        "added_cost_per_year": sweep.cost(round(details["gpus"] - gpus_today, 1)),
        "losers": losers_listed(effects.values()) or None,
    }
    return _unless_failed(row) | {
        "sweep_draws": [_unless_failed(draw.row) | {"point": number} for draw in draws],
        "sweep_intervals": [each | {"point": number} for each in intervals if not own["failed"]],
    }


def _unless_failed(row: Row) -> Row:
    """What a failed replay finished are the jobs that came before it stuck, and their waits say nothing."""
    return row | {name: None for name in row if row["failed"] and (name.endswith("_s") or name in OF_WAITS)}
