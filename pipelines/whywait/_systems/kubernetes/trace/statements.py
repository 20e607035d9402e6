"""What Kueue and the schedulers said of a waiting job, and which of it names a cause."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from whywait._systems.kubernetes.api.gangs import PodGroup, Queue
from whywait._systems.kubernetes.api.kueue import Workload
from whywait._systems.kubernetes.api.resources import is_gpu
from whywait._systems.kubernetes.trace.admissions import Reservation
from whywait._systems.kubernetes.trace.events import Binding, Events, Happening
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.snapshots import History, T
from whywait._systems.kubernetes.trace.stays import LATER, Attempt

KUEUE, SCHEDULER = "Kueue", "The scheduler"
PRECEDENCE = ("stopped", "no_node", "quota", "check", "behind")
_LONGEST = 600
_STOPPED = re.compile(
    r"(Local|Cluster)Queue \S+ (doesn't exist|not found|is inactive)|namespace doesn't match"
)
_SHORT = re.compile(r"insufficient (?:unused )?quota for (\S+) in|resource (\S+) (unavailable) in")
_BEHIND = re.compile(r"no longer fits after processing|overlapping preemption|waiting for all admitted")
_ASIDES = re.compile(r" (no new claims to deallocate, )?preemption: .*", re.DOTALL)
_OVER_QUOTA = {"OverLimit": "quota", "NonPreemptibleOverQuota": "quota", "QueueDoesNotExist": "stopped"}


class Statement(NamedTuple):
    from_s: int
    until_s: int
    speaker: str
    message: str
    holds: str | None = None
    before_admission: bool = False  # it does not apply while the job has its quota
    is_eviction: bool = False


def _in_turn(speaker: str, said: Iterable[tuple[int, str]], ends: Sequence[int]) -> Iterator[Statement]:
    """Each stands until the next, or until the first of `ends` after it."""
    ordered = sorted(((time, text) for time, text in said if text), key=lambda each: each[0])
    for (time, text), (following, _) in pairwise([*ordered, (LATER, "")]):
        until = min([following, *(end for end in ends if end >= time)])
        if time < until:
            yield Statement(time, until, speaker, _ASIDES.sub("", text))


def _conditions(history: History[T], name: str, status: str) -> Iterator[tuple[int, str]]:
    """A condition keeps the time of its last change of status, not that of a new message."""
    before, last_seen = None, 0
    for version in history.versions:
        found = version.state.condition(name)
        if found and found.status == status and found != before:
            since = found.last_transition_time or version.until
            is_new = before is None or before.last_transition_time != since
            yield since if is_new else max(since, last_seen), found.message
        before, last_seen = found, version.until


def _failures(happenings: Iterable[Happening]) -> list[tuple[int, str]]:
    return [(each.time, each.message) for each in happenings if each.reason == "FailedScheduling"]


def from_the_scheduler(pods: Sequence[PodRun], events: Events) -> list[Statement]:
    found: list[Statement] = []
    for run in pods:
        said = _failures(events.about(run.pod)) or _conditions(run.history, "PodScheduled", "False")
        found += _in_turn(SCHEDULER, said, [run.scheduled or run.finished or LATER])
    return found


def from_the_scheduler_of(namespace: str, binding: Binding, events: Events) -> Iterator[Statement]:
    return _in_turn(SCHEDULER, _failures(events.of(namespace, binding.pod)), [binding.time])


def from_pod_group(history: History[PodGroup], until: int) -> Iterator[Statement]:
    yield from _in_turn("Volcano", _conditions(history, "Unschedulable", "True"), [until])
    for version in history.versions:
        for each in version.state.scheduling:
            holds = next((_OVER_QUOTA[r.reason] for r in each.reasons if r.reason in _OVER_QUOTA), None)
            since = each.last_transition_time or version.state.created
            yield Statement(
                since, until if version is history.versions[-1] else version.until, "KAI", each.message, holds
            )


def from_kueue(
    history: History[Workload],
    events: Sequence[Happening],
    held: Sequence[Reservation],
    has_quota: bool,
    now: int,
) -> Iterator[Statement]:
    """`has_quota` says whether the trace can tell when its ClusterQueue is full."""
    told = [(each.time, each.message) for each in events if each.reason == "Pending"]
    known = {text for _, text in told}
    said = [each for each in _conditions(history, "QuotaReserved", "False") if each[1] not in known]
    for each in _in_turn(KUEUE, [*told, *said], [*(each.reserved for each in held), now]):
        since = history.last.created if "doesn't exist" in each.message and not held else each.from_s
        yield each._replace(from_s=since, holds=_cause_in(each.message, has_quota), before_admission=True)
    for own in held:
        until = own.admitted or own.evicted or now
        if own.reserved < until and own.seen and (checks := own.seen.state.checks):
            names = ", ".join(
                f"{c.name} ({c.message})" if c.message and not own.admitted else c.name for c in checks
            )
            yield Statement(own.reserved, until, "", f"The checks were: {names}.", "check")
        if own.evicted is not None and own.message:
            yield Statement(own.evicted, own.evicted, KUEUE, own.message.partition(";")[0], is_eviction=True)


def _cause_in(message: str, has_quota: bool) -> str | None:
    """Only what the trace's own quotas and nodes cannot show."""
    if _STOPPED.search(message):
        return "stopped"
    for short, _, is_uncovered in _SHORT.findall(message):
        if is_uncovered or not has_quota or not (is_gpu(short) or short in ("cpu", "memory")):
            return "quota"
    return "behind" if _BEHIND.search(message) else None


def stops(queue: History[T], admissions: Sequence[int]) -> Iterator[Statement]:
    """Before it last became active, a queue was not. That reaches back to the last sign that it was."""
    name, active_until, stopped = f"{queue.last.kind} {queue.last.name}", 0, None
    for version in queue.versions:
        if found := version.state.condition("Active"):
            time = found.last_transition_time or 0
            if found.status != "True":
                stopped = stopped or Statement(time, LATER, KUEUE, f"{name}: {found.message}", "stopped")
            elif time > active_until:
                since = max([active_until, *(each + 1 for each in admissions if each < time - 1)])
                inferred = Statement(since, time, "", f"{name} was not yet active.", "stopped")
                yield stopped._replace(until_s=time) if stopped else inferred
            if found.status == "True":
                active_until, stopped = version.until, None
    if stopped:
        yield stopped


def closures(
    name: str, listings: Sequence[tuple[int, list[Queue]]], starts: Sequence[int], now: int
) -> Iterator[Statement]:
    """A queue of Volcano or KAI keeps no times, so it was shut from the last sign of life until the next."""
    opened = [
        *starts,
        *(t for t, queues in listings if any(q.name == name and q.state == "Open" for q in queues)),
    ]
    for time, queues in listings:
        if (state := next((each.state for each in queues if each.name == name), None)) != "Open":
            since = max((each + 1 for each in opened if each <= time), default=0)
            until = min((each for each in opened if each > time), default=now)
            said = f"The queue {name} " + (f"was {state}." if state else "did not exist.")
            yield Statement(since, until, "", said, "stopped")


def settled(statements: Sequence[Statement], attempts: Sequence[Attempt], now: int) -> Iterator[Statement]:
    """Cut to the job's waits, with no repeats, and with one cause at a time."""
    yield from (each._replace(message=each.message[:_LONGEST]) for each in statements if each.is_eviction)
    for attempt in attempts:
        end = attempt.start_s or attempt.end_s or now
        cut = [
            each._replace(from_s=max(each.from_s, attempt.eligible_s), until_s=min(each.until_s, until))
            for each in statements
            if each.speaker != SCHEDULER or attempt is attempts[0] or each.from_s >= attempt.eligible_s
            for until in [min(end, attempt.admitted_s or end) if each.before_admission else end]
        ]
        cut = [each for each in cut if each.from_s < each.until_s]
        causes = sorted(
            (each for each in cut if each.holds), key=lambda each: PRECEDENCE.index(str(each.holds))
        )
        for since, until in pairwise(sorted({time for each in causes for time in each[:2]})):
            if first := next((each for each in causes if each.from_s <= since < each.until_s), None):
                yield Statement(since, until, first.speaker, "", first.holds)
        yield from _joined(
            each._replace(message=each.message[:_LONGEST], holds=None) for each in cut if each.message
        )


def _joined(statements: Iterable[Statement]) -> Iterator[Statement]:
    """The Pods of a gang are all told the same."""
    joined: list[Statement] = []
    for each in sorted(statements, key=lambda each: (each.speaker, each.message, each.from_s)):
        if joined and joined[-1][2:4] == each[2:4] and each.from_s <= joined[-1].until_s:
            joined[-1] = joined[-1]._replace(until_s=max(joined[-1].until_s, each.until_s))
        else:
            joined.append(each)
    yield from joined
