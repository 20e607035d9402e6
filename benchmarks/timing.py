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

from benchmarks.floor import floor_seconds
from whywait import Trace, load_policy
from whywait._engine.encode import encode
from whywait_replay.attribution.run import attribute
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.run import replay

# A virtual machine is slow to hand out memory that it has not used lately, so large runs need repeats too.
REPEATS, ENOUGH_S = 15, 12.0


class Timing(NamedTuple):
    seconds: float  # as `runs.kernel_seconds`: scheduling and attribution
    floor: float | None
    events: int

    @property
    def floors(self) -> float:
        return self.seconds / self.floor


def time_kernel(trace: Trace, policy: str, with_floor: bool = True) -> Timing:
    """The least of several timings. The floor is timed between them, so that both meet the same machine."""
    problem, timings, floors = prepare(encode(trace).workload, load_policy(policy)), [], []
    while len(timings) < REPEATS and sum(timings) < ENOUGH_S:
        replayed = replay(problem)
        timings.append(replayed.kernel_seconds + attribute(problem, replayed.schedule).kernel_seconds)
        floors += [floor_seconds(trace)] if with_floor else []
    return Timing(min(timings), min(floors, default=None), len(replayed.schedule.events))


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that a peak of memory is this call's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_command(*arguments: str | Path, **variables: str) -> tuple[float, float]:
    """The seconds and peak gigabytes of one `whywait` command."""
    command, began = [Path(sys.executable).with_name("whywait"), *arguments], time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
