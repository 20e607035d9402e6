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
    """What each tenant held: in all, while any GPU job waited, and at most while another tenant's did."""
    tenants = trace.jobs["tenant"].unique(maintain_order=True)
    tenant_of = trace.jobs["tenant"].cast(pl.Enum(tenants)).to_physical().to_numpy()
    job, start, end, gpus = _holdings(schedule)
    waiter, since, until = (causes.waits[column] for column in ("job", "start", "end"))
    counted = (trace.jobs["gpus"].to_numpy()[waiter] > 0) & (since < until)
    holder, waiter = tenant_of[job], tenant_of[waiter[counted]]

    # Every change in what is held or waiting, in order of time.
    times = np.concatenate([start, end, since[counted], until[counted]])
    order = np.argsort(times, kind="stable")
    times, tenant = times[order], np.concatenate([holder, holder, waiter, waiter])[order]
    held = np.concatenate([gpus, -gpus, np.zeros(2 * len(waiter), np.int64)])[order]
    waiting = np.repeat(np.array([0, 1, -1], np.int8), [2 * len(job), len(waiter), len(waiter)])[order]
    queued, gaps = np.cumsum(waiting)[:-1], np.diff(times)
    waited, contended = (
        np.append(0, np.cumsum(level * gaps))[: len(times)] for level in (queued, queued > 0)
    )

    # Each tenant's changes add up to nothing, so one running total serves them all, one after another.
    # Between two of its own changes, others waited if the total of waiting grew by more than its own.
    own = np.argsort(tenant, kind="stable")
    holds, own_wait = np.cumsum(held[own])[:-1], np.cumsum(waiting[own])[:-1] * np.diff(times[own])
    counts = np.flatnonzero((holds > 0) & (np.diff(waited[own]) > own_wait))
    at, holds = own[counts], holds[counts]
    # Jobs outlast retired nodes, and history can exceed the inventory.
    all_held = np.cumsum(held)[np.searchsorted(times, times[at], "right") - 1]
    cluster = np.maximum(_in_service(problem, schedule, times[at]), all_held)
    peaks = np.zeros((2, len(tenants)))
    np.maximum.at(peaks[0], tenant[at], holds / cluster)
    np.maximum.at(peaks[1], tenant[at], holds / GPU)
    totals = [
        np.bincount(holder, gpus * (end - start).astype(float), len(tenants)) / GPU,
        np.bincount(tenant, -held * contended.astype(float), len(tenants)) / GPU,
    ]
    return pl.DataFrame(dict(zip(TENANCY, [tenants, *totals, *peaks], strict=True)), TENANCY)


def _in_service(problem: Problem, schedule: Schedule, times: Ints) -> Ints:
    edges, installed = _installed(problem, schedule.start, schedule.end)
    order = np.argsort(edges)
    return np.append(0, np.cumsum(installed[order]))[np.searchsorted(edges[order], times, "right")]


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
