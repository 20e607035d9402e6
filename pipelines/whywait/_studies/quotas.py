"""Changing quotas. The changed rows go into the policy, so that its file reproduces them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate, pairwise

from whywait._model.trace import COHORT
from whywait._policies import Policy
from whywait._policies.settings import changed
from whywait_replay.compiled.records import NEVER
from whywait_replay.policy.parts import Quota
from whywait_replay.problem.accounts import LICENCE
from whywait_replay.workload import Workload

AMOUNTS = ("gpus", "ceiling", "lendable", "cpus", "memory_gb", "gpu_hours", "amount")
GUARANTEES = ("guaranteed_cpus", "guaranteed_memory_gb")


def _of_tenant(rows: Iterable[Quota], tenant: str) -> list[Quota]:
    return [row for row in rows if (row.tenant, row.user, row.qos) == (tenant, None, None)]


def rows_of(workload: Workload, policy: Policy, tenant: str) -> list[Quota]:
    return _of_tenant(policy.sharing.quotas, tenant) or _of_tenant(workload.quotas, tenant)


def latest_rows(workload: Workload, policy: Policy, tenant: str) -> list[Quota]:
    """The tenant's limits on GPUs as they last stood: one for each flavor, or else the one for any type."""
    rows = [row for row in rows_of(workload, policy, tenant) if row.gpus is not None]
    rows = [row for row in rows if row.flavor] or [row for row in rows if row.gpu_type is None]
    dated = sorted(rows, key=lambda row: -NEVER if row.from_s is None else row.from_s)
    return list({row.flavor: row for row in dated}.values())


def leaf_quotas(workload: Workload, policy: Policy) -> dict[str, float]:
    """The latest quota of each tenant that has jobs or is nobody's parent, as they are listed."""
    rows = [*policy.sharing.quotas, *workload.quotas]
    parents = {row.parent for row in rows}
    leaves = [row.tenant for row in rows if row.tenant is not None and row.tenant not in parents]
    tenants = dict.fromkeys([*leaves, *(owner.tenant for owner in workload.owners)])
    latest = {tenant: latest_rows(workload, policy, tenant) for tenant in tenants}
    return {tenant: sum(row.gpus or 0 for row in rows) for tenant, rows in latest.items() if rows}


def _with_rows(policy: Policy, tenant: str, rows: list[Quota]) -> Policy:
    replaced = _of_tenant(policy.sharing.quotas, tenant)
    kept = [row for row in policy.sharing.quotas if row not in replaced]
    return changed(policy, sharing={"quotas": (*kept, *rows)})


def _moved(row: Quota, moves: dict[str | None, float]) -> Quota:
    if row.gpus is None or row.flavor not in moves or (row.gpu_type and not row.flavor):
        return row
    ceiling = None if row.ceiling is None else max(0.0, row.ceiling + moves[row.flavor])
    return row.model_copy(update={"gpus": max(0.0, row.gpus + moves[row.flavor]), "ceiling": ceiling})


def _with_moves(workload: Workload, policy: Policy, tenant: str, moves: dict[str | None, float]) -> Policy:
    """A cohort's quota is the sum of its members'."""
    rows = rows_of(workload, policy, tenant)
    policy = _with_rows(policy, tenant, [_moved(row, moves) for row in rows])
    parent = rows[-1].parent if rows else None
    return _with_moves(workload, policy, parent, moves) if parent and parent.startswith(COHORT) else policy


def with_quota(
    workload: Workload, policy: Policy, tenant: str, gpus: float, flavor: str | None = None
) -> Policy:
    """A dated quota moves by the same amount at every date, and flavors in proportion. Other limits stand."""
    rows, latest = rows_of(workload, policy, tenant), latest_rows(workload, policy, tenant)
    latest = [row for row in latest if flavor in (None, row.flavor)]
    if not latest:
        untyped = [row for row in rows if row.gpu_type is None] or [Quota(tenant=tenant)]
        typed = [row for row in rows if row.gpu_type is not None]
        return _with_rows(policy, tenant, typed + [row.model_copy(update={"gpus": gpus}) for row in untyped])
    sizes = [row.gpus or 0 for row in latest]
    change, weights = gpus - sum(sizes), sizes if any(sizes) else [1.0] * len(sizes)
    ends = [round(change * part / sum(weights)) for part in accumulate(weights[:-1])]
    steps = (after - before for before, after in pairwise([0, *ends, change]))
    return _with_moves(
        workload, policy, tenant, dict(zip((row.flavor for row in latest), steps, strict=True))
    )


def map_quotas(
    workload: Workload, policy: Policy, change: Callable[[Quota], Quota]
) -> tuple[Workload, Policy]:
    return (
        replace(workload, quotas=[change(row) for row in workload.quotas]),
        changed(policy, sharing={"quotas": tuple(map(change, policy.sharing.quotas))}),
    )


def scaled_quota(row: Quota, factor: float) -> Quota:
    """Tenants' quotas grow with the cluster. Limits on one user do not."""
    if row.user is not None or (row.resource or "").startswith(LICENCE):
        return row
    amounts = {
        name: getattr(row, name) * factor for name in AMOUNTS + GUARANTEES if getattr(row, name) is not None
    }
    return row.model_copy(update=amounts)
