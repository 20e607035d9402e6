"""Amounts that change in steps: the GPUs in service, and the jobs in the system."""

from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.records import GPU, Floats, Ints
from whywait_replay.workload import Workload

JOBS_AT_ONCE = 500_000  # bounds the memory of the arithmetic


class Steps(NamedTuple):
    times: Ints  # in order
    levels: Ints  # before the first, and after each


def installed_gpus(workload: Workload, start: int, end: int) -> Steps:
    """In thousandths. A node's intervals of service may overlap."""
    service, sizes = workload.service, workload.nodes.gpus
    node, times = np.tile(service.node, 2), np.clip(np.concatenate([service.start, service.end]), start, end)
    by_node = np.lexsort((times, node))
    is_up = np.cumsum(np.repeat([1, -1], len(service.node))[by_node]) > 0
    changes = np.diff(is_up.astype(np.int64), prepend=0).astype(np.int64) * sizes[node[by_node]] * GPU
    by_time = np.argsort(times[by_node])
    return Steps(times[by_node][by_time], np.append(0, np.cumsum(changes[by_time])))


def _add_areas(areas: Ints, steps: Steps, since: Ints, until: Ints, sign: int) -> None:
    """Add the area under the steps between each pair of times."""
    if len(steps.times):
        so_far = np.append(0, np.cumsum(steps.levels[1:-1] * np.diff(steps.times)))
        for first in range(0, len(areas), JOBS_AT_ONCE):
            part = slice(first, first + JOBS_AT_ONCE)
            for times, side in ((until[part], sign), (since[part], -sign)):
                passed = np.searchsorted(steps.times, times, "right")
                last = np.maximum(0, passed - 1)
                areas[part] += side * (so_far[last] + steps.levels[passed] * (times - steps.times[last]))


def means_over_lives(workload: Workload, since: Ints, until: Ints) -> tuple[Floats, Floats]:
    """Over each job's life: the mean number of these jobs that were alive, and of GPUs in service."""
    jobs, gpus = np.zeros((2, len(since)), np.int64)
    if len(since):
        for times, sign in ((since, 1), (until, -1)):
            _add_areas(jobs, Steps(np.sort(times), np.arange(len(times) + 1)), since, until, sign)
        installed = installed_gpus(workload, since.min(), until.max())
        _add_areas(gpus, installed._replace(levels=installed.levels // GPU), since, until, 1)
    return jobs / (until - since), gpus / (until - since)
