"""What qconf and qhost show of hosts, queues, resources, parallel environments and the scheduler."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from whywait._systems.common.batch.files import Files
from whywait._systems.common.batch.nodes import short
from whywait._systems.common.batch.values import gigabytes, number_of, seconds_of
from whywait._systems.common.translation import Translation

GPUS = re.compile(r"(?i)(n|num_?|nvidia_?)?gpus?(_?(cards?|count|num))?|cuda")
MEMORY = ("m_mem_free", "mem_free", "h_vmem", "virtual_free", "h_rss", "h_data")


def joined(files: Files, kind: str) -> str:
    return re.sub(r"\\\n\s*", "", "\n".join(file.text() for file in files[kind]))


def _objects(text: str, first: str) -> Iterator[dict[str, str]]:
    for block in re.split(rf"(?m)^(?={first}\s)", text):
        if pairs := dict(re.findall(r"(?m)^(\w+)[ \t]+(\S.*?)[ \t]*$", block)):
            yield pairs


def assignments(text: str) -> dict[str, str]:
    """From `gpu=2(0 1),h_rt=1:00:00`. What stands in brackets names devices."""
    return dict(re.findall(r"([^\s,=]+)=([^\s,]*)", re.sub(r"\([^()]*\)", "", text)))


def gpus_in(values: Mapping[str, str]) -> tuple[str, float]:
    """The resource that counts GPUs, and its value."""
    counts = ((name, number_of(value)) for name, value in values.items() if GPUS.fullmatch(name))
    return next(((name, count) for name, count in counts if count), ("", 0))


def feature(name: str, value: str) -> str | None:
    """Numbers are amounts, and anything else is a trait of a host."""
    if gigabytes(value) is not None or seconds_of(value) or re.search(r"[&|]", name + value):
        return None
    return name if value.lower() == "true" else f"{name}={value.lower()}"


class Cluster:
    def __init__(self, files: Files) -> None:
        complexes = re.findall(
            r"(?m)^(\w+)\s+\S+\s+[A-Z]+\s+\S+\s+[A-Z]+\s+([A-Z]+)\s", joined(files, "complexes")
        )
        self.consumable: dict[str, str] = dict(complexes)  # YES: for each slot; JOB; HOST; NO
        rules = _objects(joined(files, "environments"), "pe_name")
        self.rules = {each["pe_name"]: each.get("allocation_rule", "") for each in rules if "pe_name" in each}
        self.scheduler = next(_objects(joined(files, "scheduler"), "algorithm"), {})
        self.values: dict[str, dict[str, str]] = {}
        self.queues: dict[str, dict[str, float]] = {}  # with their slots
        self._read_qhost(joined(files, "qhost"))
        self.only_free = set(self.values)  # qhost shows what is left of a resource, not how much there is.
        for host in _objects(joined(files, "hosts"), "hostname"):
            if name := host.get("hostname"):
                self.values.pop(name, None) if name in self.values else self.values.pop(short(name), None)
                self.only_free -= {name, short(name)}
                arch = {
                    key: value
                    for key, value in assignments(host.get("load_values", "")).items()
                    if key == "arch"
                }
                self.values[name] = arch | assignments(host.get("complex_values", ""))
        self.values.pop("global", None)
        stated = (values for name, values in self.values.items() if name not in self.only_free)
        self.memory = next(
            iter(sorted({name for values in stated for name in values if name in MEMORY}, key=MEMORY.index)),
            None,
        )

    def _read_qhost(self, text: str) -> None:
        host = None
        for line in text.splitlines():
            if found := re.match(r"(?!HOSTNAME\s|-)(\S+)\s+(\S+)\s", line):
                host = found[1]
                self.values[host] = {"arch": found[2]}
            elif host and (found := re.search(r"\bh[cf]:(\S+?)=(\S+)", line)):
                self.values[host] |= assignments(f"{found[1]}={found[2]}")
            elif host and (found := re.match(r"\s+(\S+)\s+[BIPCN]+\s+(?:\d+/)+(\d{1,9})\b", line)):
                self.queues.setdefault(short(host), {})[found[1]] = float(found[2])

    def nodes(self) -> Iterator[dict[str, Any]]:
        for host, values in self.values.items():
            queues = self.queues.get(short(host), {})
            stated = {} if host in self.only_free else values
            slots = [count for count in (number_of(stated.get("slots")), sum(queues.values())) if count]
            yield {
                "node": host,
                "gpus": gpus_in(values)[1],
                "cpus": min(slots, default=None),
                "memory_gb": gigabytes(stated.get(self.memory or "")),
                "pool": "|".join(queues) or None,
                "features": "|".join(filter(None, map(feature, values, values.values()))) or None,
            }

    def site(self) -> Translation:
        site, given = Translation("grid-engine", "grid-engine", "Grid Engine"), self.scheduler
        interval = seconds_of(given.get("schedule_interval")) or 15
        site.set("blocking", round_s=interval, cycle_s=interval)
        if given:
            site.models.append(f"A scheduling run every {interval} s")
            if not any(number_of(given.get(f"weight_tickets_{name}")) for name in ("share", "functional")):
                site.set("order", by="arrival")
                site.models.append("Order of arrival, as no tickets are given out")
            if number_of(given.get("max_reservation")):
                site.omit("Reservations for jobs that are submitted with -R y")
        return site
