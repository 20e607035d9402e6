"""GPU types of nodes and flavors, and which nodes a Pod's selectors leave it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from whywait._systems.kubernetes.api.objects import Flavor, Node, PodSpec, Requirement, SelectorTerm
from whywait._systems.kubernetes.api.resources import amounts

TYPE_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)

Labels = Mapping[str, str]


class Selection(NamedTuple):
    """All that decides which nodes a Pod may use."""

    node_selector: tuple[tuple[str, str], ...]
    affinity: tuple[SelectorTerm, ...]
    flavors: tuple[str, ...]  # it needs any one of them, if there are some
    wants_gpus: bool

    @classmethod
    def of(cls, spec: PodSpec, flavors: Sequence[str], wants_gpus: bool) -> "Selection":
        return cls(tuple(sorted(spec.node_selector.items())), spec.affinity, tuple(flavors), wants_gpus)


class Reach(NamedTuple):
    """The nodes open to a request, in the model's terms. A null does not narrow them."""

    gpu_type: str | None = None
    pool: str | None = None


class Hardware:
    """The cluster's nodes and flavors, each in its latest version."""

    def __init__(self, nodes: Sequence[Node], flavors: Sequence[Flavor]) -> None:
        self._labels = {node.name: node.labels for node in nodes}
        self._flavors = {flavor.name: flavor.node_labels for flavor in sorted(flavors, key=lambda f: f.name)}
        self.gpu_nodes = {node.name for node in nodes if amounts(node.allocatable)["gpus"]}
        self.node_types = {name: self._node_type(self._labels[name]) for name in self.gpu_nodes}
        types = {name: self._flavor_type(name) for name in self._flavors}
        self._distinct = {*self.node_types.values(), *filter(None, types.values())}
        # An estimated cluster has no types, so a typed quota would limit nothing on it.
        typed = len(self._distinct) > 1 and bool(self.gpu_nodes)
        self.flavor_types = {name: found for name, found in types.items() if found and typed}
        self.pools: dict[str, list[str]] = defaultdict(list)  # by node; `reach` adds to them
        self._pool_names: dict[frozenset[str], str] = {}
        self.usable, self.reach = cache(self._usable), cache(self._reach)

    def _usable(self, wanted: Selection) -> frozenset[str]:
        choices = [self._flavors.get(name, {}) for name in wanted.flavors] or [{}]
        return frozenset(
            name
            for name in (self.gpu_nodes if wanted.wants_gpus else self._labels)
            if _selects(wanted, self._labels[name]) and any(_has(self._labels[name], c) for c in choices)
        )

    def _reach(self, wanted: Selection) -> Reach:
        """The usable nodes as GPU types, and as a pool where types alone do not single them out."""
        usable, wants_gpus = self.usable(wanted), wanted.wants_gpus
        candidates = self.gpu_nodes if wants_gpus else self._labels
        if wants_gpus and not usable:
            named = stated_type(dict(wanted.node_selector))
            types = {named} if named else {self.flavor_types.get(name) for name in wanted.flavors}
        else:
            types = {self.node_types[name] for name in usable} if wants_gpus else set()
        narrows = types and None not in types and (types != self._distinct) and bool(self._distinct)
        gpu_type = "|".join(sorted(map(str, types))) if narrows else None
        of_type = {name for name in candidates if not gpu_type or self.node_types[name] in types}
        return Reach(gpu_type, None if usable == of_type else self._pool(usable, wanted))

    def _pool(self, nodes: frozenset[str], wanted: Selection) -> str:
        """A name for this set of nodes, after the first request that was confined to it."""
        if nodes not in self._pool_names:
            parts = [*wanted.flavors, *(f"{key}={value}" for key, value in wanted.node_selector)]
            name = ",".join(parts + ["affinity"] * bool(wanted.affinity))
            if name in self._pool_names.values():
                name += f"#{len(self._pool_names) + 1}"
            self._pool_names[nodes] = name
            for node in nodes:
                self.pools[node].append(name)
        return self._pool_names[nodes]

    def _node_type(self, labels: Labels) -> str | None:
        """From a well-known label; else the site's own word for it, the most specific flavor that fits."""
        fitting = [name for name, wanted in self._flavors.items() if wanted and _has(labels, wanted)]
        return stated_type(labels) or max(fitting, key=lambda name: len(self._flavors[name]), default=None)

    def _flavor_type(self, name: str) -> str | None:
        wanted = self._flavors[name]
        types = {found for node, found in self.node_types.items() if _has(self._labels[node], wanted)}
        if types:
            return types.pop() if len(types) == 1 else None
        return stated_type(wanted)


def stated_type(labels: Labels) -> str | None:
    return next((labels[key] for key in TYPE_LABELS if labels.get(key)), None)


def _has(labels: Labels, wanted: Labels) -> bool:
    return all(labels.get(key) == value for key, value in wanted.items())


def _selects(wanted: Selection, labels: Labels) -> bool:
    terms = wanted.affinity or (SelectorTerm(),)
    return _has(labels, dict(wanted.node_selector)) and any(
        all(_meets(labels.get(each.key), each) for each in term.match_expressions) for term in terms
    )


def _meets(value: str | None, requirement: Requirement) -> bool:
    operator, values = requirement.operator, requirement.values
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        found, bound = int(value or ""), int(values[0])
    except (ValueError, IndexError):
        return False
    return found > bound if operator == "Gt" else found < bound
