"""Changes to a Kueue cluster, with the fields that make them."""

from collections.abc import Callable, Iterator
from typing import Any

from whywait._model.trace import COHORT
from whywait._policies import Policy
from whywait._policies.changes import Change, Lines, Menu, evicting, has_priorities, setting
from whywait._policies.settings import changed
from whywait._systems.common.translation import SitePolicy
from whywait_replay.policy.parts import Quota, Weights
from whywait_replay.workload import Workload

IN_EVERY_QUEUE = "In every ClusterQueue"
SHARED = "shared"
_SUMMED = (("gpus", "ceiling"), ("guaranteed_cpus", "cpus"), ("guaranteed_memory_gb", "memory_gb"))
PACKING = (
    "scoringStrategy:",
    "  type: MostAllocated",
    "  resources: [{name: nvidia.com/gpu, weight: 1}]",
)


def menu(workload: Workload, policy: Policy) -> Menu | None:
    is_kueue = (policy.preset if isinstance(policy, SitePolicy) else policy.name) == "kueue"
    return Menu(list(_changes(workload, policy)), _quota_lines) if is_kueue else None


def _changes(workload: Workload, policy: Policy) -> Iterator[Change]:
    if policy.blocking.mode == "per_tenant":
        title = "let a queue's jobs pass one that does not fit"
        passing = setting(blocking={"mode": "skip"})
        lines = {IN_EVERY_QUEUE: ("spec.queueingStrategy: BestEffortFIFO",)}
        yield Change("passing", "blocking", "ordering", title, passing, lines=lines)
    packing = setting(placement={"rule": "most_allocated", "weights": Weights(gpus=1)})
    title, place = (
        "pack pods onto the nodes with the most GPUs in use",
        "In kube-scheduler's NodeResourcesFit",
    )
    yield Change("packing", "placement", "fragmentation", title, packing, lines={place: PACKING})
    if policy.sharing.quotas:
        title = "put all queues in one cohort, and lend freely"
        fields = (
            f"spec.cohortName: {SHARED}  # spec.cohort in v1beta1",
            "# Remove borrowingLimit and lendingLimit.",
        )
        yield Change(
            "lending", "sharing", "fair_share", title, _in_one_cohort, lines={IN_EVERY_QUEUE: fields}
        )
    title = "preempt borrowers when the owner needs its quota"
    lines = {IN_EVERY_QUEUE: ("spec.preemption.reclaimWithinCohort: Any",)}
    yield Change(
        "reclaim", "reclaim", "capacity", title, _in_every_queue("reclaim", reclaim="any"), lines=lines
    )
    if has_priorities(workload):
        title = "let a queue's jobs preempt its jobs of lower priority"
        lines = {IN_EVERY_QUEUE: ("spec.preemption.withinClusterQueue: LowerPriority",)}
        yield Change(
            "preemption",
            "priority",
            "capacity",
            title,
            _in_every_queue("priority", within="lower"),
            lines=lines,
        )


def _in_every_queue(reason: str, **settings: str) -> Callable[[Policy], Policy]:
    def apply(policy: Policy) -> Policy:
        queues = {name: own.model_copy(update=settings) for name, own in policy.queues.items()}
        return evicting(reason)(policy.model_copy(update={"queues": queues}))

    return apply


def _quota_lines(moved: dict[str, list[Quota]]) -> Lines:
    return {
        f"In the ClusterQueue {queue}, for GPUs{f' of the flavor {row.flavor}' if row.flavor else ''}": (
            f"nominalQuota: {row.gpus:g}",
        )
        for queue, rows in moved.items()
        for row in rows
    }


def _in_one_cohort(policy: Policy) -> Policy:
    queues = [row for row in policy.sharing.quotas if not (row.tenant or "").startswith(COHORT)]
    opened = {"parent": COHORT + SHARED, "ceiling": None, "lendable": None, "cpus": None, "memory_gb": None}
    rows = [row.model_copy(update=opened) for row in queues]
    for flavor, gpu_type in dict.fromkeys((row.flavor, row.gpu_type) for row in queues):
        alike = [row for row in queues if (row.flavor, row.gpu_type) == (flavor, gpu_type)]
        totals: dict[str, Any] = {
            name: sum(stated)
            for names in _SUMMED
            if (stated := [amount for row in alike if (amount := getattr(row, names[0])) is not None])
            for name in names
        }
        rows.append(Quota(tenant=COHORT + SHARED, flavor=flavor, gpu_type=gpu_type, lendable=0, **totals))
    return changed(policy, sharing={"quotas": tuple(rows)})
