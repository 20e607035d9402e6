"""Ways of timing the kernel and the commands."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.floor import floor_seconds
from whywait import Trace, load_policy
from whywait._engine.encode import encode
from whywait_replay.attribution.run import attribute
from whywait_replay.problem.build import prepare
from whywait_replay.schedule import STOPS_WAITING
from whywait_replay.scheduler.run import replay

REPEATS, LEAST_S, MOST_S = 15, 1.5, 8.0


class Timing(NamedTuple):
    seconds: float  # as `runs.kernel_seconds`: scheduling and attribution
    attribution: float
    floor: float
    events: int
    jobs: int
    longest_queue: int

    @property
    def floors(self) -> float:
        return self.seconds / self.floor

    @property
    def per_job(self) -> float:
        return self.seconds / self.jobs


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak


def time_kernel(trace: Trace, policy: str | Path, counted: str = "gpus") -> Timing:
    """The least of several timings. The floor is timed between them, so that both meet the same machine."""
    problem, timings = prepare(encode(trace).workload, load_policy(policy)), []
    # A virtual machine is slow to hand out memory that it has not used lately, so large runs get longer.
    enough_s = min(max(LEAST_S, len(trace.jobs) / 100_000), MOST_S)
    while len(timings) < REPEATS and sum(timing.seconds for timing in timings) < enough_s:
        replayed = replay(problem)
        attribution = attribute(problem, replayed.schedule).kernel_seconds
        measured = replayed.kernel_seconds + attribution, attribution, floor_seconds(trace, counted)
        timings.append(Timing(*measured, len(replayed.schedule.events), len(trace.jobs), 0))
    what = replayed.schedule.events["what"]
    waiting = np.where(what[what <= STOPS_WAITING] == STOPS_WAITING, -1, 1).cumsum()
    return min(timings)._replace(
        floor=min(timing.floor for timing in timings), longest_queue=waiting.max(initial=0)
    )


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that a peak of memory is this call's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_command(*arguments: str | Path, **variables: str) -> Usage:
    """Of one `whywait` command, with the processes that it waited for."""
    command, began = [Path(sys.executable).with_name("whywait"), *arguments], time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
