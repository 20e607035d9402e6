"""Replays on this machine. The kernel releases the GIL, so threads are enough."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from whywait_replay.workload import Workload

Item = TypeVar("Item")
Result = TypeVar("Result")

JOBS_AT_ONCE = 3_000_000  # over all threads, to bound memory


class Cores:
    def __init__(self, workload: Workload) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = min(cores, max(1, JOBS_AT_ONCE // max(1, len(workload.jobs.duration))))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        pool = ThreadPoolExecutor(self.threads)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a replay.
