"""The nodes, from pbsnodes, and the queues and limits, from `qmgr -c 'print server'`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import as_text, json_document
from whywait._systems.common.batch.limits import Limits, Owner
from whywait._systems.common.batch.values import gigabytes, number_of
from whywait._systems.pbs.requests import trait

Settings = dict[str | None, dict[str, str]]  # of each queue, and of the server as None

_AVAILABLE = "resources_available."
_ENTITIES = {"u": "user", "g": "group", "p": "project", "o": None}
_UNITS = {"": "jobs", "ngpus": "gpus", "ncpus": "cpus", "mem": "memory_gb"}
# The limits of Torque and of older versions, as whom they count apart.
_OLD = {
    "max_running": "o", "max_user_run": "u", "max_group_run": "g", "max_user_res": "u", "max_group_res": "g",
    "resources_available": "o",
}  # fmt: skip


def _vnodes(file: SourceFile) -> Iterator[tuple[str, dict[str, str]]]:
    if not file.head.lstrip().startswith("{"):
        for name, block in re.findall(r"(?m)^(\S+)[ \t]*\n((?:[ \t]+\S.*\n?)+)", file.text()):
            yield name, {key: value.strip() for key, value in re.findall(r"(?m)^[ \t]+(\S+) = (.*)", block)}
        return
    nodes = json_document(file, "nodes")[1]
    for name, node in nodes.items() if isinstance(nodes, dict) else ():
        if isinstance(node, dict) and isinstance(available := node.get("resources_available"), dict):
            flat = node | {_AVAILABLE + key: value for key, value in available.items()}
            yield (
                as_text(name) or "",
                {as_text(key) or "": as_text(value) or "" for key, value in flat.items()},
            )


def nodes(files: Sequence[SourceFile], queues: Sequence[str]) -> list[dict[str, Any]]:
    """A host is the sum of its vnodes. One that is tied to a queue and that queue keep to each other."""
    hosts = defaultdict[str, list[dict[str, str]]](list)
    for name, given in dict(pair for file in files for pair in _vnodes(file)).items():
        hosts[given.get(f"{_AVAILABLE}host") or name].append(given)
    tied = {given["queue"] for vnodes in hosts.values() for given in vnodes if given.get("queue")}
    free = "|".join(sorted(set(queues) - tied))
    return [_node(host, vnodes, free) for host, vnodes in hosts.items()]


def _node(host: str, vnodes: list[dict[str, str]], free: str) -> dict[str, Any]:
    def total(*keys: str) -> float:
        return sum(number_of(given.get(key)) or 0 for given in vnodes for key in keys)

    def memory(given: dict[str, str]) -> float:
        reported = re.search(r"\bphysmem=(\w+)", given.get("status", ""))
        return gigabytes(given.get(f"{_AVAILABLE}mem") or (reported and reported[1])) or 0

    traits = {
        trait(key.removeprefix(_AVAILABLE), value) if key != "properties" else trait(value, "")
        for given in vnodes
        for key, values in given.items()
        if key.startswith(_AVAILABLE) or key == "properties"
        for value in values.split(",")
    }
    return {
        "node": host,
        "gpus": total(f"{_AVAILABLE}ngpus", "gpus"),
        "cpus": total(f"{_AVAILABLE}ncpus", "np") or None,
        "memory_gb": sum(map(memory, vnodes)) or None,
        "pool": "|".join(sorted({given["queue"] for given in vnodes if given.get("queue")})) or free or None,
        "features": "|".join(sorted(filter(None, traits))) or None,
    }


def settings(files: Sequence[SourceFile]) -> Settings:
    found: Settings = defaultdict(dict)
    for file in files:
        for queue, key, adds, value in re.findall(
            r"(?m)^[ \t]*set (?:server|queue (\S+)) (\S+) (\+?)= *(.*)", file.text()
        ):
            given = found[queue or None]
            given[key] = ",".join(filter(None, [adds and given.get(key), value.strip().strip('"')]))
    return found


def queue_traits(given: Settings) -> dict[str, str]:
    """What each queue asks of nodes on its jobs' behalf."""

    def of(values: dict[str, str]) -> Iterator[str | None]:
        for key, value in values.items():
            if key.startswith("default_chunk."):
                yield trait(key.partition(".")[2], value)
            elif key == "resources_default.neednodes":
                yield trait(value, "")

    return {
        queue: text
        for queue, values in given.items()
        if queue and (text := "&".join(filter(None, of(values))))
    }


def add_limits(given: Settings, limits: Limits) -> None:
    """An entity's own limit takes the place of the generic one. Soft limits stop no job."""
    for queue, values in given.items():
        owners = [owner for owner in limits.owners if queue in (None, owner.qos)]
        for key, value in values.items():
            name, _, resource = key.partition(".")
            if name in _OLD:
                value = f"[{_OLD[name]}:PBS_GENERIC={value}]"
            elif name not in ("max_run", "max_run_res"):
                continue
            stated = {
                (kind, who.strip('"')): cap
                for kind, who, cap in re.findall(
                    r"\[\s*([ugpo])\s*:\s*([^=\]]+?)\s*=\s*([^\]\s]+)\s*\]", value
                )
            }
            if resource not in _UNITS:
                limits.leave_out()
                continue
            for kind in dict.fromkeys(kind for kind, _ in stated):
                _add(kind, stated, owners, _UNITS[resource], ["qos"] * bool(queue), limits)


def _add(
    kind: str,
    stated: dict[tuple[str, str], str],
    owners: list[Owner],
    unit: str,
    by: list[str],
    limits: Limits,
) -> None:
    field, members = _ENTITIES[kind], defaultdict[str, list[Owner]](list)
    for owner in owners:
        members[getattr(owner, field) if field else "PBS_ALL"].append(owner)
    for who, counted in members.items():
        text = stated.get((kind, who), stated.get((kind, "PBS_GENERIC")))
        if who and (cap := (gigabytes if unit == "memory_gb" else number_of)(text)) is not None:
            limits.add(counted, [*by, field] if field else by, {unit: cap})
