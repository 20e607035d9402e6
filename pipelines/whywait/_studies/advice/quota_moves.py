"""Changes that move quota to the tenants who wait most, flavor by flavor."""

import math
from collections.abc import Iterator

import numpy as np

from whywait._policies import Policy
from whywait._policies.changes import Change
from whywait._studies.figures import gpus_asked, job_tenants
from whywait._studies.hardware import gpus_in_service
from whywait._studies.quotas import latest_rows, leaf_quotas, with_quota
from whywait._studies.replays import Waits
from whywait_analytics.words import number
from whywait_replay.workload import Workload

RAISES = (1.5, 3.0)  # of a waiting tenant's quota
WAITING_TENANTS, MOST_FLAVORS = 2, 2


def quota_moves(workload: Workload, policy: Policy, waits: Waits) -> Iterator[Change]:
    """The GPUs come from those in nobody's quota, then from whoever has most to spare."""
    whole = leaf_quotas(workload, policy)
    if policy.sharing.mode == "none" or not whole:
        return
    tenants, of_job = job_tenants(workload)
    used, waited = (
        dict(zip(tenants, np.bincount(of_job, by_job, len(tenants)), strict=True))
        for by_job in (gpus_asked(workload), waits.wait * waits.finished)
    )
    idle = {tenant: 1 - used.get(tenant, 0) / gpus if gpus else 0 for tenant, gpus in whole.items()}
    by_flavor: dict[str | None, dict[str, float]] = {}
    for tenant in whole:
        for row in latest_rows(workload, policy, tenant):
            by_flavor.setdefault(row.flavor, {})[tenant] = row.gpus or 0
    takers = sorted((tenant for tenant in tenants if tenant in whole), key=lambda tenant: -waited[tenant])
    unassigned = max(0.0, gpus_in_service(workload, at_the_end=True) - sum(whole.values()))
    if len(takers) < len(tenants) or len(by_flavor) > 1:  # A tenant without a quota may be counting on them.
        unassigned = 0.0
    for taker in takers[:WAITING_TENANTS]:
        own = sorted(
            (each for each in by_flavor.items() if taker in each[1]), key=lambda each: -each[1][taker]
        )
        for flavor, quota in own[:MOST_FLAVORS]:
            spare = {tenant: gpus * idle[tenant] for tenant, gpus in quota.items() if tenant != taker}
            giver = max(spare, key=spare.__getitem__, default=None)
            offered = max(0, math.floor(spare[giver] / 2)) if giver else 0
            gains = {math.floor(min(quota[taker] * (factor - 1), unassigned + offered)) for factor in RAISES}
            for gain in sorted(gains - {0}):
                moved = {taker: quota[taker] + gain}
                if giver and gain > unassigned:
                    moved[giver] = quota[giver] - (gain - unassigned)
                yield _quota_move(workload, flavor, quota, moved)


def _quota_move(
    workload: Workload, flavor: str | None, before: dict[str, float], moved: dict[str, float]
) -> Change:
    def apply(policy: Policy) -> Policy:
        for tenant, gpus in moved.items():
            policy = with_quota(workload, policy, tenant, gpus, flavor)
        return policy

    title = " and ".join(
        f"{'raise' if gpus > before[tenant] else 'cut'} the quota of {tenant} "
        f"from {number(before[tenant])} to {number(gpus)} GPUs"
        for tenant, gpus in moved.items()
    )
    return Change("quota", "quota", "fair_share", title + f", in the flavor {flavor}" * bool(flavor), apply)
