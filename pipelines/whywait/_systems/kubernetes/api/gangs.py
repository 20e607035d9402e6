"""The PodGroups and Queues of Volcano and KAI."""

from typing import Any

from whywait._systems.kubernetes.api.objects import Count, Object, Part, Resources, Submitted, Time, at


class Explanation(Part):
    reason: str = ""


class SchedulingCondition(Part):
    """KAI's."""

    message: str = ""
    last_transition_time: Time | None = None
    reasons: tuple[Explanation, ...] = ()


class PodGroup(Submitted):
    min_member: Count = at("spec minMember", default=1)
    min_resources: Resources = at("spec minResources", default={})
    queue: str | None = at("spec queue")
    priority_class: str | None = at("spec priorityClassName")
    required_topology: str | None = at("spec topologyConstraint requiredTopologyLevel")
    phase: str = at("status phase", default="")
    scheduling: tuple[SchedulingCondition, ...] = at("status schedulingConditions", default=())


class Queue(Object):
    """Only its scheduler's configuration can interpret `spec`."""

    api_version: str
    spec: dict[str, Any] = {}  # noqa: RUF012
    state: str = at("status state", default="Open")

    def manifest(self) -> dict[str, Any]:
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {"name": self.name},
            "spec": self.spec,
        }
