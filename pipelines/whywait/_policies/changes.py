"""A change that an operator can make, and the pieces that every scheduler's changes share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whywait._policies import Policy
from whywait._policies.settings import changed
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Workload

Variant = tuple[Workload, Policy]

CHANGED = "All else is as in the baseline."  # ends the summary of a policy that whywait derived from a site's


@dataclass(frozen=True, eq=False)
class Change:
    name: str
    family: str  # the changes of one family are alternatives
    cause: str
    title: str
    apply: Callable[[Policy], Policy] = lambda policy: policy
    needs: Callable[[Policy], bool] = lambda _: True  # of the policy with all of its changes
    amounts: Mapping[str, float] = field(default_factory=dict)  # what no policy can say, as a sweep's axes

    @property
    def kind(self) -> str:
        """Recommendations differ in this. Planning around a job is another thing than ignoring it."""
        return self.name if self.family == "blocking" else self.family.partition(" ")[0]


class Menu(NamedTuple):
    """The changes worth trying on a site. The advisor adds those that depend on a replay."""

    changes: list[Change]
    # A shell script that turns the site from one variant into the other; if the flag is set, back again.
    # What no command can do is a comment.
    lines: Callable[[Variant, Variant, bool], list[str]] | None = None
    has_caps: bool = False  # its limits promise nothing, so one can be raised without cutting another
    has_partitions: bool = False  # nodes can be opened to another pool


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


def owners_of(rows: Iterable[Quota]) -> set[tuple[str | None, ...]]:
    return {(row.tenant, row.user, row.qos) for row in rows}


def rows_in_force(workload: Workload, policy: Policy) -> list[Quota]:
    """A policy's rows take the place of all that the trace has for the same owner."""
    own = policy.sharing.quotas
    replaced = owners_of(own)
    return [*(row for row in workload.quotas if (row.tenant, row.user, row.qos) not in replaced), *own]


def new_nodes(before: Workload, after: Workload) -> dict[str, list[str]]:
    """The names of the nodes that were added, by that of the node that they are like."""
    known, found = set(before.nodes.name), dict[str, list[str]]()
    for name in dict.fromkeys(after.nodes.name):
        if name not in known:
            found.setdefault(name.removeprefix("new-").rpartition("-")[0], []).append(name)
    return found


def new_node_name(like: str, number: int) -> str:
    return f"new-{like}-{number}"
