"""The gangs of Volcano and KAI as jobs. Their Pods name them, so a dump need not hold the PodGroups."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import itemgetter

from whywait._systems.kubernetes.api.core import PodSpec, Sharing
from whywait._systems.kubernetes.api.gangs import PodGroup
from whywait._systems.kubernetes.api.resources import amounts, is_gpu
from whywait._systems.kubernetes.trace.jobs import NAMESPACE, Cluster, Job, Member, described, why_no_job
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.snapshots import History, Version
from whywait._systems.kubernetes.trace.statements import from_pod_group
from whywait._systems.kubernetes.trace.stays import LATER, Attempt, Stay, complete_at
from whywait._systems.kubernetes.trace.survivors import LONG_WAIT_S

Gang = tuple[History[PodGroup], list[PodRun]]


def gangs(
    groups: Sequence[History[PodGroup]], runs: Sequence[PodRun], taken: Sequence[PodRun], notes: Counter[Note]
) -> tuple[list[Gang], list[PodRun]]:
    """And the Pods of none. The groups of `taken`, which are Kueue's Pods, are jobs already."""
    by_name: dict[tuple[str, str | None], list[Gang]] = defaultdict(list)
    for group in groups:
        by_name[group.last.namespace, group.last.name].append((group, []))
    lone = [run for run in runs if run.pod.group is None]
    for run in (run for run in runs if run.pod.group is not None):
        alike = by_name[run.pod.namespace, run.pod.group]
        if not alike:
            alike.append((_implied(run), []))
            notes[Note.NO_POD_GROUP] += 1
        ([gang for gang in alike if gang[0].last.created <= run.pod.created] or alike[:1])[-1][1].append(run)
    names = {(run.pod.namespace, run.pod.group) for run in taken}
    found = [gang for name, alike in by_name.items() for gang in alike if name not in names]
    return found, lone


def _implied(run: PodRun) -> History[PodGroup]:
    known = {
        "name": run.pod.group,
        "namespace": run.pod.namespace,
        "created": run.pod.created,
        "min_member": 0,
    }
    return History([Version(PodGroup.model_construct(kind="PodGroup", **known), run.history.last_seen)])  # type: ignore[arg-type]


def gang_job(history: History[PodGroup], pods: Sequence[PodRun], cluster: Cluster) -> Job:
    group = history.last
    reasons = {why_no_job(run, cluster.hardware.gpu_nodes) for run in pods}
    if pods and None not in reasons and not _least_gpus(group):
        return Job(group, excluded="a PodGroup whose Pods neither ask for GPUs nor ran on a node with any")
    if not pods and (group.phase not in ("", "Pending", "Inqueue") or not group.min_resources):
        return Job(group, excluded="a PodGroup whose Pods are not in the dumps")
    rounds = list(_rounds(pods))
    attempts = [_attempt(group, each, cluster) for each in rounds] or [Attempt(group.created)]
    cluster.notes[Note.LATE_PODS] += any(run.scheduled for run in pods) and (
        history.versions[0].until >= pods[0].pod.created > group.created + LONG_WAIT_S
    )
    attempts[0].eligible_s = min(group.created, attempts[0].eligible_s)
    if history.gone and not pods:
        attempts[0].end_s = history.last_seen
    for attempt, ran in zip(attempts[:-1], rounds, strict=False):
        attempt.preempted = any(run.finished is None or run.pod.deadline for run in ran)
        attempt.lost = attempt.preempted or any(run.pod.phase == "Failed" for run in ran)
    source = group.model_copy(update={"created": attempts[0].eligible_s})
    job = described(source, _members(group, rounds[0] if rounds else [], cluster), attempts, pods, cluster)
    job.statements += from_pod_group(history, attempts[-1].start_s or cluster.now)
    queue = group.queue or next((run.pod.queue for run in pods if run.pod.queue), None)
    job.columns |= {
        "name": next(
            (owner.name for each in (group, *(run.pod for run in pods)) for owner in each.owners), group.name
        ),
        "tenant": queue or NAMESPACE + group.namespace,
        "priority": max(
            (run.pod.spec.priority for run in pods if run.pod.spec.priority is not None), default=None
        ),
        "qos": group.priority_class or (pods[0].pod.spec.priority_class_name if pods else None),
        "domain": job.columns.get("domain") or cluster.domain(group.required_topology),
        "state": _state(rounds[-1]) if rounds else "Deleted" if history.gone else "Pending",
    }
    return job


def _rounds(pods: Sequence[PodRun]) -> Iterator[list[PodRun]]:
    """The gang starts over when a Pod is made after all earlier ones were last seen, and none succeeded."""
    current: list[PodRun] = []
    for run in pods:
        are_over = all(each.left is not None and each.left <= (run.scheduled or LATER) for each in current)
        if (
            current
            and are_over
            and run.pod.created > current[0].pod.created
            and _state(current) != "Succeeded"
        ):
            yield current
            current = []
        current.append(run)
    if current:
        yield current


def _needed(group: PodGroup, pods: Sequence[PodRun]) -> int:
    """Without its PodGroup, the Pods that were there when the first was bound."""
    first = min((run.scheduled for run in pods if run.scheduled), default=LATER)
    return group.min_member or sum(run.pod.created <= first for run in pods)


def _attempt(group: PodGroup, pods: Sequence[PodRun], cluster: Cluster) -> Attempt:
    bound = sorted((run for run in pods if run.scheduled), key=lambda run: run.scheduled or 0)
    stays = [Stay(run.pod.spec.node_name, run.gpus, run.scheduled or 0, run.left) for run in bound]
    ends = [run.left for run in pods]
    end = None if None in ends else max(end or 0 for end in ends)
    vanished = [
        stay
        for stay, run in zip(stays, bound, strict=True)
        if run.left != run.finished and not run.history.seen_going
    ]
    cluster.notes[Note.ENDED_WHEN_LAST_SEEN] += bool(vanished)
    if len(pods) <= _needed(group, pods) and any(run.pod.phase == "Succeeded" for run in pods):
        for stay in vanished:  # An operator removes the workers when their launcher has finished.
            stay.until = end
    # If fewer Pods than it needs were ever seen, and those ran, the others were deleted unseen.
    start = complete_at(stays, min(_needed(group, pods), len(pods)))
    lacks_pods = sum(run.gpus for run in pods) < _least_gpus(group)
    return Attempt(min(run.eligible for run in pods), None, start, end, stays=[] if lacks_pods else stays)


def _least_gpus(group: PodGroup) -> int:
    return int(amounts(group.min_resources)["gpus"])


def _at_its_largest(pods: Sequence[PodRun]) -> list[PodRun]:
    bound = [run for run in pods if run.scheduled]
    changes = sorted(
        [*((run.scheduled or 0, 1) for run in bound), *((run.left or LATER, -1) for run in bound)]
    )
    sizes = zip(accumulate(step for _, step in changes), changes, strict=True)
    _, (time, _) = max(sizes, key=itemgetter(0), default=(0, (0, 0)))
    return [run for run in bound if (run.scheduled or 0) <= time < (run.left or LATER)]


def _fewest(group: PodGroup, pods: Sequence[PodRun]) -> list[PodRun]:
    """The first Pods, but enough of those with GPUs to make up its `minResources`."""
    with_gpus = [run for run in pods if run.gpus]
    first = with_gpus[: bisect_left([0, *accumulate(run.gpus for run in with_gpus)], _least_gpus(group))]
    taken = set(map(id, first))
    return [*first, *(run for run in pods if id(run) not in taken)][: max(len(first), _needed(group, pods))]


def _unseen(group: PodGroup, seen: Sequence[PodRun], cluster: Cluster) -> list[Member]:
    """The rest of its `minResources`, with the GPUs shared out among as many Pods as can have whole ones."""
    gpus, count = (
        _least_gpus(group) - int(sum(run.gpus for run in seen)),
        max(1, group.min_member - len(seen)),
    )
    if seen and gpus <= 0:
        return []
    workers = max(n for n in range(1, min(count, gpus) + 1) if gpus % n == 0) if gpus else count
    share = {
        name: total / max(1, group.min_member)
        for name, total in group.min_resources.items()
        if not is_gpu(name)
    }
    devices = {name: gpus / workers for name in group.min_resources if is_gpu(name)}
    spec, parts = (
        PodSpec(containers=()),
        {"main": (workers, share | dict([*devices.items()][:1])), "others": (count - workers, share)},
    )
    return [
        Member(name, pods, spec, cluster.requests.of(group.namespace, spec, Sharing(), each))
        for name, (pods, each) in parts.items()
        if pods
    ]


def _members(group: PodGroup, pods: Sequence[PodRun], cluster: Cluster) -> list[Member]:
    """The most Pods that ran at once, or as many as it needs. Volcano makes none until it enqueues."""
    most, needed = _at_its_largest(pods), _needed(group, pods)
    chosen = most if len(most) >= needed else _fewest(group, pods)
    starts = sorted(run.scheduled or 0 for run in most)
    cluster.notes[Note.ELASTIC] += len(most) > needed > 0 and starts[-1] > starts[needed - 1] + LONG_WAIT_S
    alike: dict[object, list[PodRun]] = defaultdict(list)
    for run in chosen:
        alike[run.request].append(run)
    seen = [
        Member(f"group-{n}", len(r), r[0].pod.spec, r[0].request) for n, r in enumerate(alike.values(), 1)
    ]
    return seen + (_unseen(group, chosen, cluster) if len(pods) < max(1, needed) else [])


def _state(pods: Sequence[PodRun]) -> str:
    phases = {"Deleted" if run.left != run.finished else run.pod.phase for run in pods}
    return next((name for name in ("Running", "Pending", "Failed", "Deleted") if name in phases), "Succeeded")
