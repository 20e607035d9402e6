"""When a Workload held quota, from its events, or else from conditions that keep only their latest change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from whywait._systems.kubernetes.api.kueue import Workload
from whywait._systems.kubernetes.trace.events import Happening
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.snapshots import History, Version
from whywait._systems.kubernetes.trace.stays import LATER

ON_HOLD = "OnHold"
_EVICTED = "EvictedDueTo"
_ENDS_OF_HOLDS = ("Reactivated", "BackoffFinished", "ClusterQueueRestarted", "LocalQueueRestarted")


@dataclass
class Reservation:
    """One stretch of holding quota, from when Kueue reserved it."""

    reserved: int
    admitted: int | None  # later than `reserved` where admission checks had to pass
    seen: Version[Workload] | None  # the Workload as last seen within it; null: it fell between snapshots
    evicted: int | None = None  # when it gave the quota up, unless by finishing
    requeued: int | None = None  # when it was back in the queue after that; null: not yet
    is_exact: bool = False  # a condition gave the time at which it did
    after_hold: bool = False  # nothing shows how much of the time before it was a hold, and how much a wait
    why: str = ""  # the reason for the eviction, where it is known
    message: str = ""  # and Kueue's words for it


def reservations(
    history: History[Workload], events: Sequence[Happening], notes: Counter[Note]
) -> list[Reservation]:
    """Every stretch of holding quota that the Workload's versions and events show or imply."""
    inferences: Counter[Note] = Counter()
    found, told = _from_conditions(history, inferences), _from_events(events)
    was_evicted = max(
        _evictions(history.last), sum(each.evicted is not None and each.why != ON_HOLD for each in found)
    )
    evictions = [each for each in told if each.evicted is not None]
    if was_evicted and len(evictions) >= was_evicted and (merged := _merged(found, told)):
        return merged
    notes.update(inferences)
    return found


def _from_events(events: Sequence[Happening]) -> list[Reservation]:
    told: list[Reservation] = []
    for time, reason, message in events:
        current = told[-1] if told and told[-1].evicted is None else None
        if reason == "QuotaReserved" and not current:
            told.append(Reservation(time, None, None))
        elif reason == "Admitted" and current:
            current.admitted = time
        elif reason.startswith(_EVICTED) and current:
            current.evicted, current.why, current.message = time, reason.removeprefix(_EVICTED), message
    return told


def _merged(found: list[Reservation], told: list[Reservation]) -> list[Reservation] | None:
    """An event comes a little after its condition. None if the events miss a stretch that was seen."""
    merged = [replace(each) for each in told]
    for own in (each for each in found if each.seen):
        same = next((each for each in merged if each.reserved >= own.reserved and not each.seen), None)
        if same is None or (own.evicted is not None and same.evicted is None):
            return None
        same.reserved, same.admitted, same.seen = own.reserved, own.admitted or same.admitted, own.seen
        if own.evicted is None:  # It finished as it was, even if it had been told to go.
            return [*_with_returns(merged[: merged.index(same)], found, same.reserved), own]
    return _with_returns([each for each in merged if each.evicted is not None], found, None)


def _with_returns(merged: list[Reservation], found: list[Reservation], then: int | None) -> list[Reservation]:
    """Quota is given up a little after the eviction. Only a preempted Workload is back at once."""
    dated = [each for each in found if each.is_exact]
    for each, following in zip(merged, [*(other.reserved for other in merged[1:]), then], strict=False):
        ordered = each.evicted or each.reserved
        own = next((o for o in dated if ordered <= (o.evicted or 0) <= (following or o.evicted or 0)), None)
        each.evicted = min(own.evicted or ordered if own else ordered, following or LATER)
        each.requeued = own.requeued if own else each.evicted if each.why == "Preempted" else following
    return merged


def _from_conditions(history: History[Workload], notes: Counter[Note]) -> list[Reservation]:
    found: list[Reservation] = []
    before: Version[Workload] | None = None
    for version in history.versions:
        now = version.state
        reserved = now.since("QuotaReserved") or now.since("Admitted")
        current = found[-1] if found and found[-1].evicted is None else None
        if current and current.reserved == reserved:
            current.seen, current.admitted = version, now.since("Admitted") or current.admitted
        elif current and _released_by_finishing(now):
            break
        else:
            _account_for_evictions(found, before.state if before else None, now, reserved, notes)
            _note_return(found, before, now, reserved)
            if reserved is not None:
                found.append(Reservation(reserved, now.since("Admitted"), version))
        before = version
    return found


def _released_by_finishing(now: Workload) -> bool:
    finished, released = now.since("Finished"), now.since("QuotaReserved", "False")
    return finished is not None and released is not None and released >= finished


def _account_for_evictions(
    found: list[Reservation],
    before: Workload | None,
    now: Workload,
    reserved: int | None,
    notes: Counter[Note],
) -> None:
    """Close the open reservation, and add those that no snapshot caught.

    `Requeued` keeps the time of the first of several evictions, and `QuotaReserved` that of the last.
    """
    spent = now.past_seconds - (before.past_seconds if before else 0)
    unseen = _evictions(now) - (_evictions(before) if before else 0)
    current = found[-1] if found and found[-1].evicted is None else None
    floor = (found[-1].evicted or found[-1].reserved) if found else now.created
    released, requeued = now.since("QuotaReserved", "False"), now.since("Requeued")
    first = requeued if requeued and requeued != (before and before.since("Requeued")) else None
    last, known = released or (first if unseen <= 1 else None) or reserved, len(found) - bool(current)
    if current:
        exact = released if unseen <= 1 else first
        ended = exact or _estimate_end(current, spent if unseen <= 1 else 0, first, notes)
        floor = current.evicted = max(floor, min(ended, reserved or ended))
        current.is_exact = exact is not None or (unseen <= 1 and spent > 0)
        spent, unseen, first = spent - (floor - (current.admitted or floor)), unseen - 1, None
        last = released or reserved
    elif spent > 0:
        unseen = max(1, unseen)
    if unseen > 0 and (last is None or last <= floor or spent <= 0):
        notes[Note.UNDATED_EVICTION] += unseen
    elif unseen > 0 and last is not None:
        if found and found[-1].requeued is None:
            found[-1].requeued = floor
        found += _unseen(floor, first if unseen > 1 else None, last, spent, unseen)
        found[-1].is_exact = last != reserved or last == requeued
        back = now.condition("Requeued")
        found[-1].after_hold = back is not None and back.reason in _ENDS_OF_HOLDS and released is None
        notes[Note.UNSEEN_ADMISSION] += unseen
    timeouts = _timeouts(now) - (_timeouts(before) if before else 0)
    _say_why(found[known:], now, 0 < len(found[known:]) <= timeouts)


def _unseen(floor: int, first: int | None, last: int, spent: int, count: int) -> Iterator[Reservation]:
    """Only their total is known, so each is put as late as it can have been."""
    if first is not None and floor <= first < last:
        began = max(floor, first - max(0, spent - (last - first)))
        yield Reservation(began, began, None, first, first, is_exact=True)
        floor, spent, count = first, spent - (first - began), count - 1
    began = max(floor, last - spent)
    for since, until in pairwise(began + (last - began) * n // count for n in range(count + 1)):
        yield Reservation(since, since, None, until, until if until < last else None)


def _say_why(ended: list[Reservation], now: Workload, all_timed_out: bool) -> None:
    evicted, quota = now.condition("Evicted"), now.condition("QuotaReserved")
    for each in ended:
        each.why = "PodsReadyTimeout" if all_timed_out else ""
    if ended and quota and quota.reason == ON_HOLD and not now.since("Evicted"):
        ended[-1].why = ON_HOLD
    elif ended and evicted:
        ended[-1].message = evicted.message.removeprefix("Previously: ")


def _note_return(
    found: list[Reservation], before: Version[Workload] | None, now: Workload, reserved: int | None
) -> None:
    if found and (last := found[-1]).requeued is None and last.evicted is not None:
        requeued, held = now.since("Requeued"), before.until if before and before.state.is_held else 0
        if requeued is not None and requeued >= last.evicted:
            last.requeued = requeued
        elif reserved is not None or not (now.is_held or now.since("Requeued", "False")):
            last.requeued = max(last.evicted, held)


def _estimate_end(reservation: Reservation, spent: int, left: int | None, notes: Counter[Note]) -> int:
    """For an eviction whose own time a later admission has overwritten."""
    assert reservation.seen is not None
    if spent > 0:
        return (reservation.admitted or reservation.reserved) + spent
    for time in (reservation.seen.state.since("Evicted"), left):
        if time is not None and time >= reservation.reserved:
            return time
    notes[Note.EVICTED_WHEN_LAST_SEEN] += 1
    return reservation.seen.until


def _timeouts(workload: Workload) -> int:
    return sum(
        each.count
        for each in workload.evictions
        if each.reason == "PodsReadyTimeout" and each.underlying_cause != "WaitForRecovery"
    )


def _evictions(workload: Workload) -> int:
    """Kueue counts an eviction as it orders it, a little before the quota is given up."""
    under_way = workload.since("Evicted") is not None and workload.since("QuotaReserved") is not None
    return max(0, sum(each.count for each in workload.evictions) - under_way)
