"""The kinds of object that are read."""

from whywait._systems.kubernetes.api.core import Claim, Event, Node, Pod, ResourceSlice
from whywait._systems.kubernetes.api.gangs import PodGroup, Queue
from whywait._systems.kubernetes.api.kueue import Flavor, LocalQueue, QuotaHolder, Topology, Workload
from whywait._systems.kubernetes.api.objects import Object

# By API group and kind, since other projects have a Workload or a Node too.
KINDS: dict[tuple[str, str], type[Object]] = {
    ("", "Pod"): Pod,
    ("", "Node"): Node,
    ("", "Event"): Event,
    ("events.k8s.io", "Event"): Event,
    ("resource.k8s.io", "ResourceClaim"): Claim,
    ("resource.k8s.io", "ResourceClaimTemplate"): Claim,
    ("resource.k8s.io", "ResourceSlice"): ResourceSlice,
    ("kueue.x-k8s.io", "Workload"): Workload,
    ("kueue.x-k8s.io", "ClusterQueue"): QuotaHolder,
    ("kueue.x-k8s.io", "Cohort"): QuotaHolder,
    ("kueue.x-k8s.io", "LocalQueue"): LocalQueue,
    ("kueue.x-k8s.io", "ResourceFlavor"): Flavor,
    ("kueue.x-k8s.io", "Topology"): Topology,
    ("kai.scheduler", "Topology"): Topology,
    ("scheduling.volcano.sh", "PodGroup"): PodGroup,
    ("scheduling.run.ai", "PodGroup"): PodGroup,
    ("scheduling.volcano.sh", "Queue"): Queue,
    ("scheduling.run.ai", "Queue"): Queue,
}
# These configure a scheduler, and their whole `spec` is read, if only to list what a replay leaves out.
SETTINGS = {
    *(("kueue.x-k8s.io", kind) for kind in ("ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor")),
    ("scheduling.volcano.sh", "Queue"),
    ("scheduling.run.ai", "Queue"),
}


def is_of_use(event: Event) -> bool:
    reasons = {"Pod": ("Scheduled", "FailedScheduling"), "Job": ("SuccessfulCreate",)}
    return event.about.kind == "Workload" or event.reason in reasons.get(event.about.kind, ())
