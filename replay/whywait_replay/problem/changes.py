"""The dated changes of nodes and quotas, in order of time."""

import numpy as np

from whywait_replay.cluster.state import Change
from whywait_replay.compiled.records import GPU, NEVER, NONE, Ints, Table, table
from whywait_replay.problem.masks import Masks
from whywait_replay.problem.quotas import Quotas, Terms
from whywait_replay.workload import Workload


def _service_changes(workload: Workload) -> Ints:
    """Rows of time, node, whether it is in service and whether it is down. Overlapping intervals join."""
    intervals: list[list[list[int]]] = [[] for _ in workload.nodes.gpus]
    for node, start, end in sorted(zip(*(column.tolist() for column in workload.service), strict=True)):
        joined = intervals[node]
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        elif start < end:
            joined.append([start, end])
    rows = []
    for node, joined in enumerate(intervals):
        if not joined or joined[0][0] > -NEVER:
            rows.append((-NEVER, node, 0, 0))
        rows += [(start, node, 1, 0) for start, _ in joined] + [
            (end, node, 0, end < joined[-1][0]) for _, end in joined if end < NEVER
        ]
    return np.array(sorted(rows), np.int64).reshape(-1, 4)


def dated_changes(workload: Workload, quotas: Quotas, masks: Masks, node_types: Ints) -> Table[Change]:
    """Every node, limit and window has a first change at -NEVER."""
    of_service = _service_changes(workload)
    times, nodes, serving, _ = of_service.T
    gained = np.where(serving, 1, np.where(times > -NEVER, -1, 0)) * workload.nodes.gpus[nodes] * GPU
    quotas.add_pool_terms(times, node_types[nodes], gained)
    rows = [(time, node, NONE, NONE, 0, *state, *Terms()) for time, node, *state in of_service.tolist()]
    rows += [(time, NONE, NONE, window, mask, 0, 0, *Terms()) for time, window, mask in masks.changes()]
    for limit, holder in enumerate(quotas.holders):
        rows += [(time, NONE, limit, NONE, 0, 0, 0, *terms) for time, terms in quotas.terms[holder].items()]
    rows.sort(key=lambda row: row[0])
    latest: dict[tuple[int, ...], int] = {}
    previous = []
    for i, row in enumerate(rows):
        previous.append(latest.get(row[1:4], NONE))
        latest[row[1:4]] = i
    names = ("time", "node", "limit", "window", "mask", "in_service", "is_down", *Terms._fields)
    columns = np.array(rows, np.int64).reshape(-1, len(names)).T
    return table(Change, len(rows), previous=previous, **dict(zip(names, columns, strict=True)))
