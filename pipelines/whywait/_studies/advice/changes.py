"""The changes that an operator can make, where the scheduler is not known to be Slurm or Kueue."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from whywait._policies import Policy
from whywait._studies.quotas import latest_quota, with_quota
from whywait._studies.replaying import Waits, changed, job_gpus, job_tenants, mean
from whywait_analytics.words import duration, number
from whywait_replay.compiled.records import NONE
from whywait_replay.workload import Workload

RAISES = (1.5, 3.0)  # of a waiting tenant's quota
WAITING_TENANTS = 2


@dataclass(frozen=True)
class Change:
    name: str
    family: str  # the changes of one family are alternatives
    cause: str
    title: str
    apply: Callable[[Policy], Policy]
    needs: Callable[[Policy], bool] = lambda _: True  # of the policy with all of its changes
    lines: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # for the site, by where they go


def setting(**parts: dict[str, object]) -> Callable[[Policy], Policy]:
    return lambda policy: changed(policy, **parts)


def evicting(reason: str, **parts: dict[str, object]) -> Callable[[Policy], Policy]:
    def apply(policy: Policy) -> Policy:
        when = tuple(dict.fromkeys([*policy.preemption.when, reason]))
        return changed(changed(policy, **parts), preemption={"when": when})

    return apply


def lends(policy: Policy) -> bool:
    return policy.sharing.mode in ("borrow", "shares")


def has_priorities(workload: Workload) -> bool:
    return len(np.unique(workload.jobs.priority)) > 1


def merging(workload: Workload) -> Iterator[Change]:
    if len(set(workload.nodes.pools)) > 1:
        title = "let jobs run on any pool's nodes"
        yield Change("merge_pools", "pools", "fair_share", title, setting(sharing={"pools": "merge"}))


def general_changes(workload: Workload, policy: Policy, waits: Waits) -> Iterator[Change]:
    yield from _of_the_queue(workload, policy)
    if policy.placement.rule not in ("consolidate", "best_fit"):
        title = "pack jobs onto the fullest nodes that fit them"
        yield Change(
            "packing", "placement", "fragmentation", title, setting(placement={"rule": "consolidate"})
        )
    yield from merging(workload)
    if workload.quotas or policy.sharing.quotas:
        if policy.sharing.mode == "hard":
            title = "lend idle quota to tenants that have work"
            yield Change("lending", "sharing", "fair_share", title, setting(sharing={"mode": "borrow"}))
        title = "preempt borrowers when the owner needs its quota"
        yield Change("reclaim", "reclaim", "capacity", title, evicting("reclaim"), lends)
    yield from quota_moves(workload, policy, waits, lambda _: {})
    if has_priorities(workload):
        title = "let jobs of higher priority go first and preempt"
        yield Change(
            "preemption", "priority", "capacity", title, evicting("priority", order={"tiers": "first"})
        )


def _of_the_queue(workload: Workload, policy: Policy) -> Iterator[Change]:
    backfill = setting(blocking={"mode": "easy", "estimate": "history"})
    if policy.blocking.mode in ("strict", "per_tenant"):
        yield Change("backfill", "blocking", "ordering", "backfill around the first job in line", backfill)
        careful = setting(blocking={"mode": "conservative", "estimate": "history", "depth": 50})
        yield Change("backfill", "blocking", "ordering", "backfill around the first 50 jobs in line", careful)
    title = "start any job that fits, passing over those that do not"
    yield Change("passing", "blocking", "ordering", title, setting(blocking={"mode": "skip"}))
    ran = workload.jobs.duration[workload.jobs.duration != NONE]
    age_s = 60 * max(1, round(mean(ran.astype(float)) / 60))
    title = f"reserve nodes for a job that has waited {duration(age_s)}"
    reserve = setting(blocking={"reserve_after_s": age_s})
    yield Change(
        "reservations", "reserve", "fragmentation", title, reserve, lambda p: p.blocking.mode == "skip"
    )
    orders = {
        "small_first": ("size", "serve smaller jobs first"),
        "light_users_first": ("decayed_usage", "serve first the users who have used least lately"),
    }
    for name, (by, title) in orders.items():
        if policy.order.by != by:
            yield Change(name, "order", "ordering", title, setting(order={"by": by, "per": "user"}))


def quota_moves(
    workload: Workload,
    policy: Policy,
    waits: Waits,
    lines: Callable[[dict[str, float]], Mapping[str, tuple[str, ...]]],
) -> Iterator[Change]:
    """More for those who wait most: from GPUs in nobody's quota, then from whoever has most to spare."""
    tenants, of_job = job_tenants(workload)
    rows = {tenant: latest_quota(workload, policy, tenant) for tenant in tenants}
    quota = {tenant: row.gpus for tenant, row in rows.items() if row and row.gpus is not None}
    if policy.sharing.mode == "none" or not quota:
        return
    work = np.bincount(of_job, gpu_seconds_asked(workload), len(tenants)) / arrival_span(workload)
    waited = dict(zip(tenants, np.bincount(of_job, waits.wait * waits.finished, len(tenants)), strict=True))
    spare = {
        tenant: quota[tenant] - used for tenant, used in zip(tenants, work, strict=True) if tenant in quota
    }
    cluster = sum(
        dict(zip(workload.nodes.machine.tolist(), workload.nodes.gpus.tolist(), strict=True)).values()
    )
    unassigned = max(0.0, cluster - sum(quota.values())) if len(quota) == len(tenants) else 0.0
    for taker in sorted(quota, key=lambda tenant: -waited[tenant])[:WAITING_TENANTS]:
        giver = max((tenant for tenant in quota if tenant != taker), key=spare.__getitem__, default=None)
        offered = max(0, math.floor(spare[giver] / 2)) if giver else 0
        for gain in sorted(
            {math.floor(min(quota[taker] * (f - 1), unassigned + offered)) for f in RAISES} - {0}
        ):
            moved = {taker: quota[taker] + gain}
            if giver and gain > unassigned:
                moved[giver] = quota[giver] - (gain - unassigned)
            yield _quota_move(workload, quota, moved, lines(moved))


def _quota_move(
    workload: Workload,
    before: dict[str, float],
    moved: dict[str, float],
    lines: Mapping[str, tuple[str, ...]],
) -> Change:
    def apply(policy: Policy) -> Policy:
        for tenant, gpus in moved.items():
            policy = with_quota(workload, policy, tenant, gpus)
        return policy

    title = " and ".join(
        f"{'raise' if gpus > before[tenant] else 'cut'} the quota of {tenant} "
        f"from {number(before[tenant])} to {number(gpus)} GPUs"
        for tenant, gpus in moved.items()
    )
    return Change("quota", "quota", "fair_share", title, apply, lines=lines)


def arrival_span(workload: Workload) -> int:
    return max(1, int(np.ptp(workload.jobs.eligible)))


def gpu_seconds_asked(workload: Workload) -> np.ndarray:
    """By each job, up to the last arrival, had none of them waited."""
    jobs = workload.jobs
    return job_gpus(workload) * np.clip(jobs.duration, 0, jobs.eligible.max() - jobs.eligible)
