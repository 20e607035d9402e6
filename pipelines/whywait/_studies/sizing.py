"""How many GPUs a wait target needs, and how many a change of policy is worth."""

import itertools
import math
from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import NamedTuple

from whywait._policies import Policy
from whywait._progress import counted
from whywait._studies.axes import varied
from whywait._studies.figures import mean
from whywait._studies.hardware import gpus_in_service
from whywait._studies.replays import Draws
from whywait._studies.runners import Runner
from whywait._studies.runners.cores import Cores
from whywait._studies.sweep import Row, Sweep
from whywait_analytics.words import duration, number
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.workload import Workload

REACH = 8  # from an eighth of the cluster to eight times it
HALVINGS = 8  # of the logarithm, which leaves under 1%


class Size(NamedTuple):
    target_wait_s: float | None  # None: the policy strands jobs, so it sets no target
    gpus: float  # infinite: out of reach
    is_floor: bool = False  # no smaller cluster was found to fail


class Sizer:
    """Answers a question on one draw. Every job that the first policy finishes today must still finish."""

    def __init__(
        self, workload: Workload, policies: Sequence[Policy], target_s: float, seed: int = 0
    ) -> None:
        self.workload, self.policies, self.target_s = workload, policies, target_s
        self._today = Draws(workload, policies[0], seed)
        self._problem = lru_cache(16)(self._prepare)  # The draws' bisections begin alike.

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Sizer, (self.workload, self.policies, self.target_s, self._today.seed)

    def __call__(self, task: tuple[str, int, int]) -> Size:
        question, policy, draw = task
        if question == "needs":
            return self._bisected(policy, draw, self.target_s)
        target_s = self._mean_wait(policy, 1.0, draw)
        if target_s == math.inf:
            return Size(None, math.inf)
        if target_s == self._mean_wait(0, 1.0, draw):  # Spare GPUs do not make an equal policy a worse one.
            return Size(target_s, gpus_in_service(self.workload))
        return self._bisected(0, draw, target_s)

    def _bisected(self, policy: int, draw: int, target_s: float) -> Size:
        def meets(factor: float) -> bool:
            return self._mean_wait(policy, factor, draw) <= target_s

        fails, enough = (1 / REACH, 1.0) if meets(1.0) else (1.0, REACH)
        if enough == REACH and not meets(REACH):
            return Size(target_s, math.inf)
        for _ in range(HALVINGS):
            middle = math.sqrt(fails * enough)
            fails, enough = (fails, middle) if meets(middle) else (middle, enough)
        return Size(target_s, gpus_in_service(self._problem(policy, enough).workload), fails == 1 / REACH)

    def _mean_wait(self, policy: int, factor: float, draw: int) -> float:
        today = self._today(draw)
        waits = (
            today if (policy, factor) == (0, 1) else self._today.replay(self._problem(policy, factor), draw)
        )
        return (
            mean(waits.wait[self._today.compared(draw)]) if waits.finished[today.finished].all() else math.inf
        )

    def _prepare(self, policy: int, factor: float) -> Problem:
        return prepare(*varied(self.workload, self.policies[policy], {"size": factor}))


def sweep_answers(
    workload: Workload, sweep: Sweep, done: int = 0, runner: Runner | None = None
) -> Generator[Row, None, None]:
    """Rows of SWEEP_ANSWERS in order, after the first `done`."""
    questions, draws, gpus_today = (
        sweep.questions[done:],
        1 + sweep.draws_on(workload),
        gpus_in_service(workload),
    )
    found = (runner or Cores(workload)).map(
        Sizer(workload, sweep.policies, sweep.target_wait_s or 0.0, sweep.seed),
        [(*question, draw) for question in questions for draw in range(draws)],
    )
    found = counted("bisecting", found, len(questions) * draws)
    for question, asked_of in questions:
        policy, (own, *others) = sweep.policies[asked_of], itertools.islice(found, draws)
        sizes = [size.gpus for size in (own, *others)]
        gpus, low, high = (size if size < math.inf else None for size in (sizes[0], min(sizes), max(sizes)))
        added = None if gpus is None else gpus - gpus_today
        row = {
            "question": question,
            "policy": policy.name,
            "target_wait_s": own.target_wait_s,
            "gpus": gpus,
            "gpus_low": low,
            "gpus_high": high,
            "added_gpus": added,
            "added_cost_per_year": sweep.cost(added),
        }
        floor = f" Fewer may do: sizes under 1/{REACH} of today's were not tried." * own.is_floor
        yield row | {"text": _sentence(row, sweep.policies[0], policy, gpus_today) + floor}


def _sentence(row: Row, first: Policy, policy: Policy, gpus_today: float) -> str:
    name = policy.name + " (which reads true run times)" * policy.oracle
    if row["target_wait_s"] is None:
        return f"{name} leaves jobs unfinished that {first.name} finishes, so it is given no worth."
    wait = f"a mean wait of {duration(row['target_wait_s'])}"
    sized, goal = (name, wait) if row["question"] == "needs" else (first.name, f"{wait}, as under {name},")
    if row["gpus"] is None:
        return f"For {goal} {sized} would need over {REACH} times today's {number(gpus_today)} GPUs."
    high = "out of reach" if row["gpus_high"] is None else number(row["gpus_high"])
    spread = "" if row["gpus_low"] == row["gpus_high"] else f" ({number(row['gpus_low'])} to {high})"
    added, cost = row["added_gpus"], row["added_cost_per_year"]
    money = "" if cost is None else f", which cost {number(abs(cost))} a year"
    text = (
        f"For {goal} {sized} needs {number(row['gpus'])} GPUs{spread}: "
        f"{number(abs(added))} {'more' if added >= 0 else 'fewer'} than today{money}."
    )
    if row["question"] == "needs":
        return text
    if row["gpus_low"] <= gpus_today <= (row["gpus_high"] or math.inf):
        return f"{policy.name} is worth no clear number of GPUs. {text}"
    worth = f"{number(abs(added))} GPUs {'more' if added > 0 else 'less'}"
    return f"{policy.name} is worth {worth} than {first.name}. {text}"
