"""Working out masks: the nodes that a restriction leaves, and those that reservations leave over time."""

import numpy as np

from whywait_replay.cluster.state import EVERY
from whywait_replay.compiled.bits import WORD
from whywait_replay.compiled.records import NEVER, NONE, Flags, Ints
from whywait_replay.workload import Demand, Restriction, Workload


def as_words(masks: Flags) -> Ints:
    """[set, node] as [set, word]."""
    words = masks.shape[1] // WORD + 1
    bits = np.zeros((len(masks), words * WORD), bool)
    bits[:, : masks.shape[1]] = masks
    padded = np.pad(bits.reshape(len(masks), words, WORD), [(0, 0), (0, 0), (0, 64 - WORD)])
    return np.packbits(padded, axis=2, bitorder="little").view("<i8")[:, :, 0].astype(np.int64)


class Masks:
    """Numbers each distinct mask, and each window: a reservation to run in, or none, and a time limit."""

    def __init__(self, workload: Workload) -> None:
        nodes, self.reservations = workload.nodes, workload.reservations
        self.rows: list[Flags] = [np.ones(len(nodes.gpus), bool), np.zeros(len(nodes.gpus), bool)]
        self.windows: dict[tuple[str | None, int], int] = {(None, NONE): 0}
        self._numbers = {self.rows[EVERY].tobytes(): EVERY}
        self._restrictions = {Restriction(): EVERY}
        self._named: dict[str, list[int]] = {}
        self._featured: dict[str, list[int]] = {}
        for n, (name, features) in enumerate(zip(nodes.name, nodes.features, strict=True)):
            self._named.setdefault(name, []).append(n)
            for feature in features:
                self._featured.setdefault(feature, []).append(n)
        self._reserved = [self._among(self._named, each.nodes) for each in self.reservations]

    def _among(self, index: dict[str, list[int]], names: frozenset[str] | list[str]) -> Flags:
        mask = ~self.rows[EVERY]
        mask[[n for name in names for n in index.get(name, ())]] = True
        return mask

    def number(self, mask: Flags) -> int:
        if (number := self._numbers.setdefault(mask.tobytes(), len(self.rows))) == len(self.rows):
            self.rows.append(mask)
        return number

    def of(self, restriction: Restriction) -> int:
        if restriction not in self._restrictions:
            mask = ~self._among(self._named, restriction.without)
            if restriction.only:
                mask &= self._among(self._named, restriction.only)
            if restriction.features:
                each = [
                    [self._among(self._featured, [name]) for name in names] for names in restriction.features
                ]
                mask &= np.logical_or.reduce([np.logical_and.reduce(masks) for masks in each])
            self._restrictions[restriction] = self.number(mask)
        return self._restrictions[restriction]

    def window(self, demand: Demand) -> int:
        if not self.reservations or demand.length == NONE:
            return 0
        return self.windows.setdefault((demand.reservation, demand.length), len(self.windows))

    def changes(self) -> list[tuple[int, int, int]]:
        """Rows of time, window and mask."""
        rows = []
        for (own, length), window in list(self.windows.items())[1:]:
            # A job's own reservation counts from its start. Any other, once the job would run into it.
            since = [
                r.start if r.name == own else max(r.known, r.start - length + 1) for r in self.reservations
            ]
            steps = sorted(
                (time, sign, i)
                for i, each in enumerate(self.reservations)
                for time, sign in ((min(since[i], each.start), 1), (each.end, -1))
            )
            # A job that outwaits its reservation in a replay goes on as an ordinary one.
            own_end = max((each.end for each in self.reservations if each.name == own), default=-NEVER)
            closed, opened = np.zeros((2, len(self.rows[EVERY])), np.int64)
            masks = {-NEVER: self.number(self.rows[EVERY] & (own_end == -NEVER))}
            for time, sign, i in steps:
                counts = opened if self.reservations[i].name == own else closed
                counts += sign * self._reserved[i]
                masks[time] = self.number(opened > 0 if time < own_end else closed == 0)
            rows += [(time, window, mask) for time, mask in masks.items() if time < NEVER]
        return rows
