"""Replays that keep only each job's wait, on the trace itself and on its seeded draws."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np

from whywait._engine.user_functions import blaming_functions, plugins_of
from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._progress import counted
from whywait._studies.compiling import notice_compiling
from whywait._studies.draws import drawn, seeded
from whywait._studies.effects import Parts
from whywait._studies.runners import Runner
from whywait._studies.runners.cores import Cores
from whywait_analytics.words import count
from whywait_replay.compiled.records import NEVER, Flags, Floats, Ints
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.schedule import FINISHED, STUCK, waits_until
from whywait_replay.scheduler.initial import InitialState
from whywait_replay.scheduler.run import Replayed, replay
from whywait_replay.workload import Workload

notice_compiling()

SHORTEST_RUN_S = 10  # for slowdown


class Waits(NamedTuple):
    """Arrays have a value for each job."""

    finished: Flags
    wait: Floats
    delay: Floats  # the wait, and the time lost to preemption
    completion: Floats  # from when its predecessors and its array let it be eligible
    slowdown: Floats  # bounded, as in the view `job_measures`
    end: Ints
    preemptions: Floats
    lost_gpu_s: Floats
    wait_by_export: Floats | None  # where an export cut a backlog off
    stuck: int  # how many jobs it left deadlocked, livelocked or waiting for ever


def require_replayable(policy: Policy) -> None:
    if policy.recorded:
        raise WhywaitError("History cannot be varied. In place of `recorded`, name a policy to replay.")


def waits_of(result: Replayed, exported: int) -> Waits:
    outcomes = result.outcomes
    completion = (outcomes["end"] - result.schedule.eligible).astype(float)
    delay = completion - outcomes["run"]
    return Waits(
        outcomes["status"] == FINISHED,
        delay - outcomes["overhead"],
        delay,
        completion,
        np.maximum(1, np.maximum(completion, SHORTEST_RUN_S) / np.maximum(outcomes["work"], SHORTEST_RUN_S)),
        outcomes["end"].copy(),
        outcomes["preemptions"].astype(float),
        outcomes["lost_gpu_seconds"].copy(),
        waits_until(result.schedule, exported) if exported < NEVER else None,
        int(np.isin(outcomes["status"], STUCK).sum()),
    )


def require_unstuck(policy: Policy, waits: Waits) -> None:
    """Others are measured on the jobs that this replay finishes, so it must not choose them by failing."""
    if waits.stuck:
        raise WhywaitError(
            f"{policy.name} fails on this trace: its replay ends with {count(waits.stuck, 'job')} stuck, so "
            "nothing can be measured against it. Name another policy first, with -p."
        )


def replayed(problem: Problem, seed: int = 0, shared: InitialState | None = None) -> Replayed:
    with blaming_functions(problem.policy):
        return replay(problem, seed, plugins_of(problem.policy), shared)


def replay_draw(problem: Problem, draw: int = 0, seed: int = 0, shared: InitialState | None = None) -> Waits:
    workload = drawn(problem.workload, draw)
    return waits_of(replayed(replace(problem, workload=workload), seed, shared), workload.exported)


class Draws:
    """A policy's waits on each draw. They are replayed when first asked for, once in each process."""

    def __init__(self, workload: Workload, policy: Policy, seed: int = 0) -> None:
        self.workload, self.policy, self.seed = workload, policy, seed
        self._waits: dict[int, Waits] = {}
        self._locks: defaultdict[int, Lock] = defaultdict(Lock)

    def __reduce__(self) -> tuple[type, tuple[Workload, Policy, int]]:
        return Draws, (self.workload, self.policy, self.seed)

    @cached_property
    def problem(self) -> Problem:
        return prepare(self.workload, self.policy)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.workload)

    def compared(self, draw: int) -> Flags:
        """The jobs that others are measured on."""
        finished, compared = self(draw).finished, self.workload.compared
        return finished if compared is None else finished & compared

    def replay(self, problem: Problem, draw: int, shared: InitialState | None = None) -> Waits:
        """The same draw of another problem."""
        return replay_draw(problem, seeded(draw, self.seed), self.seed, shared)

    def __call__(self, draw: int) -> Waits:
        with self._locks[draw]:
            if draw not in self._waits:
                self._waits[draw] = self.replay(self.problem, draw)
            return self._waits[draw]

    def up_to(self, last: int, runner: Runner | None = None) -> list[Waits]:
        """Draw 0, and that many more. Those that this process has are not replayed again."""
        missing = [draw for draw in range(last + 1) if draw not in self._waits]
        replays = counted("replaying", (runner or Cores(self.workload)).map(self, missing), len(missing))
        self._waits |= dict(zip(missing, replays, strict=True))
        return [self._waits[draw] for draw in range(last + 1)]


def replay_draws(workload: Workload, policy: Policy, draws: int, runner: Runner | None = None) -> list[Waits]:
    return Draws(workload, policy).up_to(draws, runner)
