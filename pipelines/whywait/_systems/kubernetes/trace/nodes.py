"""Nodes as intervals of service."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from whywait._systems.kubernetes.api.core import Node, ResourceSlice
from whywait._systems.kubernetes.api.hardware import TYPE_LABELS, Hardware
from whywait._systems.kubernetes.api.resources import (
    amounts,
    devices_of,
    gpus_in,
    may_be_gpu,
    most_on_one_gpu,
    pod_request,
    slice_size,
    slices_of,
)
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import PodRun
from whywait._systems.kubernetes.trace.requests import CLAIMS, gpu_memory_mib
from whywait._systems.kubernetes.trace.snapshots import History, Snapshot, states

Row = dict[str, Any]
Listed = tuple[int, Node | None]  # a snapshot's time, and the node in it
_OUT_OF_SERVICE = {f"node.kubernetes.io/{name}" for name in ("not-ready", "unreachable", "unschedulable")}


def node_rows(
    snapshots: Sequence[Snapshot],
    pods: Sequence[PodRun],
    hardware: Hardware,
    levels: Sequence[str],
    first_submit: int,
    notes: Counter[Note],
) -> list[Row]:
    """One row for each stretch in which a node took work and kept its size. `levels` are rack labels."""
    pods_on = defaultdict(list)
    for run in pods:
        pods_on[run.pod.spec.node_name].append(run)
    rows = []
    for name, listings in sorted(_listings(snapshots).items()):
        node = next(found for _, found in reversed(listings) if found)
        notes[Note.SHARED_GPUS] += node.labels.get("nvidia.com/gpu.replicas", "1") not in ("0", "1")
        notes[Note.MIG_NODES] += bool(slices_of(node.allocatable))
        memory = gpu_memory_mib(node)
        fixed = {
            "node": name,
            "gpu_type": hardware.node_types.get(name),
            "gpu_memory_gb": memory and memory / 1024,
            "features": "|".join(hardware.features.get(name, ())) or None,
            "pool": "|".join(hardware.pools[name]) or None,
            "rack": "/".join(node.labels[key] for key in levels if key in node.labels) or None,
        }
        daemons = _daemon_requests(pods_on[name])
        bindings = [run.scheduled for run in pods_on[name] if run.scheduled and not run.is_daemon]
        for row in _intervals(listings, bindings, notes):
            # A node that was there before the first job reaches back, as in any dated source.
            if row["from_s"] is not None and row["from_s"] <= first_submit:
                row["from_s"] = None
            rows.append(
                fixed | row | {c: max(0, row[c] - daemons[c]) for c in ("cpus", "memory_gb") if c in row}
            )
    return rows


def _listings(snapshots: Sequence[Snapshot]) -> dict[str, list[Listed]]:
    """Each node in every listing from its first, with a null for the first that lacks it."""
    listings: dict[str, list[Listed]] = defaultdict(list)
    present: set[str] = set()
    for time, nodes in states(snapshots, Node):
        by_name = {node.name: node for node in nodes}
        for name in present | by_name.keys():
            listings[name].append((time, by_name.get(name)))
        present = set(by_name)
    return listings


def _intervals(listings: Sequence[Listed], bindings: Sequence[int], notes: Counter[Note]) -> Iterator[Row]:
    """A node's first size reaches back to its creation, even if it is out of service when first seen."""
    first = listings[0][1]
    assert first is not None
    size: dict[str, float] | None = _size(first)
    since, previous, before = first.created, first.created or 0, first
    for time, node in listings:
        now = _size(node) if node and _in_service(node) else None
        if now != size:
            window = [each for each in bindings if previous <= each <= time]
            change = _stated_time(before, node, previous, time)
            if change is None:
                # Credit the node only with the service that a snapshot or a Pod vouches for.
                change = min([time, *window]) if now else max([previous, *(each + 1 for each in window)])
                notes[Note.NODE_CHANGED] += 1
            if size is not None:
                yield size | {"from_s": since, "until_s": max(change, since or 0)}
            size, since = now, change
        previous, before = time, node or before
    if size is not None:
        yield size | {"from_s": since, "until_s": None}


def _size(node: Node) -> dict[str, float]:
    return amounts(node.allocatable) | {"gpus": node_gpus(node)}


def node_gpus(node: Node) -> int:
    """Whole ones, and those that were cut into slices."""
    slices = slices_of(node.allocatable)
    cores = sum(count * slice_size(name) for name, count in slices.items())
    cut = max([cores, *(count / most_on_one_gpu(name) for name, count in slices.items())])
    return int(amounts(node.allocatable)["gpus"]) + math.ceil(cut)


def scarce_devices(nodes: Iterable[Node]) -> dict[str, int]:
    """The number of each kind of GPU or slice of which its nodes would seem to hold more than they do."""
    counts, room = Counter[str](), Counter[str]()
    for node in nodes:
        for name, count in devices_of(node.allocatable).items():
            counts[name] += count
            room[name] += node_gpus(node) * int(1 / gpus_in(name))
    return {name: count for name, count in counts.items() if count < room[name]}


def with_devices(node: Node, slices: Sequence[ResourceSlice]) -> Node:
    """A driver for resource claims lists a node's GPUs apart from the node."""
    gpus = {d.name: d for each in slices if may_be_gpu(each.driver) for d in each.devices if d.type == "gpu"}
    if not gpus:
        return node
    product = {TYPE_LABELS[0]: name.replace(" ", "-")} if (name := next(iter(gpus.values())).product) else {}
    whole = {} if amounts(node.allocatable)["gpus"] else {"nvidia.com/gpu": len(gpus)}
    allocatable = {**node.allocatable, **whole, CLAIMS: len(gpus)}
    return node.model_copy(update={"allocatable": allocatable, "labels": {**product, **node.labels}})


def as_hardware(history: History[Node]) -> Node:
    """A node whose GPUs have dropped out is still a GPU node. Only taints that it always had count."""
    versions = [each.state for each in reversed(history.versions)]
    node = max(versions, key=lambda each: node_gpus(each) > 0)
    lasting = set.intersection(*({taint.key for taint in each.taints} for each in versions)) - _OUT_OF_SERVICE
    return node.model_copy(update={"taints": tuple(taint for taint in node.taints if taint.key in lasting)})


def _in_service(node: Node) -> bool:
    ready = node.condition("Ready")
    return not node.cordoned and (ready is None or ready.status == "True")


def _stated_time(before: Node, node: Node | None, after: int, until: int) -> int | None:
    """When the node itself says that it came or went, if that lies between two snapshots."""
    if node is None:
        return None
    ready = node.condition("Ready")
    if _in_service(node):
        times = [None if before.cordoned and before.uid == node.uid else node.since("Ready")]
    else:
        times = [taint.time_added for taint in node.taints if taint.key == "node.kubernetes.io/unschedulable"]
        times.append(ready.last_transition_time if ready and ready.status != "True" else None)
    return min((time for time in times if time is not None and after <= time <= until), default=None)


def _daemon_requests(pods: Sequence[PodRun]) -> Counter[str]:
    """What the node's own Pods take: the latest of each DaemonSet, and each static Pod."""
    latest = {
        run.pod.owners[0].uid if run.pod.owners[0].kind == "DaemonSet" else run.pod.name: run
        for run in pods
        if run.is_daemon and not run.gpus and run.finished is None
    }
    return sum((Counter(amounts(pod_request(run.pod.spec))) for run in latest.values()), Counter())
