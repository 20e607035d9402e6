"""Set-up for the order: each job's key, and the columns that keys are made from."""

import numpy as np

from whywait_replay.compiled.records import GPU, NONE, Floats, Ints
from whywait_replay.priority.terms import fixed_terms
from whywait_replay.problem.build import Problem
from whywait_replay.problem.kinds import distinct
from whywait_replay.problem.nodesets import codes
from whywait_replay.scheduler.state import JobColumns

GITTINS_QUANTILES = 500


def job_keys(problem: Problem) -> Floats:
    """Lower goes first."""
    by, cluster = problem.policy.order.by, problem.cluster
    if by == "size":
        return cluster.shapes["gpus"][cluster.kinds["first_shape"]][problem.job_kinds].astype(float)
    if by == "true_run_time":
        return problem.workload.jobs.duration.astype(float)
    if by == "multifactor":
        return -fixed_terms(problem).sum(axis=1)[problem.job_kinds]
    return np.zeros(len(problem.job_kinds))


def asked_gpus(problem: Problem) -> Ints:
    totals = [
        sum(group.number * group.gpus for group in demand.groups) for demand in problem.workload.demands
    ]
    return np.array(totals, np.int64)[problem.workload.jobs.demand]


def job_columns(problem: Problem) -> JobColumns:
    jobs, owners = problem.workload.jobs, problem.workload.owners
    peers = np.zeros(0, np.int64)
    if problem.policy.order.by == "predicted_gpu_time":
        peers = 1 + len(owners) + distinct(distinct(asked_gpus(problem))[1] * len(owners) + jobs.owner)[1]
    return JobColumns(
        jobs.duration,
        jobs.time_limit,
        jobs.priority,
        problem.owner_tenants,
        codes([owner.user for owner in owners]),
        peers,
    )


def gittins_indices(services: Floats, attained: Floats) -> Floats:
    """For equally likely total services: the best chance of finishing per GPU-second, over any stretch."""
    indices = np.zeros(len(attained))
    for i, so_far in enumerate(attained):
        left = np.sort(services[services > so_far]) - so_far
        finishing = np.arange(1, len(left) + 1)
        indices[i] = (finishing / (np.cumsum(left) + left * (len(left) - finishing))).max(initial=0)
    return indices


def gittins_table(problem: Problem) -> Floats:
    """Services and their indices, from quantiles of the trace's own services."""
    duration = problem.workload.jobs.duration
    if not (problem.policy.order.gittins and (duration != NONE).any()):
        return np.zeros((2, 0))
    services = (duration * asked_gpus(problem) / GPU)[duration != NONE]
    services = np.quantile(
        services, np.linspace(0, 1, min(len(services), GITTINS_QUANTILES)), method="nearest"
    )
    steps = np.unique([0.0, *services])
    attained = np.interp(np.arange(4 * len(steps) - 3) / 4, np.arange(len(steps)), steps)
    return np.array([attained, gittins_indices(services, attained)])
