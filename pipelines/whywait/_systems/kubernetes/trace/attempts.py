"""A Workload's attempts: each time it held quota, and when its Pods then had their nodes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from whywait._systems.kubernetes.api.kueue import Workload
from whywait._systems.kubernetes.trace.admissions import ON_HOLD, Reservation
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.snapshots import History
from whywait._systems.kubernetes.trace.stays import Attempt, Stay, complete_at, replaced

PREEMPTOR = re.compile(r"a workload \(UID: ([\w-]+)[^)]*\)")


def workload_attempts(
    history: History[Workload],
    held: Sequence[Reservation],
    pods: Sequence[PodRun],
    heard_of: Sequence[Stay],
    now: int,
    notes: Counter[Note],
) -> list[Attempt]:
    """At least one attempt. The last one ends when the Workload left, or not at all.

    `heard_of` are the Pods that only events show.
    """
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
        eligible = None if reservation.after_hold else eligible
        notes[Note.INACTIVE] += reservation.after_hold
        attempt = Attempt(
            min(eligible or reservation.reserved, reservation.reserved), reservation.reserved, end_s=end
        )
        attempt.preempted = attempt.lost = reservation.evicted is not None and reservation.why != ON_HOLD
        attempt.preemptor = found[1] if (found := PREEMPTOR.search(reservation.message)) else None
        until, needed = (
            now if end is None else end,
            pod_counts(reservation.seen.state if reservation.seen else history.last),
        )
        # A Pod that is bound in the second of a readmission is the later attempt's.
        latest = until - any(other.reserved == until for other in held if other is not reservation)
        bound = [
            (run, Stay.of(run)) for run in pods if reservation.reserved <= (run.scheduled or 0) <= latest
        ]
        vanished = [replace(each) for each in heard_of if reservation.reserved <= each.since <= latest]
        stays = sorted([*(stay for _, stay in bound), *vanished], key=lambda each: each.since)
        vanished += [stay for run, stay in bound if run.history.gone]
        attempt.start_s = complete_at(stays, sum(needed.values()))
        if attempt.start_s is None:
            attempt.start_s = _start_without_pods(reservation, pods, stays, bool(heard_of), until, notes)
            stays = stays if attempt.start_s is None else []
        attempt.stays = replaced(stays, vanished, sum(needed.values()))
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
    notes[Note.ENDED_WHEN_LAST_SEEN] += not history.seen_going
    return history.last_seen


def _first_eligible(history: History[Workload], latest: int, notes: Counter[Note]) -> int:
    """Its creation, unless it was then seen inactive before it ever held quota."""
    eligible = history.last.created
    for version in history.versions:
        state = version.state
        if state.condition("Evicted") or state.since("QuotaReserved"):
            break
        if state.is_held:
            eligible = latest if version is history.versions[-1] else version.until
    notes[Note.INACTIVE] += eligible > history.last.created
    return max(history.last.created, min(eligible, latest))


def _start_without_pods(
    reservation: Reservation,
    pods: Sequence[PodRun],
    bound: Sequence[Stay],
    has_events: bool,
    until: int,
    notes: Counter[Note],
) -> int | None:
    """The best that the Workload itself can say, when too few of its Pods were seen on nodes."""
    if reservation.seen is None:
        never_began = reservation.why == "PodsReadyTimeout" or reservation.admitted is None or has_events
        return None if never_began else reservation.admitted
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
            or (has_events and reservation.evicted is not None)
            or (never_ready and not finish and not _stopping(workload))
        ):
            return None
    notes[Note.START_AT_ADMISSION] += 1
    signs = [reservation.admitted or reservation.reserved, *waiting, *(each.since for each in bound)]
    return min(until, max(signs))


def _stopping(workload: Workload) -> bool:
    """It is being evicted, for some reason other than that its Pods never came up."""
    evicted = workload.condition("Evicted")
    return evicted is not None and evicted.status == "True" and evicted.reason != "PodsReadyTimeout"
