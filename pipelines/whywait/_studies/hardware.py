"""Counting a cluster's GPUs, and making it larger or smaller."""

from dataclasses import replace

import numpy as np

from whywait._errors import WhywaitError
from whywait_replay.compiled.records import PLENTY, Ints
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


def added_nodes(workload: Workload, count: int, label: str) -> Workload:
    """Add or remove nodes of the commonest kind: in the cluster, or with the pool or GPU type `label`."""
    nodes = workload.nodes
    last_form = {machine: node for node, machine in enumerate(nodes.machine.tolist())}

    def labels(group: list[int]) -> set[str]:
        node = last_form[group[0]]
        return {*nodes.pools[node], *filter(None, [nodes.gpu_type[node]])}

    groups = _alike(nodes)
    matching = [group for group in groups if not label or label in labels(group)]
    if not matching:
        known = ", ".join(sorted(set[str]().union(*map(labels, groups)))) or "none"
        raise WhywaitError(f"add_nodes.{label}: no node has that pool or GPU type. The trace has: {known}.")
    group = max(matching, key=lambda group: (nodes.gpus[last_form[group[0]]] > 0, len(group)))
    if len(group) + count < (1 if len(groups) == 1 else 0):
        raise WhywaitError(f"add_nodes={count}: there are only {len(group):,} such nodes. Remove fewer.")
    copies = np.ones(len(last_form), np.int64)
    copies[group] = _spread(len(group) + count, len(group))
    return _with_copies(workload, copies)
