"""Volcano's scheduler configuration and Queues."""

from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt

from whywait._systems.common.translation import Translation
from whywait._systems.kubernetes.api.objects import Quantity
from whywait._systems.kubernetes.api.resources import BYTES_PER_GB, is_gpu
from whywait._systems.kubernetes.policy.fields import Duration, Fields
from whywait._systems.kubernetes.policy.manifests import VOLCANO_CONF, Manifest, Manifests, check_parents

Plugins = dict[str, Fields]

_SHIPPED = {
    "actions": "enqueue, allocate, backfill",
    "tiers": [
        {"plugins": [{"name": name} for name in ("priority", "gang", "proportion", "nodeorder", "binpack")]}
    ],
}
# These change nothing among whole gangs: `backfill` places only pods that ask for nothing, and `drf` ranks
# waiting gangs alike. The preset says that `enqueue` is left out.
_PLAIN_ACTIONS = {"enqueue", "allocate", "backfill"}
_PLAIN_PLUGINS = {"conformance", "drf", "predicates"}
_PLACING_PLUGINS = {"gang", "binpack", "nodeorder"}
ACTIONS = {"preempt", "reclaim", *_PLAIN_ACTIONS}
PLUGINS = {"priority", "proportion", "capacity", "sla", *_PLACING_PLUGINS, *_PLAIN_PLUGINS}


def translate(manifests: Manifests, site: Translation) -> Translation:
    actions, plugins = _read_conf(manifests, site)
    queues = manifests.of("Volcano", "Queue")
    site.set("order", tiers="second" if "priority" in plugins else "ignored")
    _set_sharing(plugins, queues, site)
    _set_placement(plugins, site)
    _set_preemption(actions, plugins, queues, site)
    if "sla" in plugins and (wait_s := plugins["sla"].part("arguments").take("sla-waiting-time", Duration)):
        site.set("blocking", reserve_after_s=wait_s)
        site.models.append(f"Nodes are drained for a job that has waited {wait_s:,} s")
    _omit(actions - ACTIONS, plugins.keys() - PLUGINS, site)
    return site


def place_for_kueue(manifests: Manifests, site: Translation) -> None:
    """Under Kueue, only Volcano's choice of nodes is modelled."""
    actions, plugins = _read_conf(manifests, site)
    _set_placement(plugins, site)
    _omit(actions - _PLAIN_ACTIONS, plugins.keys() - _PLACING_PLUGINS - _PLAIN_PLUGINS, site)


def _read_conf(manifests: Manifests, site: Translation) -> tuple[set[str], Plugins]:
    found = manifests.of("Volcano", VOLCANO_CONF)
    if not found:
        site.omit("Volcano's scheduler configuration, which is not in the files: the shipped one stands in")
    conf = found[0].fields if found else Fields(_SHIPPED, "")
    conf.ignore("metrics")
    actions = {name.strip() for name in conf.take("actions", str, "").split(",")} - {""}
    if "allocate" not in actions:
        raise conf.wrong("actions", "without `allocate`, Volcano starts no job")
    plugins = {
        each.take("name", str, ""): each for tier in conf.parts("tiers") for each in tier.parts("plugins")
    }
    if "" in plugins:
        raise plugins[""].wrong("name", "it is missing")
    if {"proportion", "capacity"} <= plugins.keys():
        raise conf.wrong("tiers", "Volcano takes `proportion` or `capacity`, but not both")
    return actions, plugins


def _omit(actions: set[str], plugins: set[str], site: Translation) -> None:
    for name in sorted(actions):
        site.omit(f"The action {name}")
    for name in sorted(plugins):
        site.omit(f"The plugin {name}")


def _set_sharing(plugins: Plugins, queues: list[Manifest], site: Translation) -> None:
    if "capacity" in plugins:
        nested = plugins["capacity"].take("enableHierarchy", bool, False)
        rows = [_capacity_row(queue, nested) for queue in queues if queue.name != "root"]
        check_parents([q for q in queues if q.name != "root"], {r["tenant"]: r["parent"] for r in rows}, site)
        site.set("order", by="quota_use")
        site.set("sharing", mode="borrow", quotas=rows)
        site.models.append("The capacity plugin: a queue may borrow beyond `deserved`, up to its capability")
    elif "proportion" in plugins:
        rows = [_proportion_row(queue) for queue in queues if queue.name != "root"]
        site.set("sharing", quotas=rows, weights="equal" if rows else "quota")
        site.models.append("The proportion plugin: each queue is capped at its weighted share")
    else:
        site.set("order", by="arrival")
        site.set("sharing", mode="none")
        site.models.append("No quotas, as neither `proportion` nor `capacity` is loaded")
        return
    if not queues:
        site.omit("The Queues, which are not in the files: the trace's quotas stand in")
    for queue in queues:
        queue.spec.ignore_if("parent", "root")
        queue.spec.ignore_if("priority", 0)
        queue.spec.ignore_if("weight", 1)
        queue.spec.ignore_if("dequeueStrategy", "traverse")


def _gpus(resources: Fields) -> float | None:
    stated = [resources.take(name, Quantity, 0) for name in resources.values if is_gpu(str(name))]
    return sum(stated) if stated else None


def _caps(queue: Manifest) -> dict[str, Any]:
    capability = queue.spec.part("capability")
    # Volcano reads a capability of no CPUs or memory as no limit.
    memory = capability.take("memory", Quantity, 0) / BYTES_PER_GB
    cpus = capability.take("cpu", Quantity, 0)
    return {
        "tenant": queue.name,
        "ceiling": _gpus(capability),
        "cpus": cpus or None,
        "memory_gb": memory or None,
    }


def _guarantee(queue: Manifest) -> float:
    return _gpus(queue.spec.part("guarantee").part("resource")) or 0


def _proportion_row(queue: Manifest) -> dict[str, Any]:
    kept = {"gpus": _guarantee(queue), "lendable": 0} if _guarantee(queue) else {}
    return _caps(queue) | kept | {"weight": queue.spec.take("weight", NonNegativeInt) or 1}


def _capacity_row(queue: Manifest, nested: bool) -> dict[str, Any]:
    deserved = max(_gpus(queue.spec.part("deserved")) or 0, _guarantee(queue))
    parent = queue.spec.take("parent", str) if nested else None
    lendable = deserved - _guarantee(queue)
    return _caps(queue) | {
        "gpus": deserved,
        "lendable": lendable,
        "parent": None if parent == "root" else parent,
    }


def _set_placement(plugins: Plugins, site: Translation) -> None:
    site.set("placement", gangs="gang" in plugins)
    site.models.append("Gangs, placed whole or not at all" if "gang" in plugins else "Placement pod by pod")
    packing = plugins["binpack"].part("arguments") if "binpack" in plugins else None
    if packing and packing.take("binpack.weight", NonNegativeFloat, 1):
        names = [name.strip() for name in packing.take("binpack.resources", str, "").split(",")]
        gpus = [
            packing.take(f"binpack.resources.{name}", NonNegativeFloat, 1) for name in names if is_gpu(name)
        ]
        cpus, memory = (packing.take(f"binpack.{name}", NonNegativeFloat, 1) for name in ("cpu", "memory"))
        site.set(
            "placement",
            rule="binpack",
            weights={"gpus": max(gpus, default=0), "cpus": cpus, "memory": memory},
        )
    elif "nodeorder" in plugins:
        scores = plugins["nodeorder"].part("arguments")
        most = scores.take("mostrequested.weight", NonNegativeFloat, 0)
        least = scores.take("leastrequested.weight", NonNegativeFloat, 1)
        site.set("placement", rule="most_allocated" if most > least else "least_allocated")
    else:
        site.set("placement", rule="first_fit")


def _set_preemption(actions: set[str], plugins: Plugins, queues: list[Manifest], site: Translation) -> None:
    when = []
    reclaimable = {queue.label: queue.spec.take("reclaimable", bool, True) for queue in queues}
    has_quotas = plugins.keys() & {"proportion", "capacity"}
    if "reclaim" in actions and not has_quotas:
        site.omit("The action reclaim, without `proportion` or `capacity`")
    elif "reclaim" in actions and site.commonest("reclaimable", reclaimable, True):
        when.append("reclaim")
        site.models.append("Reclaiming from queues that hold more than they deserve")
    if "preempt" in actions and "priority" not in plugins:
        site.omit("The action preempt, without the plugin `priority`")
    elif "preempt" in actions:
        when.append("priority")
        site.models.append("Preemption by priority within a queue")
    if when:
        site.omit("Eviction of single pods: whole jobs are evicted")
    reclaim_to = "share" if "proportion" in plugins else "quota"
    site.set("preemption", when=when, within_tenant=True, reclaim_to=reclaim_to)
