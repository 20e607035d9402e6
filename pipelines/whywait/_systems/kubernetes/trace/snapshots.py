"""Dumps put in order of time, and each object's history across them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from whywait._systems.kubernetes.api.objects import Object
from whywait._systems.kubernetes.api.parsing import Document, revision

T = TypeVar("T", bound=Object)

# Only with a Z, since a local time would shift every date by hours.
_STAMP = re.compile(r"(20\d\d)-?(\d\d)-?(\d\d)T(\d\d)[:_-]?(\d\d)[:_-]?(\d\d)?Z")


@dataclass(frozen=True)
class Snapshot:
    time: int
    stamped: bool  # its time is from a file's name, not just the latest one inside
    objects: list[Object]
    listed: frozenset[str]  # the kinds of which it holds a whole listing
    mixed: bool = False  # kubectl listed them, and shows no sign of a kind that has no objects
    watched: bool = False  # nothing changed, in the time before it, but what a watch reported
    deleted: bool = False  # its objects ceased to exist


@dataclass(frozen=True)
class Version(Generic[T]):
    """One version of an object, and the last snapshot time at which it was so."""

    state: T
    until: int


@dataclass
class History(Generic[T]):
    """Of one object."""

    versions: list[Version[T]]
    gone: bool = False  # a later snapshot would have held it, and did not
    seen_going: bool = False  # a watch reported its deletion

    @property
    def last(self) -> T:
        return self.versions[-1].state

    @property
    def last_seen(self) -> int:
        return self.versions[-1].until


def snapshots_of(documents: Sequence[tuple[str, Document]]) -> list[Snapshot]:
    """Group the documents of each labelled file into snapshots, oldest first."""
    stamped: dict[int | None, list[tuple[str, Document]]] = {None: []}
    changes = []
    for label, document in documents:
        if document.watched is not None:
            time = max([document.watched, *(each.latest_time for each in document.objects)])
            changes.append(
                Snapshot(time, True, document.objects, frozenset(), False, True, document.is_deletion)
            )
            continue
        stamp = _stamp(label)
        stamped.setdefault(stamp, []).append((label if stamp is None else "", document))
    found = [_snapshot(part, stamp) for stamp, group in stamped.items() for part in _without_repeats(group)]
    return sorted(
        (each for each in found + changes if each.objects or each.listed or each.watched),
        key=lambda each: (each.time, max((revision(o.version) for o in each.objects), default=0)),
    )


def _stamp(label: str) -> int | None:
    for fields in reversed(_STAMP.findall(label)):
        year, month, day, hour, minute, second = (int(field or 0) for field in fields)
        try:
            return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())
        except ValueError:
            continue
    return None


def _without_repeats(documents: list[tuple[str, Document]]) -> list[list[Document]]:
    """The coarsest grouping in which no object appears twice: all together, by folder, by file, or none."""
    groupings: list[Callable[[str], Hashable]] = [lambda _: 0, lambda label: PurePosixPath(label).parent, str]
    for key in groupings:
        groups: dict[Hashable, list[Document]] = defaultdict(list)
        for label, document in documents:
            groups[key(label)].append(document)
        if not any(map(_repeats, groups.values())):
            return list(groups.values())
    return [[document] for _, document in documents]


def _repeats(documents: list[Document]) -> bool:
    seen: set[Hashable] = set()
    for document in documents:
        keys = {each.key for each in document.objects}
        if not seen.isdisjoint(keys):
            return True
        seen |= keys
    return False


def _snapshot(documents: list[Document], stamp: int | None) -> Snapshot:
    objects = [each for document in documents for each in document.objects]
    listed = frozenset(each.kind for document in documents if document.is_list for each in document.objects)
    only = {document.only for document in documents if document.is_list}
    # A dump takes a while, so it may hold events later than its stamp.
    latest = max((each.latest_time for each in objects), default=0)
    return Snapshot(
        max(latest, stamp or 0), stamp is not None, objects, listed.union(filter(None, only)), None in only
    )


def histories(snapshots: Sequence[Snapshot], model: type[T]) -> list[History[T]]:
    """The versions of each object of one type, with the objects in order of creation."""
    versions: dict[Hashable, dict[int, Version[T]]] = defaultdict(dict)
    last_in: dict[Hashable, tuple[int, T]] = {}
    for index, snapshot in enumerate(snapshots):
        for each in snapshot.objects:
            if isinstance(each, model):
                if snapshot.watched and each.key in last_in:
                    before = last_in[each.key][1]
                    versions[each.key][id(before)] = Version(before, snapshot.time)
                versions[each.key][id(each)] = Version(each, snapshot.time)
                last_in[each.key] = index, each
    last_listing = {kind: index for index, snapshot in enumerate(snapshots) for kind in snapshot.listed}
    watched_until = max((snapshot.time for snapshot in snapshots if snapshot.watched), default=0)
    found = []
    for key, seen in versions.items():
        index, last = last_in[key]
        # A kind with no objects left leaves no trace in a dump, so the kinds dumped with it speak for it.
        kinds = snapshots[index].listed if snapshots[index].mixed else [last.kind]
        gone = snapshots[index].deleted or any(last_listing.get(kind, 0) > index for kind in kinds)
        if not gone and watched_until > snapshots[index].time:
            seen[id(last)] = Version(last, watched_until)
        ordered = sorted(seen.values(), key=lambda each: revision(each.state.version))
        found.append(History(ordered, gone, snapshots[index].deleted))
    return sorted(
        found,
        key=lambda history: (
            history.last.created or 0,
            revision(history.versions[0].state.version),
            history.last.key,
        ),
    )


def states(snapshots: Sequence[Snapshot], model: type[T]) -> Iterator[tuple[int, list[T]]]:
    """Every object of one type that exists, at each time when a snapshot tells of that type."""
    current: dict[tuple[str, str], T] = {}
    for time, group in groupby(snapshots, key=lambda each: each.time):
        told = False
        for snapshot in group:
            found = {(each.kind, each.name): each for each in snapshot.objects if isinstance(each, model)}
            if found or snapshot.listed:
                kept = {key: each for key, each in current.items() if key[0] not in snapshot.listed} | found
                current = {key: each for key, each in kept.items() if not (snapshot.deleted and key in found)}
            told = told or bool(found)
        if told:
            yield time, list(current.values())
