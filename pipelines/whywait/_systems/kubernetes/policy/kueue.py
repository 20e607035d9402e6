"""Kueue's ClusterQueues, Cohorts, flavors and Configuration."""

from typing import Literal

from pydantic import PositiveInt

from whywait._systems.common.translation import Translation
from whywait._systems.kubernetes.api.hardware import stated_type
from whywait._systems.kubernetes.api.objects import QuotaHolder
from whywait._systems.kubernetes.api.parsing import typed
from whywait._systems.kubernetes.api.quotas import are_summed, gpu_flavors, quota_rows
from whywait._systems.kubernetes.api.resources import is_gpu
from whywait._systems.kubernetes.policy.fields import Duration, Fields
from whywait._systems.kubernetes.policy.manifests import Manifest, Manifests

_UNRELATED = (
    *("clientConnection", "controller", "health", "integrations", "internalCertManagement", "leaderElection"),
    *("manageJobsWithoutQueueName", "managedJobsNamespaceSelector", "metrics", "namespace"),
    *("objectRetentionPolicies", "pprofBindAddress", "queueVisibility", "tls", "webhook"),
)
_Strategy = Literal["BestEffortFIFO", "StrictFIFO"]
_Within = Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
_Reclaim = Literal["Never", "LowerPriority", "Any"]


def translate(manifests: Manifests, site: Translation) -> Translation:
    site.settings["leaves_out"] = ["The growth of the back-off", "Topology-aware scheduling"]
    site.models.append("Admission by quota, apart from placement")
    site.set("sharing", weights="equal")
    _set_quotas(manifests, site)
    queues = manifests.of("Kueue", "ClusterQueue")
    strategies = {q.label: q.spec.take("queueingStrategy", _Strategy, "BestEffortFIFO") for q in queues}
    _set_preemption(queues, site)
    for configuration in manifests.of("Kueue", "Configuration"):
        _configure(configuration.fields, site)
    if site.commonest("queueingStrategy", strategies, "BestEffortFIFO") == "StrictFIFO":
        site.set("blocking", mode="per_tenant")
        site.models.append("StrictFIFO: a queue's first job holds back the rest")
    for queue in queues:
        fungibility = queue.spec.part("flavorFungibility")
        fungibility.ignore_if("whenCanBorrow", "Borrow", "MayStopSearch")
        fungibility.ignore_if("whenCanPreempt", "TryNextFlavor")
    for queue in (*queues, *manifests.of("Kueue", "LocalQueue")):
        queue.spec.ignore("clusterQueue")  # a job's tenant is its ClusterQueue already
        queue.spec.ignore_if("stopPolicy", "None")
    return site


def _set_quotas(manifests: Manifests, site: Translation) -> None:
    stated = manifests.of("Kueue", "ClusterQueue", "Cohort")
    holders = [
        typed(QuotaHolder, each.fields.values, each.fields.place.rpartition(" (")[0]) for each in stated
    ]
    types = _flavor_types(manifests)
    # The totals hold on a trace whose nodes name no types, and are what a queue may reclaim.
    rows = quota_rows(holders, {}) + [row for row in quota_rows(holders, types) if row["gpu_type"]]
    for manifest, holder in zip(stated, holders, strict=True):
        _take_quota_fields(manifest.spec)
        flavors = gpu_flavors(holder)
        if are_summed(flavors, types):
            site.omit("Separate quotas of flavors, which are summed", manifest.label)
        elif len(flavors) > 1:
            site.omit("The order of flavors", manifest.label)
        if holder.kind == "ClusterQueue" and not flavors:
            site.models.append(f"{manifest.label} covers no GPUs, so it admits no job that asks for one")
            next(row for row in rows if row["tenant"] == holder.name).update(gpus=0, ceiling=0)
    site.set("sharing", quotas=rows)
    if rows:
        site.models.append("Nominal quotas and cohorts, with borrowing and lending limits")


def _flavor_types(manifests: Manifests) -> dict[str, str]:
    """As in a trace, quotas are by type only where there are several types."""
    types = {}
    for flavor in manifests.of("Kueue", "ResourceFlavor"):
        labels = flavor.spec.part("nodeLabels")
        if found := stated_type({key: str(value) for key, value in labels.values.items()}):
            types[flavor.name] = found
            labels.keep(*(key for key, value in labels.values.items() if str(value) == found))
    return types if len(set(types.values())) > 1 else {}


def _take_quota_fields(spec: Fields) -> None:
    """Mark what `quota_rows` models. CPUs and memory are caps, and are never kept from borrowers."""
    spec.keep("cohort", "cohortName", "parent", "parentName")
    spec.part("fairSharing").keep("weight")
    for group in spec.parts("resourceGroups"):
        group.ignore("coveredResources")
        for flavor in group.parts("flavors"):
            flavor.keep("name")
            for resource in flavor.parts("resources"):
                name = resource.take("name", str)
                if is_gpu(name):
                    resource.keep("nominalQuota", "borrowingLimit", "lendingLimit")
                elif name in ("cpu", "memory"):
                    resource.keep("nominalQuota", "borrowingLimit")
                else:
                    resource.ignore("name")


def _set_preemption(queues: list[Manifest], site: Translation) -> None:
    rules = {queue.label: queue.spec.part("preemption") for queue in queues}
    within = {name: rule.take("withinClusterQueue", _Within, "Never") for name, rule in rules.items()}
    reclaim = {name: rule.take("reclaimWithinCohort", _Reclaim, "Never") for name, rule in rules.items()}
    for name, rule in rules.items():
        rule.part("borrowWithinCohort").ignore_if("policy", "Never")
        if within[name] == "LowerOrNewerEqualPriority":
            within[name] = "LowerPriority"
            site.omit("withinClusterQueue=LowerOrNewerEqualPriority, replayed as LowerPriority", name)
        if reclaim[name] == "LowerPriority":
            reclaim[name] = "Never"  # which is exact where all jobs have one priority
            site.omit("reclaimWithinCohort=LowerPriority, replayed as Never", name)
    when = []
    if site.commonest("reclaimWithinCohort", reclaim, "Never") == "Any":
        when.append("reclaim")
        site.models.append("Reclaiming lent quota")
    if site.commonest("withinClusterQueue", within, "Never") == "LowerPriority":
        when.append("priority")
        site.models.append("Preemption by priority within a queue")
    site.set("preemption", when=when, within_tenant=True)


def _configure(configuration: Fields, site: Translation) -> None:
    """In v1beta1 a feature needs `enable: true`; later versions dropped the field."""
    configuration.ignore(*_UNRELATED)
    is_old = configuration.take("apiVersion", str).endswith("/v1beta1")
    is_stated = configuration.values.get("fairSharing") is not None
    if configuration.part("fairSharing").take("enable", bool, is_stated and not is_old):
        site.set("order", by="borrowed_share")
        site.models.append("Fair sharing: the queue that borrows least for its weight goes first")
        if "reclaim" in site.settings["preemption"]["when"]:
            site.omit("Preemption to even out shares: a queue reclaims only its nominal quota")
    ready = configuration.part("waitForPodsReady")
    if not ready.take("enable", bool, not is_old):
        configuration.ignore("waitForPodsReady")
        site.set("placement", timeout_s=None)
        return
    requeuing = ready.part("requeuingStrategy")
    requeuing.ignore_if("timestamp", "Eviction")
    ready.ignore_if("blockAdmission", False)
    if is_old and "blockAdmission" not in ready.values:
        site.omit("waitForPodsReady.blockAdmission, which is on by default in v1beta1")
    site.set(
        "placement",
        timeout_s=ready.take("timeout", Duration, 300 if is_old else 1800) or None,
        backoff_s=requeuing.take("backoffBaseSeconds", PositiveInt, 60),
    )
