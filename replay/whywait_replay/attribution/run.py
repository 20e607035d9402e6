"""Running attribution over a schedule."""

import time
from typing import NamedTuple

import numpy as np

from whywait_replay.attribution.state import (
    COUNTERS,
    FLOWS,
    WAITING,
    Band,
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
from whywait_replay.cluster.state import Cluster
from whywait_replay.compiled.chains import new_chains
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import NEVER, NONE, Floats, Ints, Table, blank, single, table
from whywait_replay.problem.build import Problem
from whywait_replay.problem.scopes import codes, components, ragged
from whywait_replay.schedule import WAITS, WAITS_ASIDE, Schedule

BUCKETS = 360
# Stretches serve only to explain single jobs, so past this many they are dropped and the run says so.
STRETCHES_PER_JOB, SPARE_STRETCHES = 1, 500_000


class Causes(NamedTuple):
    seconds: Ints  # [job, counter]
    overtaken: Ints
    waits: Table[Wait]
    stretches: Table[Stretch]
    recorded_until: int  # NEVER: all stretches were kept
    timeline: Floats  # [bucket, flow]
    bucket_edges: Ints
    kernel_seconds: float


def _bucket_edges(schedule: Schedule) -> Ints:
    seconds = max(1, -(-(schedule.end - schedule.start) // BUCKETS))
    return np.append(np.arange(schedule.start, max(schedule.end, schedule.start + 1), seconds), schedule.end)


def _watches(kinds: int, holders: int) -> Table[Watch]:
    rows = np.arange(kinds + holders)
    return table(Watch, len(rows), kind=np.minimum(rows, kinds - 1), next_spare=rows + 1)


def _families(cluster: Cluster) -> tuple[Ints, Ints]:
    """Each limit's family and each account's, with one more for jobs that have no account."""
    limits = cluster.account_limits.tolist()
    links = [(i, parent) for i, parent in enumerate(cluster.limits["parent"].tolist()) if parent != NONE]
    for first, last in zip(
        cluster.accounts["first"].tolist(), cluster.accounts["last"].tolist(), strict=True
    ):
        links += [(limits[first], limit) for limit in limits[first:last]]
    families = components(len(cluster.limits), links)
    return families, np.append(families[cluster.account_limits[cluster.accounts["first"]]], len(families))


def _new_pass(problem: Problem, schedule: Schedule, edges: Ints) -> Pass:
    cluster, jobs = problem.fresh_cluster(problem.widest_gang), problem.workload.jobs
    what = np.bincount(schedule.events["what"], minlength=WAITS_ASIDE + 1)[: WAITS_ASIDE + 1]
    watches = _watches(len(cluster.kinds), min(what.sum() - what[WAITS], len(jobs.eligible)))
    kinds, (limit_families, account_families) = cluster.kinds, _families(cluster)
    bands = codes(
        list(zip(*(kinds[column].tolist() for column in ("line", "tenant_line", "admitted")), strict=True))
    )
    fronts = table(Front, problem.lines)
    for line in ("line", "tenant_line"):
        fronts["lane"][cluster.kinds[line]] = cluster.kinds["lane"]
    progress = single(
        Progress,
        now=schedule.start,
        bucket_end=edges[1],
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
        bands=table(Band, bands.max(initial=0) + 1),
        kind_bands=bands,
        limit_families=limit_families,
        account_families=account_families,
        family_marked=np.full(len(limit_families) + 1, -NEVER),
        by_shape=new_chains(len(cluster.shapes) + problem.lanes, len(watches)),
        by_family=new_chains(len(limit_families) + 1, len(watches)),
        by_band=new_chains(len(kinds), len(watches)),
        lane_shapes=new_chains(problem.lanes, len(cluster.shapes)),
        lane_bands=new_chains(problem.lanes, len(kinds)),
        lane_scopes=ragged(
            [np.unique(kinds["scope"][kinds["lane"] == lane]) for lane in range(problem.lanes)]
        ),
        stale=np.zeros(len(watches), np.int64),
        demands=np.zeros((len(cluster.scopes), WAITING), np.int64),
        dirty=np.zeros(problem.lanes, bool),
        dirty_lanes=np.zeros(problem.lanes, np.int64),
        in_line=np.full((len(cluster.scopes), 2), NONE),
        clocks=np.zeros((len(watches), COUNTERS), np.int64),
        seconds=np.zeros((len(jobs.eligible), COUNTERS), np.int64),
        waits=blank(Wait, what.sum()),
        stretches=blank(Stretch, STRETCHES_PER_JOB * len(jobs.eligible) + SPARE_STRETCHES),
        unclaimed=np.zeros(len(cluster.scopes), np.int64),
        lane_flows=np.zeros((problem.lanes, len(FLOWS)), np.int64),
        flows=np.zeros(len(FLOWS), np.int64),
        bucket_edges=edges,
        timeline=np.zeros((len(edges) - 1, len(FLOWS))),
        progress=progress,
    )


def attribute(problem: Problem, schedule: Schedule) -> Causes:
    """Give each waiting second of a schedule its direct and root cause, and each GPU-second its use."""
    edges = _bucket_edges(schedule)
    state = _new_pass(problem, schedule, edges)
    run = loaded(sweep, state, schedule.end)
    began = time.perf_counter()
    run(state, schedule.end)
    seconds = time.perf_counter() - began
    stretches, until = state.stretches[: state.progress.stretches], state.progress.recorded_until
    return Causes(
        state.seconds,
        state.waiters["overtaken"],
        state.waits,
        stretches,
        until,
        state.timeline,
        edges,
        seconds,
    )
