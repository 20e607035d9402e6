"""A change that an operator can make, and the pieces that every scheduler's changes share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whywait._policies import Policy
from whywait._policies.settings import changed
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Workload

Lines = Mapping[str, tuple[str, ...]]  # for the site, by where they go


@dataclass(frozen=True)
class Change:
    name: str
    family: str  # the changes of one family are alternatives
    cause: str
    title: str
    apply: Callable[[Policy], Policy]
    needs: Callable[[Policy], bool] = lambda _: True  # of the policy with all of its changes
    lines: Lines = field(default_factory=dict)


class Menu(NamedTuple):
    """The changes worth trying on a site. The advisor adds moves of quota, which depend on a replay."""

    changes: list[Change]
    quota_lines: Callable[[dict[str, list[Quota]]], Lines] = lambda _: {}  # given each tenant's new rows


def setting(**parts: dict[str, object]) -> Callable[[Policy], Policy]:
    return lambda policy: changed(policy, **parts)


def evicting(reason: str, **parts: dict[str, object]) -> Callable[[Policy], Policy]:
    def apply(policy: Policy) -> Policy:
        when = tuple(dict.fromkeys([*policy.preemption.when, reason]))
        return changed(changed(policy, **parts), preemption={"when": when})

    return apply


def has_priorities(workload: Workload) -> bool:
    return len(np.unique(workload.jobs.priority)) > 1


def merging(workload: Workload) -> Iterator[Change]:
    if len(set(workload.nodes.pools)) > 1:
        title = "let jobs run on any pool's nodes"
        yield Change("merge_pools", "pools", "fair_share", title, setting(sharing={"pools": "merge"}))
