"""Set-up for what does not change while a job waits: its tier, and the fixed terms of its priority."""

from collections.abc import Mapping

import numpy as np

from whywait_replay.compiled.records import GPU, PLENTY, Floats
from whywait_replay.problem.build import Problem
from whywait_replay.workload import Qos

TERMS = ("size", "gpus", "qos", "pool")


def _by_pool(problem: Problem, values: Mapping[str, float]) -> Floats:
    """For each demand."""
    pools = [demand.pools for demand in problem.workload.demands]
    return np.array([max((values.get(pool, 0) for pool in names), default=0) for names in pools], float)


def _depths(qoses: Mapping[str, Qos]) -> dict[str, int]:
    """How far down each QOS is in the longest chain of those that may evict one another."""
    depths = dict.fromkeys(qoses, 0)
    for _ in qoses:
        for name, qos in qoses.items():
            for victim in sorted(qos.preempts & (qoses.keys() - {name})):
                depths[victim] = max(depths[victim], min(len(qoses), depths[name] + 1))
    return depths


def job_tiers(problem: Problem) -> Floats:
    """Lower goes first. A job goes before any that its QOS may evict, whatever their other tiers."""
    order, workload = problem.policy.order, problem.workload
    jobs, tiers = workload.jobs, np.zeros(len(workload.jobs.priority))
    if order.tiers != "ignored":
        tiers = -(
            _by_pool(problem, order.pool_tiers)[jobs.demand] if order.pool_tiers else tiers + jobs.priority
        )
    if "qos" in problem.policy.preemption.when and len(tiers):
        depths = _depths(workload.qos)
        tiers += (np.ptp(tiers) + 1) * np.array([depths.get(o.qos or "", 0) for o in workload.owners])[
            jobs.owner
        ]
    return tiers


def fixed_terms(problem: Problem) -> Floats:
    """[kind, term] of Slurm's multifactor priority."""
    weights, workload, cluster = problem.policy.order.multifactor, problem.workload, problem.cluster
    nodes, kinds = workload.nodes, cluster.kinds
    shapes = cluster.shapes[kinds["first_shape"]]
    spanned = np.cumsum([0, *cluster.parts["nodes"]])
    size = (
        spanned[shapes["last_part"]] - spanned[np.minimum(shapes["first_part"], shapes["last_part"])]
    ) / len(nodes.gpus)
    if (nodes.cpus < PLENTY).all():
        size = (size + shapes["cpus"] / max(1, nodes.cpus.sum())) / 2
    pool_gpus = np.array([nodes.gpus[mask].sum() * GPU for mask in problem.nodeset_nodes], np.int64)

    def scaled(factors: dict[str, float]) -> dict[str, float]:
        largest = (max(factors.values(), default=0) if weights.normalise else 1) or 1
        return {name: factor / largest for name, factor in factors.items()}

    qos = np.array([scaled(weights.qoses).get(owner.qos or "", 0) for owner in workload.owners], float)
    priority = np.zeros(len(kinds))
    priority[problem.job_kinds] = workload.jobs.priority  # Where it has a weight, a kind has only one.
    highest = max(1, workload.jobs.priority.max(initial=0), *(qos.priority for qos in workload.qos.values()))
    return np.column_stack(
        [
            weights.size * (1 - size if weights.favor_small else size),
            weights.gpus * shapes["gpus"] / np.maximum(1, pool_gpus[shapes["nodeset"]]),
            weights.priority * priority / highest + weights.qos * qos[kinds["owner"]],
            weights.pool * _by_pool(problem, scaled(weights.pools))[kinds["demand"]],
        ]
    )
