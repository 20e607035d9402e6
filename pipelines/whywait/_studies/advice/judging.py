"""Comparing a change with the baseline, on some of a workload's jobs, draw by draw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from whywait._studies.advice.goal import Goal
from whywait._studies.figures import job_gpus, job_tenants, mean, means_by
from whywait._studies.ranges import Range
from whywait._studies.replaying import Waits
from whywait_replay.compiled.records import NONE, Flags, Floats
from whywait_replay.workload import Workload

NOTICEABLE = 0.01  # of the mean run time: a smaller change in wait is neither a gain nor a harm

# As in the view `by_size`, with the most GPUs of each.
SIZES = {
    "no GPU": 0,
    "part of a GPU": 0.9995,
    "1 GPU": 1,
    "2-4 GPUs": 4,
    "5-8 GPUs": 8,
    "9-32 GPUs": 32,
    "over 32 GPUs": np.inf,
}


class Effect(NamedTuple):
    dimension: str
    part: str
    jobs: int
    baseline_wait_s: float
    change: Range
    over_limit: bool


class Comparison(NamedTuple):
    baseline_s: float
    gain: Range  # in the objective
    net_baseline_s: float  # these two count time lost to preemption as waiting
    net_gain: Range
    stranded: int  # jobs that finish under the baseline only
    effects: list[Effect]

    @property
    def share(self) -> float:
        return self.net_gain.value / self.net_baseline_s if self.net_baseline_s else 0.0

    @property
    def worst_harm(self) -> Effect | None:
        return max((e for e in self.effects if e.over_limit), key=lambda e: e.change.value, default=None)


class Judge:
    def __init__(
        self, workload: Workload, baseline: Sequence[Waits], goal: Goal, judged: Flags | None = None
    ):
        self.workload, self.baseline, self.goal = workload, baseline, goal
        duration = workload.jobs.duration
        self.judged = np.full(len(duration), True) if judged is None else judged
        self.noticeable_s = NOTICEABLE * mean(duration[self.judged & (duration != NONE)].astype(float))
        self.gpus = job_gpus(workload)
        self.tenants, self.of_tenant = job_tenants(workload)
        self.of_size = np.searchsorted(list(SIZES.values()), self.gpus)

    @property
    def draws(self) -> int:
        """Besides draw 0."""
        return len(self.baseline) - 1

    @property
    def baseline_s(self) -> float:
        return self.objective(self.baseline[0].wait, self.judged & self.baseline[0].finished)

    def objective(self, waits: Floats, jobs: Flags) -> float:
        if not jobs.any():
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
        size_limits = [self.goal.large_job_limit if most > 1 else np.inf for most in SIZES.values()]
        tenant_limits = [self.goal.tenant_limit] * len(self.tenants)
        return Comparison(
            self.objective(self.baseline[0].wait, pairs[0][2]),
            Range.of(self.objective(a.wait, jobs) - self.objective(b.wait, jobs) for a, b, jobs in pairs),
            self.objective(self.baseline[0].delay, pairs[0][2]),
            Range.of(self.objective(a.delay, jobs) - self.objective(b.delay, jobs) for a, b, jobs in pairs),
            max(int((self.judged & a.finished & ~b.finished).sum()) for a, b, _ in pairs),
            [
                *self._effects("tenant", self.tenants, self.of_tenant, tenant_limits, pairs),
                *self._effects("size", list(SIZES), self.of_size, size_limits, pairs),
            ],
        )

    def _effects(
        self,
        dimension: str,
        parts: list[str],
        of_job: np.ndarray,
        limits: list[float],
        pairs: list[tuple[Waits, Waits, Flags]],
    ) -> Iterator[Effect]:
        """A part is over its limit if it is so in most draws: one lucky draw does not clear a change."""
        changes = np.array(
            [means_by(of_job[jobs], (b.delay - a.delay)[jobs], len(parts)) for a, b, jobs in pairs]
        )
        before, _, jobs = pairs[0]
        counts, typical = np.bincount(of_job[jobs], minlength=len(parts)), np.median(changes, axis=0)
        waited, stayed = (
            means_by(of_job[jobs], of[jobs], len(parts)) for of in (before.delay, before.completion)
        )
        for i in np.flatnonzero(counts):
            allowed = max(self.noticeable_s, limits[i] * max(1.0, stayed[i]))
            over = bool(typical[i] > allowed)
            yield Effect(dimension, parts[i], int(counts[i]), float(waited[i]), Range.of(changes[:, i]), over)
