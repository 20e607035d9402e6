"""Sorting jobs into kinds, and kinds into shards: parts of the cluster that cannot affect one another."""

from typing import Any, NamedTuple

import numpy as np

from whywait_replay.cluster.state import Kind, Limit
from whywait_replay.compiled.records import GPU, NEVER, NONE, PLENTY, Flags, Ints, Table, table
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.accounts import AccountPlan, Accounts
from whywait_replay.problem.nodesets import Ragged, codes, components, pairs
from whywait_replay.problem.quotas import Quotas
from whywait_replay.problem.shapes import Shapes
from whywait_replay.workload import Demand, Owner, Workload


class Kinds(NamedTuple):
    table: Table[Kind]
    of_job: Ints
    accounts: list[AccountPlan]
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
    read = {holder.resource for holder in quotas.metered}
    ordered = policy.order.remembers_usage or not read.isdisjoint(["cpus", "memory_gb"])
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


def _with_lengths(workload: Workload, demands: list[Demand], are_timed: bool) -> tuple[list[Demand], Ints]:
    """Demands, told apart by time limit where it can matter, and each job's. None counts as a second."""
    jobs = workload.jobs
    if not (workload.reservations or are_timed):
        return demands, jobs.demand
    last = NEVER if are_timed else max(each.end for each in workload.reservations)
    lengths = np.where(jobs.eligible < last, np.maximum(1, jobs.time_limit), NONE)
    examples, number = distinct(np.unique(lengths, return_inverse=True)[1] * len(demands) + jobs.demand)
    return [demands[jobs.demand[j]]._replace(length=int(lengths[j])) for j in examples], number


def _owner_class(policy: Policy, owner: Owner, by_tenant: bool) -> object:
    """Owners of one account are alike unless the policy's order or lines tell them apart."""
    if policy.order.consumer == "user":
        return owner
    by_qos = policy.order.remembers_usage or policy.preempts
    return owner.tenant if by_tenant else "", owner.qos if by_qos else None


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
    workload: Workload, policy: Policy, shapes: Shapes, quotas: Quotas, accounts: Accounts, admits: bool
) -> Kinds:
    jobs, owners = workload.jobs, workload.owners
    demands, demand_of = _with_lengths(
        workload, simplified_demands(workload, policy, quotas), accounts.are_timed
    )
    requests = [accounts.request(demand) for demand in demands]
    payers, payer = distinct(codes(requests)[demand_of] * len(owners) + jobs.owner)
    plans = [accounts.plan(owners[jobs.owner[j]], requests[demand_of[j]]) for j in payers]
    account = codes(plans)
    by_tenant = (
        policy.order.consumer == "tenant"
        or policy.blocking.mode == "per_tenant"
        or policy.preemption.within_tenant
        or policy.allocates
        or policy.admits_in_cycles
        or any(plans)
    )
    alike = [_owner_class(policy, owners[owner], by_tenant) for owner in jobs.owner[payers]]
    keys = (
        codes(demands)[demand_of] * len(payers)
        + codes(list(zip(account.tolist(), alike, strict=True)))[payer]
    )
    if policy.order.by == "multifactor" and policy.order.multifactor.priority:
        keys = distinct(keys)[1] * len(keys) + np.unique(jobs.priority, return_inverse=True)[1]
    examples, number = distinct(keys)
    rows: list[dict[str, Any]] = []
    first, stages = [], {}
    typed = [plan and any(quotas.holders[charge[0]].gpu_type for charge in plan.charges) for plan in plans]
    columns = (column[examples].tolist() for column in (demand_of, jobs.demand, jobs.owner, payer))
    for demand, asked, owner, paid_by in zip(*columns, strict=True):
        has_gpus = any(group.gpus for group in demands[demand].groups)
        choice = bool(typed[paid_by]), quotas.flavors.offered(owners[owner].tenant, has_gpus)
        if (demand, choice) not in stages:
            stages[demand, choice] = shapes.stages(demands[demand], *choice)
        first.append(len(rows))
        shared = {"account": account[paid_by], "owner": owner, "demand": asked, "has_gpus": has_gpus}
        rows += _stage_rows(shapes, stages[demand, choice], len(rows), admits, **shared)
    kinds = table(
        Kind, len(rows), **{name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    )
    return Kinds(
        kinds,
        np.array(first, np.int64)[number],
        [plan for plan in dict.fromkeys(plans) if plan],
        codes([owner.tenant for owner in workload.owners]),
    )


def assign_shards(
    kinds: Kinds, limits: Table[Limit], overlaps: Ragged, policy: Policy, all_in_one: bool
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
            links += [(nodeset, nodesets + charge[0]) for charge in kinds.accounts[account].charges]
        if account != NONE or policy.blocking.mode == "per_tenant":
            links.append((nodeset, nodesets + len(limits) + int(kinds.tenants[owner])))
    if all_in_one or policy.computes_shares or policy.allocates or policy.order.by == "dominant_share":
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
