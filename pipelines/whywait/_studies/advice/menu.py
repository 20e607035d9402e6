"""The changes worth trying: the system's own, or else the general ones, and those that a replay suggests."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from whywait._policies.changes import Change, Menu
from whywait._studies.advice.general import general_changes
from whywait._studies.advice.quota_moves import RAISES, quota_moves
from whywait._studies.figures import gpus_asked
from whywait._studies.hardware import nodes_to_open
from whywait._studies.limits import NOUNS, SCOPES, Limit, pool_qoses, with_limit
from whywait._studies.replays import Draws, replayed
from whywait._systems.site import menu_for
from whywait_analytics.words import count, number
from whywait_replay.attribution.run import attribute
from whywait_replay.cluster.limits import RULES

MOST_LIMITS, WAITING_POOLS = 3, 2
_OF_RULE = {"quota": "gpus", "ceiling": "gpus", "memory": "memory_gb"}


def menu(baseline: Draws, relative: Collection[str] = ()) -> Menu:
    """The limits of the QOS in `relative` are percentages at the site, so no amount can be advised."""
    workload, policy = baseline.workload, baseline.policy
    own = menu_for(workload, policy) or Menu(list(general_changes(workload, policy)))
    quotas = _raises(baseline, relative) if own.has_caps else quota_moves(workload, policy, baseline(0))
    return own._replace(changes=[*own.changes, *(_openings(baseline) if own.has_partitions else ()), *quotas])


def _holding(baseline: Draws) -> list[Limit]:
    """The limits that held jobs longest: those with GPUs, and then any."""
    problem, of_gpus, of_all = baseline.problem, Counter[Limit](), Counter[Limit]()
    if baseline.policy.sharing.mode == "none" or not problem.quotas.holders:
        return []
    seconds = attribute(problem, replayed(problem).schedule).limit_seconds
    for key in np.flatnonzero(seconds.sum(axis=1)).tolist():
        holder, rule = problem.quotas.holders[key // len(RULES)], RULES[key % len(RULES)]
        limit = Limit.of(holder, holder.resource or _OF_RULE.get(rule, rule))
        # A budget of minutes used is an allocation, which is not the operator's to raise.
        if limit.resource in NOUNS and limit.minutes in (None, "running") and limit.covers(holder):
            of_gpus[limit] += int(seconds[key, 1])
            of_all[limit] += int(seconds[key].sum())
    ranked = (*(+of_gpus).most_common(MOST_LIMITS - 1), *of_all.most_common(MOST_LIMITS))
    return list(dict.fromkeys(limit for limit, _ in ranked))[:MOST_LIMITS]


def _raises(baseline: Draws, relative: Collection[str]) -> Iterator[Change]:
    workload, policy = baseline.workload, baseline.policy
    pools = {qos: pool for pool, qos in pool_qoses(workload).items()}
    for limit in _holding(baseline):
        is_of_qos, amounts = (
            "qos" in limit.scope,
            {getattr(r, limit.column) for r in limit.rows(workload, policy)},
        )
        if len(amounts) != 1 or (is_of_qos and limit.name in relative):
            continue
        today, whose = amounts.pop(), SCOPES[limit.scope].format(limit.name)
        whose += (
            f", which the partition {pools[limit.name]} has," if is_of_qos and limit.name in pools else ""
        )
        for amount in sorted({math.ceil(today * factor) for factor in RAISES} - {today}):
            title = f"raise the limit of {whose} from {number(today)} to {number(amount)} {limit.noun}"
            apply = partial(with_limit, workload, limit=limit, amount=amount)
            change = Change("limit", f"limit {limit}", "fair_share", title, apply)
            yield replace(change, name="quota") if limit.scope == "tenant" else change


def _openings(baseline: Draws) -> Iterator[Change]:
    """The pools that wait most get some nodes of the one that has most to spare."""
    workload, waits = baseline.workload, baseline(0)
    nodes, jobs, names = workload.nodes, workload.jobs, sorted(set[str]().union(*workload.nodes.pools))
    cpus = np.array([sum(g.number * g.cpus for g in each.groups) for each in workload.demands])[jobs.demand]
    asked = {True: gpus_asked(workload), False: cpus * jobs.duration.clip(0) / max(1, np.ptp(jobs.eligible))}
    is_in = {name: np.array([name in each.pools for each in workload.demands])[jobs.demand] for name in names}
    counted = waits.finished & ((asked[True] > 0) | (not asked[True].any()))
    waited = {name: waits.wait[counted & is_in[name]].sum() for name in names}
    for pool in sorted((name for name in names if waited[name]), key=lambda name: -waited[name])[
        :WAITING_POOLS
    ]:
        wants_gpus = bool(asked[True][is_in[pool]].any())
        sizes = dict(zip(nodes.name, (nodes.gpus if wants_gpus else nodes.cpus).tolist(), strict=True))
        free = {name: nodes_to_open(nodes, pool, name) for name in names if ":" not in pool}
        spare = {
            name: sum(map(sizes.__getitem__, own)) - asked[wants_gpus][is_in[name]].sum()
            for name, own in free.items()
            if own and all(map(sizes.__getitem__, own))
        }
        if other := max(spare, key=spare.__getitem__, default=None):
            for opened in sorted({math.ceil(len(free[other]) / 2), len(free[other])}):
                title = f"let the partition {pool} also use {count(opened, 'node')} of {other}"
                amounts = {f"pool_nodes.{pool}:{other}": opened}
                yield Change("pool_nodes", f"pools {pool}", "capacity", title, amounts=amounts)
