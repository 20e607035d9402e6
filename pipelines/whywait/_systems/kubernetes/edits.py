"""The difference between two variants of a Kueue site, as patches for kubectl."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import TypeAdapter

from whywait._policies import Policy
from whywait._policies.changes import Variant, new_nodes, rows_in_force
from whywait._systems.common.translation import SitePolicy
from whywait._systems.kubernetes.api.objects import Quantity
from whywait._systems.kubernetes.api.resources import gpus_in

Manifest = dict[str, Any]
parse_quantity = TypeAdapter[float](Quantity).validate_python

PACKING = "scoringStrategy: {type: MostAllocated, resources: [{name: nvidia.com/gpu, weight: 1}]}"


def manifests_of(policy: Policy) -> list[Manifest]:
    assert isinstance(policy, SitePolicy)
    return list(yaml.safe_load_all(policy.configuration))


def queues_in(manifests: list[Manifest]) -> dict[str, Manifest]:
    return {str(each["metadata"]["name"]): each for each in manifests if each.get("kind") == "ClusterQueue"}


def quotas_of(queue: Manifest) -> Iterator[tuple[str, Manifest]]:
    """Each resource of each flavor."""
    for group in (queue.get("spec") or {}).get("resourceGroups") or ():
        for flavor in group.get("flavors") or ():
            yield from ((flavor["name"], quota) for quota in flavor.get("resources") or ())


def lines(before: Variant, after: Variant, back: bool) -> list[str]:
    old, new = (queues_in(manifests_of(policy)) for _, policy in (before, after))
    _move_quotas(new, before, after)
    found = [
        f"# {'Remove the' if back else 'Add'} {len(names)} node{'s' * (len(names) > 1)} "
        f"with the hardware, labels and taints of {json.dumps(like)}."
        for like, names in new_nodes(before[0], after[0]).items()
    ]
    if before[1].placement.rule != after[1].placement.rule:
        step = "remove" if back else "set"
        found.append(f"# In kube-scheduler's arguments for NodeResourcesFit, {step} {PACKING}")
    for name, queue in old.items():
        sides = (queue.get("spec") or {}, new[name].get("spec") or {})[:: -1 if back else 1]
        if steps := list(_patch(sides[0], sides[1], "/spec")):
            group, _, version = queue["apiVersion"].partition("/")  # Fields are named by the version.
            patch = json.dumps(steps, separators=(",", ":"))
            words = ["kubectl", "patch", f"clusterqueues.{version}.{group}", name, "--type=json", "-p", patch]
            found.append(shlex.join(words))
    return found


def _move_quotas(queues: dict[str, Manifest], before: Variant, after: Variant) -> None:
    old, new = (
        {(row.tenant, row.flavor): row.gpus for row in rows_in_force(*each)} for each in (before, after)
    )
    for (tenant, flavor), gpus in new.items():
        if tenant in queues and gpus is not None and (moved := gpus - (old.get((tenant, flavor)) or 0)):
            own = [quota for name, quota in quotas_of(queues[tenant]) if flavor in (None, name)]
            if quota := max(own, key=lambda quota: gpus_in(quota["name"]), default=None):
                amount = parse_quantity(quota["nominalQuota"]) + moved / (gpus_in(quota["name"]) or 1)
                quota["nominalQuota"] = f"{max(0, amount):.0f}"
                if parse_quantity(quota.get("lendingLimit") or 0) > amount:
                    quota["lendingLimit"] = quota["nominalQuota"]  # Kueue allows no more.


def _patch(old: Any, new: Any, path: str) -> Iterator[Manifest]:
    """In JSON Patch. An item of a list is checked by its name, in case the list has changed since."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list):
        for number, (was, now) in enumerate(zip(old, new, strict=True)):
            if was != now and "name" in was:
                yield {"op": "test", "path": f"{path}/{number}/name", "value": was["name"]}
            yield from _patch(was, now, f"{path}/{number}")
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _patch(old.get(key), new.get(key), f"{path}/{key}")
    else:
        yield {"op": "remove", "path": path} if new is None else {"op": "add", "path": path, "value": new}
