"""A binary heap over a table of entries, smallest first."""

from typing import NamedTuple

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import Index, OutOfRoomError, Size, Table, blank, single


class Entry:
    major: float
    minor: float
    since: int
    tie: int
    item: Index


class Heap(NamedTuple):
    entries: Table[Entry]
    filled: Size


def new_heap(room: int) -> Heap:
    return Heap(blank(Entry, room + 2), single(Size))


@compiled
def _before(a: Entry, b: Entry) -> bool:
    if a.major != b.major:
        return a.major < b.major
    if a.minor != b.minor:
        return a.minor < b.minor
    return a.since < b.since if a.since != b.since else a.tie < b.tie


@compiled
def _copy(target: Entry, source: Entry) -> None:
    target.major, target.minor, target.since = source.major, source.minor, source.since
    target.tie, target.item = source.tie, source.item


@compiled
def push(heap: Heap, major: float, minor: float, since: int, tie: int, item: int) -> None:
    entries = heap.entries
    heap.filled.size += 1
    at = heap.filled.size
    if at == len(entries):
        raise OutOfRoomError
    new = entries[0]  # the root is at 1, which leaves this row spare
    new.major, new.minor, new.since, new.tie, new.item = major, minor, since, tie, item
    while at > 1 and _before(new, entries[at >> 1]):
        _copy(entries[at], entries[at >> 1])
        at >>= 1
    _copy(entries[at], new)


@compiled
def _sink(heap: Heap, new: Entry) -> None:
    """Put an entry in place of the smallest."""
    entries, size, at = heap.entries, heap.filled.size, 1
    while 2 * at <= size:
        child = 2 * at
        if child < size and _before(entries[child + 1], entries[child]):
            child += 1
        if not _before(entries[child], new):
            break
        _copy(entries[at], entries[child])
        at = child
    _copy(entries[at], new)


@compiled
def pop(heap: Heap) -> int:
    item = heap.entries[1].item
    heap.filled.size -= 1
    _sink(heap, heap.entries[heap.filled.size + 1])
    return item


@compiled
def replace_first(heap: Heap, major: float, minor: float, since: int, tie: int) -> None:
    """Give the smallest entry's item a new place."""
    new = heap.entries[0]
    new.major, new.minor, new.since, new.tie, new.item = major, minor, since, tie, heap.entries[1].item
    _sink(heap, new)
