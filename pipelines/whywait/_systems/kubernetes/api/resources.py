"""What a Pod asks for, and which resource names are GPUs."""

import re
from collections import Counter
from collections.abc import Mapping

from whywait._systems.kubernetes.api.core import Container, PodSpec

BYTES_PER_GB = 2**30
_WHOLE_GPU = re.compile(
    r".+/gpu|gpu\.intel\.com/(i915|xe)|habana\.ai/gaudi"
    # NVIDIA's device plugin can rename a GPU after its model, and adds `.shared` to its replicas.
    r"|nvidia\.com/(gpu\.shared|(?!mig-)(?i:(.*[-_])?(gh|gb|ga|ad|rtx|gtx|[abhklptv])[-_]?\d+|tesla|titan).*)"
)
_MIG = re.compile(r"nvidia\.com/mig-([1-7])g\.(\d+)gb.*")
_GPU_LIKE = re.compile(r"gpu|/mig-")
_QUARTERS_GB = {"20", "24", "35", "45"}
_A30_SLICES = {("1", "6"), ("2", "12"), ("4", "24")}  # It has four parts, and other GPUs have seven.


def is_gpu(resource: str) -> bool:
    return _WHOLE_GPU.fullmatch(resource) is not None


def slice_size(resource: str) -> float:
    """A MIG slice's part of its GPU, in whole thousandths, so that a GPU's slices fit it. 0 for the rest."""
    found = _MIG.fullmatch(resource)
    return 1000 * int(found[1]) // (4 if found.groups() in _A30_SLICES else 7) / 1000 if found else 0.0


def gpus_in(resource: str) -> float:
    return 1.0 if is_gpu(resource) else slice_size(resource)


def amounts(resources: Mapping[str, float]) -> dict[str, float]:
    """A resource list as the model's whole `gpus`, `cpus` and `memory_gb`; unstated ones are absent."""
    found = {"gpus": float(sum(amount for name, amount in resources.items() if is_gpu(name)))}
    if "cpu" in resources:
        found["cpus"] = resources["cpu"]
    if "memory" in resources:
        found["memory_gb"] = resources["memory"] / BYTES_PER_GB
    return found


def slices_of(resources: Mapping[str, float]) -> dict[str, int]:
    return {name: int(count) for name, count in resources.items() if count and slice_size(name)}


def devices_of(resources: Mapping[str, float]) -> dict[str, int]:
    return {name: int(count) for name, count in resources.items() if count and gpus_in(name)}


def most_on_one_gpu(resource: str) -> int:
    """A slice with a seventh of the cores may have a quarter of the memory."""
    found = _MIG.fullmatch(resource)
    return 4 if found and found[1] == "1" and found[2] in _QUARTERS_GB else int(1 / gpus_in(resource))


def uncounted(resources: Mapping[str, float]) -> list[str]:
    """The devices that are not read."""
    return sorted(name for name, amount in resources.items() if amount and "/" in name and not gpus_in(name))


def may_be_gpu(resource: str) -> bool:
    return _GPU_LIKE.search(resource) is not None


def pod_request(spec: PodSpec) -> dict[str, float]:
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
    return dict(Counter({**spec.limits, **total, **spec.requests}) + Counter(spec.overhead))


def _request(container: Container) -> Counter[str]:
    return Counter({**container.limits, **container.requests})
