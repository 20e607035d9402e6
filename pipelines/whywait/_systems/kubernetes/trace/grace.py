"""How long evicted Pods take to stop. A Pod states only the most that it is allowed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from whywait._systems.kubernetes.api.hardware import Hardware
from whywait._systems.kubernetes.api.resources import amounts
from whywait._systems.kubernetes.trace.jobs import Job
from whywait._systems.kubernetes.trace.pods import PodRun


def usual_stop_s(jobs: Sequence[Job], pods: Sequence[PodRun], hardware: Hardware) -> int | None:
    stops = [*_seen_stopping(pods)] or [*_until_replaced(jobs, hardware)]
    return round(median(stops)) if stops else None


def _seen_stopping(pods: Sequence[PodRun]) -> Iterator[int]:
    for run in pods:
        told = [each.state for each in run.history.versions if each.state.deadline and each.state.given_s]
        if told and run.gpus and run.finished is not None:
            seconds = run.finished - ((told[0].deadline or 0) - told[0].given_s)
            yield from [seconds] * (seconds >= 0)


def _until_replaced(jobs: Sequence[Job], hardware: Hardware) -> Iterator[int]:
    """A victim had stopped by the time that its preemptor took GPUs that it must have been holding."""
    by_uid, on_node = {job.source.uid: job for job in jobs}, defaultdict(list)
    attempts = [attempt for job in jobs for attempt in job.attempts]
    for attempt in attempts:
        for stay in attempt.stays:
            on_node[stay.node].append((stay.since, stay.until or attempt.end_s or float("inf"), stay.gpus))
    for victim in (each for each in attempts if each.preemptor in by_uid):
        evicted = victim.end_s or 0
        taker = next(
            (a for a in by_uid[victim.preemptor or ""].attempts if (a.start_s or 0) >= evicted), None
        )
        for stay in taker.stays if taker else ():
            held = sum(own.gpus for own in victim.stays if own.node == stay.node and own.until is None)
            if held and stay.since >= evicted and stay.node in hardware.nodes:
                busy = sum(gpus for since, until, gpus in on_node[stay.node] if since <= stay.since < until)
                if busy + held > amounts(hardware.nodes[stay.node].allocatable)["gpus"]:
                    yield stay.since - evicted
                    break
