"""Running attribution over a schedule."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.attribution.setup import new_pass
from whywait_replay.attribution.state import Stretch, Wait
from whywait_replay.attribution.sweep import sweep
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import NONE, Floats, Ints, Table
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import Schedule

BUCKETS = 360
# Stretches serve only to explain single jobs, so past this many they are dropped and the run says so.
STRETCHES_PER_JOB, SPARE_STRETCHES = 1, 500_000


class Causes(NamedTuple):
    rows: Ints  # [job]: its row of `counters`. Jobs that never waited share the first
    counters: Ints
    overtaken: Ints
    waits: Table[Wait]
    stretches: Table[Stretch]
    recorded_until: int  # NEVER: all stretches were kept
    timeline: Floats  # [bucket, flow]
    bucket_edges: Ints
    kernel_seconds: float

    @property
    def seconds(self) -> Ints:
        """[job, counter]"""
        return self.counters[self.rows]


def _bucket_edges(schedule: Schedule) -> Ints:
    seconds = max(1, -(-(schedule.end - schedule.start) // BUCKETS))
    return np.append(np.arange(schedule.start, max(schedule.end, schedule.start + 1), seconds), schedule.end)


def _each_kinds_own(stretches: Table[Stretch]) -> Table[Stretch]:
    """In place of each stay with a shared watch, put that watch's stretches, cut to the stay."""
    stretches = stretches[stretches["start"] < stretches["end"]]
    is_stay = stretches["follows"] != NONE
    stays, is_shared = stretches[is_stay], np.isin(stretches["kind"], stretches["follows"])
    shared = stretches[np.flatnonzero(is_shared)[np.argsort(stretches["kind"][is_shared], kind="stable")]]
    # Complex numbers sort by watch and then by time.
    first = np.searchsorted(
        shared["kind"] + 1j * shared["end"], stays["follows"] + 1j * stays["start"], "right"
    )
    last = np.searchsorted(shared["kind"] + 1j * shared["start"], stays["follows"] + 1j * stays["end"])
    counts = last - first
    stay = np.repeat(np.arange(len(stays)), counts)
    copies = shared[np.arange(len(stay)) + (first - np.cumsum(counts) + counts)[stay]]
    begins_stay = copies["start"] < stays["start"][stay]
    for column in ("start", "free_gpus"):
        copies[column] = np.where(begins_stay, stays[column][stay], copies[column])
    copies["kind"], copies["end"] = stays["kind"][stay], np.minimum(copies["end"], stays["end"][stay])
    whole: Table[Stretch] = np.concatenate([stretches[~is_stay & ~is_shared], copies])  # type: ignore[assignment]
    return whole


def attribute(problem: Problem, schedule: Schedule) -> Causes:
    """Give each waiting second of a schedule its direct and root cause, and each GPU-second its use."""
    edges = _bucket_edges(schedule)
    state = new_pass(problem, schedule, edges, STRETCHES_PER_JOB * len(problem.job_kinds) + SPARE_STRETCHES)
    run = loaded(sweep, state, schedule.end)
    began = time.perf_counter()
    run(state, schedule.end)
    seconds = time.perf_counter() - began
    return Causes(
        state.waiters["row"].copy(),
        state.seconds[: state.progress.waiters + 1],
        state.waiters["overtaken"].copy(),
        state.waits,
        _each_kinds_own(state.stretches[: state.progress.stretches]),
        state.progress.recorded_until,
        state.timeline,
        edges,
        seconds,
    )
