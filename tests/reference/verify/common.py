"""Reading the kernel's containers and its journal, and reporting a difference."""

from whywait_replay.compiled.records import NONE
from whywait_replay.schedule import ALLOCATES, RELEASES, STOPS_WAITING


class BookkeepingError(AssertionError):
    pass


def same(what, kept, recomputed):
    if kept != recomputed:
        raise BookkeepingError(f"{what}: the kernel has {kept}, but from scratch it is {recomputed}")


def chain(first, following):
    """The items of a singly linked list."""
    items = []
    while first != NONE:
        same("a list that comes back to an item", first in items, False)
        items.append(first)
        first = following[first]
    return items


def members(lists, number):
    items = chain(lists.first[number], lists.links["after"])
    same("a list read backwards", chain(lists.last[number], lists.links["before"]), items[::-1])
    return items


def same_lists(what, lists, pairs):
    """`pairs` has each item with the number of the list that it belongs in."""
    kept = [(number, item) for number in range(len(lists.first)) for item in members(lists, number)]
    same(what, sorted(kept), sorted(set(pairs)))


def is_empty(what, worklist):
    same(what, (worklist.filled.size, worklist.listed.any()), (0, False))


def read_journal(events):
    """After these events: the allocations that are held, and how and as what kind each waiting job waits."""
    held, waiting = set(), {}
    for what, subject, value in events[["what", "subject", "value"]].tolist():
        if what == ALLOCATES:
            held.add(subject)
        elif what == RELEASES:
            held.remove(subject)
        elif what == STOPS_WAITING:
            del waiting[subject]
        elif what < STOPS_WAITING:
            waiting[subject] = what, value
    return sorted(held), waiting
