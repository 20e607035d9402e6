"""Running attribution over a schedule."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.attribution.state import (
    COUNTERS,
    FLOWS,
    Front,
    Pass,
    Progress,
    Stretch,
    Verdict,
    Wait,
    Waiter,
    Watch,
)
from whywait_replay.attribution.sweep import sweep
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import NONE, Floats, Ints, Table, blank, single, table
from whywait_replay.problem.build import Problem, with_room
from whywait_replay.schedule import WAITS, WAITS_HOLDING, Schedule

BUCKETS = 360


class Causes(NamedTuple):
    seconds: Ints  # [job, counter]
    overtaken: Ints
    waits: Table[Wait]
    stretches: Table[Stretch]
    timeline: Floats  # [bucket, flow]
    bucket_edges: Ints
    kernel_seconds: float


def _bucket_edges(schedule: Schedule) -> Ints:
    seconds = max(1, -(-(schedule.end - schedule.start) // BUCKETS))
    return np.append(np.arange(schedule.start, schedule.end, seconds), schedule.end)


def _watches(kinds: int, holders: int) -> Table[Watch]:
    rows = np.arange(kinds + holders)
    return table(Watch, len(rows), kind=rows, after=rows + 1)


def _new_pass(problem: Problem, schedule: Schedule, edges: Ints, factor: int) -> Pass:
    cluster, jobs = problem.fresh_cluster(problem.widest_gang), problem.workload.jobs
    what = np.bincount(schedule.events["what"], minlength=WAITS_HOLDING + 1)
    watches = _watches(len(cluster.kinds), min(what[WAITS_HOLDING], len(jobs.eligible)))
    fronts = table(Front, problem.lines)
    for line in ("line", "tenant_line"):
        fronts["lane"][cluster.kinds[line]] = cluster.kinds["lane"]
    progress = single(
        Progress,
        now=schedule.start,
        start=schedule.start,
        bucket_seconds=edges[1] - edges[0] if len(edges) > 1 else 1,
        spare_watch=len(cluster.kinds),
        lends=problem.policy.sharing.mode in ("borrow", "shares"),
    )
    return Pass(
        cluster=cluster,
        events=schedule.events,
        pieces=schedule.pieces,
        held_with=np.zeros(len(schedule.pieces), np.int64),
        overlaps=problem.overlaps,
        cells=problem.cells,
        waiters=table(Waiter, len(jobs.eligible), eligible=jobs.eligible),
        watches=watches,
        verdicts=table(Verdict, len(cluster.shapes)),
        fronts=fronts,
        lane_watches=np.full(problem.lanes, NONE),
        dirty=np.zeros(problem.lanes, bool),
        dirty_lanes=np.zeros(problem.lanes, np.int64),
        in_line=np.full((len(cluster.scopes), 2), NONE),
        clocks=np.zeros((len(watches), COUNTERS), np.int64),
        seconds=np.zeros((len(jobs.eligible), COUNTERS), np.int64),
        waits=blank(Wait, what[WAITS] + what[WAITS_HOLDING]),
        stretches=blank(Stretch, factor * (2 * len(schedule.events) + 1000)),
        unclaimed=np.zeros(len(cluster.scopes), np.int64),
        lane_flows=np.zeros((problem.lanes, len(FLOWS)), np.int64),
        flows=np.zeros(len(FLOWS), np.int64),
        timeline=np.zeros((len(edges) - 1, len(FLOWS))),
        progress=progress,
    )


def attribute(problem: Problem, schedule: Schedule) -> Causes:
    """Give each waiting second of a schedule its direct and root cause, and each GPU-second its use."""
    edges = _bucket_edges(schedule)

    def attempt(factor: int) -> Causes:
        state = _new_pass(problem, schedule, edges, factor)
        run = loaded(sweep, state, schedule.end)
        began = time.perf_counter()
        run(state, schedule.end)
        seconds = time.perf_counter() - began
        stretches = state.stretches[: state.progress.stretches]
        return Causes(
            state.seconds, state.waiters["overtaken"], state.waits, stretches, state.timeline, edges, seconds
        )

    return with_room(attempt)
