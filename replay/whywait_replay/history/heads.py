"""Who was first in each strict tenant's queue, and so held back the rest."""

import heapq
from collections.abc import Iterator

import numpy as np

from whywait_replay.compiled.records import NONE, Table, table
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import BLOCKS, Event
from whywait_replay.workload import Attempts

Wait = tuple[int, int, int, int]  # from, minus the priority, job, until


def _heads(waits: list[Wait]) -> Iterator[tuple[int, int]]:
    """Each time at which the first in order of priority, and then of submission, changes."""
    queue: list[tuple[int, ...]] = []
    coming, head = sorted(waits, reverse=True), NONE
    for time in sorted({time for wait in waits for time in (wait[0], wait[3])}):
        while coming and coming[-1][0] == time:
            heapq.heappush(queue, coming.pop()[1:])
        while queue and queue[0][2] <= time:
            heapq.heappop(queue)
        if head != (head := queue[0][1] if queue else NONE):
            yield time, head


def with_heads(problem: Problem, attempts: Attempts, events: Table[Event]) -> Table[Event]:
    policy, workload = problem.policy, problem.workload
    if policy.blocking.mode != "per_tenant":
        return events
    is_strict = np.array([policy.of_tenant(owner.tenant).strict for owner in workload.owners], bool)
    until = np.minimum.reduce([attempts.admitted, attempts.start, attempts.end])
    waited = is_strict[workload.jobs.owner[attempts.job]] & (attempts.eligible < until)
    jobs, by_line = attempts.job[waited], dict[int, list[Wait]]()
    columns = attempts.eligible[waited], -workload.jobs.priority[jobs], jobs, until[waited]
    lines = problem.cluster.kinds["tenant_line"][problem.job_kinds[jobs]]
    for line, since, tier, job, end in np.column_stack([lines, *columns]).tolist():
        by_line.setdefault(line, []).append((since, tier, job, end))
    changes = [(time, line, job) for line, waits in by_line.items() for time, job in _heads(waits)]
    times, subjects, values = np.array(changes, np.int64).reshape(-1, 3).T
    blocks = table(Event, len(changes), time=times, subject=subjects, value=values, what=BLOCKS)
    merged = table(Event, len(events) + len(blocks))
    merged[: len(events)], merged[len(events) :] = events, blocks
    return merged[np.argsort(merged["time"], kind="stable")]
