"""Sets of nodes: which a job may use, which form a domain, and which no job can tell apart."""

from typing import Any, NamedTuple

import numpy as np

from whywait_replay.cluster.state import NodeSet
from whywait_replay.compiled.bits import WORD
from whywait_replay.compiled.records import GPU, NONE, Flags, Ints, Table, table
from whywait_replay.problem.masks import as_words
from whywait_replay.workload import Needs, Nodes


class Ragged(NamedTuple):
    """Lists of unequal length: list `i` is `items[first[i]:first[i + 1]]`."""

    first: Ints
    items: Ints


def ragged(lists: list[Any]) -> Ragged:
    first = np.cumsum([0, *map(len, lists)], dtype=np.int64)
    return Ragged(first, np.array([item for items in lists for item in items], np.int64))


def pairs(lists: Ragged) -> list[tuple[int, int]]:
    """Each item, after the number of its list."""
    numbers = np.repeat(np.arange(len(lists.first) - 1), np.diff(lists.first))
    return list(zip(numbers.tolist(), lists.items.tolist(), strict=True))


def codes(values: list[Any]) -> Ints:
    """Number the distinct values in order of appearance; None is NONE."""
    seen: dict[Any, int] = {}
    return np.array([NONE if v is None else seen.setdefault(v, len(seen)) for v in values], np.int64)


def components(items: int, links: list[tuple[int, int]]) -> Ints:
    """Number the sets of items that the links connect, in order of appearance."""
    leader = list(range(items))

    def find(item: int) -> int:
        while leader[item] != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    for a, b in links:
        leader[find(a)] = find(b)
    return codes([find(item) for item in range(items)])


def domain_codes(racks: list[str | None]) -> list[Ints]:
    """Each node's NVLink domain, leaf and spine. A path of one name is a leaf; of two, spine/leaf."""
    paths = [tuple(rack.split("/")) if rack else () for rack in racks]
    return [
        codes([path[:3] if len(path) > 2 else None for path in paths]),
        codes([path[:2] for path in paths]),
        codes([path[:1] if len(path) > 1 else () for path in paths]),
    ]


class NodeSets:
    """Numbers each distinct set of nodes that it is asked about."""

    def __init__(self, nodes: Nodes, sizes: Ints, merge_pools: bool) -> None:
        self.nodes, self.sizes, self.merge_pools = nodes, sizes, merge_pools
        self.gpu_types = list(dict.fromkeys(name for name in nodes.gpu_type if name is not None))
        self.node_types = codes(nodes.gpu_type)
        self.masks: list[Flags] = []
        self.largest: list[int] = []
        self._by_mask: dict[bytes, int] = {}
        self._by_needs: dict[tuple[Needs, bool], int] = {}

    def _append(self, mask: Flags) -> int:
        self.masks.append(mask)
        self.largest.append(int(self.sizes[mask].max(initial=0)) * GPU)
        return len(self.masks) - 1

    def number(self, mask: Flags) -> int:
        key = np.packbits(mask).tobytes()
        if key not in self._by_mask:
            self._by_mask[key] = self._append(mask)
        return self._by_mask[key]

    def usable(self, needs: Needs, has_gpus: bool) -> int:
        if (needs, has_gpus) not in self._by_needs:
            mask = np.ones(len(self.sizes), bool)
            if needs.pools and not self.merge_pools:
                mask &= np.array([not needs.pools.isdisjoint(pools) for pools in self.nodes.pools], bool)
            if has_gpus:
                mask &= (self.nodes.gpus > 0) & (self.nodes.gpu_memory_gb >= needs.gpu_memory_gb)
            if has_gpus and needs.gpu_types:
                mask &= np.array(
                    [not needs.gpu_types.isdisjoint((name or "").split("|")) for name in self.nodes.gpu_type],
                    bool,
                )
            self._by_needs[needs, has_gpus] = self.number(mask)
        return self._by_needs[needs, has_gpus]

    def union(self, nodesets: set[int]) -> int:
        if len(nodesets) == 1:
            return next(iter(nodesets))
        return self.number(np.logical_or.reduce([self.masks[nodeset] for nodeset in nodesets]))

    def overlaps(self) -> Ragged:
        """For each node set so far, those that share a node with it."""
        masks = self.matrix().astype(np.float32)
        return ragged([np.flatnonzero(row) for row in masks @ masks.T])

    def add_cells(self) -> Ragged:
        """For each node set so far, the disjoint node sets that it consists of."""
        masks = self.matrix()
        cell_of = codes([column.tobytes() for column in masks.T])
        cells = np.array(
            [self.number(cell_of == cell) for cell in range(cell_of.max(initial=-1) + 1)], np.int64
        )
        return ragged([cells[np.unique(cell_of[mask])] for mask in masks])

    def add_domains(self, wanted: bool) -> Ints:
        """Add a node set for each domain, level by level, and return where each level starts."""
        first = [len(self.masks)]
        for domain_of in domain_codes(self.nodes.rack):
            for domain in range(domain_of.max(initial=-1) + 1 if wanted else 0):
                self._append(domain_of == domain)
            first.append(len(self.masks))
        return np.array(first, np.int64)

    def matrix(self) -> Flags:
        return np.array(self.masks, bool).reshape(len(self.masks), len(self.sizes))

    def tables(self) -> tuple[Table[NodeSet], Ints, Ragged]:
        """The node sets, their members as bits, and each node's node sets."""
        masks, words = self.matrix(), len(self.sizes) // WORD + 1
        members, (node, nodeset) = as_words(masks), np.nonzero(masks.T)
        nodesets = table(
            NodeSet,
            len(masks),
            first_word=(members != 0).argmax(axis=1),
            last_word=words - (members != 0)[:, ::-1].argmax(axis=1),
            largest=self.largest,
        )
        first = np.searchsorted(node, np.arange(len(self.sizes) + 1))
        return nodesets, members, Ragged(first, np.ascontiguousarray(nodeset))
