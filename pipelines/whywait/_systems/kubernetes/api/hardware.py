"""GPU types of nodes and flavors, and which nodes a Pod's selectors and tolerations leave it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from whywait._systems.kubernetes.api.core import Node, PodSpec, Requirement, SelectorTerm, Taint, Toleration
from whywait._systems.kubernetes.api.kueue import Flavor
from whywait._systems.kubernetes.api.resources import gpus_in

TYPE_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)

Labels = Mapping[str, str]
_KEEPS_OFF = ("NoSchedule", "NoExecute")
_ANY_FLAVOR = Flavor.model_validate({"kind": "ResourceFlavor", "metadata": {"name": ""}})


class Selection(NamedTuple):
    """All that decides which nodes a Pod may use."""

    node_selector: tuple[tuple[str, str], ...]
    affinity: tuple[SelectorTerm, ...]
    tolerations: tuple[Toleration, ...]
    flavors: tuple[str, ...]  # it needs any one of them, if there are some
    devices: tuple[str, ...]  # resources that the node must offer
    wants_gpus: bool

    @classmethod
    def of(
        cls, spec: PodSpec, flavors: Sequence[str], devices: Sequence[str], wants_gpus: bool
    ) -> "Selection":
        selector = tuple(sorted(spec.node_selector.items()))
        return cls(selector, spec.affinity, spec.tolerations, tuple(flavors), tuple(devices), wants_gpus)


class Reach(NamedTuple):
    """The nodes that a request selects, in the model's terms. A null does not narrow them."""

    gpu_type: str | None = None
    pool: str | None = None


class Hardware:
    """The cluster's nodes and flavors, each in its latest version."""

    def __init__(self, nodes: Sequence[Node], flavors: Sequence[Flavor]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self._labels = {node.name: node.labels for node in nodes}
        self._flavors = {flavor.name: flavor for flavor in sorted(flavors, key=lambda f: f.name)}
        self.gpu_nodes = {
            node.name for node in nodes if any(gpus_in(name) * n for name, n in node.allocatable.items())
        }
        self.node_types = {name: self._node_type(self._labels[name]) for name in self.gpu_nodes}
        types = {name: self._flavor_type(name) for name in self._flavors}
        self._distinct = {*self.node_types.values(), *filter(None, types.values())}
        # An estimated cluster has no types, so a typed quota would limit nothing on it.
        typed = len(self._distinct) > 1 and bool(self.gpu_nodes)
        self.flavor_types = {name: found for name, found in types.items() if found and typed}
        # By node. `reach` adds to the first, and `constraint` to the second.
        self.pools: dict[str, list[str]] = defaultdict(list)
        self.features = {name: self._flavors_of(labels) for name, labels in self._labels.items()}
        self._pool_names: dict[frozenset[str], str] = {}
        self._constraints: dict[frozenset[str], str] = {}
        self.usable, self.selected, self.reach = (
            cache(self._usable),
            cache(self._selected),
            cache(self._reach),
        )

    def _candidates(self, wanted: Selection) -> Collection[str]:
        return self.gpu_nodes if wanted.wants_gpus else self._labels

    def _selected(self, wanted: Selection) -> frozenset[str]:
        choices = [self._flavor(name).node_labels for name in wanted.flavors] or [{}]
        return frozenset(
            name
            for name in self._candidates(wanted)
            if _selects(wanted, self.nodes[name]) and any(_has(self._labels[name], c) for c in choices)
        )

    def _usable(self, wanted: Selection) -> frozenset[str]:
        """Kueue gives a Pod its flavor's tolerations, and holds it to the flavor's taints too."""
        usable: set[str] = set()
        for name in wanted.flavors or [""]:
            flavor = self._flavor(name)
            tolerations = wanted.tolerations + flavor.tolerations
            usable.update(
                node
                for node in self.selected(wanted._replace(flavors=(name,)))
                if _bears(tolerations, flavor.taints + self.nodes[node].taints)
                and all(self.nodes[node].allocatable.get(device) for device in wanted.devices)
            )
        return frozenset(usable)

    def _flavor(self, name: str) -> Flavor:
        return self._flavors.get(name) or _ANY_FLAVOR

    def _reach(self, wanted: Selection) -> Reach:
        """The selected nodes as GPU types, and as a pool where types alone do not single them out."""
        selected, wants_gpus = self.selected(wanted), wanted.wants_gpus
        if wants_gpus and not selected:
            named = stated_type(dict(wanted.node_selector))
            types = {named} if named else {self.flavor_types.get(name) for name in wanted.flavors}
        else:
            types = {self.node_types[name] for name in selected} if wants_gpus else set()
        narrows = types and None not in types and (types != self._distinct) and bool(self._distinct)
        gpu_type = "|".join(sorted(map(str, types))) if narrows else None
        of_type = {
            name for name in self._candidates(wanted) if not gpu_type or self.node_types[name] in types
        }
        return Reach(gpu_type, None if selected == of_type else self._pool(selected, wanted))

    def constraint(self, nodes: frozenset[str]) -> str:
        """A feature that only these nodes have. Unlike a pool, it binds under every policy."""
        if nodes not in self._constraints:
            self._constraints[nodes] = f"selection-{len(self._constraints) + 1}"
            for node in nodes:
                self.features[node].append(self._constraints[nodes])
        return self._constraints[nodes]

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

    def flavor_of(self, node: str, offered: Sequence[str]) -> str | None:
        return next((name for name in offered if name in self.features.get(node, ())), None)

    def _flavors_of(self, labels: Labels) -> list[str]:
        return [name for name, flavor in self._flavors.items() if _has(labels, flavor.node_labels)]

    def _node_type(self, labels: Labels) -> str | None:
        """From a well-known label; else the site's own word for it, the most specific flavor that fits."""
        sizes = {name: len(self._flavors[name].node_labels) for name in self._flavors_of(labels)}
        return stated_type(labels) or max(filter(sizes.get, sizes), key=sizes.__getitem__, default=None)

    def _flavor_type(self, name: str) -> str | None:
        wanted = self._flavors[name].node_labels
        types = {found for node, found in self.node_types.items() if _has(self._labels[node], wanted)}
        if types:
            return types.pop() if len(types) == 1 else None
        return stated_type(wanted)


def stated_type(labels: Labels) -> str | None:
    return next((labels[key] for key in TYPE_LABELS if labels.get(key)), None)


def _has(labels: Labels, wanted: Labels) -> bool:
    return all(labels.get(key) == value for key, value in wanted.items())


def _bears(tolerations: Sequence[Toleration], taints: Sequence[Taint]) -> bool:
    return all(t.effect not in _KEEPS_OFF or any(each.tolerates(t) for each in tolerations) for t in taints)


def _selects(wanted: Selection, node: Node) -> bool:
    return _has(node.labels, dict(wanted.node_selector)) and any(
        all(_meets(node.labels.get(each.key), each) for each in term.match_expressions)
        and all(_meets(node.name, each) for each in term.match_fields)
        for term in wanted.affinity or (SelectorTerm(),)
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
