"""Workloads, and Pods that have none, as jobs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from whywait._systems.kubernetes.api.hardware import Hardware, Reach, Selection
from whywait._systems.kubernetes.api.objects import PodSet, Submitted, Workload
from whywait._systems.kubernetes.api.resources import amounts, is_gpu, pod_request, uncounted_gpus
from whywait._systems.kubernetes.trace.admissions import reservations
from whywait._systems.kubernetes.trace.attempts import Attempt, pod_counts, workload_attempts
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.snapshots import History

NAMESPACE = "namespace:"  # keeps these tenants apart from ClusterQueues of the same name


@dataclass
class Job:
    source: Submitted
    columns: dict[str, Any] = field(default_factory=dict)
    groups: list[dict[str, Any]] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    excluded: str | None = None  # the reason


@dataclass(frozen=True)
class Cluster:
    """What a job is read against."""

    hardware: Hardware
    cluster_queues: Mapping[tuple[str, str], str]  # by the namespace and name of a LocalQueue
    gpu_flavors: Mapping[str, Sequence[str]]  # by ClusterQueue
    now: int


def workload_job(
    history: History[Workload], pods: Sequence[PodRun], cluster: Cluster, notes: Counter[Note]
) -> Job:
    admitted = [each.state for each in history.versions if each.state.admission]
    workload = admitted[-1] if admitted else history.last
    requests = _requests(workload)
    if not requests:
        return Job(history.last, excluded="a Workload of no Pods")
    if reason := _uncounted([request for _, _, request in requests], notes):
        return Job(history.last, excluded=reason)

    tenant = _tenant(history.last, admitted, cluster, notes)
    reaches = _reaches(requests, admitted, cluster.gpu_flavors.get(tenant, ()), cluster.hardware, notes)
    groups: list[dict[str, Any]] = [
        {"name": pod_set.name, "workers": count, "gpu_type": reach.gpu_type} | amounts(request)
        for (pod_set, count, request), reach in zip(requests, reaches, strict=True)
    ]
    deciding = [reach for reach, group in zip(reaches, groups, strict=True) if group["gpus"]] or reaches
    totals = {
        column: sum(group["workers"] * group.get(column, 0) for group in groups)
        for column in ("gpus", "cpus", "memory_gb")
        if any(column in group for group in groups)
    }
    held = reservations(history, notes)
    attempts = workload_attempts(history, held, pods, cluster.now, notes)
    for attempt, reservation in zip(attempts, held, strict=False):
        if reservation.seen and (gpus := _gpus(reservation.seen.state)) != _gpus(workload):
            attempt.gpus = gpus
    notes[Note.PARTIAL_ADMISSION] += any(count != pod_set.count for pod_set, count, _ in requests)
    notes[Note.TOPOLOGY] += any(pod_set.required_topology for pod_set in workload.pod_sets)
    columns = {
        "name": workload.owners[0].name if len(workload.owners) == 1 else workload.name,
        "tenant": tenant,
        "priority": history.last.priority,
        "qos": history.last.priority_class,
        "time_limit_s": history.last.time_limit,
        "gpu_type": _either(reach.gpu_type for reach in deciding),
        "pool": _either(reach.pool for reach in deciding),
        "state": _state(history),
    }
    return Job(history.last, columns | totals, groups, attempts)


def pod_job(run: PodRun, cluster: Cluster, notes: Counter[Note]) -> Job:
    """The default scheduler places Pods one by one, so without a Workload each is a job."""
    pod, wanted = run.pod, amounts(run.request)
    if reason := _uncounted([run.request], notes):
        return Job(pod, excluded=reason)
    if not run.gpus and run.is_daemon:
        return Job(pod, excluded="a DaemonSet or static Pod: what it asks for is taken off its node instead")
    if not run.gpus and pod.spec.node_name not in cluster.hardware.gpu_nodes:
        return Job(
            pod, excluded="a Pod with no Workload that neither asks for GPUs nor ran on a node with any"
        )

    end = run.finished
    if end is None and run.history.gone:
        end = run.history.last_seen
        notes[Note.ENDED_WHEN_LAST_SEEN] += 1
    notes[Note.LONE_PODS] += 1
    attempt = Attempt(pod.created, start_s=run.scheduled, end_s=end)
    if run.scheduled:
        attempt.nodes = {pod.spec.node_name: run.gpus}
    reach = cluster.hardware.reach(Selection.of(pod.spec, (), run.gpus > 0))
    columns = {
        "name": pod.owners[0].name if pod.owners else pod.name,
        "tenant": NAMESPACE + pod.namespace,
        "priority": pod.spec.priority,
        "qos": pod.spec.priority_class_name,
        "time_limit_s": pod.spec.active_deadline_seconds,
        "gpu_type": reach.gpu_type,
        "pool": reach.pool,
        "state": "Deleted" if run.finished is None and run.history.gone else pod.phase,
    }
    return Job(pod, columns | wanted, [{"name": "main", "workers": 1} | wanted], [attempt])


Request = tuple[PodSet, int, dict[str, float]]  # a pod set, its Pods, and what each asks for


def _requests(workload: Workload) -> list[Request]:
    counts = pod_counts(workload)
    assignments = workload.admission.pod_set_assignments if workload.admission else ()
    usage = {each.name: each.resource_usage for each in assignments}
    requests = []
    for pod_set in workload.pod_sets:
        if count := counts[pod_set.name]:
            request = pod_request(pod_set.spec, pod_set.gpu_fraction)
            # Kueue's own figure includes the namespace's defaults, which the template lacks.
            request |= {name: total / count for name, total in usage.get(pod_set.name, {}).items()}
            requests.append((pod_set, count, request))
    return requests


def _gpus(workload: Workload) -> float:
    return sum(count * amounts(request)["gpus"] for _, count, request in _requests(workload))


def _uncounted(requests: Sequence[Mapping[str, float]], notes: Counter[Note]) -> str | None:
    """Why the job cannot be read, if it may hold GPUs and yet would count as holding none."""
    names = sorted({name for request in requests for name in uncounted_gpus(request)})
    if names and not any(amounts(request)["gpus"] for request in requests):
        return f"asks for {', '.join(names)}, which cannot be counted as GPUs"
    notes[Note.UNCOUNTED_GPUS] += bool(names)
    return None


def _tenant(workload: Workload, admitted: Sequence[Workload], cluster: Cluster, notes: Counter[Note]) -> str:
    queues = [each.admission.cluster_queue for each in admitted if each.admission]
    notes[Note.MOVED_QUEUE] += len(set(queues)) > 1
    found = queues[-1] if queues else cluster.cluster_queues.get((workload.namespace, workload.local_queue))
    notes[Note.UNKNOWN_QUEUE] += found is None
    return found or f"{workload.namespace}/{workload.local_queue}"


def _reaches(
    requests: Sequence[Request],
    admitted: Sequence[Workload],
    offered: Sequence[str],
    hardware: Hardware,
    notes: Counter[Note],
) -> list[Reach]:
    """Admission writes a flavor's labels into the Pods' selectors, so a flavor once got is a demand."""
    assignments = [a for each in admitted if each.admission for a in each.admission.pod_set_assignments]
    wanting = [amounts(request)["gpus"] > 0 for _, _, request in requests]
    reaches, narrowed = [], False
    for (pod_set, _, _), wants_gpus in zip(requests, wanting, strict=True):
        if any(wanting) and not wants_gpus:
            reaches.append(Reach())  # a job has one pool, which its GPU workers decide
            continue
        flavors = (pair for each in assignments if each.name == pod_set.name for pair in each.flavors.items())
        got = sorted({flavor for resource, flavor in flavors if is_gpu(resource)})
        wanted = Selection.of(pod_set.spec, got or (offered if wants_gpus else ()), wants_gpus)
        reaches.append(hardware.reach(wanted))
        if got and offered:
            kept, possible = (Selection.of(pod_set.spec, names, True) for names in (got, offered))
            narrowed |= hardware.usable(kept) != hardware.usable(possible)
    notes[Note.FLAVOR_KEPT] += narrowed
    return reaches


def _either(choices: Iterable[str | None]) -> str | None:
    """The union of `a|b` lists, in which a null stands for everything."""
    names = {name for choice in choices for name in (choice or "").split("|")}
    return None if "" in names else "|".join(sorted(names))


def _state(history: History[Workload]) -> str:
    workload = history.last
    if (finish := workload.condition("Finished")) and finish.status == "True":
        return finish.reason or "Finished"
    if history.gone:
        return "Deleted"
    if not workload.active:
        return "Deactivated"
    return next(
        (name for name in ("Evicted", "Admitted", "QuotaReserved") if workload.since(name)), "Pending"
    )
