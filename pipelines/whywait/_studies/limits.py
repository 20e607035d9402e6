"""Changing a limit of a user, a QOS, a tenant or a pool. The rows go into the policy, as quotas do."""

from typing import NamedTuple, Self

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.changes import owners_of, rows_in_force
from whywait._policies.settings import changed
from whywait_replay.policy.parts import Quota
from whywait_replay.problem.accounts import CAPS
from whywait_replay.problem.quotas import Holder, holder_of
from whywait_replay.workload import Workload

NOUNS = {
    "gpus": "GPUs",
    "cpus": "CPUs",
    "memory_gb": "GB of memory",
    "jobs": "running jobs",
    "nodes": "nodes",
}
NOUNS |= {"billing": "billing units"}
SCOPES = {
    "user": "the user {}",
    "tenant": "the account {}",
    "qos": "the QOS {}",
    "qos_user": "each user of the QOS {}",
    "qos_tenant": "each account of the QOS {}",
}
MINUTES = "_minutes"


class Limit(NamedTuple):
    resource: str
    scope: str
    name: str
    gpu_type: str | None = None
    minutes: str | None = None  # `running`: it counts what is left of the running jobs' time limits

    @classmethod
    def of(cls, holder: Holder, resource: str) -> Self:
        scope = "_".join(["qos"] * bool(holder.qos) + ["user" if holder.user else "tenant"])
        scope = scope if holder.user or holder.tenant else "qos"
        name = holder.qos or holder.user or holder.tenant or ""
        return cls(resource, scope, name, holder.gpu_type, holder.minutes)

    @classmethod
    def parse(cls, workload: Workload, label: str) -> Self:
        """`RESOURCE.SCOPE.NAME`. A pool's limits are those of its QOS."""
        what, scope, name = (*label.split(".", 2), "", "")[:3]
        resource, _, gpu_type = what.partition(":")
        if resource.removesuffix(MINUTES) not in NOUNS or scope not in (*SCOPES, "pool") or not name:
            raise WhywaitError(
                f"limit.{label}: write it as limit.RESOURCE.WHOSE.NAME, such as limit.gpus.qos_user.normal. "
                f"RESOURCE is one of {', '.join(NOUNS)}, and WHOSE is one of {', '.join(SCOPES)}, pool."
            )
        if gpu_type and resource.removesuffix(MINUTES) != "gpus":
            raise WhywaitError(f"limit.{label}: only GPUs have types.")
        if scope == "pool":
            if not (qos := pool_qoses(workload).get(name)):
                raise WhywaitError(
                    f"limit.{label}: no job ran in a pool {name} that has a QOS to hold limits."
                )
            scope, name = "qos", qos
        minutes = "running" if resource.endswith(MINUTES) else None
        return cls(resource.removesuffix(MINUTES), scope, name, gpu_type or None, minutes)

    @property
    def column(self) -> str:
        return self.resource if self.resource in CAPS and not self.minutes else "amount"

    @property
    def noun(self) -> str:
        noun = " ".join(filter(None, [self.gpu_type, NOUNS[self.resource]]))
        return f"running minutes of {noun}" if self.minutes else noun

    def covers(self, holder: Holder) -> bool:
        is_metered = holder.resource == (self.resource if self.column == "amount" else None)
        return is_metered and Limit.of(holder, self.resource) == self

    def rows(self, workload: Workload, policy: Policy) -> list[Quota]:
        rows = (row for row in rows_in_force(workload, policy) if getattr(row, self.column) is not None)
        return [row for row in rows if self.covers(holder_of(row))]


def pool_qoses(workload: Workload) -> dict[str, str]:
    single = (each for each in workload.demands if len(each.pools) == 1)
    return {min(each.pools): each.charges.pool_qos for each in single if each.charges.pool_qos}


def _new_holders(workload: Workload, limit: Limit) -> list[Holder]:
    whose, _, each = limit.scope.partition("_")
    known = {getattr(owner, whose) for owner in workload.owners}
    parents = {row.tenant: row.parent for row in workload.quotas if row.parent}
    while whose == "tenant" and (above := {parents[name] for name in known if name in parents} - known):
        known |= above
    if limit.name not in known | (set(pool_qoses(workload).values()) if whose == "qos" else set()):
        raise WhywaitError(
            f"No job of the trace is under the {whose} {limit.name!r}, so no limit would hold."
        )
    if limit.gpu_type not in (None, *workload.nodes.gpu_type):
        types = ", ".join(sorted(set(filter(None, workload.nodes.gpu_type)))) or "none"
        raise WhywaitError(f"No node has GPUs of the type {limit.gpu_type!r}. The trace has: {types}.")
    if limit.resource == "billing" and not any(demand.charges.billing for demand in workload.demands):
        raise WhywaitError("Billing is followed only where the site limits it already. Limit GPUs or CPUs.")
    metered = limit.resource if limit.column == "amount" else None
    holder = Holder(**{whose: limit.name}, gpu_type=limit.gpu_type, resource=metered, minutes=limit.minutes)
    names = dict.fromkeys(getattr(owner, each) for owner in workload.owners) if each else ()
    return [holder._replace(**{each: name}) for name in names if name] if each else [holder]


def with_limit(workload: Workload, policy: Policy, limit: Limit, amount: float) -> Policy:
    """At every date. A limit that the site lacks is added."""
    rows = rows_in_force(workload, policy)
    holders = dict.fromkeys(
        [holder_of(row) for row in limit.rows(workload, policy)] or _new_holders(workload, limit)
    )
    stated = set(map(holder_of, rows))
    rows += [Quota(**holder._asdict()) for holder in holders if holder not in stated]
    update = {limit.column: int(amount) if limit.column == "jobs" else float(amount)}
    owners = owners_of(policy.sharing.quotas) | {holder[:3] for holder in holders}
    own = (row for row in rows if (row.tenant, row.user, row.qos) in owners)
    quotas = tuple(row.model_copy(update=update) if holder_of(row) in holders else row for row in own)
    return changed(policy, sharing={"quotas": quotas})
