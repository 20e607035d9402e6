"""What happened to each Pod, and which Workload it belongs to."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from whywait._systems.kubernetes.api.core import Pod
from whywait._systems.kubernetes.api.kueue import Workload
from whywait._systems.kubernetes.trace.requests import Request
from whywait._systems.kubernetes.trace.snapshots import History

# KAI's own Pods, which ask for GPUs in the place of those that share them.
_STAND_INS = ("kai-resource-reservation", "runai-reservation", "kai-scale-adjust", "runai-scale-adjust")


@dataclass(frozen=True)
class PodRun:
    history: History[Pod]
    request: Request
    scheduled: int | None
    finished: int | None  # as recorded

    @property
    def pod(self) -> Pod:
        return self.history.last

    @property
    def gpus(self) -> float:
        return self.request.gpus

    @property
    def is_daemon(self) -> bool:
        """It comes with its node, as DaemonSet and static Pods do."""
        return any(owner.kind in ("DaemonSet", "Node") for owner in self.pod.owners)

    @property
    def is_stand_in(self) -> bool:
        return self.pod.namespace in _STAND_INS or self.pod.app in _STAND_INS

    @property
    def left(self) -> int | None:
        """When it exited, or else was last seen before it was deleted."""
        return self.history.last_seen if self.finished is None and self.history.gone else self.finished

    @property
    def eligible(self) -> int:
        """A scheduling gate is a hold."""
        conditions = ((each.state.condition("PodScheduled"), each.until) for each in self.history.versions)
        gated = [until for found, until in conditions if found and found.reason == "SchedulingGated"]
        return min(max([self.pod.created, *gated]), self.scheduled or self.history.last_seen)


def pod_run(history: History[Pod], request: Request) -> PodRun:
    pod = history.last
    scheduled = finished = None
    if pod.spec.node_name:
        scheduled = max(pod.created, pod.since("PodScheduled") or pod.accepted or pod.created)
    if pod.phase in ("Succeeded", "Failed"):
        exits = [each.finished for each in pod.containers + pod.init_containers if each.finished]
        finished = max(max(exits, default=pod.latest_time), scheduled or pod.created)
    return PodRun(history, request, scheduled, finished)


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
    yield "uid", workload.job_uid
    for owner in workload.owners:
        yield "uid", owner.uid
        yield "controller", owner.name


def _pod_links(pod: Pod) -> Iterator[tuple[str, str | None]]:
    """Surest first."""
    yield "uid", pod.uid
    yield from (("uid", owner.uid) for owner in pod.owners)
    yield "name", pod.workload
    yield "controller", pod.controller
