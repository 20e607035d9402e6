"""Trying a set of changes against the baseline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.changes import Change, Variant
from whywait._policies.settings import validated
from whywait._progress import counted, doing
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.axes import varied
from whywait._studies.replays import Draws, replay_draw, replay_draws
from whywait._studies.runners import Runner
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.initial import initial_state
from whywait_replay.workload import Workload

LEAST_GAIN = 0.1  # of the baseline's objective
PRICE_OF_A_CHANGE = 0.05  # each further change has to remove this much more of it
# One replay of a few jobs is mostly chance, so each set is tried on some draws too.
FEW_JOBS, DRAWS_WHEN_FEW = 500, 3
HARMS = ("hurts_tenant", "starves_large_jobs")
DROPPED = "dropped_early"  # Its comparison is on the sample only.


@dataclass(frozen=True, eq=False)
class Trial:
    changes: tuple[Change, ...]
    policy: Policy
    comparison: Comparison
    outcome: str = "outranked"

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(change.name for change in self.changes))

    @property
    def title(self) -> str:
        text = "; ".join(change.title for change in self.changes)
        return f"{text[0].upper()}{text[1:]}."

    @property
    def cause(self) -> str:
        return "+".join(dict.fromkeys(change.cause for change in self.changes))

    @property
    def kinds(self) -> set[str]:
        return {change.kind for change in self.changes}

    @property
    def amounts(self) -> dict[str, float]:
        return amounts_of(self.changes)

    @property
    def merit(self) -> float:
        return self.comparison.share - PRICE_OF_A_CHANGE * len(self.changes)

    def on(self, workload: Workload) -> Variant:
        return varied(workload, self.policy, self.amounts)


def amounts_of(changes: Iterable[Change]) -> dict[str, float]:
    return {axis: amount for change in changes for axis, amount in change.amounts.items()}


def applied(baseline: Policy, changes: Sequence[Change]) -> Policy | None:
    """None if some change does nothing, or they do not go together."""
    if len({change.family for change in changes}) < len(changes):
        return None
    policy = baseline
    try:
        for change in changes:
            if policy == (policy := change.apply(policy)) and not change.amounts:
                return None
        validated(baseline.name, policy.model_dump(), baseline.name)
    except WhywaitError:
        return None
    return policy if all(change.needs(policy) for change in changes) and not policy.oracle else None


def objection(judge: Judge, comparison: Comparison) -> str | None:
    if comparison.stranded:
        return "strands_jobs"
    if comparison.share < LEAST_GAIN or comparison.share * comparison.net_baseline_s < judge.noticeable_s:
        return "small_gain"
    if harm := comparison.worst_harm:
        return "hurts_tenant" if harm["dimension"] == "tenant" else "starves_large_jobs"
    return None if comparison.net_gain.as_gain == "better" else "unclear"


class Trials:
    """On one workload."""

    def __init__(
        self, baseline: Draws, goal: Goal, runner: Runner, draws_when_few: int = DRAWS_WHEN_FEW
    ) -> None:
        self.baseline, self.goal, self.runner, self.workload = baseline, goal, runner, baseline.workload
        self.draws = draws_when_few * (len(self.workload.jobs.eligible) < FEW_JOBS)
        self.judge = Judge(self.workload, baseline.up_to(0, runner), goal)

    def of(self, what: str, sets: Iterable[tuple[Change, ...]]) -> list[Trial]:
        """Of those that can be applied."""
        found = [(changes, policy) for changes in sets if (policy := applied(self.baseline.policy, changes))]
        variants = [(policy, amounts_of(changes)) for changes, policy in found]
        results = self.runner.map(partial(_compared, self.baseline, self.goal, self.draws), variants)
        return [
            Trial(*tried, comparison, objection(self.judge, comparison) or "outranked")
            for tried, comparison in zip(found, counted(what, results, len(found)), strict=True)
        ]

    def verified(self, trial: Trial, draws: int) -> Trial:
        with doing(f"Checking {trial.name} on draws"):
            judge = Judge(self.workload, self.baseline.up_to(draws, self.runner), self.goal)
            comparison = judge.compare(replay_draws(*trial.on(self.workload), draws, self.runner))
        return replace(trial, comparison=comparison, outcome=objection(judge, comparison) or "recommended")


def _compared(
    baseline: Draws, goal: Goal, draws: int, tried: tuple[Policy, Mapping[str, float]]
) -> Comparison:
    problem, numbers = prepare(*varied(baseline.workload, *tried)), range(1 + draws)
    replay = partial(replay_draw, problem, shared=initial_state(problem) if draws else None)
    return Judge(baseline.workload, list(map(baseline, numbers)), goal).compare(list(map(replay, numbers)))
