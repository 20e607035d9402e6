"""Preparing once for all the policies that have the same tables, since that can cost more than a replay."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

from whywait_replay.policy.parts import Policy
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.workload import Workload

MOST_KEPT, JOBS_KEPT = 12, 10_000_000  # over all that are kept, to bound memory
# The values of each setting that only the scheduler tells apart. `prepare` is given the first.
ALIKE = {
    ("order", "by"): ("arrival", "size", "true_run_time"),
    ("blocking", "mode"): ("strict", "skip"),
    ("placement", "rule"): ("consolidate", "best_fit", "first_fit", "spread"),
}


@dataclass(frozen=True)
class Settings:
    """A policy as a key, which leaves out its name and the words that describe it."""

    text: str
    policy: Policy = field(compare=False)

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return cls(policy.model_dump_json(exclude={"summary", "models", "leaves_out"}), policy)


class Problems:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        kept = min(MOST_KEPT, 1 + JOBS_KEPT // (1 + len(workload.jobs.eligible)))
        self._prepared = lru_cache(kept)(lambda settings: prepare(workload, settings.policy))

    def __call__(self, policy: Policy) -> Problem:
        plain = policy
        for (name, key), values in ALIKE.items():
            if getattr(part := getattr(plain, name), key) in values:
                plain = plain.model_copy(update={name: part.model_copy(update={key: values[0]})})
        return replace(self._prepared(Settings.of(plain)), policy=policy)
