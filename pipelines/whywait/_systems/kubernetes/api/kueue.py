"""Kueue's objects, in `v1beta1` and `v1beta2`."""

from collections.abc import Mapping

from whywait._systems.kubernetes.api.core import PodSpec, Sharing, Taint, Toleration
from whywait._systems.kubernetes.api.objects import (
    Count,
    Object,
    Part,
    Priority,
    Quantity,
    Resources,
    Submitted,
    Time,
    at,
)


class PodSet(Part):
    name: str = "main"
    count: Count = 1
    spec: PodSpec = at("template spec", default=...)
    min_count: Count | None = None
    sharing: Sharing = at("template metadata annotations", default=Sharing())
    required_topology: str | None = at("topologyRequest required")


class Assignment(Part):
    name: str = "main"
    count: Count | None = None
    flavors: Mapping[str, str] = {}
    resource_usage: Resources = at("resourceUsage", default={})  # of the whole pod set


class Admission(Part):
    cluster_queue: str
    pod_set_assignments: tuple[Assignment, ...] = ()


class Evictions(Part):
    reason: str = ""
    underlying_cause: str = ""
    count: Count = 0


class Check(Part):
    name: str
    state: str = ""
    message: str = ""


class Workload(Submitted):
    job_uid: str | None = at("metadata labels kueue.x-k8s.io/job-uid")
    pod_sets: tuple[PodSet, ...] = at("spec podSets", default=...)
    local_queue: str = at("spec queueName", default="")
    priority: Priority | None = at("spec priority")
    priority_class: str | None = at("spec priorityClassRef name", "spec priorityClassName")
    active: bool = at("spec active", default=True)
    time_limit: Count | None = at("spec maximumExecutionTimeSeconds")
    admission: Admission | None = at("status admission")
    checks: tuple[Check, ...] = at("status admissionChecks", default=())
    evictions: tuple[Evictions, ...] = at("status schedulingStats evictions", default=())
    requeue_at: Time | None = at("status requeueState requeueAt")
    past_seconds: Count = at(
        "status accumulatedPastExecutionTimeSeconds",
        "status accumulatedPastExexcutionTimeSeconds",  # v1beta1's spelling
        default=0,
    )

    @property
    def is_held(self) -> bool:
        """By its owner or a controller, so that Kueue does not consider it."""
        quota = self.condition("QuotaReserved")
        return not self.active or (quota is not None and quota.reason in ("OnHold", "AdmissionGated"))


class ResourceQuota(Part):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Part):
    name: str
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Part):
    flavors: tuple[FlavorQuotas, ...] = ()


class QuotaHolder(Object):
    """A ClusterQueue or a Cohort."""

    parent: str | None = at("spec cohortName", "spec cohort", "spec parentName", "spec parent")
    resource_groups: tuple[ResourceGroup, ...] = at("spec resourceGroups", default=())
    weight: Quantity | None = at("spec fairSharing weight")


class LocalQueue(Object):
    cluster_queue: str = at("spec clusterQueue", default=...)


class Flavor(Object):
    node_labels: Mapping[str, str] = at("spec nodeLabels", default={})
    taints: tuple[Taint, ...] = at("spec nodeTaints", default=())
    tolerations: tuple[Toleration, ...] = at("spec tolerations", default=())


class TopologyLevel(Part):
    node_label: str


class Topology(Object):
    levels: tuple[TopologyLevel, ...] = at("spec levels", default=())
