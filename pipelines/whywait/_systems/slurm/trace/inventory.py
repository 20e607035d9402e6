"""Nodes, from `scontrol show node`, `sinfo` or slurm.conf."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.limits import MOST_NODES
from whywait._files.numbers import parse_numbers
from whywait._files.options import ReadOptions
from whywait._systems.slurm.conf import SlurmConf
from whywait._systems.slurm.hostlist import HostLists
from whywait._systems.slurm.trace.layout import Layout, find_header, find_rows
from whywait._systems.slurm.trace.table import failure, read_listing, ungrouped
from whywait._systems.slurm.trace.tres import read_gres

_SINFO_COLUMNS = ("nodelist", "partition", "cpus", "memory", "gres", "state")
_SCONTROL_NODE = re.compile(r"(?m)^[ \t]*(?=NodeName=)")


@dataclass(frozen=True)
class Node:
    name: str
    partitions: tuple[str, ...]
    gres: Mapping[str, int]
    gpu_types: list[str]
    cpus: float | None
    memory_mib: float | None
    state: str  # upper case
    features: str = ""  # `a,b`
    weight: int | None = None
    reason_time: str | None = None  # when it was drained or set down

    @property
    def gpus(self) -> int:
        return self.gres.get("gpu", 0)


def is_scontrol(file: SourceFile) -> bool:
    return bool(_SCONTROL_NODE.search(file.head)) and "CPUTot=" in file.head


def from_sinfo(file: SourceFile, options: ReadOptions) -> Iterator[Node]:
    rows = read_listing(
        file, sinfo_layout(file), (*_SINFO_COLUMNS, "hostnames", "avail_features"), free={"reason"}
    )
    if len(blank := rows["gres"].is_null().arg_true()):
        raise failure(file, rows, "GRES")(blank[0], "it is empty. Write (null), or remove the line.")
    # Without -N, a line stands for several nodes, and `+` marks the least of their sizes.
    rows = rows.with_columns(
        parse_numbers(ungrouped(rows[name].str.strip_suffix("+")), options, failure(file, rows, name.upper()))
        for name in ("cpus", "memory")
    )
    lines = rows.with_columns(hosts=pl.coalesce("nodelist", "hostnames", pl.lit(""))).to_dicts()
    lists = [(row["hosts"], f"{file.label}, line {row['line']}") for row in lines]
    for row, names in zip(lines, HostLists().expand(lists), strict=True):
        partitions = (row["partition"].removesuffix("*"),) if row["partition"] else ()
        facts = (*read_gres(row["gres"]), row["cpus"], row["memory"], (row["state"] or "").upper())
        yield from (Node(name, partitions, *facts, row["avail_features"] or "") for name in names)


def from_scontrol(file: SourceFile) -> Iterator[Node]:
    blocks = _SCONTROL_NODE.split(file.text())[1:]
    # BootTime follows all that is read here.
    ends_early = "BootTime=" not in blocks[-1] and ("BootTime=" in blocks[0] or file.ends_mid_line())
    for number, block in enumerate(blocks, 1):
        # Reversed, so that a key's first use wins over words in the free text that follows.
        given = {key.lower(): value for key, value in reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", block))}
        name, place = given["nodename"], f"{file.label}, node {given['nodename']}"
        if "realmemory" not in given or (ends_early and number == len(blocks)):
            raise WhywaitError(f"{place}: its description is cut off. Run `scontrol show node` again.")
        yield Node(
            name,
            tuple(filter(None, given.get("partitions", "").split(","))),
            *read_gres(given.get("gres", "")),
            _whole(given, "cpuefctv", place) or _whole(given, "cputot", place),
            _usable_memory(given, place),
            given.get("state", "").upper(),
            given.get("availablefeatures", ""),
            _whole(given, "weight", place),
            dated[1] if (dated := re.search(r"(?m)(?<!\S)Reason=.*\[[^][@]*@([^][]+)\]", block)) else None,
        )


def from_conf(conf: SlurmConf, label: str) -> Iterator[Node]:
    partitions: dict[str, tuple[str, ...]] = {}
    for partition, members in conf.members.items():
        partitions |= {name: (*partitions.get(name, ()), partition) for name in members}
    for name, given in conf.nodes.items():
        place = f"{label}, node {name}"
        sockets = ("sockets",) if "sockets" in given else ("boards", "socketsperboard")
        factors = [
            n for key in (*sockets, "corespersocket", "threadspercore") if (n := _whole(given, key, place))
        ]
        cpus = (
            _whole(given, "cpus", place)
            or _whole(given, "procs", place)
            or (prod(factors) if factors else None)
        )
        gres, types = read_gres(given.get("gres", ""))
        memory, state = _usable_memory(given, place), given.get("state", "").upper()
        features, weight = given.get("features", given.get("feature", "")), given.get("weight", "")
        stated = (
            int(weight) if re.fullmatch("[0-9]{1,10}", weight) else 2**32 if weight else None
        )  # or INFINITE
        yield Node(name, partitions.get(name, ()), gres, types, cpus, memory, state, features, stated)


def merge(listings: Iterable[Node]) -> list[Node]:
    """One node for each name: in every partition listed, and otherwise as first described."""
    nodes: dict[str, Node] = {}
    for node in listings:
        first = nodes.get(node.name, node)
        nodes[node.name] = replace(
            first,
            partitions=tuple(dict.fromkeys(first.partitions + node.partitions)),
            cpus=first.cpus or node.cpus,
            memory_mib=first.memory_mib or node.memory_mib,
            features=first.features or node.features,
            weight=node.weight if first.weight is None else first.weight,
        )
        if len(nodes) > MOST_NODES:
            raise WhywaitError(
                f"With {node.name}, the node lists name over {MOST_NODES:,}. Correct their ranges."
            )
    return [node for node in nodes.values() if not node.state.startswith(("FUTURE", "FUTR"))]


def to_frame(nodes: list[Node]) -> pl.DataFrame:
    rows = [
        (
            node.name,
            node.gpus,
            "|".join(node.partitions) or None,
            "|".join(node.gpu_types) or None,
            node.cpus,
            # 1 MiB is Slurm's default, where a site has not stated the size.
            node.memory_mib / 1024 if node.memory_mib and node.memory_mib > 1 else None,
            node.features.replace("(null)", "").replace(",", "|") or None,
            node.weight,
        )
        for node in nodes
    ]
    schema = {"node": pl.String, "gpus": pl.Int64, "pool": pl.String, "gpu_type": pl.String}
    schema |= {"cpus": pl.Float64, "memory_gb": pl.Float64, "features": pl.String, "weight": pl.Int64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def sinfo_layout(file: SourceFile) -> Layout | None:
    def is_row(fields: list[str]) -> bool:
        sizes = all(re.fullmatch(r"\d[\d,.\seE+]*", size) for size in fields[2:4])
        return sizes and bool(re.match(r"\(null\)|[a-z]\w*:\w|gpu$", fields[4]))

    headed = find_header(file.head, lambda names: "gres" in names and bool(names & {"nodelist", "hostnames"}))
    return (
        headed
        or find_rows(file.head, _SINFO_COLUMNS, is_row)
        or find_rows(file.head, _SINFO_COLUMNS[:5], is_row)
    )


def _usable_memory(given: Mapping[str, str], place: str) -> int | None:
    memory = _whole(given, "realmemory", place)
    return memory and memory - (_whole(given, "memspeclimit", place) or 0)


def _whole(given: Mapping[str, str], key: str, place: str) -> int | None:
    if key in given and not re.fullmatch("[0-9]{1,15}", given[key]):
        raise WhywaitError(
            f"{place}: {key}={given[key][:60]} is not a whole number. Correct it, without a unit."
        )
    return int(given[key]) if key in given else None
