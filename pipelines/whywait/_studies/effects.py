"""What a change does to each tenant and each size of job."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whywait._studies.figures import job_gpus, job_tenants, means_by
from whywait._studies.ranges import Range
from whywait_replay.compiled.records import Flags, Floats
from whywait_replay.workload import Workload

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


class Parts:
    """A workload's tenants, then its sizes of job. Each job is in one of each."""

    def __init__(self, workload: Workload) -> None:
        self.tenants, self.of_tenant = job_tenants(workload)
        self.of_size = np.searchsorted(list(SIZES.values()), job_gpus(workload))
        self.names = [("tenant", name) for name in self.tenants] + [("size", name) for name in SIZES]

    def counts(self, jobs: Flags) -> Floats:
        return np.concatenate([np.bincount(of[jobs], minlength=count) for of, count in self._dimensions])

    def means(self, values: Floats, jobs: Flags) -> Floats:
        return np.concatenate([means_by(of[jobs], values[jobs], count) for of, count in self._dimensions])

    def effects(self, counts: Floats, before: Floats, changes: Sequence[Floats]) -> dict[int, dict[str, Any]]:
        """Rows of EFFECTS for the parts that have jobs, by place. `changes` has each draw's means."""
        rows = {}
        for i in np.flatnonzero(counts).tolist():
            (dimension, part), change = self.names[i], Range.of(draw[i] for draw in changes)
            rows[i] = {
                "dimension": dimension,
                "part": part,
                "jobs": int(counts[i]),
                "baseline_wait_s": float(before[i]),
                "wait_s": float(before[i]) + change.value,
                **change.columns("change"),
                "verdict": change.as_change,
            }
        return rows

    @property
    def _dimensions(self) -> tuple[tuple[np.ndarray, int], ...]:
        return (self.of_tenant, len(self.tenants)), (self.of_size, len(SIZES))
