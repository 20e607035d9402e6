"""What happened to each Pod, and which Workload it belongs to."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from whywait._systems.kubernetes.api.objects import Pod, Workload
from whywait._systems.kubernetes.api.resources import amounts, pod_request
from whywait._systems.kubernetes.trace.snapshots import History

# Controllers whose Pods are their grandchildren name themselves in a label.
_CONTROLLER_LABELS = ("jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name", "ray.io/cluster")


@dataclass(frozen=True)
class PodRun:
    history: History[Pod]
    request: dict[str, float]
    scheduled: int | None
    finished: int | None  # as recorded

    @property
    def pod(self) -> Pod:
        return self.history.last

    @property
    def gpus(self) -> float:
        return amounts(self.request)["gpus"]

    @property
    def is_daemon(self) -> bool:
        """It comes with its node, as DaemonSet and static Pods do."""
        return any(owner.kind in ("DaemonSet", "Node") for owner in self.pod.owners)


def pod_run(history: History[Pod]) -> PodRun:
    pod = history.last
    scheduled = finished = None
    if pod.spec.node_name:
        scheduled = max(pod.created, pod.since("PodScheduled") or pod.accepted or pod.created)
    if pod.phase in ("Succeeded", "Failed"):
        exits = [each.finished for each in pod.containers + pod.init_containers if each.finished]
        finished = max(max(exits, default=pod.latest_time), scheduled or pod.created)
    return PodRun(history, pod_request(pod.spec, pod.gpu_fraction), scheduled, finished)


def assign_pods(
    runs: Sequence[PodRun], workloads: Sequence[Workload]
) -> tuple[dict[Hashable, list[PodRun]], list[PodRun]]:
    """The Pods of each Workload, by its key, and those of none. Workloads are in order of creation."""
    by_link: dict[tuple[str, str, str], list[Workload]] = defaultdict(list)
    for workload in workloads:
        for kind, value in _workload_links(workload):
            if value:
                by_link[workload.namespace, kind, value].append(workload)
    owned: dict[Hashable, list[PodRun]] = defaultdict(list)
    lone = []
    for run in runs:
        links = ((run.pod.namespace, kind, value or "") for kind, value in _pod_links(run.pod))
        if candidates := next((by_link[link] for link in links if link in by_link), None):
            # A name or an owner can outlive a Workload; the Pod ran under the latest one before it.
            time = run.scheduled or run.history.last_seen
            earlier = [each for each in candidates if each.created <= time]
            if earlier or not run.scheduled:
                owned[(earlier or candidates[:1])[-1].key].append(run)
                continue
        lone.append(run)
    return owned, lone


def _workload_links(workload: Workload) -> Iterator[tuple[str, str | None]]:
    yield "name", workload.name
    yield "uid", workload.labels.get("kueue.x-k8s.io/job-uid")
    for owner in workload.owners:
        yield "uid", owner.uid
        yield "controller", owner.name


def _pod_links(pod: Pod) -> Iterator[tuple[str, str | None]]:
    """Surest first."""
    yield "uid", pod.uid
    yield from (("uid", owner.uid) for owner in pod.owners)
    yield "name", pod.workload
    yield from (("controller", pod.labels.get(label)) for label in _CONTROLLER_LABELS)
