"""KAI's Queues, and the placement strategy of its SchedulingShard."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat

from whywait._systems.common.translation import Translation
from whywait._systems.kubernetes.api.resources import BYTES_PER_GB
from whywait._systems.kubernetes.policy.fields import Fields
from whywait._systems.kubernetes.policy.manifests import Manifest, Manifests, check_parents

UNLIMITED = -1
# KAI counts thousandths of a CPU, and megabytes.
_CAPS = {"cpu": ("cpus", 1 / 1000), "memory": ("memory_gb", 10**6 / BYTES_PER_GB)}
_Amount = Annotated[float, Field(ge=UNLIMITED)]


def translate(manifests: Manifests, site: Translation) -> Translation:
    site.models += [
        "Fair shares: quota first, the rest by overQuotaWeight, up to each limit",
        "Reclaiming, priority preemption within a queue, and consolidation",
    ]
    queues = manifests.of("KAI", "Queue")
    parents = {queue.name: queue.spec.take("parentQueue", str) or None for queue in queues}
    check_parents(queues, parents, site)
    families = Counter(parents.values())
    rows = [_row(queue, parents[queue.name], families[parents[queue.name]] > 1, site) for queue in queues]
    site.set("sharing", quotas=rows)
    shards = {
        each.label: each.spec.part("placementStrategy") for each in manifests.of("KAI", "SchedulingShard")
    }
    strategies = {
        name: each.take("gpu", Literal["binpack", "spread"], "binpack") for name, each in shards.items()
    }
    if site.commonest("placementStrategy.gpu", strategies, "binpack") == "spread":
        site.set("placement", rule="spread")
    return site


def _row(queue: Manifest, parent: str | None, has_siblings: bool, site: Translation) -> dict[str, Any]:
    queue.spec.ignore("displayName")
    queue.spec.ignore_if("priority", 100)
    resources = queue.spec.part("resources")
    gpu = resources.part("gpu")
    quota, limit = _amount(gpu, "quota"), _amount(gpu, "limit")
    weight = gpu.take("overQuotaWeight", NonNegativeFloat, 0)
    if limit == 0:
        site.models.append(f"{queue.label} has a GPU limit of 0, the default, so it starts no GPU job")
    if quota is None:
        # An only child then gets all that its parent has, as in KAI.
        weight = weight or 1
        if has_siblings:
            site.omit("An unlimited GPU quota beside other queues: it shares by weight instead", queue.label)
    row = {"tenant": queue.name, "parent": parent, "gpus": quota, "ceiling": limit, "weight": weight}
    for name, (column, unit) in _CAPS.items():
        resource = resources.part(name)
        resource.ignore_if("quota", 0, UNLIMITED)
        resource.ignore_if("overQuotaWeight", 0, 1)
        if resource.values.get("limit") is None:
            site.omit(f"The {name} limit of 0 that KAI applies where none is stated", queue.label)
        elif (most := _amount(resource, "limit")) is not None:
            row[column] = most * unit
    return row


def _amount(resource: Fields, key: str) -> float | None:
    amount = resource.take(key, _Amount, 0)
    return None if amount < 0 else amount
