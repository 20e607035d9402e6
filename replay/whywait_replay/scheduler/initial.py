"""The tables that a replay starts from, which all draws of a workload have in common."""

from typing import Any, NamedTuple, cast

import numpy as np

from whywait_replay.compiled.records import GPU, NEVER, NONE, Ints, Table, copied, table
from whywait_replay.priority.state import Consumer
from whywait_replay.priority.terms import job_tiers
from whywait_replay.priority.tree import billing_rates, consumers, weight_of
from whywait_replay.problem.build import Problem
from whywait_replay.problem.nodesets import Ragged, ragged
from whywait_replay.scheduler.ranking import asked_gpus, job_keys
from whywait_replay.scheduler.state import PREEMPT_MODES, Closure, Job, NodePlan, Queue, Share
from whywait_replay.workload import Held, Qos, Snapshot


class InitialState(NamedTuple):
    """It serves as well for the same jobs with other run times."""

    jobs: Table[Job]
    queues: Table[Queue]
    shares: Table[Share]
    consumers: Table[Consumer]
    siblings: Ragged

    def of_rows(self, rows: Ints, eligible: Ints) -> "InitialState":
        """For some of its jobs, which may repeat, arriving at these times."""
        given = cast(Any, self.jobs)
        jobs = given.view(np.uint8).reshape(len(given), -1).take(rows, axis=0).ravel().view(given.dtype)
        jobs["eligible"] = eligible
        return self._replace(jobs=jobs)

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
    if problem.policy.pools:
        by_pool = [
            problem.policy.of_pools(demand.pools).estimate_s or 0 for demand in problem.workload.demands
        ]
        own = np.array(by_pool, np.int64)[jobs.demand]
        guess = np.where(own > 0, own, guess)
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


def _as_victims(problem: Problem) -> dict[str, Ints]:
    """For each kind. Its QOS has the say where QOS decides who is evicted, and else its pool."""
    workload, policy, kinds = problem.workload, problem.policy, problem.cluster.kinds
    rules, numbers, rows = policy.preemption, {name: i for i, name in enumerate(workload.qos)}, []
    for owner, demand in zip(
        kinds["owner"].tolist(), kinds["demand"].tolist() * policy.preempts, strict=False
    ):
        qos, pool = workload.owners[owner].qos or "", policy.of_pools(workload.demands[demand].pools)
        own = workload.qos.get(qos, Qos()) if "qos" in rules.when else pool
        graces = (workload.demands[demand].grace_s if rules.own_grace else None, own.grace_s, rules.grace_s)
        mode, grace_s = own.preempt_mode or rules.mode, next(each for each in graces if each is not None)
        rows.append((numbers.get(qos, len(numbers)), PREEMPT_MODES.index(mode), grace_s))
    columns = np.array(rows, np.int64).T if rows else np.array([0, 0, rules.grace_s])
    return dict(zip(("qos", "preempt_mode", "grace_s"), columns, strict=True))


def may_preempt(problem: Problem) -> Ints:
    """A last row and column stand for any QOS that is not listed."""
    listed = problem.workload.qos
    rows = [[victim in qos.preempts for victim in [*listed, None]] for qos in [*listed.values(), Qos()]]
    return np.array([[any(row), *row] for row in rows], np.int64)


def node_plans(problem: Problem) -> tuple[Table[NodePlan], Table[Closure]]:
    names, reservations = problem.workload.nodes.name, problem.workload.reservations * problem.policy.plans
    spells: dict[str, list[tuple[int, int, int]]] = {}
    for each in sorted(reservations, key=lambda each: each.start):
        for name in each.nodes:
            spells.setdefault(name, []).append((each.known, each.start, each.end))
    ends = np.cumsum([0, *(len(spells.get(name, ())) for name in names)])
    known, start, end = (
        np.array([spell for name in names for spell in spells.get(name, ())], np.int64).reshape(-1, 3).T
    )
    plans = table(NodePlan, len(names), first_closure=ends[:-1], last_closure=ends[1:])
    return plans, table(Closure, len(known), known=known, start=start, end=end)


def _queues(problem: Problem, owner_consumers: Ints) -> Table[Queue]:
    cluster = problem.cluster
    in_tree = np.array([holder.in_tree for holder in problem.quotas.holders], bool)
    limits = np.split(cluster.charges["limit"], cluster.accounts["last"])[:-1]
    tenant_limits = np.array([*(next(iter(own[in_tree[own]]), NONE) for own in limits), NONE])
    kinds = cluster.kinds
    has_choice = kinds["last_shape"] - kinds["first_shape"] > 1
    return table(
        Queue,
        len(kinds),
        used=_queues_used(problem),
        nodeset=kinds["nodeset"],
        least_gpus=np.where(has_choice, 0, cluster.shapes["gpus"][kinds["first_shape"]]),
        consumer=owner_consumers[kinds["owner"]],
        billing_rate=billing_rates(problem),
        tenant_limit=tenant_limits[kinds["account"]],
        **_as_victims(problem),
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


def snapshot_of(problem: Problem) -> Snapshot | None:
    """Jobs that are running already keep their nodes, unless the policy or the hardware changes those."""
    workload, policy = problem.workload, problem.policy
    if workload.snapshot or not any(demand.resumes_on for demand in workload.demands):
        return workload.snapshot
    jobs, held = workload.jobs, [demand.resumes_on for demand in workload.demands]
    counts = np.array([len(each) for each in held])[jobs.demand] * (jobs.duration != NONE)
    if not counts.any() or policy.allocates or policy.models_speed or policy.shared_gpus.mode == "mig":
        return None
    time, service = int(jobs.eligible[counts > 0].max()), workload.service
    numbers = {workload.nodes.name[n]: n for n in service.node[service.start <= time]}
    pairs = [(numbers.get(name, NONE), gpus) for d in jobs.demand[counts > 0] for name, gpus in held[d]]
    node, gpus = np.array(pairs, np.int64).T.copy()
    if NONE in node or (np.bincount(node, gpus, len(workload.nodes.gpus)) > workload.nodes.gpus * GPU).any():
        return None
    first = np.append(0, np.cumsum(counts))
    return Snapshot(time, counts > 0, Held(first, node, gpus), np.zeros(len(counts), bool), NEVER)
