"""Sorting jobs into kinds, and kinds into shards: parts of the cluster that cannot affect one another."""

from typing import Any, NamedTuple

import numpy as np

from whywait_replay.cluster.state import Kind, Limit
from whywait_replay.compiled.records import GPU, NONE, PLENTY, Flags, Ints, Table, table
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.nodesets import Ragged, codes, components, pairs, ragged
from whywait_replay.problem.quotas import Quotas
from whywait_replay.problem.shapes import Shapes
from whywait_replay.workload import Demand, Workload


class Kinds(NamedTuple):
    table: Table[Kind]
    of_job: Ints
    accounts: Ragged
    tenants: Ints  # each owner's tenant, numbered


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """One position for each distinct key, and each key's number among them."""
    if len(keys) and keys.max() < 4 * len(keys):  # a look-up table is far quicker than a sort
        position = np.full(keys.max() + 1, NONE)
        position[keys] = np.arange(len(keys))
        return position[position != NONE], (np.cumsum(position != NONE) - 1)[keys]
    _, first, number = np.unique(keys, return_index=True, return_inverse=True)
    return first, number


def _at_least_size(demand: Demand) -> Demand:
    """An elastic job waits for one GPU."""
    whole = demand.groups[0]
    if not demand.resizable:
        return demand
    cpus, memory = whole.cpus * GPU // whole.gpus, whole.memory * GPU // whole.gpus
    return demand._replace(groups=(whole._replace(gpus=GPU, cpus=cpus, memory=memory),))


def simplified_demands(workload: Workload, policy: Policy, quotas: Quotas) -> list[Demand]:
    """The demands, less any CPUs and memory that nothing would read, so that more jobs are alike."""
    terms = [terms for dated in quotas.terms.values() for terms in dated.values()]
    ordered = policy.order.remembers_usage
    cpus = ordered or (workload.nodes.cpus < PLENTY).any() or any(t.max_cpus < PLENTY for t in terms)
    memory = ordered or (workload.nodes.memory < PLENTY).any() or any(t.max_memory < PLENTY for t in terms)
    demands = [_at_least_size(d) for d in workload.demands] if policy.allocation.elastic else workload.demands
    if cpus and memory:
        return demands
    return [
        demand._replace(
            groups=tuple(
                g._replace(cpus=g.cpus * int(cpus), memory=g.memory * int(memory)) for g in demand.groups
            )
        )
        for demand in demands
    ]


def _owner_classes(workload: Workload, policy: Policy, accounts: Ints) -> Ints:
    """Owners are alike unless the policy's order, limits or lines tell them apart."""
    by_user = policy.order.consumer == "user"
    by_tenant = (
        policy.order.consumer == "tenant"
        or policy.blocking.mode == "per_tenant"
        or policy.preemption.within_tenant
        or policy.allocates
        or (accounts != NONE).any()
    )
    return codes(
        [
            (account, owner if by_user else owner.tenant if by_tenant else "")
            for account, owner in zip(accounts.tolist(), workload.owners, strict=True)
        ]
    )


def _stage_rows(
    shapes: Shapes, stages: list[range], first: int, admits: bool, **shared: Any
) -> list[dict[str, Any]]:
    """A kind for each stage of relaxing, each followed by a kind for each shape it can be admitted with."""
    stride = 1 + len(stages[0]) * admits
    rows = []
    for stage, options in enumerate(stages):
        at = first + stage * stride
        for option, chosen in enumerate([options, *(range(s, s + 1) for s in options)][:stride]):
            rows.append(
                shared
                | {
                    "first_shape": chosen.start,
                    "last_shape": chosen.stop,
                    "nodeset": shapes.nodeset_of(chosen),
                    "admitted": option > 0,
                    "first_admitted": at + 1 if admits and not option else NONE,
                    "relaxed": at + option + stride if stage + 1 < len(stages) else NONE,
                }
            )
    return rows


def sort_into_kinds(
    workload: Workload, policy: Policy, shapes: Shapes, quotas: Quotas, admits: bool
) -> Kinds:
    jobs, demands = workload.jobs, simplified_demands(workload, policy, quotas)
    charged = [quotas.charged(owner) or None for owner in workload.owners]
    accounts = codes(charged)
    keys = (
        codes(demands)[jobs.demand] * len(workload.owners)
        + _owner_classes(workload, policy, accounts)[jobs.owner]
    )
    if policy.order.by == "multifactor" and policy.order.multifactor.priority:
        keys = distinct(keys)[1] * len(keys) + np.unique(jobs.priority, return_inverse=True)[1]
    examples, number = distinct(keys)
    rows: list[dict[str, Any]] = []
    first, stages = [], {}
    for demand, owner in zip(jobs.demand[examples].tolist(), jobs.owner[examples].tolist(), strict=True):
        by_type = any(quotas.holders[limit].gpu_type is not None for limit in charged[owner] or ())
        if (demand, by_type) not in stages:
            stages[demand, by_type] = shapes.stages(demands[demand], by_type)
        first.append(len(rows))
        has_gpus = any(group.gpus for group in demands[demand].groups)
        shared = {"account": accounts[owner], "owner": owner, "has_gpus": has_gpus}
        rows += _stage_rows(shapes, stages[demand, by_type], len(rows), admits, **shared)
    kinds = table(
        Kind, len(rows), **{name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    )
    return Kinds(
        kinds,
        np.array(first, np.int64)[number],
        ragged([limits for limits in dict.fromkeys(charged) if limits]),
        codes([owner.tenant for owner in workload.owners]),
    )


def assign_shards(
    kinds: Kinds, limits: Table[Limit], overlaps: Ragged, policy: Policy, nodes_change: bool
) -> Ints:
    """Set the shard of each kind and limit, and return each node set's."""
    nodesets, rows = len(overlaps.first) - 1, kinds.table
    items = nodesets + len(limits) + len(kinds.tenants)
    links = pairs(overlaps)
    links += [
        (nodesets + i, nodesets + parent)
        for i, parent in enumerate(limits["parent"].tolist())
        if parent != NONE
    ]
    for nodeset, account, owner in set(
        zip(*(rows[c].tolist() for c in ("nodeset", "account", "owner")), strict=True)
    ):
        if account != NONE:
            entries = kinds.accounts.items[kinds.accounts.first[account] : kinds.accounts.first[account + 1]]
            links += [(nodeset, nodesets + limit) for limit in entries.tolist()]
        if account != NONE or policy.blocking.mode == "per_tenant":
            links.append((nodeset, nodesets + len(limits) + int(kinds.tenants[owner])))
    if nodes_change or policy.computes_shares or policy.allocates or policy.order.by == "dominant_share":
        links += [(0, item) for item in range(items)]
    shards = components(items, links)[: nodesets + len(limits)]
    rows["shard"][:] = shards[rows["nodeset"]]
    limits["shard"] = shards[nodesets:]
    return shards[:nodesets]


def blocks_shard(kinds: Table[Kind], overlaps: Ragged) -> Flags:
    """Whether a kind's nodes overlap those of every kind in its shard. GPU jobs do not hold back others."""
    is_used = np.isin(np.arange(len(overlaps.first) - 1), kinds["nodeset"])
    reached = np.append(0, np.cumsum(is_used[overlaps.items]))
    reach = np.diff(reached[overlaps.first])[kinds["nodeset"]]
    shard, one_per_nodeset = kinds["shard"], np.unique(kinds["nodeset"], return_index=True)[1]
    all_have_gpus = np.bincount(shard, ~kinds["has_gpus"])[shard] == 0
    return (reach == np.bincount(shard[one_per_nodeset])[shard]) & (all_have_gpus | ~kinds["has_gpus"])
