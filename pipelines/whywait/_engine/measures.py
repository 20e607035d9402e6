"""Figures that need running totals over a whole schedule, which are slow in SQL."""

import numpy as np
import polars as pl

from whywait._model.run import TENANCY
from whywait._model.trace import Trace
from whywait_replay.attribution.run import Causes
from whywait_replay.compiled.records import GPU, NONE, Ints
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import Schedule


def with_measures(outcomes: pl.DataFrame, problem: Problem, schedule: Schedule) -> pl.DataFrame:
    """Add what each job was allocated, and its share of the cluster had every active job got the same."""
    job, start, end, gpus = _holdings(schedule)
    allocated = np.bincount(job, (end - start) * (gpus / GPU), len(outcomes)).astype(float)
    left = pl.col("eligible_s") + pl.sum_horizontal("wait_s", "run_s", "overhead_s")
    arrived, stayed = outcomes["eligible_s"].to_numpy(), outcomes.select(left).to_series().to_numpy()
    contends = ((outcomes["gpus"] > 0) & (outcomes["status"] != "unschedulable")).to_numpy()
    active = np.full(len(outcomes), np.nan)
    cluster = active.copy()
    lives = contends & (arrived < stayed)
    active[lives], cluster[lives] = _means_over_lives(arrived[lives], stayed[lives], problem)
    return outcomes.with_columns(
        allocated_gpu_s=allocated,
        active_jobs=pl.Series(active, nan_to_null=True),
        equal_share_gpus=pl.Series(cluster / active, nan_to_null=True),
    )


def _means_over_lives(since: Ints, until: Ints, problem: Problem) -> list[np.ndarray]:
    """Over each job's life: the mean number of jobs alive, and of GPUs in service."""
    jobs = len(since)
    edges, installed = _installed(problem, since.min(initial=0), until.max(initial=0))
    times = np.concatenate([since, until, edges])
    order = np.argsort(times, kind="stable")
    gaps, means = np.diff(times[order]), []
    for changes in (
        np.repeat([1, -1, 0], [jobs, jobs, len(edges)]),
        np.concatenate([np.zeros(2 * jobs, np.int64), installed // GPU]),
    ):
        integral = np.zeros(len(times), np.int64)
        integral[order[1:]] = np.cumsum(np.cumsum(changes[order])[:-1] * gaps)
        means.append((integral[jobs : 2 * jobs] - integral[:jobs]) / (until - since))
    return means


def tenancy(trace: Trace, problem: Problem, schedule: Schedule, causes: Causes) -> pl.DataFrame:
    """What each tenant held: in all, while any GPU job waited, and at most while another tenant's did.

    Between two of a tenant's own changes, others waited if the total of waiting grew by more than its own.
    """
    names = trace.jobs["tenant"].unique(maintain_order=True)
    tenant_of = trace.jobs["tenant"].cast(pl.Enum(names)).to_physical().to_numpy()
    job, start, end, gpus = _holdings(schedule)
    waits = causes.waits[trace.jobs["gpus"].to_numpy()[causes.waits["job"]] > 0]
    edges, installed = _installed(problem, schedule.start, schedule.end)
    parts = np.array([len(job), len(job), len(waits), len(waits), len(edges)])
    times = np.concatenate([start, end, waits["start"], waits["end"], edges])
    order = np.argsort(times, kind="stable")
    times, waiting = times[order], np.repeat(np.array([0, 0, 1, -1, 0], np.int8), parts)[order]
    held = np.concatenate([gpus, -gpus, np.zeros(parts[2:].sum(), np.int64)])[order]
    tenant = tenant_of[np.concatenate([job, job, waits["job"], waits["job"], np.zeros(len(edges), int)])][
        order
    ]
    queued, gaps = np.cumsum(waiting)[:-1], np.diff(times)
    waited, contended = (np.append(0, np.cumsum(level * gaps)) for level in (queued, queued > 0))
    totals = [
        np.bincount(tenant, -held / GPU * clock, len(names)) for clock in (times - schedule.start, contended)
    ]
    all_held = np.cumsum(held)

    # Each tenant's changes add up to nothing, so one running total serves them all, one after another.
    own = np.argsort(tenant, kind="stable")
    own = own[order[own] < parts[:4].sum()]
    holds, own_wait = np.cumsum(held[own])[:-1], np.cumsum(waiting[own])[:-1] * np.diff(times[own])
    counts = (holds > 0) & (np.diff(waited[own]) > own_wait)
    at, holds = own[:-1][counts], holds[counts]
    by_time = np.argsort(edges)
    in_service = np.append(0, np.cumsum(installed[by_time]))[
        np.searchsorted(edges[by_time], times[at], "right")
    ]
    last_in_second = np.append(np.flatnonzero(gaps), len(times) - 1)
    settled = (
        np.repeat(all_held[last_in_second], np.diff(last_in_second, prepend=-1)) if len(at) else all_held
    )
    peaks = np.zeros((2, len(names)))
    # Jobs outlast retired nodes, and history can exceed the inventory.
    np.maximum.at(peaks[0], tenant[at], holds / np.maximum(in_service, settled[at]))
    np.maximum.at(peaks[1], tenant[at], holds / GPU)
    return pl.DataFrame(dict(zip(TENANCY, [names, *np.round(totals, 3), *peaks], strict=True)), TENANCY)


def _holdings(schedule: Schedule) -> list[Ints]:
    """Job, start, end and GPUs of everything that was held on a node."""
    pieces = schedule.pieces
    kept = (pieces["job"] != NONE) & (pieces["node"] != NONE) & (pieces["gpus"] > 0)
    return [pieces[column][kept] for column in ("job", "start", "end", "gpus")]


def _installed(problem: Problem, start: int, end: int) -> tuple[Ints, Ints]:
    """When the GPUs in service changed, and by how much. A node's intervals may overlap."""
    service, sizes = problem.workload.service, problem.workload.nodes.gpus
    node, times = np.tile(service.node, 2), np.clip(np.concatenate([service.start, service.end]), start, end)
    order = np.lexsort((times, node))
    is_up = np.cumsum(np.repeat([1, -1], len(service.node))[order]) > 0
    flips = np.diff(is_up.astype(np.int64), prepend=0).astype(np.int64)
    return times[order], flips * sizes[node[order]] * GPU
