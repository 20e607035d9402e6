"""Nodes for the attempts whose Pods were deleted unseen, as an eviction deletes them.

All other Pods' stays are known, so such a Pod was on a node that had room from its binding to its end.
Where none had, it was not yet bound.
"""

from collections.abc import Sequence

import numpy as np

from whywait._systems.kubernetes.api.hardware import Hardware
from whywait._systems.kubernetes.trace.jobs import Job
from whywait._systems.kubernetes.trace.nodes import node_gpus
from whywait._systems.kubernetes.trace.stays import Attempt, Stay


def place_lost_pods(jobs: Sequence[Job], hardware: Hardware, now: int) -> None:
    names = sorted(hardware.gpu_nodes)
    sizes, numbers = [node_gpus(hardware.nodes[name]) for name in names], {n: i for i, n in enumerate(names)}
    known = [
        (numbers[stay.node], stay.since, stay.until or attempt.end_s or now, stay.gpus)
        for job in jobs
        for attempt in job.attempts
        for stay in attempt.stays
        if stay.node in numbers
    ]
    lost = [
        (job, a) for job in jobs for a in job.attempts if a.lost and a.start_s and not a.stays and not a.gpus
    ]
    stays = np.array(known, float).reshape(-1, 4)
    for job, attempt in sorted(lost if known else (), key=lambda each: -each[0].columns["gpus"]):
        admitted, until = attempt.start_s or 0, attempt.end_s or now
        usable = [numbers[name] for name in sorted(job.usable) if _suits(name, attempt, hardware)]
        beside = stays[(stays[:, 1] < until) & (stays[:, 2] > admitted) & np.isin(stays[:, 0], usable)]
        pods = [group["gpus"] for group in job.groups for _ in range(group["workers"]) if group["gpus"]]
        for since in sorted({admitted, *(int(end) for end in beside[:, 2] if end < until)}) if usable else ():
            free = np.array(sizes, float) - _peaks(beside[beside[:, 2] > since], len(names))
            attempt.start_s = since if (chosen := _best_fit(pods, usable, free)) is not None else None
            if chosen:
                attempt.stays = [Stay(names[n], gpus, since, None, inferred=True) for n, gpus in chosen]
                attempt.flavor = attempt.flavor or hardware.flavor_of(names[chosen[0][0]], job.flavors)
                stays = np.vstack([stays, [(n, since, until, gpus) for n, gpus in chosen]])
            if chosen is not None:
                break


def _best_fit(pods: list[float], usable: list[int], free: np.ndarray) -> list[tuple[int, float]] | None:
    chosen = []
    for gpus in sorted(pods, reverse=True):
        if (n := min((n for n in usable if free[n] >= gpus), key=free.__getitem__, default=None)) is None:
            return None
        free[n] -= gpus
        chosen.append((n, gpus))
    return chosen


def _suits(node: str, attempt: Attempt, hardware: Hardware) -> bool:
    return node in hardware.gpu_nodes and attempt.flavor in (None, *hardware.features[node])


def _peaks(stays: np.ndarray, nodes: int) -> np.ndarray:
    """The most that each node held at once."""
    held, peaks = np.zeros(nodes), np.zeros(nodes)
    changes = [
        (t, sign * gpus, int(n))
        for n, *times, gpus in stays.tolist()
        for t, sign in zip(times, (1, -1), strict=True)
    ]
    for _, gpus, n in sorted(changes):
        held[n] += gpus
        peaks[n] = max(peaks[n], held[n])
    return peaks
