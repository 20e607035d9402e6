"""What Workloads, PodGroups and lone Pods have in common as jobs, and lone Pods themselves."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whywait._systems.kubernetes.api.core import PodSpec
from whywait._systems.kubernetes.api.hardware import Hardware, Reach, Selection
from whywait._systems.kubernetes.api.objects import Submitted
from whywait._systems.kubernetes.api.resources import may_be_gpu
from whywait._systems.kubernetes.trace.events import Events
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.requests import CLAIMS, Request, Requests
from whywait._systems.kubernetes.trace.statements import Statement, from_the_scheduler
from whywait._systems.kubernetes.trace.stays import Attempt, Stay

NAMESPACE = "namespace:"  # keeps these tenants apart from queues of the same name
HOSTNAME = "kubernetes.io/hostname"


@dataclass
class Job:
    source: Submitted
    columns: dict[str, Any] = field(default_factory=dict)
    groups: list[dict[str, Any]] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    flavors: Sequence[str] = ()  # that it may take
    usable: frozenset[str] = frozenset()  # nodes
    excluded: str | None = None  # the reason


class Member(NamedTuple):
    """Like Pods of a job."""

    name: str
    pods: int
    spec: PodSpec
    request: Request


@dataclass(frozen=True)
class Cluster:
    """What a job is read against."""

    hardware: Hardware
    requests: Requests
    events: Events
    levels: Sequence[str]  # the labels that make a node's rack
    now: int
    notes: Counter[Note]
    uncounted: set[str] = field(default_factory=set)  # devices that jobs ask for
    scarce: frozenset[str] = frozenset()  # devices that share a node with other kinds

    def domain(self, label: str | None) -> str | None:
        if label in (None, HOSTNAME):
            return label and "node"
        names = ("leaf",) if len(self.levels) == 1 else ("spine", "leaf", "nvlink")
        self.notes[Note.TOPOLOGY] += label not in self.levels[: len(names)]
        return dict(zip(self.levels, names, strict=False)).get(label or "")


def described(
    source: Submitted,
    members: Sequence[Member],
    attempts: list[Attempt],
    pods: Sequence[PodRun],
    cluster: Cluster,
    flavors: Sequence[str] = (),
) -> Job:
    """With its size, the nodes that it may use, and what the scheduler said of its Pods."""
    unread = sorted({name for each in members for name in each.request.uncounted})
    cluster.uncounted.update(unread)
    has_gpus = any(each.request.gpus for each in members)
    if not has_gpus and (names := [name for name in unread if name == CLAIMS or may_be_gpu(name)]):
        return Job(source, excluded=f"asks for {', '.join(names)}, which cannot be counted as GPUs")
    # A job has one set of nodes, which its GPU workers decide.
    wanted = [
        Selection.of(each.spec, flavors if has_gpus else (), each.request.devices, has_gpus)
        if each.request.gpus or not has_gpus
        else None
        for each in members
    ]
    reaches = [cluster.hardware.reach(each) if each else Reach() for each in wanted]
    groups: list[dict[str, Any]] = [
        group | {"gpu_type": reach.gpu_type}
        for each, reach in zip(members, reaches, strict=True)
        for group in each.request.groups(each.name, each.pods)
    ]
    columns: dict[str, Any] = {
        name: round(sum(group["workers"] * (group[name] or 0) for group in groups), 9)
        for name in ("gpus", "cpus", "memory_gb")
        if any(group[name] is not None for group in groups)
    }
    is_split = [sum(count for count, _ in each.request.parts) > 1 for each in members]
    cluster.notes[Note.SAME_GPU] += any(each.request.needs_distinct_gpus for each in members)
    deciding = [reach for reach, each in zip(reaches, wanted, strict=True) if each]
    columns |= {
        "gpu_type": _either(reach.gpu_type for reach in deciding),
        "pool": _either(reach.pool for reach in deciding),
        "gpu_memory_gb": max((each.request.gpu_memory_gb or 0 for each in members), default=0) or None,
        "domain": "node" if is_split == [True] and members[0].pods == 1 else None,
        "licences": _stock(members, cluster),
        "grace_s": max(each.spec.termination_grace_period_seconds for each in members),
        "pods": "|".join(dict.fromkeys(run.pod.name for run in pods)) or None,
    }
    job = Job(source, columns, groups, attempts, from_the_scheduler(pods, cluster.events), flavors)
    _confine(job, wanted, cluster)
    return job


def _confine(job: Job, wanted: Sequence[Selection | None], cluster: Cluster) -> None:
    """Labels and taints change, so a node that it ran on counts as usable whatever they say now."""
    hardware = cluster.hardware
    ran_on = {stay.node for attempt in job.attempts for stay in attempt.stays} & hardware.nodes.keys()
    usable = job.usable = frozenset(ran_on).union(*(hardware.usable(each) for each in wanted if each))
    has_gpus = any(each and each.wants_gpus for each in wanted)
    if hardware.nodes and not usable and any(attempt.start_s is not None for attempt in job.attempts):
        return  # It ran on a node that has gone.
    if hardware.nodes and not usable:
        job.statements.append(Statement(job.source.created, cluster.now, "", "", "no_node"))
    types = (job.columns["gpu_type"] or "").split("|") if job.columns["gpu_type"] else None
    open_to_it = hardware.gpu_nodes if has_gpus else hardware.nodes
    if any(name not in usable for name in open_to_it if not types or hardware.node_types[name] in types):
        helpers = (hardware.nodes.keys() - hardware.gpu_nodes) if None in wanted else ()
        job.columns["constraint"] = hardware.constraint(usable.union(helpers))


def _stock(members: Sequence[Member], cluster: Cluster) -> str | None:
    counts: Counter[str] = Counter()
    for each in members:
        counts.update({name: each.pods * n for name, n in each.request.counts if name in cluster.scarce})
    return "|".join(f"{name}:{count}" for name, count in counts.items()) or None


def _either(choices: Iterable[str | None]) -> str | None:
    """The union of `a|b` lists, in which a null stands for everything."""
    names = {name for choice in choices for name in (choice or "").split("|")}
    return None if "" in names else "|".join(sorted(names))


def why_no_job(run: PodRun, gpu_nodes: set[str]) -> str | None:
    if run.is_stand_in:
        return "KAI's own hold on a GPU for the Pods that share it"
    if not run.gpus and run.is_daemon:
        return "a DaemonSet or static Pod: what it asks for is taken off its node instead"
    if not run.gpus and not run.request.uncounted and run.pod.spec.node_name not in gpu_nodes:
        return "a Pod with no Workload that neither asks for GPUs nor ran on a node with any"
    return None


def pod_job(run: PodRun, cluster: Cluster) -> Job:
    """The default scheduler places Pods one by one, so one that is in no gang is a job."""
    pod = run.pod
    if reason := why_no_job(run, cluster.hardware.gpu_nodes):
        return Job(pod, excluded=reason)
    cluster.notes[Note.ENDED_WHEN_LAST_SEEN] += run.left != run.finished and not run.history.seen_going
    attempt = Attempt(run.eligible, start_s=run.scheduled, end_s=run.left)
    attempt.stays = [Stay.of(run)] if run.scheduled else []
    job = described(pod, [Member("main", 1, pod.spec, run.request)], [attempt], [run], cluster)
    cluster.notes[Note.LONE_PODS] += not job.excluded
    job.columns |= {
        "name": pod.owners[0].name if pod.owners else pod.name,
        "tenant": pod.queue or NAMESPACE + pod.namespace,
        "priority": pod.spec.priority,
        "qos": pod.spec.priority_class_name,
        "time_limit_s": pod.spec.active_deadline_seconds,
        "state": "Deleted" if run.left != run.finished else pod.phase,
    }
    return job
