"""Choosing changes. Everything here sees the earlier jobs only."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.changes import Change
from whywait._policies.settings import validated
from whywait._progress import counted, doing
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.advice.sample import busiest_stretch, is_worth_sampling
from whywait._studies.axes import Variant, varied
from whywait._studies.figures import gpus_asked
from whywait._studies.hardware import gpus_in_service
from whywait._studies.replays import Draws, replay_draw, replay_draws
from whywait._studies.runners import Runner
from whywait_analytics.words import number, percent
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

LEAST_GAIN = 0.1  # of the baseline's objective
PRICE_OF_A_CHANGE = 0.05  # each further change has to remove this much more of it
LEADERS = 3
MOST_RECOMMENDED = 3
SIZES = (1.1, 1.25, 1.5, 2.0, 3.0, 4.0)
NEARLY_FULL = 0.9
HARMS = ("hurts_tenant", "starves_large_jobs")
DROPPED = "dropped_early"  # Its comparison is on the sample only.


@dataclass(frozen=True, eq=False)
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


def _leading(trials: Iterable[Trial]) -> list[Trial]:
    """The best, whose harm a further change may mend, and the best of those that have no fault."""
    ranked = sorted(trials, key=lambda trial: (trial.outcome == DROPPED, -trial.merit))
    return [*ranked[:LEADERS], *[trial for trial in ranked if trial.outcome == "outranked"][:LEADERS]]


def _parts(whole: Trial, trials: Iterable[Trial]) -> list[Trial]:
    return [
        trial
        for trial in trials
        if len(trial.changes) < len(whole.changes) and all(each in whole.changes for each in trial.changes)
    ]


def _is_promising(early: Trial, sampled: Sequence[Trial], full: Sequence[Trial]) -> bool:
    """Whether a set that was tried on the sample might outrank its parts, or mend the best of them."""
    on_sample, in_full, least = _parts(early, sampled), _parts(early, full), PRICE_OF_A_CHANGE / 2

    def all_gain_alone(parts: Sequence[Trial]) -> bool:
        gaining = [part for part in parts if len(part.changes) == 1 and part.comparison.share >= least]
        return len(gaining) == len(early.changes)

    if early.comparison.share - max((part.comparison.share for part in on_sample), default=0) >= least:
        return True
    if all_gain_alone(in_full) and not all_gain_alone(on_sample):
        return True  # The sample lacks what one of them is good for.
    best = max(in_full, key=lambda part: part.comparison.share, default=None)
    return early.outcome == "outranked" and best is not None and best.outcome in HARMS


class Search:
    def __init__(self, baseline: Draws, goal: Goal, draws: int, runner: Runner) -> None:
        self.baseline, self.goal, self.draws, self.runner = baseline, goal, draws, runner
        self.workload, self.judge = (
            baseline.workload,
            Judge(baseline.workload, baseline.up_to(0, runner), goal),
        )
        self.sample: Draws | None = None
        self.sampled: list[Trial] = []
        self.trials: list[Trial] = []
        if is_worth_sampling(self.workload, baseline.policy):
            by_gpus = goal.objective == "gpu_weighted_wait"
            self.sample = Draws(
                busiest_stretch(self.workload, self.judge.baseline[0], by_gpus), baseline.policy
            )

    def among(self, menu: Sequence[Change]) -> tuple[list[Trial], list[Trial]]:
        """The recommended trials in order of rank, and all the others."""
        self.trials = self._tried("Trying each change", self.baseline, combinations(menu, 1))
        if self.sample:
            self.sampled = self._tried("Trying each change on a sample", self.sample, combinations(menu, 1))
        pairs = self._raced("Trying pairs of changes", combinations(menu, 2))
        self.trials += pairs
        threes = dict.fromkeys(
            tuple(i for i, change in enumerate(menu) if change is added or change in pair.changes)
            for pair in _leading(pairs)
            for added in menu
            if added not in pair.changes
        )
        self.trials += self._raced(
            "Trying a third change", (tuple(menu[i] for i in three) for three in threes)
        )
        chosen: list[Trial] = []
        others: list[Trial] = []
        for trial in sorted(self.trials, key=lambda trial: -trial.merit):
            is_new = not any(better.families <= trial.families for better in chosen)
            if trial.outcome == "outranked" and is_new and len(chosen) < MOST_RECOMMENDED:
                trial = self._verified(trial)
            (chosen if trial.outcome == "recommended" else others).append(trial)
        return self._with_more_gpus(chosen), others

    def _tried(self, what: str, on: Draws, sets: Iterable[tuple[Change, ...]]) -> list[Trial]:
        policies = [(changes, policy) for changes in sets if (policy := _applied(on.policy, changes))]
        results = self.runner.map(partial(_on_draw_0, on, self.goal), [policy for _, policy in policies])
        return [
            Trial(*tried, comparison, outcome=objection(self.judge, comparison) or "outranked")
            for tried, comparison in zip(policies, counted(what, results, len(policies)), strict=True)
        ]

    def _raced(self, what: str, sets: Iterable[tuple[Change, ...]]) -> list[Trial]:
        """Where replays are costly, only the promising ones are replayed in full."""
        if self.sample is None:
            return self._tried(what, self.baseline, sets)
        early = self._tried(f"{what} on a sample", self.sample, sets)
        full = [trial for trial in self.trials if trial.outcome != DROPPED]
        kept = [trial for trial in early if _is_promising(trial, self.sampled, full)]
        self.sampled += early
        dropped = [replace(trial, outcome=DROPPED) for trial in early if trial not in kept]
        return self._tried(what, self.baseline, (trial.changes for trial in kept)) + dropped

    def _verified(self, trial: Trial) -> Trial:
        with doing(f"Checking {trial.name} on draws"):
            judge = Judge(self.workload, self.baseline.up_to(self.draws, self.runner), self.goal)
            comparison = judge.compare(replay_draws(*trial.on(self.workload), self.draws, self.runner))
        return replace(trial, comparison=comparison, outcome=objection(judge, comparison) or "recommended")

    def _with_more_gpus(self, chosen: list[Trial]) -> list[Trial]:
        """More GPUs come first if no policy could keep up, and else only if no change halves the wait."""
        load, halved = offered_load(self.workload), any(trial.comparison.share >= 0.5 for trial in chosen)
        if halved and load < 1:
            return chosen

        @cache
        def halving(size: float) -> Comparison | None:
            workload, policy = varied(self.workload, self.baseline.policy, {"size": size})
            if offered_load(workload) >= 1:
                return None
            with doing(f"Trying {size:g} times the GPUs"):
                comparison = self.judge.compare(replay_draws(workload, policy, 0, self.runner))
            return comparison if comparison.share >= 0.5 else None

        for size in SIZES[bisect_left(SIZES, True, key=lambda size: halving(size) is not None) :]:
            if comparison := halving(size):
                workload, _ = varied(self.workload, self.baseline.policy, {"size": size})
                added = gpus_in_service(workload) - gpus_in_service(self.workload)
                title = (
                    f"add about {number(added)} GPUs, scaling every pool and quota by {size:g}: "
                    f"the earlier jobs ask for {percent(load)} of today's GPU time"
                )
                change = Change("more_gpus", "size", "capacity", title, lambda policy: policy)
                trial = self._verified(Trial((change,), self.baseline.policy, comparison, size))
                if trial.outcome == "recommended":
                    return [trial, *chosen] if load >= NEARLY_FULL else [*chosen, trial]
        return chosen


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


def _on_draw_0(baseline: Draws, goal: Goal, policy: Policy) -> Comparison:
    waits = replay_draw(prepare(baseline.workload, policy))
    return Judge(baseline.workload, [baseline(0)], goal).compare([waits])
