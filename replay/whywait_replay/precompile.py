"""Compiling on two cores: while this process compiles its first schedule, another compiles what reads one."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np

from whywait_replay.attribution.loop import run_events
from whywait_replay.attribution.run import attribute
from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.jit import cache_folder, is_cached
from whywait_replay.compiled.records import blank
from whywait_replay.measures.tenancy import tenancy
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.build import prepare
from whywait_replay.schedule import Event, Schedule
from whywait_replay.workload import Jobs, Nodes, Service, Workload


@contextmanager
def compiling_in_background() -> Iterator[None]:
    """If the other process fails, nothing is lost but time: this one then compiles the rest itself."""
    if numba.config.DISABLE_JIT or (os.cpu_count() or 1) < 2 or not cache_folder() or is_cached(run_events):
        yield
        return
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
        try:
            yield
        except BaseException:
            other.kill()
            raise


def _read_empty_schedule() -> None:
    none = np.zeros(0, np.int64)
    nodes = Nodes(none, none, none, none, np.zeros(0), [], [], [], [], [], none)
    workload = Workload(Jobs(*[none] * len(Jobs._fields)), [], [], [], nodes, Service(none, none, none), [])
    problem = prepare(workload, Policy(name="none"))
    schedule = Schedule(blank(Event, 0), blank(Alloc, 0), 0, 0, none)
    attribute(problem, schedule)
    tenancy(problem, schedule)


if __name__ == "__main__":
    _read_empty_schedule()
