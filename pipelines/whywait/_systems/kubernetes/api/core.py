"""Kubernetes's own objects: Pods, Nodes, Events and claims on devices."""

from collections.abc import Mapping
from typing import Literal

from whywait._systems.kubernetes.api.objects import (
    Count,
    Object,
    Owner,
    Part,
    Priority,
    Quantity,
    Resources,
    Submitted,
    Time,
    at,
)


class Container(Part):
    requests: Resources = at("resources requests", default={})
    limits: Resources = at("resources limits", default={})
    restart_policy: str = ""


class Requirement(Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class SelectorTerm(Part):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()  # of the node's name


class Taint(Part):
    key: str
    value: str = ""
    effect: str = ""
    time_added: Time | None = None


class Toleration(Part):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        is_about = self.key in ("", taint.key) and self.effect in ("", taint.effect)
        return is_about and (self.operator == "Exists" or self.value == taint.value)


class PodClaim(Part):
    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Container):
    """Inherits `requests` and `limits`, which a Pod may state for itself as a whole."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    overhead: Resources = at("overhead", default={})
    node_name: str = ""
    node_selector: Mapping[str, str] = {}
    affinity: tuple[SelectorTerm, ...] = at(
        "affinity nodeAffinity requiredDuringSchedulingIgnoredDuringExecution nodeSelectorTerms", default=()
    )
    tolerations: tuple[Toleration, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    priority: Priority | None = None
    priority_class_name: str | None = None
    active_deadline_seconds: Count | None = None
    termination_grace_period_seconds: Count = 30


class Sharing(Part):
    """KAI's annotations, which ask for part of a GPU."""

    fraction: Quantity | None = at("gpu-fraction")
    memory_mib: Quantity | None = at("gpu-memory")
    devices: Count = at("gpu-fraction-num-devices", default=1)


class ContainerStatus(Part):
    finished: Time | None = at("state terminated finishedAt")


class Pod(Submitted):
    spec: PodSpec
    sharing: Sharing = at("metadata annotations", default=Sharing())
    workload: str | None = at(
        "metadata annotations kueue.x-k8s.io/workload",
        "metadata labels kueue.x-k8s.io/prebuilt-workload-name",
        "metadata labels kueue.x-k8s.io/pod-group-name",
        "metadata annotations kueue.x-k8s.io/pod-group-name",
    )
    # Controllers whose Pods are their grandchildren name themselves in a label.
    controller: str | None = at(
        "metadata labels jobset.sigs.k8s.io/jobset-name",
        "metadata labels training.kubeflow.org/job-name",
        "metadata labels ray.io/cluster",
    )
    group: str | None = at(
        "metadata annotations scheduling.k8s.io/group-name",
        "metadata annotations scheduling.volcano.sh/group-name",
        "metadata annotations pod-group-name",
    )
    queue: str | None = at(
        "metadata labels kai.scheduler/queue",
        "metadata labels runai/queue",
        "metadata annotations scheduling.volcano.sh/queue-name",
        "metadata annotations volcano.sh/queue-name",
    )
    app: str = at("metadata labels app", default="")
    deadline: Time | None = at("metadata deletionTimestamp")  # the end of its grace period
    given_s: Count = at("metadata deletionGracePeriodSeconds", default=0)
    phase: str = at("status phase", default="Pending")
    accepted: Time | None = at("status startTime")
    claims: tuple[PodClaim, ...] = at("status resourceClaimStatuses", default=())
    containers: tuple[ContainerStatus, ...] = at("status containerStatuses", default=())
    init_containers: tuple[ContainerStatus, ...] = at("status initContainerStatuses", default=())

    def times(self) -> list[int | None]:
        return [*super().times(), *(each.finished for each in self.containers + self.init_containers)]


class Node(Object):
    labels: Mapping[str, str] = at("metadata labels", default={})
    allocatable: Resources = at("status allocatable", "status capacity", default={})
    cordoned: bool = at("spec unschedulable", default=False)
    taints: tuple[Taint, ...] = at("spec taints", default=())


class Event(Object):
    """In either of its two APIs. One that repeats keeps its first time and its last."""

    about: Owner = at("involvedObject", "regarding", default=Owner())
    reason: str = ""
    message: str = at("message", "note", default="")
    precise: Time | None = at("eventTime")
    first: Time | None = at("firstTimestamp", "deprecatedFirstTimestamp")
    last: Time | None = at("lastTimestamp", "deprecatedLastTimestamp")

    @property
    def order(self) -> str:
        """Within a second. An Event's name ends with the nanosecond at which it was made, in hexadecimal."""
        return self.name.rpartition(".")[2]

    def times(self) -> list[int | None]:
        return [self.precise or self.first or self.created, self.last]


class DeviceRequest(Part):
    device_class: str = at("exactly deviceClassName", "deviceClassName", default="")
    count: Count = at("exactly count", "count", default=1)
    mode: str = at("exactly allocationMode", "allocationMode", default="ExactCount")


class Claim(Object):
    """A ResourceClaim, or a template for one."""

    requests: tuple[DeviceRequest, ...] = at(
        "spec devices requests", "spec spec devices requests", default=()
    )


class Device(Part):
    name: str
    type: str = at("attributes type string", "basic attributes type string", default="gpu")
    product: str | None = at("attributes productName string", "basic attributes productName string")


class ResourceSlice(Object):
    driver: str = at("spec driver", default="")
    node: str = at("spec nodeName", default="")
    devices: tuple[Device, ...] = at("spec devices", default=())
