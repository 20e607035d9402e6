"""Counting a cluster's GPUs, and making it larger or smaller."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies.changes import new_node_name
from whywait_analytics.words import clip, count, listing
from whywait_replay.compiled.records import GPU, PLENTY, Ints
from whywait_replay.workload import Nodes, Service, Workload

MOST_NODES = 1_000_000


def gpus_in_service(workload: Workload, at_the_end: bool = False) -> float:
    """On average from the first arrival to the last, or else at the last. A node's intervals may overlap."""
    last = int(workload.jobs.eligible.max()) + 1
    first = last - 1 if at_the_end else int(workload.jobs.eligible.min())
    gpu_seconds, reached = 0, dict[int, int]()
    for node, start, end in sorted(zip(*(column.tolist() for column in workload.service), strict=True)):
        since, until = max(start, reached.get(node, first)), min(end, last)
        if since < until:
            gpu_seconds += int(workload.nodes.gpus[node]) * (until - since)
            reached[node] = until
    return gpu_seconds / (last - first)


def _alike(nodes: Nodes) -> list[list[int]]:
    """Machines, grouped by the size, pools and GPU type that they had last."""
    traits = zip(nodes.gpus.tolist(), nodes.pools, nodes.gpu_type, strict=True)
    groups: dict[object, list[int]] = {}
    for machine, trait in dict(zip(nodes.machine.tolist(), traits, strict=True)).items():
        groups.setdefault(trait, []).append(machine)
    return list(groups.values())


def _spread(total: int, among: int) -> Ints:
    return np.diff(np.arange(among + 1) * total // among)


def _with_copies(workload: Workload, copies: Ints) -> Workload:
    """`copies` says how many of each machine. A copy has the same rack and downtime, and is listed last."""
    nodes, service = workload.nodes, workload.service
    if copies.sum() > MOST_NODES:
        raise WhywaitError(f"That would be more than {MOST_NODES:,} nodes. Choose a smaller cluster.")
    of_node = copies[nodes.machine]
    source = np.repeat(np.arange(len(of_node)), of_node)
    copy = np.arange(len(source)) - np.repeat(np.cumsum(of_node) - of_node, of_node)
    order = np.argsort(copy, kind="stable")
    source, copy = source[order], copy[order]
    intervals: dict[int, list[int]] = {}
    for row, node in enumerate(service.node.tolist()):
        intervals.setdefault(node, []).append(row)
    pairs = [(new, row) for new, old in enumerate(source.tolist()) for row in intervals.get(old, ())]
    served, rows = np.array(pairs, np.int64).reshape(-1, 2).T
    copied = Nodes(*(c[source] if isinstance(c, np.ndarray) else [c[i] for i in source] for c in nodes))  # type: ignore[arg-type]
    machines = np.unique(copy * len(copies) + copied.machine, return_inverse=True)[1]
    return replace(
        workload,
        nodes=copied._replace(machine=machines),
        service=Service(served.copy(), service.start[rows], service.end[rows]),
    )


def scaled_nodes(workload: Workload, factor: float) -> Workload:
    """Each group of like nodes is scaled to the nearest whole number, and keeps at least one."""
    nodes = workload.nodes
    if len(nodes.gpus) == 1 and nodes.gpus[0] > 16:  # no real node, but a whole machine as in an SWF log
        gpus, cpus, memory = (
            np.where(amount == PLENTY, PLENTY, np.clip(amount * factor, 1, PLENTY).round()).astype(np.int64)
            for amount in (nodes.gpus, nodes.cpus, nodes.memory)
        )
        return replace(workload, nodes=nodes._replace(gpus=gpus, cpus=cpus, memory=memory))
    copies = np.zeros(nodes.machine.max() + 1, np.int64)
    for group in _alike(nodes):
        copies[group] = _spread(max(1, int(len(group) * factor + 0.5)), len(group))
    return _with_copies(workload, copies)


class Kind(NamedTuple):
    """Nodes that are alike, by the one that stands for them."""

    node: int
    name: str
    machines: list[int]


def node_kinds(workload: Workload) -> list[Kind]:
    """Those with GPUs first, and then the commonest. Each has its usual features, and the least downtime."""
    nodes, service = workload.nodes, workload.service
    last_form = {machine: node for node, machine in enumerate(nodes.machine.tolist())}
    first, last = workload.jobs.eligible.min(), workload.jobs.eligible.max() + 1
    seconds = service.end.clip(first, last) - service.start.clip(first, last)
    served = np.bincount(service.node, seconds, len(nodes.gpus))
    kinds = []
    for group in _alike(nodes):
        forms = [last_form[machine] for machine in group]
        usual = Counter((nodes.features[node], nodes.cpus[node], nodes.memory[node]) for node in forms)
        node = max(forms, key=lambda n: (usual[nodes.features[n], nodes.cpus[n], nodes.memory[n]], served[n]))
        kinds.append(Kind(node, nodes.name[node], group))
    return sorted(kinds, key=lambda kind: (not nodes.gpus[kind.node], -len(kind.machines)))


def kind_in_words(nodes: Nodes, node: int, number: int = 1) -> str:
    gpus, gpu_type, pools = int(nodes.gpus[node]), nodes.gpu_type[node], sorted(nodes.pools[node])
    parts = [f"{gpus} {clip(gpu_type, 40) + ' ' if gpu_type else ''}GPU{'s' * (gpus > 1)}"] * bool(gpus)
    parts += [count(nodes.cpus[node] / GPU, "CPU")] * bool(nodes.cpus[node] < PLENTY)
    each = f" ({listing(parts)}{' each' * (number > 1)})" * bool(parts)
    where = f" to {listing([clip(pool, 40) for pool in pools])}" * bool(pools)
    return f"{count(number, 'node')} like {clip(nodes.name[node], 40)}{each}{where}"


def _kind_named(workload: Workload, label: str) -> Kind:
    nodes, kinds = workload.nodes, node_kinds(workload)
    labels = [{*nodes.pools[kind.node], *filter(None, [nodes.gpu_type[kind.node]])} for kind in kinds]
    for kind, own in zip(kinds, labels, strict=True):
        if not label or label in own:
            return kind
    if label in nodes.name:
        node = len(nodes.name) - 1 - nodes.name[::-1].index(label)
        return next(
            Kind(node, label, each.machines) for each in kinds if nodes.machine[node] in each.machines
        )
    known = ", ".join(sorted(set[str]().union(*labels))) or "none"
    raise WhywaitError(f"add_nodes.{label}: no node has that name, pool or GPU type. The trace has: {known}.")


def added_nodes(workload: Workload, number: int, label: str) -> Workload:
    """Add or remove nodes: like the node `label`, or else the commonest with that pool or GPU type."""
    nodes, kind = workload.nodes, _kind_named(workload, label)
    copies, group = np.ones(nodes.machine.max() + 1, np.int64), kind.machines
    if len(group) + number < (len(group) == len(copies)):
        raise WhywaitError(f"add_nodes={number}: there are only {len(group):,} such nodes. Remove fewer.")
    if number <= 0:
        copies[group] = _spread(len(group) + number, len(group))
        return _with_copies(workload, copies)
    copies[nodes.machine[kind.node]] += number
    more = _with_copies(workload, copies)
    # A job that names a node does not mean the new ones, nor does a reservation of only some of their kind.
    added = [new_node_name(kind.name, 1 + n) for n in range(number)]
    forms = (len(more.nodes.name) - len(nodes.name)) // number
    alike = {
        name for name, machine in zip(nodes.name, nodes.machine.tolist(), strict=True) if machine in group
    }
    reservations = tuple(
        each._replace(nodes=each.nodes.union(added)) if len(alike) > 1 and alike <= each.nodes else each
        for each in workload.reservations
    )
    names = nodes.name + [name for name in added for _ in range(forms)]
    return replace(more, nodes=more.nodes._replace(name=names), reservations=reservations)


def nodes_to_open(nodes: Nodes, pool: str, other: str) -> list[str]:
    """The last of `other` come first, since schedulers fill the first ones."""
    last_pools = dict(zip(nodes.name, nodes.pools, strict=True))
    return [name for name, pools in reversed(last_pools.items()) if other in pools and pool not in pools]


def opened_nodes(workload: Workload, number: int, label: str) -> Workload:
    """`label` is `POOL:OTHER`. The nodes stay in `OTHER` too."""
    nodes, (pool, _, other) = workload.nodes, label.partition(":")
    known = set[str]().union(*nodes.pools)
    if not {pool, other} <= known:
        pools = ", ".join(sorted(known)) or "none"
        raise WhywaitError(f"pool_nodes.{label}: write it as pool_nodes.POOL:OTHER. The pools are: {pools}.")
    if number > len(free := nodes_to_open(nodes, pool, other)):
        raise WhywaitError(f"pool_nodes.{label}={number}: {other} has only {len(free):,} that {pool} lacks.")
    opened = set(free[:number])
    joined = [
        own | {pool} if name in opened else own for name, own in zip(nodes.name, nodes.pools, strict=True)
    ]
    return replace(workload, nodes=nodes._replace(pools=joined))
