"""Changes to a Kueue cluster, with the fields that make them."""

from collections.abc import Iterator

from whywait._model.trace import COHORT
from whywait._policies import Policy
from whywait._policies.changes import Change, Lines, Menu, evicting, has_priorities, setting
from whywait._policies.settings import changed
from whywait._systems.common.translation import SitePolicy
from whywait_replay.policy.parts import Quota, Weights
from whywait_replay.workload import Workload

IN_EVERY_QUEUE = "In every ClusterQueue"
SHARED = "shared"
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
    yield Change("reclaim", "reclaim", "capacity", title, evicting("reclaim"), lines=lines)
    if has_priorities(workload):
        title = "let a queue's jobs preempt its jobs of lower priority"
        lines = {IN_EVERY_QUEUE: ("spec.preemption.withinClusterQueue: LowerPriority",)}
        yield Change("preemption", "priority", "capacity", title, evicting("priority"), lines=lines)


def _quota_lines(moved: dict[str, float]) -> Lines:
    return {
        f"In the ClusterQueue {queue}, for GPUs, summed over its flavors": (f"nominalQuota: {gpus:g}",)
        for queue, gpus in moved.items()
    }


def _in_one_cohort(policy: Policy) -> Policy:
    queues = [row for row in policy.sharing.quotas if not (row.tenant or "").startswith(COHORT)]
    opened = {"parent": COHORT + SHARED, "ceiling": None, "lendable": None, "cpus": None, "memory_gb": None}
    rows = [row.model_copy(update=opened) for row in queues]
    tops = [row for row in policy.sharing.quotas if row.parent is None and row.gpu_type is None]
    for gpu_type in dict.fromkeys(row.gpu_type for row in queues):
        gpus = sum(row.gpus or 0 for row in queues if row.gpu_type == gpu_type)
        others = {
            name: sum(stated)
            for name in ("cpus", "memory_gb")
            if gpu_type is None and (stated := [getattr(row, name) for row in tops if getattr(row, name)])
        }
        rows.append(
            Quota(tenant=COHORT + SHARED, gpu_type=gpu_type, gpus=gpus, ceiling=gpus, lendable=0, **others)
        )
    return changed(policy, sharing={"quotas": tuple(rows)})
