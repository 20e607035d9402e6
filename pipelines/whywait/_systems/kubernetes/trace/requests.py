"""What one Pod asks for, in all the ways of asking for a GPU."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from whywait._systems.kubernetes.api.core import Claim, Node, Pod, PodClaim, PodSpec, Sharing
from whywait._systems.kubernetes.api.hardware import Hardware, Selection
from whywait._systems.kubernetes.api.resources import (
    amounts,
    devices_of,
    gpus_in,
    pod_request,
    slice_size,
    slices_of,
    uncounted,
)

CLAIMS = "resourceClaims"
_GPU_CLASS = re.compile(r"(?<![a-z])gpus?(?![a-z])")
_MIG_CLASS = re.compile(r"(?<![a-z])mig(?![a-z])")


class Request(NamedTuple):
    parts: tuple[
        tuple[int, float], ...
    ]  # so many of this many GPUs: whole ones together, and each share apart
    cpus: float | None
    memory_gb: float | None
    devices: tuple[str, ...] = ()  # the resources that it names them by
    counts: tuple[tuple[str, int], ...] = ()  # of each of those
    gpu_memory_gb: float | None = None
    uncounted: tuple[str, ...] = ()
    needs_distinct_gpus: bool = False  # for parts that are small enough to share one

    @property
    def gpus(self) -> float:
        return round(sum(count * gpus for count, gpus in self.parts), 3)

    def groups(self, name: str, pods: int) -> list[dict[str, Any]]:
        """A worker has whole GPUs or part of one, so a Pod with several parts is several workers."""
        parts = self.parts or ((1, 0.0),)
        workers = sum(count for count, _ in parts)
        beside = {
            "cpus": self.cpus and self.cpus / workers,
            "memory_gb": self.memory_gb and self.memory_gb / workers,
        }
        return [{"name": name, "workers": pods * count, "gpus": gpus} | beside for count, gpus in parts]


def gpu_memory_mib(node: Node) -> int | None:
    label = node.labels.get("nvidia.com/gpu.memory", "")
    return int(label) if re.fullmatch(r"[0-9]{1,9}", label) else None


def _life(pod: Pod) -> tuple[int, int]:
    return pod.created, pod.latest_time if pod.phase in ("Succeeded", "Failed") else 2**62


class Requests:
    def __init__(self, hardware: Hardware, claims: Iterable[Claim], pods: Iterable[Pod]) -> None:
        self._hardware = hardware
        self._claims = {(each.kind, each.namespace, each.name): each for each in claims}
        self._stays: dict[tuple[str, str | None], list[tuple[int, int]]] = defaultdict(list)
        for pod in pods:
            for claim in pod.spec.resource_claims:
                self._stays[pod.namespace, claim.resource_claim_name].append(_life(pod))
        self._has_drivers = any(CLAIMS in node.allocatable for node in hardware.nodes.values())

    def of_pod(self, pod: Pod) -> Request:
        return self.of(pod.namespace, pod.spec, pod.sharing, pod=pod)

    def of(
        self,
        namespace: str,
        spec: PodSpec,
        sharing: Sharing,
        usage: Mapping[str, float] | None = None,
        pod: Pod | None = None,
    ) -> Request:
        """`usage` is Kueue's own figure, which includes the namespace's defaults and any claims."""
        asked = pod_request(spec)
        resources = asked | dict(usage or {})
        found, slices = amounts(resources), slices_of(resources)
        claimed = [self._claimed(namespace, claim, pod) for claim in spec.resource_claims]
        own = sum(count // sharers for count, sharers in filter(None, claimed) if count % sharers == 0)
        gpus = max(found["gpus"], amounts(asked)["gpus"] + own)
        share = sharing.fraction or self._share_of_memory(spec, sharing.memory_mib)
        parts = [(1, gpus), (sharing.devices, share), *((n, slice_size(name)) for name, n in slices.items())]
        parts += [
            (count, 1000 // sharers / 1000) for count, sharers in filter(None, claimed) if count % sharers
        ]
        devices = {name for name, amount in asked.items() if amount and gpus_in(name)}
        devices |= {CLAIMS for each in claimed if each and each[0] and self._has_drivers}
        unknown = {CLAIMS: None in claimed, "gpu-memory": sharing.memory_mib and not share}
        return Request(
            tuple((count, size) for count, size in parts if count and size),
            found.get("cpus"),
            found.get("memory_gb"),
            tuple(sorted(devices)),
            tuple(sorted(devices_of(resources).items())),
            sharing.memory_mib / 1024 if sharing.memory_mib and not sharing.fraction else None,
            (*uncounted(resources), *(name for name, is_unknown in unknown.items() if is_unknown)),
            sharing.devices > 1 and 0 < share <= 0.5,
        )

    def _claimed(self, namespace: str, claim: PodClaim, pod: Pod | None) -> tuple[int, int] | None:
        """Its GPUs, and the number of Pods that name it at the same time. None if that cannot be told."""
        made = next((each for each in pod.claims if each.name == claim.name), None) if pod else None
        name = claim.resource_claim_name or (made and made.resource_claim_name)
        found = self._claims.get(("ResourceClaim", namespace, name or "")) or self._claims.get(
            ("ResourceClaimTemplate", namespace, claim.resource_claim_template_name or "")
        )
        if found is None or any(
            not r.device_class or _MIG_CLASS.search(r.device_class) for r in found.requests
        ):
            return None
        gpus = [each for each in found.requests if _GPU_CLASS.search(each.device_class)]
        if any(each.mode != "ExactCount" for each in gpus):
            return None
        since, until = _life(pod) if pod and claim.resource_claim_name else (0, 0)
        sharers = (
            sum(a < until and since < b for a, b in self._stays[namespace, claim.resource_claim_name])
            if until
            else 1
        )
        return sum(each.count for each in gpus), max(1, sharers)

    def _share_of_memory(self, spec: PodSpec, asked_mib: float | None) -> float:
        """Of its own node's GPUs, or else of the smallest that would do. KAI rounds it down to 100 MiB."""
        if not asked_mib:
            return 0.0
        nodes = self._hardware.nodes
        names = {spec.node_name} & nodes.keys() or self._hardware.selected(Selection.of(spec, (), (), True))
        sizes = [mib - mib % 100 for name in names if (mib := gpu_memory_mib(nodes[name]) or 0) >= 100]
        size = min((size for size in sizes if size >= asked_mib), default=max(sizes, default=0))
        return min(1.0, math.ceil(1000 * asked_mib / size) / 1000) if size else 0.0
