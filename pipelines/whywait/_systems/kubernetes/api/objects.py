"""The parts of the Kubernetes and Kueue APIs that are read.

Fields that are not declared here are dropped as a file is parsed: `env`, `args` and the other
annotations, any of which can hold a secret.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i)?")
_SCALES = {unit: Decimal(1000) ** power for power, unit in enumerate([*"num", None, *"kMGTPE"], -3)} | {
    f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)
}


def _quantity(value: object) -> float:
    match = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if not match:
        raise ValueError("expected a quantity such as 8, 500m or 64Gi")
    return float(Decimal(match[1]) * _SCALES[match[2]])


def _unix_time(value: Any) -> int:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError("expected a time with its zone, such as 2026-03-01T09:30:00Z")
    return int(moment.timestamp())


Quantity = Annotated[float, BeforeValidator(_quantity)]
Time = Annotated[int, BeforeValidator(_unix_time)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Resources = Mapping[str, Quantity]


def _at(*paths: str, default: Any = None) -> Any:
    """A field found at the first of these space-separated paths; `...` makes it required."""
    return Field(default, validation_alias=AliasChoices(*(AliasPath(*path.split()) for path in paths)))


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and not cls.model_fields[str(info.field_name)].is_required():
            raise PydanticUseDefault
        return value


class Condition(_Part):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None


class Owner(_Part):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Object(_Part):
    kind: str
    name: str = _at("metadata name", default=...)
    namespace: str = _at("metadata namespace", default="")
    uid: str = _at("metadata uid", default="")
    version: str = _at("metadata resourceVersion", default="")
    created: Time | None = _at("metadata creationTimestamp")
    conditions: tuple[Condition, ...] = _at("status conditions", default=())

    @cached_property
    def key(self) -> tuple[str, str, str, str]:
        """What stays the same from one snapshot to the next."""
        return self.kind, self.namespace, self.name, self.uid

    @cached_property
    def latest_time(self) -> int:
        return max(time or 0 for time in self.times())

    def condition(self, name: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == name), None)

    def since(self, name: str, status: str = "True") -> int | None:
        """When the condition took this status, if it has it now."""
        found = self.condition(name)
        return found.last_transition_time if found and found.status == status else None

    def times(self) -> list[int | None]:
        """Moments that had passed when the object was dumped."""
        stamps = [(each.last_transition_time, each.last_heartbeat_time) for each in self.conditions]
        return [self.created, *(time for pair in stamps for time in pair)]


class Container(_Part):
    requests: Resources = _at("resources requests", default={})
    limits: Resources = _at("resources limits", default={})
    restart_policy: str = ""


class Requirement(_Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class SelectorTerm(_Part):
    match_expressions: tuple[Requirement, ...] = ()


class PodSpec(Container):
    """Inherits `requests` and `limits`, which a Pod may state for itself as a whole."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    overhead: Resources = {}
    node_name: str = ""
    node_selector: Mapping[str, str] = {}
    affinity: tuple[SelectorTerm, ...] = _at(
        "affinity nodeAffinity requiredDuringSchedulingIgnoredDuringExecution nodeSelectorTerms", default=()
    )
    resource_claims: tuple[_Part, ...] = ()
    priority: Priority | None = None
    priority_class_name: str | None = None
    active_deadline_seconds: Count | None = None


class ContainerStatus(_Part):
    finished: Time | None = _at("state terminated finishedAt")


class Submitted(Object):
    """What Pods and Workloads share."""

    created: Time = _at("metadata creationTimestamp", default=...)
    owners: tuple[Owner, ...] = _at("metadata ownerReferences", default=())
    labels: Mapping[str, str] = _at("metadata labels", default={})


class Pod(Submitted):
    spec: PodSpec
    workload: str | None = _at(
        "metadata annotations kueue.x-k8s.io/workload",
        "metadata labels kueue.x-k8s.io/prebuilt-workload-name",
        "metadata labels kueue.x-k8s.io/pod-group-name",
        "metadata annotations kueue.x-k8s.io/pod-group-name",
    )
    gpu_fraction: Quantity | None = _at("metadata annotations gpu-fraction")
    phase: str = _at("status phase", default="Pending")
    accepted: Time | None = _at("status startTime")
    containers: tuple[ContainerStatus, ...] = _at("status containerStatuses", default=())
    init_containers: tuple[ContainerStatus, ...] = _at("status initContainerStatuses", default=())

    def times(self) -> list[int | None]:
        return [*super().times(), *(each.finished for each in self.containers + self.init_containers)]


class PodSet(_Part):
    name: str = "main"
    count: Count = 1
    spec: PodSpec = _at("template spec", default=...)
    gpu_fraction: Quantity | None = _at("template metadata annotations gpu-fraction")
    required_topology: str | None = _at("topologyRequest required")


class Assignment(_Part):
    name: str = "main"
    count: Count | None = None
    flavors: Mapping[str, str] = {}
    resource_usage: Resources = {}  # of the whole pod set


class Admission(_Part):
    cluster_queue: str
    pod_set_assignments: tuple[Assignment, ...] = ()


class Evictions(_Part):
    reason: str = ""
    underlying_cause: str = ""
    count: Count = 0


class Workload(Submitted):
    pod_sets: tuple[PodSet, ...] = _at("spec podSets", default=...)
    local_queue: str = _at("spec queueName", default="")
    priority: Priority | None = _at("spec priority")
    priority_class: str | None = _at("spec priorityClassRef name", "spec priorityClassName")
    active: bool = _at("spec active", default=True)
    time_limit: Count | None = _at("spec maximumExecutionTimeSeconds")
    admission: Admission | None = _at("status admission")
    evictions: tuple[Evictions, ...] = _at("status schedulingStats evictions", default=())
    past_seconds: Count = _at(
        "status accumulatedPastExecutionTimeSeconds",
        "status accumulatedPastExexcutionTimeSeconds",  # v1beta1's spelling
        default=0,
    )


class ResourceQuota(_Part):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(_Part):
    name: str
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(_Part):
    flavors: tuple[FlavorQuotas, ...] = ()


class QuotaHolder(Object):
    """A ClusterQueue or a Cohort."""

    parent: str | None = _at("spec cohortName", "spec cohort", "spec parentName", "spec parent")
    resource_groups: tuple[ResourceGroup, ...] = _at("spec resourceGroups", default=())
    weight: Quantity | None = _at("spec fairSharing weight")


class LocalQueue(Object):
    cluster_queue: str = _at("spec clusterQueue", default=...)


class Flavor(Object):
    node_labels: Mapping[str, str] = _at("spec nodeLabels", default={})


class TopologyLevel(_Part):
    node_label: str


class Topology(Object):
    levels: tuple[TopologyLevel, ...] = _at("spec levels", default=())


class Taint(_Part):
    key: str
    time_added: Time | None = None


class Node(Object):
    labels: Mapping[str, str] = _at("metadata labels", default={})
    allocatable: Resources = _at("status allocatable", "status capacity", default={})
    cordoned: bool = _at("spec unschedulable", default=False)
    taints: tuple[Taint, ...] = _at("spec taints", default=())


# By API group and kind, since other projects have a Workload or a Node too.
KINDS: dict[tuple[str, str], type[Object]] = {
    ("", "Pod"): Pod,
    ("", "Node"): Node,
    ("kueue.x-k8s.io", "Workload"): Workload,
    ("kueue.x-k8s.io", "ClusterQueue"): QuotaHolder,
    ("kueue.x-k8s.io", "Cohort"): QuotaHolder,
    ("kueue.x-k8s.io", "LocalQueue"): LocalQueue,
    ("kueue.x-k8s.io", "ResourceFlavor"): Flavor,
    ("kueue.x-k8s.io", "Topology"): Topology,
}
