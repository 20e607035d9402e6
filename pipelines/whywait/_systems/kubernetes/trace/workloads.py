"""Kueue's Workloads as jobs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from whywait._systems.kubernetes.api.core import Toleration
from whywait._systems.kubernetes.api.kueue import LocalQueue, QuotaHolder, Workload
from whywait._systems.kubernetes.api.quotas import gpu_flavors
from whywait._systems.kubernetes.api.resources import gpus_in
from whywait._systems.kubernetes.trace.admissions import Reservation, reservations
from whywait._systems.kubernetes.trace.attempts import pod_counts, workload_attempts
from whywait._systems.kubernetes.trace.jobs import Cluster, Job, Member, described
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.snapshots import History, Snapshot, histories
from whywait._systems.kubernetes.trace.statements import Statement, from_kueue, from_the_scheduler_of, stops
from whywait._systems.kubernetes.trace.stays import Attempt, Stay


class Queues:
    """Where each LocalQueue leads, what each ClusterQueue offers, and when either was stopped."""

    def __init__(self, snapshots: Sequence[Snapshot], workloads: Sequence[History[Workload]]) -> None:
        local = histories(snapshots, LocalQueue)
        cluster = [each for each in histories(snapshots, QuotaHolder) if each.last.kind == "ClusterQueue"]
        # An admission shows where its LocalQueue leads, should the LocalQueues not have been dumped.
        self.routes, admissions = {}, defaultdict(list)
        for each in (version.state for history in workloads for version in history.versions):
            if each.admission:
                self.routes[each.namespace, each.local_queue] = each.admission.cluster_queue
                for queue in ((each.namespace, each.local_queue), ("", each.admission.cluster_queue)):
                    admissions[queue].append(each.since("QuotaReserved") or 0)
        # A job is charged to one flavor, so the trace's quotas understate what these queues have used.
        self.mixing = {
            each.last.admission.cluster_queue
            for each in workloads
            if each.last.admission and len(_flavors(each.last)) > 1
        }
        self.routes |= {(each.last.namespace, each.last.name): each.last.cluster_queue for each in local}
        self.flavors = {each.last.name: gpu_flavors(each.last) for each in cluster}
        self.stops: dict[tuple[str, str], list[Statement]] = defaultdict(list)
        queues: list[History[Any]] = [*local, *cluster]
        for history in queues:
            key = history.last.namespace, history.last.name
            self.stops[key] += stops(history, admissions[key])


def workload_job(history: History[Workload], pods: Sequence[PodRun], cluster: Cluster, queues: Queues) -> Job:
    notes, last = cluster.notes, history.last
    admitted = [each.state for each in history.versions if each.state.admission]
    members = _members(admitted[-1] if admitted else last, pods, cluster)
    if not members:
        return Job(last, excluded="a Workload of no Pods")
    tenant, events = _tenant(last, admitted, queues, cluster), cluster.events.about(last)
    seen = {run.pod.name for run in pods}
    bindings = [each for owner in last.owners[:1] for each in cluster.events.bindings(last.namespace, owner)]
    unseen = [each for each in bindings if each.pod.name not in seen and len(members) == 1]
    heard_of = [Stay(each.node, members[0].request.gpus, each.time, None) for each in unseen]
    held = reservations(history, events, notes)
    attempts = workload_attempts(history, held, pods, heard_of, cluster.now, notes)
    got = dict.fromkeys(name for each in admitted for name in _flavors(each))
    job = described(
        last, members, attempts, pods, cluster, [*{**dict.fromkeys(queues.flavors.get(tenant, ())), **got}]
    )
    if job.excluded:
        return job
    for attempt, reservation in zip(attempts, held, strict=False):
        _add_admission(attempt, reservation, members, job, cluster)
    job.statements += from_kueue(
        history, events, held, tenant in queues.flavors and tenant not in queues.mixing, cluster.now
    )
    notes[Note.SEVERAL_FLAVORS] += len(_flavors(last)) > 1
    job.statements += [
        each for b in unseen for each in from_the_scheduler_of(last.namespace, b, cluster.events)
    ]
    stopped = queues.stops[last.namespace, last.local_queue] + queues.stops["", tenant]
    job.statements += [each._replace(before_admission=True) for each in stopped]
    required = {each.required_topology for each in last.pod_sets} - {None}
    is_one_gang = len(required) == 1 and sum(bool(each.request.gpus) for each in members) <= 1
    notes[Note.TOPOLOGY] += bool(required) and not is_one_gang
    job.columns |= {
        "name": last.owners[0].name if len(last.owners) == 1 else last.name,
        "tenant": tenant,
        "priority": last.priority,
        "qos": last.priority_class,
        "time_limit_s": last.time_limit,
        "state": _state(history),
        "domain": cluster.domain(required.pop()) if is_one_gang else job.columns["domain"],
        "pods": "|".join(dict.fromkeys([*(run.pod.name for run in pods), *(b.pod.name for b in unseen)]))
        or None,
    }
    return job


def _members(workload: Workload, pods: Sequence[PodRun], cluster: Cluster) -> list[Member]:
    """Only a partial admission changes its size. A readmission is smaller by the Pods that had succeeded."""
    counts, members = pod_counts(workload), []
    assignments = workload.admission.pod_set_assignments if workload.admission else ()
    usage = {each.name: each.resource_usage for each in assignments}
    for pod_set in workload.pod_sets:
        count = pod_set.count if pod_set.min_count is None else counts[pod_set.name]
        cluster.notes[Note.PARTIAL_ADMISSION] += count != pod_set.count
        each = {
            name: total / counts[pod_set.name] for name, total in usage.get(pod_set.name, {}).items() if total
        }
        request = cluster.requests.of(workload.namespace, pod_set.spec, pod_set.sharing, each)
        # The API server can add a toleration for each device to a Pod, which its template then lacks.
        added = [t for run in pods[-1:] for t in run.pod.spec.tolerations if t.key in request.devices]
        added += [] if pods else [Toleration(key=name, operator="Exists") for name in request.devices]
        spec = pod_set.spec.model_copy(update={"tolerations": (*pod_set.spec.tolerations, *added)})
        members += [Member(pod_set.name, count, spec, request)] * (count > 0)
    return members


def _flavors(workload: Workload) -> list[str]:
    assignments = workload.admission.pod_set_assignments if workload.admission else ()
    return [*{name: None for each in assignments for kind, name in each.flavors.items() if gpus_in(kind)}]


def _add_admission(
    attempt: Attempt,
    reservation: Reservation,
    members: Sequence[Member],
    job: Job,
    cluster: Cluster,
) -> None:
    """Where no dump shows the admission, the nodes that it ran on give the flavor."""
    if reservation.seen is None:
        nodes = [stay.node for stay in attempt.stays if stay.gpus]
        attempt.flavor = cluster.hardware.flavor_of(nodes[0], job.flavors) if nodes else None
        return
    counts, attempt.flavor = (
        pod_counts(reservation.seen.state),
        next(iter(_flavors(reservation.seen.state)), None),
    )
    if any(counts.get(each.name) != each.pods for each in members):
        attempt.gpus = sum(counts.get(each.name, 0) * each.request.gpus for each in members)


def _tenant(workload: Workload, admitted: Sequence[Workload], queues: Queues, cluster: Cluster) -> str:
    names = [each.admission.cluster_queue for each in admitted if each.admission]
    found = names[-1] if names else queues.routes.get((workload.namespace, workload.local_queue))
    cluster.notes[Note.MOVED_QUEUE] += len(set(names)) > 1
    cluster.notes[Note.UNKNOWN_QUEUE] += found is None
    return found or f"{workload.namespace}/{workload.local_queue}"


def _state(history: History[Workload]) -> str:
    workload = history.last
    if (finish := workload.condition("Finished")) and finish.status == "True":
        return finish.reason or "Finished"
    if history.gone:
        return "Deleted"
    if workload.is_held:
        return "OnHold" if workload.active else "Deactivated"
    return next(
        (name for name in ("Evicted", "Admitted", "QuotaReserved") if workload.since(name)), "Pending"
    )
