"""Which limits a job is charged to, in the order in which they are checked, and which of them bind it.

A job counts against every limit that covers it. But where the trace lists its QOS, that follows Slurm: the
pool's QOS comes before the job's unless the job's overrides it, and the first that caps something waives
every later cap on the same thing, including those of tenants.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.state import Account, Charge, Limit
from whywait_replay.compiled.records import NONE, Table, table
from whywait_replay.problem.quotas import Holder, Quotas
from whywait_replay.workload import Charges, Demand, Owner, Qos, Workload

LICENCE = "licence:"
CAPS = ("gpus", "cpus", "memory_gb", "jobs")


class Request(NamedTuple):
    """What decides a job's account besides its owner, less whatever no limit reads."""

    pools: frozenset[str]
    charges: Charges
    nodes: int
    length: int


class AccountPlan(NamedTuple):
    charges: tuple[tuple[int, float, float, float, float, int], ...]  # the fields of `Charge`
    length: int
    usage_factor: float


class Accounts:
    def __init__(self, workload: Workload, quotas: Quotas) -> None:
        self._qos, self._quotas = workload.qos, quotas
        self._resources = {holder.resource for holder in quotas.metered}
        self.are_timed = any(holder.minutes for holder in quotas.metered)
        self._pools = frozenset(holder.pool for holder in quotas.holders if holder.pool)
        self._plans: dict[tuple[Owner, Request], AccountPlan | None] = {}
        self._others: dict[tuple[str | None, ...], list[int]] = {}
        self._caps: list[list[tuple[str | None, ...]]] = []
        for at, holder in enumerate(quotas.holders):
            rows = quotas.rows.get(holder, [])
            stated = [name for name in CAPS if any(getattr(row, name) is not None for row in rows)]
            self._caps.append(
                [(holder.resource, holder.minutes)] if holder.resource else [(n, None) for n in stated]
            )
            if rows and not holder.in_tree and holder != Holder(gpu_type=holder.gpu_type):
                limits = self._others.setdefault((*holder[:3], holder.pool), [])
                if self._caps[at] or any(row.ceiling is not None or row.gpu_hours for row in rows):
                    limits.append(at)

    def request(self, demand: Demand) -> Request:
        charges = demand.charges._replace(billing=demand.charges.billing * ("billing" in self._resources))
        nodes = max(1, demand.nodes) * ("nodes" in self._resources)
        return Request(demand.pools & self._pools, charges, nodes, demand.length if self.are_timed else NONE)

    def _limits(self, owner: Owner, qoses: list[str], pools: frozenset[str]) -> list[int]:
        found = self._quotas.tree_limits(owner.tenant)
        for tenant in (*self._quotas.lineage(owner.tenant), None):
            for qos in (None, *qoses):
                for user in dict.fromkeys([None, owner.user]):
                    if self._qos and (user or qos) and tenant not in (owner.tenant, None):
                        continue  # Slurm applies those to the account's own jobs only.
                    own = [pool for pool in sorted(pools) if (tenant, user, qos, pool) in self._others]
                    # A user's row for a pool takes the place of their row for any pool.
                    for pool in own[:1] if own and user else [None, *own]:
                        found += self._others.get((tenant, user, qos, pool), [])
        return found

    def plan(self, owner: Owner, request: Request) -> AccountPlan | None:
        if (owner, request) not in self._plans:
            self._plans[owner, request] = self._plan(owner, request)
        return self._plans[owner, request]

    def _plan(self, owner: Owner, request: Request) -> AccountPlan | None:
        holders, own = self._quotas.holders, self._qos.get(owner.qos or "", Qos())
        names = [request.charges.pool_qos, owner.qos][:: -1 if own.over_pool_qos else 1]
        qoses = [name for name in dict.fromkeys(names) if name is not None]
        limits = self._limits(owner, qoses, request.pools)
        if self._qos:
            limits.sort(key=lambda at: _checked_at(holders[at], qoses))
        factors = (self._qos[name].limit_factor for name in qoses if name in self._qos)
        factor = next((factor for factor in factors if factor is not None), 1.0)
        stated = {"billing": request.charges.billing, "jobs": 1, "nodes": request.nodes}
        stated |= {LICENCE + name: count for name, count in request.charges.licences}
        capped_by: dict[tuple[object, ...], str] = {}
        charges = []
        for at in limits:
            holder = holders[at]
            if (holder.resource or "").startswith(LICENCE) and holder.resource not in stated:
                continue
            if holder.qos in self._qos:
                for cap in self._caps[at]:
                    capped_by.setdefault((_scope(holder), holder.gpu_type, *cap), holder.qos)
            caps = (
                [(holder.resource, holder.minutes)] * 4
                if holder.resource
                else [(name, None) for name in CAPS]
            )
            is_free = request.charges.exempt or (request.charges.escapes_types and holder.gpu_type)
            each = [inf if is_free else _factor(holder, cap, capped_by, factor) for cap in caps]
            charges.append((at, each[0], each[1], each[2], each[3], stated.get(holder.resource or "", 0)))
        if not charges:
            return None
        is_timed = any(holders[charge[0]].minutes for charge in charges)
        return AccountPlan(tuple(charges), *((request.length, own.usage_factor) if is_timed else (0, 1.0)))

    def tables(self, plans: list[AccountPlan], limits: Table[Limit]) -> tuple[Table[Account], Table[Charge]]:
        columns = np.array([charge for plan in plans for charge in plan.charges]).reshape(-1, 6).T
        charges = table(Charge, columns.shape[1], **dict(zip(Charge.__annotations__, columns, strict=True)))
        ends = np.cumsum([0, *(len(plan.charges) for plan in plans)])
        first, holders = limits[charges["limit"][ends[:-1]]], self._quotas.holders
        is_plain = (first["parent"] == NONE) & (first["gpu_type"] == NONE) & (first["meter"] == NONE)
        accounts = table(
            Account,
            len(plans),
            first=ends[:-1],
            last=ends[1:],
            sole=np.where((np.diff(ends) == 1) & is_plain, charges["limit"][ends[:-1]], NONE),
            length=[plan.length for plan in plans],
            usage_factor=[plan.usage_factor for plan in plans],
            counts_nodes=[any(holders[c[0]][5:] == ("nodes", None) for c in plan.charges) for plan in plans],
        )
        return accounts, charges


def _scope(holder: Holder) -> str:
    """Whom a QOS's cap is for: each user, each tenant, or all its jobs together."""
    return "user" if holder.user else "tenant" if holder.tenant else "all"


def _checked_at(holder: Holder, qoses: list[str]) -> tuple[int, int]:
    if holder.qos is None:
        return len(qoses), holder.user is None
    return qoses.index(holder.qos), ("all", "tenant", "user").index(_scope(holder))


def _factor(
    holder: Holder,
    cap: tuple[str | None, str | None],
    capped_by: dict[tuple[object, ...], str],
    factor: float,
) -> float:
    if holder.qos is not None:
        return (
            1.0 if capped_by.get((_scope(holder), holder.gpu_type, *cap), holder.qos) == holder.qos else inf
        )
    if holder.tenant is None:
        return 1.0
    is_users_jobs = holder.user is not None and holder.resource is None and cap[0] == "jobs"
    if any(
        (scope, holder.gpu_type, *cap) in capped_by
        for scope in (("user", "tenant") if is_users_jobs else ("all",))
    ):
        return inf
    return 1.0 if cap[0] == "jobs" or holder.minutes else factor
