"""Running attribution over a schedule."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.attribution.loop import run_events
from whywait_replay.attribution.setup import new_attribution
from whywait_replay.attribution.state import Stretch, Wait
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import NONE, Floats, Ints, Table
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import Schedule, Watch

BUCKETS = 360
# Stretches serve only to explain single jobs, so past this many they are dropped and the run says so.
STRETCHES_PER_JOB, SPARE_STRETCHES = 1, 500_000


class Causes(NamedTuple):
    rows: Ints  # [job]: its row of `counters`. Jobs that never waited share the first
    counters: Ints
    overtaken: Ints
    limit_seconds: Ints
    waits: Table[Wait]
    stretches: Table[Stretch]
    recorded_until: int  # NEVER: all stretches were kept
    timeline: Floats  # [bucket, gauge]
    bucket_edges: Ints
    kernel_seconds: float

    @property
    def seconds(self) -> Ints:
        """[job, counter]"""
        return self.counters[self.rows]


def _bucket_edges(schedule: Schedule) -> Ints:
    seconds = max(1, -(-(schedule.end - schedule.start) // BUCKETS))
    return np.append(np.arange(schedule.start, max(schedule.end, schedule.start + 1), seconds), schedule.end)


def _copy_to_followers(stretches: Table[Stretch]) -> Table[Stretch]:
    """Replace each spell of following a shared tracker by that tracker's stretches, cut to the spell."""
    stretches = stretches[stretches["start"] < stretches["end"]]
    is_spell = stretches["follows"] != NONE
    spells, is_shared = stretches[is_spell], np.isin(stretches["kind"], stretches["follows"])
    shared = stretches[np.flatnonzero(is_shared)[np.argsort(stretches["kind"][is_shared], kind="stable")]]
    # Complex numbers sort by tracker and then by time.
    first = np.searchsorted(
        shared["kind"] + 1j * shared["end"], spells["follows"] + 1j * spells["start"], "right"
    )
    last = np.searchsorted(shared["kind"] + 1j * shared["start"], spells["follows"] + 1j * spells["end"])
    counts = last - first
    spell = np.repeat(np.arange(len(spells)), counts)
    copies = shared[np.arange(len(spell)) + (first - np.cumsum(counts) + counts)[spell]]
    began_before = copies["start"] < spells["start"][spell]
    for column in ("start", "free_gpus"):
        copies[column] = np.where(began_before, spells[column][spell], copies[column])
    copies["kind"] = spells["kind"][spell]
    copies["end"] = np.minimum(copies["end"], spells["end"][spell])
    whole: Table[Stretch] = np.concatenate([stretches[~is_spell & ~is_shared], copies])  # type: ignore[assignment]
    return whole


def attribute(problem: Problem, schedule: Schedule, watch: Watch | None = None) -> Causes:
    """Give each waiting second of a schedule its direct and root cause, and each GPU-second its use."""
    edges = _bucket_edges(schedule)
    room = STRETCHES_PER_JOB * len(problem.job_kinds) + SPARE_STRETCHES
    state = new_attribution(problem, schedule, edges, room)
    run = loaded(run_events, state, schedule.end)
    if watch:
        progress, span = state.progress, max(1, schedule.end - schedule.start)
        watch(lambda: (progress.now - schedule.start) / span)
    began = time.perf_counter()
    run(state, schedule.end)
    seconds = time.perf_counter() - began
    return Causes(
        state.waiters["row"].copy(),
        state.seconds[: state.progress.waiters + 1],
        state.waiters["overtaken"].copy(),
        state.limit_seconds,
        state.waits,
        _copy_to_followers(state.stretches[: state.progress.stretches]),
        state.progress.recorded_until,
        state.timeline,
        edges,
        seconds,
    )
