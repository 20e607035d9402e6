"""A grid of what-ifs, each summed up in one row."""

import itertools
import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whywait._errors import WhywaitError
from whywait._model.study import SWEEP_VALUES
from whywait._policies import Policy
from whywait._progress import counted
from whywait._studies.axes import amounts_in, configured, varied
from whywait._studies.draws import draws_for
from whywait._studies.effects import Parts
from whywait._studies.figures import mean, percentiles
from whywait._studies.grid import described, number_in, require_few_enough
from whywait._studies.hardware import gpus_in_service
from whywait._studies.ranges import Range
from whywait._studies.replays import Draws, Waits, replay_draw, require_replayable, require_unstuck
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
OF_WAITS = ("worst_tenant", "losers")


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
    checked = set()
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

    mean_wait_s: float
    change_s: float
    by_part: Floats  # the change for each tenant and size
    stranded: int
    details: Row  # of draw 0 only


def sweep_points(
    workload: Workload, sweep: Sweep, done: int = 0, runner: Runner | None = None
) -> Generator[Row, None, None]:
    """Rows of SWEEP_POINTS in order, after the first `done`."""
    if done == len(sweep.points):
        return
    runner, gpus_today = runner or Cores(workload), gpus_in_service(workload)
    draws, varying = np.arange(1 + draws_for(workload)), range(max(1, done), len(sweep.points))
    # A task prepares its point once for all its draws, so these are split only to keep every thread busy.
    shares = math.ceil(TASKS_PER_THREAD * (runner.threads - 1) / max(1, len(varying)))
    split = [share.tolist() for share in np.array_split(draws, np.clip(shares, 1, len(draws)))]
    tasks = [Task(None, [draw]) for draw in draws.tolist()]
    tasks += [Task(sweep.points[number], share) for number in varying for share in split]
    parts = Parts(workload)
    results = runner.map(partial(_replay, Draws(workload, sweep.policies[0])), tasks)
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
    replay = partial(replay_draw, problem, shared=initial_state(problem) if len(task.draws) > 1 else None)
    return [_compared(reference, problem.workload, draw, replay(draw)) for draw in task.draws]


def _compared(reference: Draws, workload: Workload, draw: int, after: Waits) -> Drawn:
    before, parts = reference(draw), reference.parts
    both = reference.compared(draw) & after.finished
    waits = after.wait[both]
    details: Row = {}
    if not draw:
        by_tenant = parts.means(after.wait, both)[: len(parts.tenants)]
        details = percentiles(waits) | {
            "gpus": gpus_in_service(workload),
            "compared_jobs": len(waits),
            "worst_tenant": parts.tenants[by_tenant.argmax()],
            "worst_tenant_wait_s": float(by_tenant.max()),
            "lost_gpu_h": float(after.lost_gpu_s.sum()) / 3600,
            "failed": after.stuck > 0 or not len(waits),
            "before": (parts.counts(both), parts.means(before.wait, both)),
        }
    change = after.wait - before.wait
    stranded = int((before.finished & ~after.finished).sum())
    return Drawn(mean(waits), mean(change[both]), parts.means(change, both), stranded, details)


def _row(sweep: Sweep, number: int, draws: list[Drawn], gpus_today: float, parts: Parts) -> Row:
    (policy, values), details = sweep.points[number], draws[0].details
    change = Range.of(draw.change_s for draw in draws)
    counts, before = details.pop("before")
    effects = parts.effects(counts, before, [draw.by_part for draw in draws])
    # A draw that strands jobs leaves out those that wait longest, so it cannot vouch for a gain.
    is_flattered = change.as_change == "better" and any(draw.stranded for draw in draws)
    failed = details.pop("failed")
    row = {
        "point": number,
        "policy": policy.name,
        "oracle": policy.oracle,
        "varied": described(values),
        "load": float(values.get("load", 1)),
        **details,
        "stranded_jobs": draws[0].stranded,
        **Range.of(draw.mean_wait_s for draw in draws).columns("mean_wait"),
        **change.columns("change"),
        "verdict": "strands_jobs" if draws[0].stranded else "unclear" if is_flattered else change.as_change,
        "added_cost_per_year": sweep.cost(round(details["gpus"] - gpus_today, 1)),
        "losers": losers_listed(effects.values()) or None,
    }
    # What a failed replay finished are the jobs that came before it stuck, and their waits say nothing.
    return row | {name: None for name in row if name.endswith("_s") or name in OF_WAITS} if failed else row
