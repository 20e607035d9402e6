"""Flavors: sets of nodes with quotas of their own, between which a job chooses in its tenant's order.

To limits and shapes a flavor is a type of GPU: the nodes' own type where the two coincide, or else a new one.
"""

from collections import Counter

import numpy as np

from whywait_replay.compiled.records import Flags
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Nodes

FLAVOR = "flavor:"  # keeps a flavor's own type apart from those of nodes


class Flavors:
    def __init__(self, rows: list[Quota], nodes: Nodes, gpu_types: list[str]) -> None:
        stated = {row.flavor: row.gpu_type for row in rows if row.flavor is not None}
        featured = {name: np.array([name in each for each in nodes.features], bool) for name in stated}
        knows_flavors, alike = any(mask.any() for mask in featured.values()), Counter(stated.values())
        self.types = list(gpu_types)
        self.type_of: dict[str, str] = {}
        self.nodes: dict[int, Flags] = {}  # of the new types
        for name, gpu_type in stated.items():
            of_type = np.array([each == gpu_type for each in nodes.gpu_type], bool)
            if featured[name].any():
                mask = featured[name]
            else:
                mask = of_type if gpu_type and gpu_types else np.full(len(of_type), not knows_flavors)
            if gpu_type in gpu_types and alike[gpu_type] == 1 and np.array_equal(mask, of_type):
                self.type_of[name] = gpu_type
            else:
                self.type_of[name], self.nodes[len(self.types)] = FLAVOR + name, mask
                self.types.append(FLAVOR + name)
        self._offered: dict[tuple[str | None, bool], dict[int, None]] = {}
        for row in rows:
            for has_gpus in (True, False)[: 1 + (row.guaranteed_cpus is not None)] if row.flavor else ():
                self._offered.setdefault((row.tenant, has_gpus), {})[self.number(row.flavor)] = None

    def number(self, flavor: str | None) -> int:
        return self.types.index(self.type_of[flavor or ""])

    def offered(self, tenant: str, has_gpus: bool) -> tuple[int, ...]:
        """A job without GPUs chooses only where the flavors have quotas of CPUs too."""
        return tuple(self._offered.get((tenant, has_gpus), ()))

    def typed(self, row: Quota) -> Quota:
        return row if row.flavor is None else row.model_copy(update={"gpu_type": self.type_of[row.flavor]})
