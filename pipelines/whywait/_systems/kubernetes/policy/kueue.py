"""Kueue's ClusterQueues, Cohorts, flavors and Configuration."""

from typing import Any, Literal

from pydantic import PositiveInt

from whywait._systems.common.translation import NEVER_SAVES, Translation
from whywait._systems.kubernetes.api.hardware import stated_type
from whywait._systems.kubernetes.api.kueue import QuotaHolder
from whywait._systems.kubernetes.api.parsing import typed
from whywait._systems.kubernetes.api.quotas import gpu_flavors, quota_rows
from whywait._systems.kubernetes.api.resources import gpus_in
from whywait._systems.kubernetes.policy.fields import Duration, Fields
from whywait._systems.kubernetes.policy.manifests import Manifests
from whywait_replay.policy.parts import Queue

_UNRELATED = (
    *("clientConnection", "controller", "health", "integrations", "internalCertManagement", "leaderElection"),
    *("manageJobsWithoutQueueName", "managedJobsNamespaceSelector", "metrics", "namespace"),
    *("objectRetentionPolicies", "pprofBindAddress", "queueVisibility", "tls", "webhook"),
)
_Strategy = Literal["BestEffortFIFO", "StrictFIFO"]
_WITHIN = {"Never": "never", "LowerPriority": "lower", "LowerOrNewerEqualPriority": "lower_or_newer"}
_RECLAIM = {"Never": "never", "LowerPriority": "lower", "Any": "any"}
_READY_BY_DEFAULT_FROM = (0, 19)


def translate(manifests: Manifests, site: Translation) -> Translation:
    site.settings["leaves_out"] = ["The growth of the back-off", "Preferred topology, and preemption for one"]
    site.models.append("Admission by quota, apart from placement")
    site.set("sharing", weights="equal", cluster_cohort=not manifests.of("Kueue", "ClusterQueue"))
    _set_quotas(manifests, site)
    queues = manifests.of("Kueue", "ClusterQueue")
    _set_queues({queue.name: _settings(queue.spec) for queue in queues}, site)
    configurations = manifests.of("Kueue", "Configuration")
    for configuration in configurations:
        _configure(configuration.fields, site)
    _set_timeout(configurations[0].fields if configurations else Fields({}, ""), manifests, site)
    for queue in (*queues, *manifests.of("Kueue", "LocalQueue")):
        # A job's tenant is its ClusterQueue already.
        queue.spec.keep("clusterQueue")
        queue.spec.ignore_if("stopPolicy", "None")
    return site


def _set_quotas(manifests: Manifests, site: Translation) -> None:
    stated = manifests.of("Kueue", "ClusterQueue", "Cohort")
    holders = [
        typed(QuotaHolder, each.fields.values, each.fields.place.rpartition(" (")[0]) for each in stated
    ]
    rows = quota_rows(holders, _flavor_types(manifests, holders))
    for manifest, holder in zip(stated, holders, strict=True):
        _take_quota_fields(manifest.spec)
        if holder.kind == "ClusterQueue" and not gpu_flavors(holder):
            site.models.append(f"{manifest.label} covers no GPUs, so it admits no job that asks for one")
            next(row for row in rows if row["tenant"] == holder.name).update(gpus=0, ceiling=0)
    site.set("sharing", quotas=rows)
    if rows:
        site.models.append("Nominal quotas and cohorts, with borrowing and lending limits for each flavor")


def _flavor_types(manifests: Manifests, holders: list[QuotaHolder]) -> dict[str, str]:
    """A lone flavor needs none. Which nodes its taints and tolerations leave a job is in the trace."""
    types = {}
    for flavor in manifests.of("Kueue", "ResourceFlavor"):
        labels = flavor.spec.part("nodeLabels")
        if found := stated_type({key: str(value) for key, value in labels.values.items()}):
            types[flavor.name] = found
            labels.keep(*(key for key, value in labels.values.items() if str(value) == found))
        labels.ignore(*(key for key, value in labels.values.items() if str(value) != found))
        flavor.spec.ignore("tolerations", "nodeTaints")
    return types if len({name for holder in holders for name in gpu_flavors(holder)}) > 1 else {}


def _take_quota_fields(spec: Fields) -> None:
    """Mark what `quota_rows` models. CPUs and memory are never kept from borrowers."""
    spec.keep("cohort", "cohortName", "parent", "parentName")
    spec.part("fairSharing").keep("weight")
    for group in spec.parts("resourceGroups"):
        group.ignore("coveredResources")
        for flavor in group.parts("flavors"):
            flavor.keep("name")
            for resource in flavor.parts("resources"):
                name = resource.take("name", str)
                if gpus_in(name):
                    resource.keep("nominalQuota", "borrowingLimit", "lendingLimit")
                elif name in ("cpu", "memory"):
                    resource.keep("nominalQuota", "borrowingLimit")
                else:
                    resource.stand_in(name="other", nominalQuota=0)


def _settings(spec: Fields) -> dict[str, Any]:
    preemption, flavors = spec.part("preemption"), spec.part("flavorFungibility")
    borrowing = preemption.part("borrowWithinCohort")
    when_borrowing = flavors.take("whenCanBorrow", Literal["MayStopSearch", "Borrow", "TryNextFlavor"])
    when_evicting = flavors.take("whenCanPreempt", Literal["MayStopSearch", "Preempt", "TryNextFlavor"])
    preference = flavors.take("preference", Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"])
    return {
        "strict": spec.take("queueingStrategy", _Strategy) == "StrictFIFO",
        "within": _WITHIN[preemption.take("withinClusterQueue", Literal[*_WITHIN], "Never")],
        "reclaim": _RECLAIM[preemption.take("reclaimWithinCohort", Literal[*_RECLAIM], "Never")],
        "evicts_to_borrow": borrowing.take("policy", Literal["Never", "LowerPriority"]) == "LowerPriority",
        "evicts_to_borrow_up_to": borrowing.take("maxPriorityThreshold", int),
        "stops_to_borrow": when_borrowing != "TryNextFlavor",
        "stops_to_evict": when_evicting not in (None, "TryNextFlavor"),
        "prefers": "evicting" if preference == "PreemptionOverBorrowing" else "borrowing",
    }


def _set_queues(queues: dict[str, dict[str, Any]], site: Translation) -> None:
    """The policy as a whole allows what any queue does, and each queue states where it differs."""
    words = {
        "strict": "StrictFIFO: a queue's first job holds back the rest",
        "reclaim": "Reclaiming lent quota",
        "within": "Preemption by priority within a queue",
    }
    unused = {key for key in words if all(own[key] in (False, "never") for own in queues.values())}
    site.models += [text for key, text in words.items() if key not in unused]
    when = [reason for key, reason in (("reclaim", "reclaim"), ("within", "priority")) if key not in unused]
    site.set("preemption", when=when, **NEVER_SAVES)
    site.set("blocking", mode="skip" if "strict" in unused else "per_tenant")
    usual = dict(Queue())
    differing = {
        name: {key: value for key, value in own.items() if key not in unused and value != usual[key]}
        for name, own in queues.items()
    }
    site.settings["queues"] = {name: own for name, own in differing.items() if own}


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
    gates = configuration.part("featureGates")
    gates.ignore(*(name for name in gates.values if name.startswith("Visibility")))


def _waits_by_default(configuration: Fields, manifests: Manifests, site: Translation) -> bool:
    if configuration.part("featureGates").take("DisableWaitForPodsReady", bool, False):
        return False
    if manifests.waits_for_pods is not None:
        return manifests.waits_for_pods
    if manifests.kueue_version is None:
        site.omit("The waitForPodsReady that is on by default from Kueue 0.19: the files show no version")
    return (manifests.kueue_version or ()) >= _READY_BY_DEFAULT_FROM


def _set_timeout(configuration: Fields, manifests: Manifests, site: Translation) -> None:
    is_old = str(configuration.values.get("apiVersion")).endswith("/v1beta1")
    ready, is_stated = configuration.part("waitForPodsReady"), configuration.values.get("waitForPodsReady")
    is_on = not is_old and (is_stated is not None or _waits_by_default(configuration, manifests, site))
    if not ready.take("enable", bool, is_on):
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
