"""Changes that move quota to the tenants who wait most."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from whywait._policies import Policy
from whywait._policies.changes import Change, Lines
from whywait._studies.figures import gpus_asked, job_tenants
from whywait._studies.hardware import gpus_in_service
from whywait._studies.quotas import latest_rows, leaf_quotas, with_quota
from whywait._studies.replays import Waits
from whywait_analytics.words import number
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Workload

RAISES = (1.5, 3.0)  # of a waiting tenant's quota
WAITING_TENANTS = 2


def quota_moves(
    workload: Workload,
    policy: Policy,
    waits: Waits,
    lines: Callable[[dict[str, list[Quota]]], Lines],
) -> Iterator[Change]:
    """The GPUs come from those in nobody's quota, then from whoever has most to spare."""
    quota = leaf_quotas(workload, policy)
    if policy.sharing.mode == "none" or not quota:
        return
    tenants, of_job = job_tenants(workload)
    used, waited = (
        dict(zip(tenants, np.bincount(of_job, by_job, len(tenants)), strict=True))
        for by_job in (gpus_asked(workload), waits.wait * waits.finished)
    )
    spare = {tenant: gpus - used.get(tenant, 0) for tenant, gpus in quota.items()}
    takers = sorted((tenant for tenant in tenants if tenant in quota), key=lambda tenant: -waited[tenant])
    unassigned = max(0.0, gpus_in_service(workload, at_the_end=True) - sum(quota.values()))
    if len(takers) < len(tenants):  # A tenant without a quota may be counting on them.
        unassigned = 0.0
    for taker in takers[:WAITING_TENANTS]:
        giver = max((tenant for tenant in quota if tenant != taker), key=spare.__getitem__, default=None)
        offered = max(0, math.floor(spare[giver] / 2)) if giver else 0
        for gain in sorted(
            {math.floor(min(quota[taker] * (f - 1), unassigned + offered)) for f in RAISES} - {0}
        ):
            moved = {taker: quota[taker] + gain}
            if giver and gain > unassigned:
                moved[giver] = quota[giver] - (gain - unassigned)
            move = _quota_move(workload, quota, moved)
            rows = {tenant: latest_rows(workload, move.apply(policy), tenant) for tenant in moved}
            yield replace(move, lines=lines(rows))


def _quota_move(workload: Workload, before: dict[str, float], moved: dict[str, float]) -> Change:
    def apply(policy: Policy) -> Policy:
        for tenant, gpus in moved.items():
            policy = with_quota(workload, policy, tenant, gpus)
        return policy

    title = " and ".join(
        f"{'raise' if gpus > before[tenant] else 'cut'} the quota of {tenant} "
        f"from {number(before[tenant])} to {number(gpus)} GPUs"
        for tenant, gpus in moved.items()
    )
    return Change("quota", "quota", "fair_share", title, apply)
