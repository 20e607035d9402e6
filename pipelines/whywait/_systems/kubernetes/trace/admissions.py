"""When a Workload held quota, pieced together from conditions that keep only their latest change."""

from collections import Counter
from dataclasses import dataclass

from whywait._systems.kubernetes.api.objects import Workload
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.snapshots import History, Version


@dataclass
class Reservation:
    """One stretch of holding quota, from when Kueue reserved it."""

    reserved: int
    admitted: int | None  # later than `reserved` where admission checks had to pass
    seen: Version[Workload] | None  # the Workload as last seen within it; null: it fell between snapshots
    evicted: int | None = None  # when it gave the quota up, unless by finishing
    requeued: int | None = None  # when it was back in the queue after that; null: not yet
    timed_out: bool = False  # for one between snapshots: evicted because its Pods never came up


def reservations(history: History[Workload], notes: Counter[Note]) -> list[Reservation]:
    """Every stretch of holding quota that the Workload's versions show or imply."""
    found: list[Reservation] = []
    before: Workload | None = None
    for version in history.versions:
        now = version.state
        reserved = now.since("QuotaReserved") or now.since("Admitted")
        current = found[-1] if found and found[-1].evicted is None else None
        if current and current.reserved == reserved:
            current.seen, current.admitted = version, now.since("Admitted") or current.admitted
        elif current and _released_by_finishing(now):
            break
        else:
            _account_for_evictions(found, before, now, reserved, notes)
            if reserved is not None:
                found.append(Reservation(reserved, now.since("Admitted"), version))
        before = now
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
    """Close the open reservation, or add one that no snapshot caught, and note the return to the queue."""
    spent = now.past_seconds - (before.past_seconds if before else 0)
    evictions = _evictions(now) - (_evictions(before) if before else 0)
    released = now.since("QuotaReserved", "False")
    requeued = now.since("Requeued")
    floor = (found[-1].evicted or found[-1].reserved) if found else now.created

    if found and found[-1].evicted is None:
        exact = released if evictions <= 1 else None
        ended = exact or _estimate_end(found[-1], spent, released or requeued, notes)
        found[-1].evicted = max(floor, min(ended, reserved or ended))
        notes[Note.MERGED_EVICTIONS] += evictions > 1
    elif spent > 0 or evictions > 0:
        left = released or requeued or reserved
        if spent > 0 and left is not None and left > floor:
            began = max(floor, left - spent)
            if found and found[-1].requeued is None:
                found[-1].requeued = began
            timed_out = 0 < evictions <= _timeouts(now) - (_timeouts(before) if before else 0)
            found.append(Reservation(began, began, None, evicted=left, timed_out=timed_out))
            notes[Note.UNSEEN_ADMISSION] += 1
            notes[Note.MERGED_EVICTIONS] += evictions > 1
        else:
            notes[Note.UNDATED_EVICTION] += 1

    if found and (last := found[-1]).requeued is None and last.evicted is not None:
        if requeued is not None and requeued >= last.reserved:
            last.requeued = max(requeued, last.evicted)
        elif reserved is not None or (now.active and now.since("Requeued", "False") is None):
            last.requeued = last.evicted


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
