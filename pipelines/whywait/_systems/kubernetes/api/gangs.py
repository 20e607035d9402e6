"""The PodGroups of Volcano and KAI."""

from whywait._systems.kubernetes.api.objects import Count, Part, Resources, Submitted, Time, at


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
