"""A Workload's attempts: each time it held quota, and when its Pods then had their nodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from whywait._systems.kubernetes.api.objects import Workload
from whywait._systems.kubernetes.trace.admissions import Reservation
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.snapshots import History

_NOTABLE_PARTIAL_GANG_S = 60


@dataclass
class Attempt:
    eligible_s: int
    admitted_s: int | None = None
    start_s: int | None = None
    end_s: int | None = None
    preempted: bool = False
    gpus: float | None = None
    nodes: dict[str, float] = field(default_factory=dict)  # GPUs on each; empty: not known


def workload_attempts(
    history: History[Workload],
    held: Sequence[Reservation],
    pods: Sequence[PodRun],
    now: int,
    notes: Counter[Note],
) -> list[Attempt]:
    """At least one attempt. The last one ends when the Workload left, or not at all."""
    left = _departure(history, pods, notes)
    horizon = now if left is None else left
    attempts = []
    eligible: int | None = _first_eligible(history, held[0].reserved if held else horizon, notes)
    for reservation in held:
        end = (
            reservation.evicted
            if reservation.evicted is not None or left is None
            else max(left, reservation.reserved)
        )
        attempt = Attempt(
            min(eligible or reservation.reserved, reservation.reserved), reservation.reserved, end_s=end
        )
        attempt.preempted = reservation.evicted is not None
        _find_start(attempt, reservation, pods, now if end is None else end, notes)
        attempts.append(attempt)
        eligible = reservation.requeued
    if not held or held[-1].evicted is not None:
        notes[Note.INACTIVE] += eligible is None
        floor = (attempts[-1].end_s if attempts else None) or history.last.created
        since = max(floor, min(eligible or horizon, horizon))
        attempts.append(Attempt(since, end_s=None if left is None else max(left, since)))
    return attempts


def pod_counts(workload: Workload) -> dict[str, int]:
    """Pods in each pod set: as admitted, where it is."""
    assignments = workload.admission.pod_set_assignments if workload.admission else ()
    admitted = {each.name: each.count for each in assignments if each.count is not None}
    return {pod_set.name: admitted.get(pod_set.name, pod_set.count) for pod_set in workload.pod_sets}


def _departure(history: History[Workload], pods: Sequence[PodRun], notes: Counter[Note]) -> int | None:
    if (finished := history.last.since("Finished")) is not None:
        return max(finished, history.last.created)
    if not history.gone:
        return None
    # Pods can outlast their Workload, and then say when it really ended.
    if (last_exit := max((each.finished or 0 for each in pods), default=0)) >= history.last_seen:
        return last_exit
    notes[Note.ENDED_WHEN_LAST_SEEN] += 1
    return history.last_seen


def _first_eligible(history: History[Workload], latest: int, notes: Counter[Note]) -> int:
    """Its creation, unless it was then seen inactive before it ever held quota."""
    eligible = history.last.created
    for version in history.versions:
        state = version.state
        if state.condition("Evicted") or state.since("QuotaReserved"):
            break
        if not state.active:
            eligible = latest if version is history.versions[-1] else version.until
    notes[Note.INACTIVE] += eligible > history.last.created
    return max(history.last.created, min(eligible, latest))


def _find_start(
    attempt: Attempt, reservation: Reservation, pods: Sequence[PodRun], until: int, notes: Counter[Note]
) -> None:
    if reservation.seen is None:
        attempt.start_s = None if reservation.timed_out else reservation.reserved
        return
    workload = reservation.seen.state
    needed = sum(pod_counts(workload).values())
    bound = sorted(
        (each for each in pods if each.scheduled and reservation.reserved <= each.scheduled <= until),
        key=lambda each: each.scheduled or 0,
    )
    gang = _first_together(bound, needed)
    if gang:
        attempt.start_s = gang[-1].scheduled
        for each in gang:
            node = each.pod.spec.node_name
            attempt.nodes[node] = attempt.nodes.get(node, 0) + each.gpus
    else:
        attempt.start_s = _start_without_pods(reservation, pods, bound, until, notes)
    complete = attempt.start_s or until
    notes[Note.PARTIAL_GANG] += any(
        each.gpus and complete - (each.scheduled or 0) > _NOTABLE_PARTIAL_GANG_S for each in bound
    )


def _first_together(bound: list[PodRun], needed: int) -> list[PodRun]:
    """The first Pods to make up the number. A failed one that was replaced before then is not of them."""
    gang: list[PodRun] = []
    for each in bound:
        gang.append(each)
        if len(gang) >= needed:
            time = each.scheduled or 0
            gang = [p for p in gang if p is each or p.pod.phase != "Failed" or (p.finished or 0) >= time]
            if len(gang) >= needed:
                return gang
    return []


def _start_without_pods(
    reservation: Reservation,
    pods: Sequence[PodRun],
    bound: Sequence[PodRun],
    until: int,
    notes: Counter[Note],
) -> int | None:
    """The best that the Workload itself can say, when too few of its Pods were seen on nodes."""
    assert reservation.seen is not None
    workload = reservation.seen.state
    ready = workload.since("PodsReady")
    if ready is not None and reservation.reserved <= ready <= until:
        notes[Note.START_FROM_PODS_READY] += 1
        return ready
    unbound = (each.history.last_seen for each in pods if not each.scheduled and each.pod.created <= until)
    waiting = [time for time in unbound if time >= reservation.reserved]
    finish, readiness = workload.condition("Finished"), workload.condition("PodsReady")
    if not (finish and finish.reason == "Succeeded"):
        still_waiting = any(time >= min(until, reservation.seen.until) for time in waiting)
        never_ready = readiness and readiness.status == "False" and readiness.reason != "WaitForRecovery"
        # Readiness also turns false as Pods exit, so it counts only while the Workload was going.
        if (
            reservation.admitted is None
            or still_waiting
            or (never_ready and not finish and not _stopping(workload))
        ):
            return None
    notes[Note.START_AT_ADMISSION] += 1
    signs = [reservation.admitted or reservation.reserved, *waiting, *(each.scheduled or 0 for each in bound)]
    return min(until, max(signs))


def _stopping(workload: Workload) -> bool:
    """It is being evicted, for some reason other than that its Pods never came up."""
    evicted = workload.condition("Evicted")
    return evicted is not None and evicted.status == "True" and evicted.reason != "PodsReadyTimeout"
