"""A job's attempts, and the stays of its Pods on their nodes within each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whywait._systems.kubernetes.trace.pods import PodRun

LATER = 2**62  # than any time


@dataclass
class Stay:
    node: str
    gpus: float
    since: int
    until: int | None  # null: as long as the attempt
    failed: bool = False
    inferred: bool = False

    @classmethod
    def of(cls, run: PodRun) -> "Stay":
        seen_going = run.history.last_seen if run.history.seen_going else None
        until = run.finished or seen_going
        return cls(run.pod.spec.node_name, run.gpus, run.scheduled or 0, until, run.pod.phase == "Failed")


@dataclass
class Attempt:
    eligible_s: int
    admitted_s: int | None = None
    start_s: int | None = None
    end_s: int | None = None
    preempted: bool = False
    lost: bool = False
    gpus: float | None = None
    flavor: str | None = None
    preemptor: str | None = None  # a Workload's uid
    stays: list[Stay] = field(default_factory=list)  # empty: not known


def complete_at(stays: Sequence[Stay], needed: int) -> int | None:
    """When the Pods first made up the number. A failed one that was replaced before then is not of them."""
    for count, stay in enumerate(stays, 1):
        if count >= needed:
            failed = sum(each.failed and (each.until or 0) < stay.since for each in stays[: count - 1])
            if count - failed >= needed:
                return stay.since
    return None


def replaced(stays: list[Stay], vanished: list[Stay], needed: int) -> list[Stay]:
    """A Pod whose exit nobody saw had gone by the time that one too many was bound."""
    present: list[Stay] = []
    for stay in stays:
        present = [each for each in present if each.until is None or each.until > stay.since] + [stay]
        unknown = (each for each in present[:-1] if each.until is None and any(each is v for v in vanished))
        if len(present) > needed and (first := next(unknown, None)):
            first.until = stay.since
    return stays
