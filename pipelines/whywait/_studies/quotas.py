"""Changing quotas. The changed rows go into the policy, so that its file reproduces them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from whywait._model.trace import COHORT
from whywait._policies import Policy
from whywait._policies.settings import changed
from whywait_replay.compiled.records import NEVER
from whywait_replay.policy.parts import Quota
from whywait_replay.problem.accounts import LICENCE
from whywait_replay.workload import Workload

AMOUNTS = ("gpus", "ceiling", "lendable", "cpus", "memory_gb", "gpu_hours", "amount")


def _of_tenant(rows: Iterable[Quota], tenant: str) -> list[Quota]:
    return [row for row in rows if (row.tenant, row.user, row.qos) == (tenant, None, None)]


def rows_of(workload: Workload, policy: Policy, tenant: str) -> list[Quota]:
    return _of_tenant(policy.sharing.quotas, tenant) or _of_tenant(workload.quotas, tenant)


def latest_quota(workload: Workload, policy: Policy, tenant: str) -> Quota | None:
    """The tenant's limit on GPUs of any type, as it last stood."""
    rows = [row for row in rows_of(workload, policy, tenant) if row.gpu_type is None and row.gpus is not None]
    return max(rows, key=lambda row: -NEVER if row.from_s is None else row.from_s, default=None)


def leaf_quotas(workload: Workload, policy: Policy) -> dict[str, float]:
    """The latest quota of each tenant that has jobs or is nobody's parent, as they are listed."""
    rows = [*policy.sharing.quotas, *workload.quotas]
    parents = {row.parent for row in rows}
    leaves = [row.tenant for row in rows if row.tenant is not None and row.tenant not in parents]
    tenants = dict.fromkeys([*leaves, *(owner.tenant for owner in workload.owners)])
    latest = {tenant: latest_quota(workload, policy, tenant) for tenant in tenants}
    return {tenant: row.gpus for tenant, row in latest.items() if row and row.gpus is not None}


def _with_rows(policy: Policy, tenant: str, rows: list[Quota]) -> Policy:
    replaced = _of_tenant(policy.sharing.quotas, tenant)
    kept = [row for row in policy.sharing.quotas if row not in replaced]
    return changed(policy, sharing={"quotas": (*kept, *rows)})


def _moved(row: Quota, gpus: float) -> Quota:
    if row.gpus is None or row.gpu_type is not None:
        return row
    ceiling = None if row.ceiling is None else max(0.0, row.ceiling + gpus)
    return row.model_copy(update={"gpus": max(0.0, row.gpus + gpus), "ceiling": ceiling})


def with_quota(workload: Workload, policy: Policy, tenant: str, gpus: float) -> Policy:
    """A dated quota moves by the same amount at every date. Limits by GPU type stand."""
    rows, latest = rows_of(workload, policy, tenant), latest_quota(workload, policy, tenant)
    if latest is None or latest.gpus is None:
        untyped = [row for row in rows if row.gpu_type is None] or [Quota(tenant=tenant)]
        typed = [row for row in rows if row.gpu_type is not None]
        return _with_rows(policy, tenant, typed + [row.model_copy(update={"gpus": gpus}) for row in untyped])
    policy = _with_rows(policy, tenant, [_moved(row, gpus - latest.gpus) for row in rows])
    cohort = (
        latest.parent and latest.parent.startswith(COHORT) and latest_quota(workload, policy, latest.parent)
    )
    if cohort and cohort.tenant and cohort.gpus is not None:  # a cohort's quota is the sum of its members'
        return with_quota(workload, policy, cohort.tenant, cohort.gpus + gpus - latest.gpus)
    return policy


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
    amounts = {name: getattr(row, name) * factor for name in AMOUNTS if getattr(row, name) is not None}
    return row.model_copy(update=amounts)
