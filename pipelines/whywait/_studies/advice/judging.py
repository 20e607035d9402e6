"""Comparing a change with the baseline, on some of a workload's jobs, draw by draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whywait._studies.advice.goal import Goal
from whywait._studies.effects import SIZES, Parts
from whywait._studies.figures import job_gpus, mean, means_by
from whywait._studies.ranges import Range
from whywait._studies.replays import Waits
from whywait_analytics.queries import Row
from whywait_replay.compiled.records import NONE, Flags, Floats
from whywait_replay.workload import Workload

NOTICEABLE = 0.01  # of the mean run time: a smaller change in wait is neither a gain nor a harm


class Comparison(NamedTuple):
    baseline_s: float
    gain: Range  # in the objective
    net_baseline_s: float  # these two count time lost to preemption as waiting
    net_gain: Range
    stranded: int  # jobs that finish under the baseline only
    effects: list[Row]  # of EFFECTS
    share: float  # of the net objective that it removes, over all draws together
    mean_baseline_s: float  # these two are means over the draws, which chance moves less
    mean_gain_s: float

    @property
    def mean_gain(self) -> Range:
        return self.gain._replace(value=self.mean_gain_s)

    @property
    def worst_harm(self) -> Row | None:
        return max((e for e in self.effects if e["over_limit"]), key=lambda e: e["change_s"], default=None)


class Judge:
    def __init__(
        self, workload: Workload, baseline: Sequence[Waits], goal: Goal, judged: Flags | None = None
    ):
        self.workload, self.baseline, self.goal = workload, baseline, goal
        duration = workload.jobs.duration
        self.judged = np.full(len(duration), True) if judged is None else judged
        self.noticeable_s = NOTICEABLE * mean(duration[self.judged & (duration != NONE)].astype(float))
        self.gpus = job_gpus(workload)
        # The objective is of the jobs with GPUs, as a report's first screen is. Harm to any job counts.
        self.counted = self.gpus > 0 if self.gpus.any() else np.full(len(duration), True)
        self.noun = "job" if self.counted.all() else "GPU job"
        self.parts = Parts(workload)
        self.tenants, self.of_tenant = self.parts.tenants, self.parts.of_tenant

    @property
    def draws(self) -> int:
        """Besides draw 0."""
        return len(self.baseline) - 1

    @property
    def baseline_s(self) -> float:
        return self.objective(self.baseline[0].wait, self.judged & self.baseline[0].finished)

    def objective(self, waits: Floats, jobs: Flags) -> float:
        if not (jobs := jobs & self.counted).any():
            return 0.0
        match self.goal.objective:
            case "gpu_weighted_wait" if self.gpus[jobs].any():
                return float(np.average(waits[jobs], weights=self.gpus[jobs]))
            case "p90_wait":
                return float(np.percentile(waits[jobs], 90))
            case "worst_tenant_wait":
                return float(means_by(self.of_tenant[jobs], waits[jobs], len(self.tenants)).max())
        return mean(waits[jobs])

    def compare(self, draws: Sequence[Waits]) -> Comparison:
        """On as many draws as are given."""
        pairs = [
            (a, b, self.judged & a.finished & b.finished) for a, b in zip(self.baseline, draws, strict=False)
        ]
        net = np.array([[self.objective(side.delay, jobs) for side in (a, b)] for a, b, jobs in pairs])
        plain = np.array([[self.objective(side.wait, jobs) for side in (a, b)] for a, b, jobs in pairs])
        before, after = net.sum(axis=0).tolist()
        return Comparison(
            float(plain[0, 0]),
            Range.of(plain[:, 0] - plain[:, 1]),
            float(net[0, 0]),
            Range.of(net[:, 0] - net[:, 1]),
            max(int((self.judged & a.finished & ~b.finished).sum()) for a, b, _ in pairs),
            self._effects(pairs),
            1 - after / before if before else 0.0,
            float(plain[:, 0].mean()),
            float((plain[:, 0] - plain[:, 1]).mean()),
        )

    def _effects(self, pairs: list[tuple[Waits, Waits, Flags]]) -> list[Row]:
        """A part is over its limit if it is so in most draws: one lucky draw does not clear a change."""
        parts, goal, (before, _, jobs) = self.parts, self.goal, pairs[0]
        changes = [parts.means(b.delay - a.delay, both) for a, b, both in pairs]
        limits = [goal.tenant_limit] * len(self.tenants)
        limits += [goal.large_job_limit if most > 1 else np.inf for most in SIZES.values()]
        allowed = np.maximum(self.noticeable_s, limits * parts.means(before.completion, jobs).clip(1))
        over = np.median(changes, axis=0) > allowed
        rows = parts.effects(parts.counts(jobs), parts.means(before.delay, jobs), changes)
        return [row | {"over_limit": bool(over[i])} for i, row in rows.items()]
