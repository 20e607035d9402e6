"""Changes to a Kueue cluster. Each edits the stored ClusterQueues, and its policy is those read back."""

from collections import Counter
from collections.abc import Callable, Iterator

import yaml

from whywait._policies import Policy
from whywait._policies.changes import Change, Menu, has_priorities, setting
from whywait._systems.common.translation import SitePolicy, reconfigured
from whywait._systems.kubernetes.edits import Manifest, lines, manifests_of, queues_in, quotas_of
from whywait._systems.kubernetes.policy import translate_stored
from whywait_replay.policy.parts import Weights
from whywait_replay.workload import Workload

MOST_QUEUES = 3  # whose strategy is tried alone


def menu(workload: Workload, policy: Policy) -> Menu | None:
    if not isinstance(policy, SitePolicy) or policy.preset != "kueue":
        return None
    return Menu(list(_changes(workload, policy)), lines)


def _editing(edit: Callable[[Manifest], None], *names: str) -> Callable[[Policy], Policy]:
    """These ClusterQueues, or all."""

    def apply(policy: Policy) -> Policy:
        manifests = manifests_of(policy)
        for name, queue in queues_in(manifests).items():
            if name in names or not names:
                queue["spec"] = queue.get("spec") or {}
                edit(queue)
        return reconfigured(policy, yaml.safe_dump_all(manifests), translate_stored)

    return apply


def _changes(workload: Workload, policy: Policy) -> Iterator[Change]:
    queues = queues_in(manifests_of(policy))
    jobs = Counter(workload.owners[owner].tenant for owner in workload.jobs.owner.tolist())
    busiest = [name for name, _ in jobs.most_common() if name in queues]
    strict = [name for name in busiest if policy.of_tenant(name).strict]
    for names in [[name] for name in strict[:MOST_QUEUES]] + [strict] * (len(strict) > 1):
        whose = f"the queue {names[0]}" if len(names) == 1 else "every queue"
        title = f"let the jobs of {whose} pass one that does not fit"
        yield Change("passing", "blocking", "ordering", title, _editing(_best_effort, *names))
    packing = setting(placement={"rule": "most_allocated", "weights": Weights(gpus=1)})
    title = "pack pods onto the nodes with the most GPUs in use"
    yield Change("packing", "placement", "fragmentation", title, packing)
    cohorts = {_cohort(queue) for queue in queues.values()}
    shared = min(filter(None, cohorts), default="shared")
    title = "put all queues in one cohort, and lend freely"
    if cohorts == {shared}:
        title = "drop the queues' limits on borrowing and lending"
    if len(queues) > 1:
        yield Change("lending", "sharing", "fair_share", title, _editing(lambda q: _lend(q, shared)))
    for name, cause, key, value, title in (
        (
            "reclaim",
            "capacity",
            "reclaimWithinCohort",
            "Any",
            "preempt borrowers when the owner needs its quota",
        ),
        ("no_reclaim", "capacity", "reclaimWithinCohort", "Never", "let borrowers finish, and preempt none"),
    ):
        yield Change(name, "reclaim", cause, title, _editing(_preempting(key, value)))
    if has_priorities(workload):
        title = "let a queue's jobs preempt its jobs of lower priority"
        apply = _editing(_preempting("withinClusterQueue", "LowerPriority"))
        yield Change("preemption", "priority", "capacity", title, apply)


def _cohort(queue: Manifest) -> str | None:
    spec = queue.get("spec") or {}
    return spec.get("cohortName") or spec.get("cohort")


def _best_effort(queue: Manifest) -> None:
    queue["spec"]["queueingStrategy"] = "BestEffortFIFO"


def _lend(queue: Manifest, cohort: str) -> None:
    queue["spec"]["cohort" if queue["apiVersion"].endswith("/v1beta1") else "cohortName"] = cohort
    for _, quota in quotas_of(queue):
        quota.pop("borrowingLimit", None)
        quota.pop("lendingLimit", None)


def _preempting(key: str, value: str) -> Callable[[Manifest], None]:
    def edit(queue: Manifest) -> None:
        own = queue["spec"].get("preemption") or {}
        if own.get(key, "Never") != value:
            queue["spec"]["preemption"] = own = own | {key: value}
        if own.get("reclaimWithinCohort") == "Never" and own.get("borrowWithinCohort"):
            own["borrowWithinCohort"] = {"policy": "Never"}  # Kueue refuses the one without the other.

    return edit
