"""Set-up for past usage: the tree of consumers, and how fast their usage grows and fades."""

from collections import defaultdict

import numpy as np

from whywait_replay.compiled.records import GPU, MIB_PER_GB, NONE, Floats, Ints, Table, single, table
from whywait_replay.policy.parts import Order
from whywait_replay.priority.state import Consumer, PriorityRules
from whywait_replay.problem.build import Problem
from whywait_replay.problem.quotas import Holder
from whywait_replay.workload import Owner, Qos

SLURM_LOG_2 = 0.693  # Slurm's own rounding, kept so that its factors come out the same


def priority_rules(order: Order) -> PriorityRules:
    return single(
        PriorityRules,
        period_s=order.period_s,
        decay=1 - SLURM_LOG_2 / order.half_life_s if order.half_life_s else 1.0,
        age_weight=order.multifactor.age,
        max_age_s=order.multifactor.max_age_s,
        fair_share_weight=order.multifactor.fair_share if order.by == "multifactor" else 0,
        fair_tree=order.multifactor.algorithm == "fair_tree",
    )


def billing_rates(problem: Problem) -> Floats:
    """What a second of each kind's job adds to usage."""
    workload, policy, kinds = problem.workload, problem.policy, problem.cluster.kinds
    if not policy.order.consumer:
        return np.zeros(len(kinds))
    billed = [policy.of_pools(demand.pools).billing or policy.order.billing for demand in workload.demands]
    weights = np.array([(each.gpus, each.cpus, each.memory) for each in billed]).reshape(-1, 3)[
        kinds["demand"]
    ]
    shapes = problem.cluster.shapes[kinds["first_shape"]]
    terms = weights.T * [shapes["gpus"], shapes["cpus"], shapes["memory"]] / [[GPU], [GPU], [MIB_PER_GB]]
    factors = np.array([workload.qos.get(owner.qos or "", Qos()).usage_factor for owner in workload.owners])
    rates: Floats = terms.max(axis=0) if policy.order.billing_max else terms.sum(axis=0)
    return rates * factors[kinds["owner"]]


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
    # Those who have shares but no jobs take up places in the ranking too.
    listed = [Owner(h.tenant, h.user, None) for h in problem.quotas.rows if h.tenant and h.user and not h.qos]
    for owner in [*problem.workload.owners, *listed * (order.by == "multifactor")] if order.consumer else ():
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
    return made, np.array(
        [number[path] for path in paths[: len(problem.workload.owners)]]
        or [0] * len(problem.workload.owners),
        np.int64,
    )
