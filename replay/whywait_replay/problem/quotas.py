"""Turning quota rows into a tree of limits with dated terms, as a policy enforces them."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.meters import RESOURCES, SPANS, STATED
from whywait_replay.cluster.state import EVERY, Limit, Meter
from whywait_replay.compiled.records import GPU, MIB_PER_GB, NEVER, NONE, PLENTY, Ints, Table, table
from whywait_replay.policy.parts import Policy, Quota, Sharing
from whywait_replay.problem.flavors import Flavors
from whywait_replay.workload import Workload


class Holder(NamedTuple):
    """Whose limit it is. With no tenant, user or QOS, it is the pool from which all borrow."""

    tenant: str | None = None
    user: str | None = None
    qos: str | None = None
    gpu_type: str | None = None
    pool: str | None = None
    resource: str | None = None  # with one, the limit is a meter
    minutes: str | None = None

    @property
    def in_tree(self) -> bool:
        return self.tenant is not None and self == Holder(self.tenant, gpu_type=self.gpu_type)

    @property
    def unit(self) -> int:
        """How many of the kernel's units make one of its meter's."""
        unit = {"gpus": GPU, "cpus": GPU, "memory_gb": MIB_PER_GB}.get(self.resource or "", 1)
        return unit * 60 if self.minutes else unit


class Terms(NamedTuple):
    guarantee: int = PLENTY
    ceiling: int = PLENTY
    kept: int = 0
    max_cpus: int = PLENTY
    max_memory: int = PLENTY
    max_jobs: int = PLENTY
    guaranteed_cpus: int = PLENTY
    guaranteed_memory: int = PLENTY
    size: int = NEVER


def holder_of(row: Quota) -> Holder:
    return Holder(row.tenant, row.user, row.qos, row.gpu_type, row.pool, row.resource, row.minutes)


def _amount(value: float | None, unit: int) -> int:
    return PLENTY if value is None else min(PLENTY, round(value * unit))


def _terms(row: Quota, sharing: Sharing) -> Terms:
    guarantee, holder = _amount(row.gpus, GPU), holder_of(row)
    if row.resource is not None:
        is_stock = holder[:3] == (None, None, None)  # what the cluster has, and nobody's quota
        applies = row.amount is not None and (sharing.mode != "none" or is_stock)
        return Terms(size=min(NEVER, round((row.amount or 0) * holder.unit)) if applies else NEVER)
    if sharing.mode == "none":
        return Terms(guarantee)
    others = [_amount(row.cpus, GPU), _amount(row.memory_gb, MIB_PER_GB), _amount(row.jobs, 1)]
    others += _amount(row.guaranteed_cpus, GPU), _amount(row.guaranteed_memory_gb, MIB_PER_GB)
    if sharing.mode == "hard":
        return Terms(guarantee, min(guarantee, _amount(row.ceiling, GPU)), 0, *others)
    burst = sharing.burst if holder.in_tree else 1.0
    ceiling = row.gpus * burst if row.ceiling is None and row.gpus is not None and burst else row.ceiling
    kept = 0 if row.gpus is None else max(0, guarantee - _amount(row.lendable, GPU))
    return Terms(guarantee, _amount(ceiling, GPU), kept, *others)


def _rows(workload: Workload, policy: Policy) -> list[Quota]:
    """The trace's rows, the policy's in their place, and the rows that its settings imply."""
    sharing = policy.sharing
    replaced = {holder_of(row)[:3] for row in sharing.quotas}  # whatever the GPU type
    rows = [row for row in workload.quotas if holder_of(row)[:3] not in replaced] + list(sharing.quotas)
    members = dict.fromkeys((owner.tenant, owner.user) for owner in workload.owners if owner.user is not None)
    if sharing.user_gpus is not None:
        rows += [Quota(user=user, gpus=sharing.user_gpus) for user in dict.fromkeys(u for _, u in members)]
    if sharing.user_factor is not None:
        rows += [
            Quota(tenant=tenant, user=user, gpus=row.gpus * sharing.user_factor, from_s=row.from_s)
            for row in rows
            for tenant, user in members
            if holder_of(row) == Holder(tenant) and row.gpus is not None
        ]
    if policy.computes_shares or sharing.gpu_hours is not None or policy.order.by == "quota_use":
        stated = {row.tenant for row in rows if holder_of(row) == Holder(row.tenant)}
        tenants = dict.fromkeys(owner.tenant for owner in workload.owners)
        rows += [Quota(tenant=tenant) for tenant in tenants if tenant not in stated]
    return rows


class Quotas:
    """The limits and their terms over time."""

    def __init__(self, workload: Workload, policy: Policy, gpu_types: list[str]) -> None:
        self.gpu_types = gpu_types
        self.rows: dict[Holder, list[Quota]] = {}
        stated = _rows(workload, policy)
        self.flavors = Flavors(stated, workload.nodes, gpu_types)
        for row in map(self.flavors.typed, stated):
            if row.gpu_type is None or row.gpu_type in self.flavors.types:
                self.rows.setdefault(holder_of(row), []).append(row)
        self.parents = {
            row.tenant: row.parent
            for rows in self.rows.values()
            for row in rows
            if holder_of(row).in_tree and row.parent
        }
        self.terms = {holder: self._dated(rows, policy.sharing) for holder, rows in self.rows.items()}
        self._lends_from_pool = policy.sharing.mode in ("borrow", "shares") and (
            policy.sharing.admission or any(t.kept for dated in self.terms.values() for t in dated.values())
        )
        self._types = list(dict.fromkeys([None, *(holder.gpu_type for holder in self.rows)]))
        pools = [Holder(gpu_type=name) for name in self._types if name is None or name in gpu_types]
        pools *= self._lends_from_pool and policy.sharing.cluster_cohort
        self.holders = [*self.rows, *(pool for pool in pools if pool not in self.rows)]
        self.index = {holder: i for i, holder in enumerate(self.holders)}

    @staticmethod
    def _dated(rows: list[Quota], sharing: Sharing) -> dict[int, Terms]:
        by_time = {-NEVER if row.from_s is None else row.from_s: _terms(row, sharing) for row in rows}
        first, *later = sorted(by_time)
        return {-NEVER: by_time[first]} | {time: by_time[time] for time in later}

    def lineage(self, tenant: str | None) -> Iterator[str]:
        seen = set()
        while tenant is not None and tenant not in seen:
            yield tenant
            seen.add(tenant)
            tenant = self.parents.get(tenant)

    def _nearest(self, tenant: str | None, gpu_type: str | None) -> int:
        holders = [Holder(name, gpu_type=gpu_type) for name in self.lineage(tenant)] + [
            Holder(gpu_type=gpu_type)
        ]
        return next((self.index[holder] for holder in holders if holder in self.index), NONE)

    def parent_of(self, holder: Holder) -> int:
        return self._nearest(self.parents.get(holder.tenant), holder.gpu_type) if holder.in_tree else NONE

    def tree_limits(self, tenant: str) -> list[int]:
        """Where a tenant's jobs enter the tree: once for all GPUs, and once for each type."""
        found = [at for gpu_type in self._types if (at := self._nearest(tenant, gpu_type)) != NONE]
        # A job with typed quotas is charged to the untyped pool only through a quota of its own.
        if any(self.holders[at].in_tree for at in found):
            found = [at for at in found if self.holders[at] != Holder() or Holder() in self.rows]
        return found

    @property
    def metered(self) -> list[Holder]:
        return [holder for holder in self.holders if holder.resource is not None]

    def meters(self, period_s: int, first_mask: int) -> Table[Meter]:
        """Each that counts nodes at once gets a row of `masks`, from `first_mask` on."""
        holders = self.metered
        counts_nodes = np.array([(h.resource, h.minutes) == ("nodes", None) for h in holders], bool)
        half_lives = [self.rows[holder][-1].half_life_s for holder in holders]
        return table(
            Meter,
            len(holders),
            resource=[RESOURCES.index(h.resource) if h.resource in RESOURCES else STATED for h in holders],
            span=[SPANS.index(holder.minutes) for holder in holders],
            is_stock=["/" in (holder.resource or "") for holder in holders],
            decay=[0.5 ** (period_s / seconds) if seconds else 1.0 for seconds in half_lives],
            uses=np.cumsum(counts_nodes) - 1,
            held_nodes=np.where(counts_nodes, first_mask + np.cumsum(counts_nodes) - 1, EVERY),
        )

    def add_pool_terms(self, times: Ints, node_types: Ints, gpu_changes: Ints) -> None:
        """A pool holds all the GPUs in service, or all that is guaranteed if that is more."""
        for pool in self.holders[len(self.rows) :]:
            counted = np.full(len(times), True)
            if pool.gpu_type is not None:
                counted = node_types == self.gpu_types.index(pool.gpu_type)
            in_service = dict(zip(times.tolist(), np.cumsum(gpu_changes * counted).tolist(), strict=True))
            tops = [self.terms[holder] for holder in self.rows if self.parent_of(holder) == self.index[pool]]
            guarantees = [{t: terms.guarantee % PLENTY for t, terms in top.items()} for top in tops]
            self.terms[pool] = {
                time: Terms(ceiling=max(_at(in_service, time), sum(_at(steps, time) for steps in guarantees)))
                for time in sorted({-NEVER, *in_service, *(time for top in tops for time in top)})
            }

    def table(self) -> Table[Limit]:
        parents, types = [self.parent_of(holder) for holder in self.holders], self.flavors.types
        inner, is_meter = set(parents), np.array([h.resource is not None for h in self.holders], bool)
        return table(
            Limit,
            len(self.holders),
            parent=parents,
            meter=np.where(is_meter, np.cumsum(is_meter) - 1, NONE),
            gpu_type=[NONE if h.gpu_type is None else types.index(h.gpu_type) for h in self.holders],
            is_tenant=[holder.in_tree and i not in inner for i, holder in enumerate(self.holders)],
            is_pool=[holder not in self.rows for holder in self.holders],
        )


def _at(steps: dict[int, int], time: int) -> int:
    times = list(steps)
    reached = bisect_right(times, time)
    return steps[times[reached - 1]] if reached else 0
