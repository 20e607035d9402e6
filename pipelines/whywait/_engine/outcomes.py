"""What became of each job. The table is built in parts, so that the kernel's arrays can go."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from whywait._engine.decode import named, unless
from whywait._engine.encode import Encoded
from whywait._model.run import OUTCOMES
from whywait._model.tables import conform
from whywait_replay.attribution.run import Causes
from whywait_replay.attribution.state import CAUSES, DETAILS
from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.records import GPU, NEVER, NONE, Ints, Table
from whywait_replay.measures.levels import means_over_lives
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import CANCELLED, FINISHED, STATUSES, Outcome
from whywait_replay.workload import Workload


def _column(values: NDArray, kind: type) -> NDArray:
    """A copy. Many columns are all zero, and zeros that are never written take no memory."""
    return np.array(values, kind) if values.any() else np.zeros(len(values), kind)


def replayed_fates(outcomes: Table[Outcome], eligible: Ints) -> pl.DataFrame:
    finished = outcomes["status"] == FINISHED
    return pl.DataFrame(
        {
            "status": named(STATUSES, outcomes["status"]),
            "eligible_s": eligible,
            "start_s": unless(outcomes["start"], NEVER),
            "end_s": unless(np.where(finished, outcomes["end"], NEVER), NEVER),
            "preemptions": _column(outcomes["preemptions"], np.int64),
            "run_s": _column(outcomes["run"], np.int64),
            "overhead_s": _column(outcomes["overhead"], np.int64),
            "hold_s": _column(outcomes["hold"], np.int64),
            "cut_short": ~finished & ((outcomes["status"] != CANCELLED) | (outcomes["start"] == NEVER)),
            "lost_gpu_s": _column(outcomes["lost_gpu_seconds"], float),
            "work_s": _column(outcomes["work"], float),
        }
    )


def holdings(allocs: Table[Alloc], jobs: int) -> pl.DataFrame:
    """The GPU-seconds that each job had on nodes: in all, and before its gang was complete."""
    job, start, end = allocs["job"], allocs["start"], allocs["end"]
    on_node, columns = (job != NONE) & (allocs["node"] != NONE), {}
    for name, until in (("allocated_gpu_s", end), ("held_gpu_s", np.minimum(allocs["launch"], end))):
        kept = on_node & (start < until)
        gpu_s = (until[kept] - start[kept]) * (allocs["gpus"][kept] / GPU)
        columns[name] = _column(np.bincount(job[kept], gpu_s, jobs), float)
    return pl.DataFrame(columns)


def _seconds(causes: Causes, recorded: bool, exported: int) -> pl.DataFrame:
    counters = [*CAUSES, *(f"root_{name}" for name in CAUSES), *DETAILS]
    names = (*counters, "unexplained", "root_unexplained", "wait")
    columns = {name: np.zeros(len(causes.rows), np.int64) for name in names}
    for name, counter in zip(counters, causes.counters.T, strict=True):
        if counter.any():
            np.take(counter, causes.rows, out=columns[name], mode="clip")
    if recorded:  # Of history, `ordering` is only what there is evidence for.
        unexplained = columns["ordering"] - sum(columns[name] for name in DETAILS if "ordering" in name)
        for prefix in ("", "root_"):
            columns[f"{prefix}unexplained"] = unexplained
            columns[f"{prefix}ordering"] -= unexplained
    np.add.at(columns["wait"], causes.waits["job"], causes.waits["end"] - causes.waits["start"])
    if exported < NEVER:
        spans = np.minimum(causes.waits["end"], exported) - np.minimum(causes.waits["start"], exported)
        columns["wait_by_export"] = np.bincount(causes.waits["job"], spans, len(causes.rows)).astype(np.int64)
    columns["overtaken"] = causes.overtaken
    return pl.DataFrame({f"{name}_s": column for name, column in columns.items()})


def _with_crowding(outcomes: pl.DataFrame, workload: Workload) -> pl.DataFrame:
    """Add each job's share of the cluster, had every active job got the same."""
    arrived = outcomes["eligible_s"].to_numpy()
    left = (
        arrived + outcomes.select(pl.sum_horizontal("wait_s", "run_s", "overhead_s")).to_series().to_numpy()
    )
    lives = ((outcomes["gpus"] > 0) & (outcomes["status"] != "unschedulable")).to_numpy() & (arrived < left)
    jobs, gpus = means_over_lives(workload, arrived[lives], left[lives])
    for name, means in (("active_jobs", jobs), ("equal_share_gpus", gpus / jobs)):
        column = np.full(len(outcomes), np.nan)
        column[lives] = means
        outcomes = outcomes.with_columns(pl.Series(name, column, nan_to_null=True))
    return outcomes


def outcomes(encoded: Encoded, problem: Problem, fates: pl.DataFrame, causes: Causes) -> pl.DataFrame:
    """`fates` has what the schedule says of each job; this adds who it is, and its wait by cause."""
    frame = encoded.jobs.hstack(fates).hstack(
        _seconds(causes, problem.policy.recorded, encoded.workload.exported)
    )
    frame = frame.with_columns(reach=problem.cluster.kinds["reach"][problem.job_kinds])
    return conform(_with_crowding(frame, encoded.workload), OUTCOMES)
