"""Dividing the cluster among the tenants that want it, and keeping their budgets."""

import math

from whywait_replay.cluster.state import Limit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE, PLENTY, Ints, Table
from whywait_replay.compiled.worklist import add
from whywait_replay.schedule import BUDGET_SET, SHARE_SET, log
from whywait_replay.scheduler.state import Replay, Share
from whywait_replay.scheduler.wakeups import next_multiple

SLACK = 1e-6  # of a thousandth of a GPU, against rounding


@compiled
def count_demand(replay: Replay, j: int, sign: int) -> None:
    k = replay.jobs[j].first_kind
    at = replay.queues[k].tenant_limit
    while at != NONE:
        replay.shares[at].wanted += sign * replay.cluster.shapes[replay.cluster.kinds[k].first_shape].gpus
        at = replay.cluster.limits[at].parent
    replay.clock.shares_stale = True


@compiled
def _fill_by_weight(limits: Table[Limit], shares: Table[Share], siblings: Ints, total: float) -> None:
    """Hand out what is left by weight, again and again while someone's cap leaves some over."""
    for _ in range(len(siblings) + 1):
        left, weights = total, 0.0
        for i in siblings:
            left -= shares[i].deserved
            weights += 0.0 if shares[i].satisfied else shares[i].weight
        if left <= SLACK or weights == 0:
            return
        for i in siblings:
            share, cap = shares[i], min(shares[i].wanted, limits[i].ceiling)
            if not share.satisfied:
                share.deserved = max(min(share.deserved + left * share.weight / weights, cap), limits[i].kept)
                share.satisfied = share.deserved >= cap


@compiled
def _round_to_gpus(shares: Table[Share], siblings: Ints) -> None:
    """Round contested shares down, and give the spare GPUs to the largest remainders."""
    spare = 0.0
    for i in siblings:
        spare += 0.0 if shares[i].satisfied else shares[i].deserved % GPU
    while True:
        largest = NONE
        for i in siblings:
            if not shares[i].satisfied and (
                largest == NONE or shares[i].deserved % GPU > shares[largest].deserved % GPU + SLACK
            ):
                largest = i
        if largest == NONE:
            return
        extra = GPU if spare >= GPU - SLACK else 0
        share = shares[largest]
        share.deserved, share.satisfied = min(share.deserved // GPU * GPU + extra, share.wanted), True
        spare -= extra


@compiled
def divide(
    limits: Table[Limit], shares: Table[Share], siblings: Ints, total: float, quota_first: bool
) -> None:
    """Volcano's proportion; or, with `quota_first`, KAI's quota and then weighted surplus."""
    for i in siblings:
        cap = min(shares[i].wanted, limits[i].ceiling)
        guarantee = limits[i].guarantee if quota_first and limits[i].guarantee < PLENTY else 0
        shares[i].deserved = float(limits[i].kept if cap == 0 else min(guarantee, cap))
        shares[i].satisfied = shares[i].deserved >= cap
    _fill_by_weight(limits, shares, siblings, total)
    if quota_first:
        _round_to_gpus(shares, siblings)


@compiled
def set_cap(replay: Replay, at: int, cap: int) -> None:
    if replay.cluster.limits[at].share != cap:
        replay.cluster.limits[at].share = cap
        log(replay.journal, replay.clock.now, SHARE_SET, at, NONE).rank = float(cap)


@compiled
def update_shares(replay: Replay) -> None:
    limits, shares, families = replay.cluster.limits, replay.shares, replay.siblings
    replay.clock.shares_stale = False
    for family in range(len(families.first) - 1):
        siblings = families.items[families.first[family] : families.first[family + 1]]
        parent = limits[siblings[0]].parent
        total = (
            float(replay.clock.gpus) if parent == NONE or limits[parent].is_pool else shares[parent].deserved
        )
        divide(limits, shares, siblings, total, replay.rules.quota_first)
        for i in siblings:
            deserved = int(shares[i].deserved + SLACK)
            if replay.rules.caps_at_share:
                set_cap(replay, i, deserved if deserved < shares[i].wanted else PLENTY)


@compiled
def spend_budgets(replay: Replay) -> bool:
    """Charge the time since the last event, and renew budgets when a period begins. Says if any was."""
    clock, period, is_renewed = replay.clock, replay.rules.budget_period_s, False
    period_start = clock.now // period * period
    for at in replay.budgets[:]:
        limit, share = replay.cluster.limits[at], replay.shares[at]
        share.spent = 0.0 if period_start > clock.budgets_at else share.spent
        share.spent += float(limit.gpus) * (clock.now - max(clock.budgets_at, period_start))
        if limit.spent_out != (share.spent >= share.budget):
            limit.spent_out = not limit.spent_out
            log(replay.journal, clock.now, BUDGET_SET, at, int(limit.spent_out))
            add(replay.dirty_shards, limit.shard)
            is_renewed |= not limit.spent_out
    clock.budgets_at = clock.now
    return is_renewed


@compiled
def next_budget_event(replay: Replay) -> int:
    soonest, now = NEVER, replay.clock.now
    for at in replay.budgets[:]:
        limit, share = replay.cluster.limits[at], replay.shares[at]
        if limit.spent_out:
            soonest = min(soonest, next_multiple(now, replay.rules.budget_period_s))
        elif limit.gpus > 0:
            soonest = min(soonest, now + math.ceil((share.budget - share.spent) / limit.gpus))
    return soonest
