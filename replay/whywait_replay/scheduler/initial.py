"""The tables that a replay starts from, which all draws of a workload have in common."""

from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.records import GPU, NEVER, NONE, Ints, Table, copied, table
from whywait_replay.problem.build import Problem
from whywait_replay.problem.nodesets import Ragged, ragged
from whywait_replay.scheduler.ranking import asked_gpus, consumers, job_keys, job_tiers, weight_of
from whywait_replay.scheduler.state import Consumer, Job, Queue, Share


class InitialState(NamedTuple):
    """It serves as well for the same jobs with other run times."""

    jobs: Table[Job]
    queues: Table[Queue]
    shares: Table[Share]
    consumers: Table[Consumer]
    siblings: Ragged

    def copy_for(self, problem: Problem) -> "InitialState":
        jobs = copied(self.jobs)
        for name, column in _by_run_time(problem).items():
            jobs[name] = column
        if problem.policy.order.by == "true_run_time":
            jobs["key"] = job_keys(problem)
        return InitialState(
            jobs, copied(self.queues), copied(self.shares), copied(self.consumers), self.siblings
        )


def _by_run_time(problem: Problem) -> dict[str, Ints]:
    jobs, blocking = problem.workload.jobs, problem.policy.blocking
    stated = jobs.time_limit != NONE
    guess = jobs.duration if blocking.estimate == "oracle" else blocking.estimate_s
    killed = stated & blocking.kill_at_limit
    return {
        "work": np.where(killed, np.minimum(jobs.duration, jobs.time_limit), jobs.duration),
        "estimate": np.maximum(1, np.where(stated, jobs.time_limit, guess)),
    }


def _jobs(problem: Problem) -> Table[Job]:
    jobs = problem.workload.jobs
    return table(
        Job,
        len(jobs.eligible),
        eligible=jobs.eligible,
        **_by_run_time(problem),
        stated_limit=jobs.time_limit != NONE,
        gpus=asked_gpus(problem),
        owner=jobs.owner,
        first_kind=problem.job_kinds,
        kind=problem.job_kinds,
        tier=job_tiers(problem),
        key=job_keys(problem),
    )


def _queues_used(problem: Problem) -> Ints:
    """Where any failure holds back all that stand in the same lines, only the first of them need be tried."""
    policy, kinds = problem.policy, problem.cluster.kinds
    blocking, own = policy.blocking, np.arange(len(kinds))
    stops_all = blocking.mode == "per_tenant" or (blocking.mode == "strict" and blocking.quota_blocks)
    if not stops_all or policy.plans or policy.admits or policy.allocates or policy.order.shifts:
        return own
    shares = kinds["has_gpus"] & (kinds["fits_until"] == NEVER)
    lines = kinds["line"].astype(np.int64) * problem.lines + kinds["tenant_line"]
    _, first, number = np.unique(np.where(shares, lines, -1 - own), return_index=True, return_inverse=True)
    return first[number]


def _queues(problem: Problem, owner_consumers: Ints) -> Table[Queue]:
    cluster = problem.cluster
    first_limits = cluster.account_limits[cluster.accounts["first"]].tolist()
    tenant_limits = np.array(
        [*(i if problem.quotas.holders[i].in_tree else NONE for i in first_limits), NONE]
    )
    kinds = cluster.kinds
    has_choice = kinds["last_shape"] - kinds["first_shape"] > 1
    return table(
        Queue,
        len(kinds),
        used=_queues_used(problem),
        nodeset=kinds["nodeset"],
        least_gpus=np.where(has_choice, 0, cluster.shapes["gpus"][kinds["first_shape"]]),
        consumer=owner_consumers[kinds["owner"]],
        tenant_limit=tenant_limits[kinds["account"]],
    )


def _shares(problem: Problem) -> Table[Share]:
    quotas, default = problem.quotas, problem.policy.sharing.gpu_hours
    hours = [
        quotas.rows[holder][-1].gpu_hours if holder in quotas.rows else None for holder in quotas.holders
    ]
    of_tenant = problem.cluster.limits["is_tenant"] & (problem.cluster.limits["gpu_type"] == NONE)
    budgets = [
        (own or (default if tenant else 0) or 0) * 3600 * GPU
        for own, tenant in zip(hours, of_tenant, strict=True)
    ]
    return table(
        Share, len(hours), weight=[weight_of(problem, holder) for holder in quotas.holders], budget=budgets
    )


def _siblings(problem: Problem) -> Ragged:
    quotas = problem.quotas
    tenants = [holder for holder in quotas.holders if holder.in_tree and holder.gpu_type is None]
    families: dict[int, list[int]] = {}
    for holder in sorted(tenants, key=lambda holder: len(list(quotas.lineage(holder.tenant)))):
        families.setdefault(quotas.parent_of(holder), []).append(quotas.index[holder])
    return ragged(list(families.values()))


def initial_state(problem: Problem) -> InitialState:
    tree, owner_consumers = consumers(problem)
    return InitialState(
        _jobs(problem), _queues(problem, owner_consumers), _shares(problem), tree, _siblings(problem)
    )
