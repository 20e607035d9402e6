"""A policy's settings, as the record that compiled code reads."""

import math

from whywait_replay.cluster.scores import RULE_NAMES
from whywait_replay.compiled.records import NEVER, single
from whywait_replay.policy.base import Part
from whywait_replay.policy.parts import Policy
from whywait_replay.scheduler.state import BLOCKING_NAMES, By, Rules

BY_PROGRESS = ("remaining_time", "remaining_gpu_time", "attained_service", "turns", "function")


def _same_names(*parts: Part) -> dict[str, float]:
    settings = {name: value for part in parts for name, value in part if name in Rules.__annotations__}
    return {name: NEVER if value is None else value for name, value in settings.items()}


def keeps_order(policy: Policy) -> bool:
    reorders = policy.order.shifts or policy.ages
    return not (policy.plans or policy.admits or policy.allocates or policy.preempts or reorders)


def rules_of(policy: Policy, lowest_tier: float) -> Rules:
    order, sharing, when = policy.order, policy.sharing, policy.preemption.when
    protected = policy.preemption.protected_from
    derived = {
        "order": By[order.by.upper()],
        "rekeys": order.by in BY_PROGRESS,
        "ages": policy.ages,
        "tiers_second": order.tiers == "second",
        "shifting_order": order.shifts,
        "tracks_consumers": order.consumer is not None,
        "remembers_usage": order.remembers_usage,
        "computes_shares": policy.computes_shares,
        "caps_at_share": sharing.mode == "shares",
        "quota_first": sharing.surplus == "over_quota",
        "blocking": BLOCKING_NAMES.index(policy.blocking.mode),
        "by_arrival_alone": order.by == "arrival" and order.tiers == "ignored",
        "starts_on_arrival": not (
            policy.blocking.round_s or policy.admits or policy.preempts or policy.computes_shares
        ),
        "keeps_order": keeps_order(policy),
        "lists_running": policy.plans or policy.preempts or policy.admits or policy.allocates,
        "predicts": policy.blocking.estimate in ("history", "function") or order.by.startswith("predicted"),
        "plans": policy.plans,
        "defers": policy.blocking.mode == "conservative" and policy.placement.gangs and not policy.preempts,
        "learns_estimates": policy.blocking.estimate == "history",
        "rule": RULE_NAMES.index(policy.placement.rule),
        "models_speed": policy.models_speed,
        "allocates": policy.allocates,
        "resizes": policy.resizes,
        "preempts": policy.preempts,
        "for_order": "order" in when,
        "admits_in_cycles": policy.admits_in_cycles,
        "for_priority": "priority" in when and not policy.admits_in_cycles,
        "for_qos": "qos" in when,
        "only_reclaims": set(when) == {"reclaim"} and not (policy.resizes or policy.preemption.after_s),
        "to_reclaim": "reclaim" in when and not policy.admits_in_cycles,
        "to_defragment": "defragment" in when,
        "lowest_tier": lowest_tier,
        "protected_from": math.inf if protected is None else protected,
        "reclaim_to_share": policy.preemption.reclaim_to == "share",
    }
    parts = (order, sharing, policy.blocking, policy.placement, policy.preemption, policy.shared_gpus)
    return single(Rules, **_same_names(*parts) | derived)
