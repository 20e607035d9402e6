"""Jobs that become eligible through others: by dependency, or as a place in their array comes free."""

import numpy as np

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, Ints
from whywait_replay.problem.nodesets import Ragged
from whywait_replay.scheduler.state import DEPENDENT, DONE, Dependents, Replay
from whywait_replay.scheduler.wakeups import set_timer
from whywait_replay.workload import Jobs, Links


def _grouped(keys: Ints, items: Ints, groups: int) -> Ragged:
    order = np.argsort(keys, kind="stable")
    return Ragged(np.searchsorted(keys[order], np.arange(groups + 1)), items[order])


def new_dependents(jobs: Jobs, links: Links) -> Dependents:
    """Jobs that take no part are waited for by nobody."""
    count = len(jobs.duration) if len(links.job) or len(links.array) else 0
    takes_part = jobs.duration[:count] != NONE
    kept = takes_part[links.predecessor]
    array = np.where(takes_part, links.array, NONE) if len(links.array) else np.full(count, NONE)
    members = np.flatnonzero(array != NONE)
    tasks = _grouped(array[members], members, len(links.array_limits))
    admitted = np.minimum(tasks.first[:-1] + links.array_limits, tasks.first[1:])
    has_place = np.zeros(count, np.int64)
    has_place[tasks.items] = np.arange(len(members)) < admitted[array[tasks.items]]
    unmet = np.bincount(links.job[kept], minlength=count) + ((array != NONE) & (has_place == 0))
    successors = _grouped((2 * links.predecessor + links.on_end)[kept], links.job[kept], 2 * count)
    return Dependents(unmet, successors, array, tasks, admitted, has_place)


@compiled
def _meet(replay: Replay, j: int) -> None:
    replay.dependents.unmet[j] -= 1
    if replay.dependents.unmet[j] == 0 and replay.jobs[j].state == DEPENDENT:
        set_timer(replay, j, replay.clock.now)


@compiled
def tell_successors(replay: Replay, j: int, has_ended: int) -> None:
    successors = replay.dependents.successors
    for i in range(successors.first[2 * j + has_ended], successors.first[2 * j + has_ended + 1]):
        _meet(replay, successors.items[i])


@compiled
def pass_place_on(replay: Replay, j: int) -> None:
    """To the next task of its array that has not left."""
    links = replay.dependents
    array = links.array[j]
    while links.has_place[j] and links.admitted[array] < links.tasks.first[array + 1]:
        task = links.tasks.items[links.admitted[array]]
        links.admitted[array] += 1
        if replay.jobs[task].state != DONE:
            links.has_place[j], links.has_place[task] = 0, 1
            _meet(replay, task)
