"""What a Pod asks for, and which resource names are GPUs."""

import re
from collections import Counter
from collections.abc import Mapping

from whywait._systems.kubernetes.api.objects import Container, PodSpec

BYTES_PER_GB = 2**30

_WHOLE_GPU = re.compile(r".+/gpu|gpu\.intel\.com/(i915|xe)")
_GPU_LIKE = re.compile(r"gpu|/mig-")
_CLAIMS = "resourceClaims"


def is_gpu(resource: str) -> bool:
    return _WHOLE_GPU.fullmatch(resource) is not None


def amounts(resources: Mapping[str, float]) -> dict[str, float]:
    """A resource list as the model's `gpus`, `cpus` and `memory_gb`; unstated ones are absent."""
    found = {"gpus": float(sum(amount for name, amount in resources.items() if is_gpu(name)))}
    if "cpu" in resources:
        found["cpus"] = resources["cpu"]
    if "memory" in resources:
        found["memory_gb"] = resources["memory"] / BYTES_PER_GB
    return found


def uncounted_gpus(request: Mapping[str, float]) -> list[str]:
    """The ways in which a request asks for GPUs, or may do, that `amounts` does not count."""
    names = (name for name, amount in request.items() if amount and not is_gpu(name))
    return sorted(name for name in names if name == _CLAIMS or _GPU_LIKE.search(name))


def pod_request(spec: PodSpec, gpu_fraction: float | None = None) -> dict[str, float]:
    """What the scheduler reserves: the greater of the running and the starting Pod, plus overhead."""
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            sidecars += _request(container)
        else:
            starting |= sidecars + _request(container)
    total = sum(map(_request, spec.containers), sidecars) | starting
    # A Pod's own limit stands in for a request only where no container makes one.
    whole = Counter({**spec.limits, **total, **spec.requests}) + Counter(spec.overhead)
    request: dict[str, float] = dict(whole)
    if gpu_fraction:
        request["nvidia.com/gpu"] = gpu_fraction
    if spec.resource_claims:
        request[_CLAIMS] = len(spec.resource_claims)
    return request


def _request(container: Container) -> Counter[str]:
    return Counter({**container.limits, **container.requests})
