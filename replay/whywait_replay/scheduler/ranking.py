"""Set-up for the order: each job's tier and key, and the tree of consumers."""

from collections import defaultdict

import numpy as np

from whywait_replay.compiled.records import GPU, NONE, PLENTY, Floats, Ints, Table, table
from whywait_replay.problem.build import Problem
from whywait_replay.problem.kinds import distinct
from whywait_replay.problem.nodesets import codes
from whywait_replay.problem.quotas import Holder
from whywait_replay.scheduler.state import Consumer, JobColumns

GITTINS_QUANTILES = 500


def _by_pool(problem: Problem, values: dict[str, float] | dict[str, int]) -> Floats:
    pools = [demand.groups[0].needs.pools for demand in problem.workload.demands]
    highest = [max((values.get(pool, 0) for pool in names), default=0) for names in pools]
    return np.array(highest, float)[problem.workload.jobs.demand]


def job_tiers(problem: Problem) -> Floats:
    """Lower goes first."""
    order, jobs = problem.policy.order, problem.workload.jobs
    if order.tiers == "ignored":
        return np.zeros(len(jobs.priority))
    return -(_by_pool(problem, order.pool_tiers) if order.pool_tiers else jobs.priority.astype(float))


def _fixed_priority(problem: Problem) -> Floats:
    """The terms of Slurm's multifactor priority that do not change while a job waits."""
    weights, jobs, nodes = problem.policy.order.multifactor, problem.workload.jobs, problem.workload.nodes
    cluster = problem.cluster
    shapes = cluster.shapes[cluster.kinds["first_shape"]]
    spanned = np.cumsum([0, *cluster.parts["nodes"]])
    size = (
        spanned[shapes["last_part"]] - spanned[np.minimum(shapes["first_part"], shapes["last_part"])]
    ) / len(nodes.gpus)
    if (nodes.cpus < PLENTY).all():
        size = (size + shapes["cpus"] / max(1, nodes.cpus.sum())) / 2
    pool_gpus = np.array([nodes.gpus[mask].sum() * GPU for mask in problem.nodeset_nodes], np.int64)
    by_kind = weights.size * (1 - size if weights.favor_small else size)
    by_kind += weights.gpus * shapes["gpus"] / np.maximum(1, pool_gpus[shapes["nodeset"]])

    def scaled(factors: dict[str, float]) -> dict[str, float]:
        largest = (max(factors.values(), default=0) if weights.normalise else 1) or 1
        return {name: factor / largest for name, factor in factors.items()}

    qos = np.array(
        [scaled(weights.qoses).get(owner.qos or "", 0) for owner in problem.workload.owners], float
    )
    return (
        by_kind[problem.job_kinds]
        + weights.priority * jobs.priority / max(1, jobs.priority.max(initial=0))
        + weights.pool * _by_pool(problem, scaled(weights.pools))
        + weights.qos * qos[jobs.owner]
    )


def job_keys(problem: Problem) -> Floats:
    """Lower goes first."""
    by, cluster = problem.policy.order.by, problem.cluster
    if by == "size":
        return cluster.shapes["gpus"][cluster.kinds["first_shape"]][problem.job_kinds].astype(float)
    if by == "true_run_time":
        return problem.workload.jobs.duration.astype(float)
    return -_fixed_priority(problem) if by == "multifactor" else np.zeros(len(problem.job_kinds))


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
        jobs.duration, jobs.priority, problem.owner_tenants, codes([owner.user for owner in owners]), peers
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


def weight_of(problem: Problem, holder: Holder) -> float:
    """Its stated weight; else its latest quota, if the policy weighs by quota; else one."""
    row = problem.quotas.rows.get(holder, [None])[-1]
    if row is not None and row.weight is not None:
        return row.weight
    by_quota = problem.policy.sharing.weights == "quota" and holder.in_tree
    return row.gpus if by_quota and row is not None and row.gpus else 1.0


def consumers(problem: Problem) -> tuple[Table[Consumer], Ints]:
    """The tree of consumers, and each owner's leaf. Only multifactor priority follows the tenants' tree."""
    order = problem.policy.order
    paths: list[tuple[Holder, ...]] = []
    for owner in problem.workload.owners if order.consumer else ():
        if order.by == "multifactor":
            tenants = [Holder(name) for name in problem.quotas.lineage(owner.tenant)]
            paths.append((*reversed(tenants), Holder(owner.tenant, owner.user or "")))
        else:
            by_user = order.consumer == "user" and owner.user
            paths.append((Holder(user=owner.user) if by_user else Holder(owner.tenant),))
    tree = sorted(dict.fromkeys([(), *(path[: i + 1] for path in paths for i in range(len(path)))]), key=len)
    number, leaves = {path: i for i, path in enumerate(tree)}, set(paths)
    weights = [weight_of(problem, path[-1]) if path else 1.0 for path in tree]
    totals: dict[tuple[Holder, ...], float] = defaultdict(float)
    for path, weight in zip(tree[1:], weights[1:], strict=True):
        totals[path[:-1]] += weight
    made = table(
        Consumer,
        len(tree),
        parent=[number[path[:-1]] if path else NONE for path in tree],
        depth=[len(path) for path in tree],
        is_leaf=[path in leaves for path in tree],
        weight=[weight / (totals[path[:-1]] or 1) for path, weight in zip(tree, weights, strict=True)],
        settled=problem.start,
    )
    return made, np.array([number[path] for path in paths] or [0] * len(problem.workload.owners), np.int64)
