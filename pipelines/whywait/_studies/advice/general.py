"""Changes to a cluster whose scheduler offers no changes of its own."""

from collections.abc import Iterator

from whywait._policies import Policy
from whywait._policies.changes import Change, evicting, has_priorities, merging, setting
from whywait._studies.figures import mean
from whywait_analytics.words import duration
from whywait_replay.compiled.records import NONE
from whywait_replay.workload import Workload


def general_changes(workload: Workload, policy: Policy) -> Iterator[Change]:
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
        yield Change("reclaim", "reclaim", "capacity", title, evicting("reclaim"), _lends)
    if has_priorities(workload):
        title = "let jobs of higher priority go first and preempt"
        yield Change(
            "preemption", "priority", "capacity", title, evicting("priority", order={"tiers": "first"})
        )


def _of_the_queue(workload: Workload, policy: Policy) -> Iterator[Change]:
    backfill = setting(blocking={"mode": "easy", "estimate": "history"})
    if policy.blocking.mode in ("strict", "per_tenant") and not policy.sharing.admission:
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


def _lends(policy: Policy) -> bool:
    return policy.sharing.mode in ("borrow", "shares")
