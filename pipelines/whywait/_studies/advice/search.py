"""Choosing changes. Everything here sees the earlier jobs only."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.changes import Change
from whywait._policies.settings import validated
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.axes import Variant, varied
from whywait._studies.figures import gpus_asked
from whywait._studies.hardware import gpus_in_service
from whywait._studies.replays import Draws, replay_draw, replay_draws
from whywait._studies.runners import Runner
from whywait_analytics.words import number, percent
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")

LEAST_GAIN = 0.1  # of the baseline's objective
PRICE_OF_A_CHANGE = 0.05  # each further change has to remove this much more of it
EXTENDED_PAIRS = 3
MOST_RECOMMENDED = 3
SIZES = (1.1, 1.25, 1.5, 2.0, 3.0, 4.0)
NEARLY_FULL = 0.9
HARMS = ("hurts_tenant", "starves_large_jobs")


@dataclass(frozen=True)
class Trial:
    changes: tuple[Change, ...]
    policy: Policy
    comparison: Comparison
    size: float = 1.0  # of the cluster
    outcome: str = "outranked"

    @property
    def name(self) -> str:
        return "+".join(change.name for change in self.changes)

    @property
    def title(self) -> str:
        text = "; ".join(change.title for change in self.changes)
        return f"{text[0].upper()}{text[1:]}."

    @property
    def families(self) -> set[str]:
        return {change.family for change in self.changes}

    @property
    def merit(self) -> float:
        return self.comparison.share - PRICE_OF_A_CHANGE * len(self.changes)

    def on(self, workload: Workload) -> Variant:
        return varied(workload, self.policy, {"size": self.size})


def offered_load(workload: Workload) -> float:
    """The share of the cluster's GPU time that jobs ask for."""
    return float(gpus_asked(workload).sum()) / max(1.0, gpus_in_service(workload))


def objection(judge: Judge, comparison: Comparison) -> str | None:
    if comparison.stranded:
        return "strands_jobs"
    if comparison.share < LEAST_GAIN or comparison.net_gain.value < judge.noticeable_s:
        return "small_gain"
    if harm := comparison.worst_harm:
        return "hurts_tenant" if harm["dimension"] == "tenant" else "starves_large_jobs"
    return None if comparison.net_gain.as_gain == "better" else "unclear"


def search(
    judge: Judge, baseline: Policy, menu: Sequence[Change], runner: Runner
) -> tuple[list[Trial], list[Trial]]:
    """The recommended trials in order of rank, and all the others."""
    compare = partial(_on_draw_0, Draws(judge.workload, baseline), judge.goal)

    def screened(sets: Iterable[tuple[Change, ...]]) -> list[Trial]:
        policies = [(changes, policy) for changes in sets if (policy := _applied(baseline, changes))]
        if policies:
            log.info("Trying %d sets of changes on the earlier jobs", len(policies))
        comparisons = runner.map(compare, [(judge.workload, policy) for _, policy in policies])
        return [
            Trial(*tried, comparison, outcome=objection(judge, comparison) or "outranked")
            for tried, comparison in zip(policies, comparisons, strict=True)
        ]

    trials = screened([*combinations(menu, 1), *combinations(menu, 2)])
    pairs = sorted((trial for trial in trials if len(trial.changes) == 2), key=lambda trial: -trial.merit)
    # A third change may add to a good pair, or mend the harm of a better one.
    sound = [pair for pair in pairs if pair.outcome == "outranked"]
    triples = dict.fromkeys(
        tuple(i for i, change in enumerate(menu) if change is added or change in pair.changes)
        for pair in [*pairs[:EXTENDED_PAIRS], *sound[:EXTENDED_PAIRS]]
        for added in menu
        if added not in pair.changes
    )
    trials += screened(tuple(menu[i] for i in triple) for triple in triples)
    chosen: list[Trial] = []
    others: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: -trial.merit):
        is_new = not any(better.families <= trial.families for better in chosen)
        if trial.outcome == "outranked" and is_new and len(chosen) < MOST_RECOMMENDED:
            trial = _verified(judge, trial, runner)
        (chosen if trial.outcome == "recommended" else others).append(trial)
    return _with_more_gpus(judge, baseline, chosen, runner), others


def _applied(baseline: Policy, changes: Sequence[Change]) -> Policy | None:
    """None if some change does nothing, or they do not go together."""
    if len({change.family for change in changes}) < len(changes):
        return None
    policy = baseline
    try:
        for change in changes:
            if policy == (policy := change.apply(policy)):
                return None
        policy = validated(baseline.name, policy.model_dump(), baseline.name)
    except WhywaitError:
        return None
    return policy if all(change.needs(policy) for change in changes) and not policy.oracle else None


def _on_draw_0(baseline: Draws, goal: Goal, variant: Variant) -> Comparison:
    waits = replay_draw(prepare(*variant))
    return Judge(baseline.workload, [baseline(0)], goal).compare([waits])


def _verified(judge: Judge, trial: Trial, runner: Runner) -> Trial:
    comparison = judge.compare(replay_draws(*trial.on(judge.workload), judge.draws, runner))
    return replace(trial, comparison=comparison, outcome=objection(judge, comparison) or "recommended")


def _with_more_gpus(judge: Judge, baseline: Policy, chosen: list[Trial], runner: Runner) -> list[Trial]:
    """More GPUs come first if no policy could keep up, and otherwise only if no change halves the wait."""
    load, halved = offered_load(judge.workload), any(trial.comparison.share >= 0.5 for trial in chosen)
    if halved and load < 1:
        return chosen
    for size in SIZES:
        workload, policy = varied(judge.workload, baseline, {"size": size})
        comparison = judge.compare(replay_draws(workload, policy, 0, runner))
        if comparison.share >= 0.5 and offered_load(workload) < 1:
            added = gpus_in_service(workload) - gpus_in_service(judge.workload)
            title = (
                f"add about {number(added)} GPUs, scaling every pool and quota by {size:g}: "
                f"the earlier jobs ask for {percent(load)} of today's GPU time"
            )
            change = Change("more_gpus", "size", "capacity", title, lambda policy: policy)
            trial = _verified(judge, Trial((change,), baseline, comparison, size), runner)
            if trial.outcome == "recommended":
                return [trial, *chosen] if load >= NEARLY_FULL else [*chosen, trial]
    return chosen
