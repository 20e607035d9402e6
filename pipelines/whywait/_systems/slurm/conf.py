"""slurm.conf: its settings, nodes and partitions. Keys are in lower case, since Slurm ignores theirs."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from whywait._errors import WhywaitError
from whywait._files.file import configuration_text
from whywait._files.limits import DEEPEST_INCLUDE, MB, MOST_CONFIGURATION_BYTES, MOST_INCLUDES
from whywait._systems.slurm.conf_values import kept_node, kept_partition, kept_settings
from whywait._systems.slurm.hostlist import HostLists

# Gives the label and text of an included file from its bare name, or None if it is not at hand.
FindInclude = Callable[[str], tuple[str, str] | None]

TELLING_KEY = re.compile(
    r"(?im)^[ \t]*(ClusterName|SlurmctldHost|ControlMachine|NodeName|PartitionName|AccountingStorageEnforce"
    r"|(Scheduler|Select|Priority|Preempt)Type|SchedulerParameters|PriorityWeight\w+)[ \t]*="
)
# gres.conf and the output of scontrol have lines that begin in the same way.
_LOOKALIKE = re.compile(r"(?im)^[^#\n]*(?<!\S)(Name|AutoDetect|CPUTot|TotalNodes)=")
PAIR = re.compile(r'(?<!\S)([A-Za-z][\w.]*)\s*[-*+/]?=(?:\s*"([^"]*)"|\s+(?![\w.]+=)(\S+)|(\S*))')
_TIME = re.compile(r"(?:(\d{1,6})-)?(\d{1,10})(?::(\d{1,10}))?(?::(\d{1,10}))?")


@dataclass
class SlurmConf:
    """Nodes and partitions are in listed order, with `DEFAULT` lines applied and host lists expanded."""

    settings: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # each key as the file wrote it
    nodes: dict[str, dict[str, str]] = field(default_factory=dict)
    partitions: dict[str, dict[str, str]] = field(default_factory=dict)
    node_sets: dict[str, dict[str, str]] = field(default_factory=dict)
    members: dict[str, list[str]] = field(default_factory=dict)  # each partition's nodes
    files: list[tuple[str, str]] = field(default_factory=list)  # labels and texts: its own, then includes
    size: int = 0  # of all those texts
    missing_includes: list[str] = field(default_factory=list)
    # The file's label and the line of each setting, and of each `partition NAME` or `node NAMES`.
    places: dict[str, tuple[str, int]] = field(default_factory=dict)

    def line(self, pairs: dict[str, str]) -> str:
        values = (value if re.fullmatch(r"\S+", value) else f'"{value}"' for value in pairs.values())
        keys = (self.spellings.get(key, key) for key in pairs)
        return " ".join(map("{}={}".format, keys, values)).replace("#", "\\#")

    def parameters(self, key: str) -> dict[str, str]:
        """A setting such as `bf_interval=30,defer`, taken apart; a bare word has an empty value."""
        parts = (part.partition("=") for part in self.settings.get(key, "").split(",") if part)
        return {name.lower(): value for name, _, value in parts}


def is_conf(text: str) -> bool:
    return bool(TELLING_KEY.search(text)) and not _LOOKALIKE.search(text)


def only_includes(name: str, text: str) -> bool:
    return name == "slurm.conf" and bool(re.search(r"(?im)^[ \t]*include[ \t]", text))


def beside(path: Path) -> FindInclude:
    """Included files are looked for in the same folder, whatever path the line gives."""

    def find(name: str) -> tuple[str, str] | None:
        file = path.parent / name
        return (str(file), configuration_text(file)) if os.path.isfile(file) else None  # noqa: PTH113

    return find


def parse_conf(text: str, label: str, find_include: FindInclude = lambda _: None) -> SlurmConf:
    conf = SlurmConf()
    defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
    places: dict[str, str] = {}
    node_lines: list[tuple[tuple[str, str], dict[str, str]]] = []
    for file, number, line in _statements(text, label, find_include, conf):
        place = f"{file}, line {number}"
        written = [(key, "".join(value)) for key, *value in PAIR.findall(line)]
        if not written:
            raise WhywaitError(f"{place}: {line[:60]!r} is not Key=Value. Correct it, or put # in front.")
        conf.spellings |= {key.lower(): key for key, _ in written}
        pairs = {key.lower(): value for key, value in written}
        kind, name = next(iter(pairs.items()))
        stated = [f"{kind.removesuffix('name')} {name}"] if kind in defaults else pairs
        conf.places |= dict.fromkeys(stated, (file, number))
        if kind in defaults and name.upper() == "DEFAULT":
            defaults[kind] |= pairs
        elif kind == "nodename":
            node_lines.append(((name, place), kept_node(defaults[kind] | pairs)))
        elif kind == "partitionname":
            conf.partitions[name], places[name] = kept_partition(defaults[kind] | pairs), place
        elif kind == "nodeset":
            conf.node_sets[name] = pairs
        elif kind not in ("downnodes", "frontendname"):
            conf.settings |= kept_settings(pairs)
    hosts = HostLists()
    for (_, given), names in zip(node_lines, hosts.expand([listed for listed, _ in node_lines]), strict=True):
        conf.nodes |= dict.fromkeys(names, given)
    for name, partition in conf.partitions.items():
        conf.members[name] = _members(partition.get("nodes", ""), conf, hosts, places[name])
    return conf


def time_setting_s(text: str) -> int | None:
    """Seconds for `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`; None for a word such as UNLIMITED."""
    if not (match := _TIME.fullmatch(f"{text}0" if text.endswith("-") else text)):
        return None
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] is None and match[4] is None:
        return first * 60 + second
    return days * 86400 + first * 3600 + second * 60 + third


def _statements(
    text: str, label: str, find: FindInclude, conf: SlurmConf, depth: int = 0
) -> Iterator[tuple[str, int, str]]:
    """Each with its file and line. This follows `Include` lines, and records them in `conf`."""
    conf.files.append((label, text))
    conf.size += len(text)
    if conf.size > MOST_CONFIGURATION_BYTES:
        raise WhywaitError(
            f"With {label}, the configuration is larger than {MOST_CONFIGURATION_BYTES // MB} MB. "
            "Check for a file that is included again and again."
        )
    for number, line in _joined_lines(text):
        place = f"{label}, line {number}"
        if not (include := re.fullmatch(r'(?i)include\s++"?([^"=]+)"?', line)):
            yield label, number, line
            continue
        if depth >= DEEPEST_INCLUDE or len(conf.files) > MOST_INCLUDES:
            raise WhywaitError(
                f"{place}: includes go more than {DEEPEST_INCLUDE} deep, or number over "
                f"{MOST_INCLUDES:,}. Check for a file that includes itself."
            )
        wanted = include[1].replace("%c", conf.settings.get("clustername", "%c"))
        if found := find(PurePosixPath(wanted).name):
            yield from _statements(found[1], found[0], find, conf, depth + 1)
        else:
            conf.missing_includes.append(wanted)


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, each joined to the next if it ends in a backslash."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        bare = re.split(r"(?<!\\)#", line, maxsplit=1)[0].replace("\\#", "#").rstrip()
        parts.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            if whole := "".join(parts).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _members(hostlist: str, conf: SlurmConf, hosts: HostLists, place: str) -> list[str]:
    node_sets = conf.node_sets
    if "ALL" in hostlist.upper().split(","):
        hosts.count(len(conf.nodes), place)
        return list(conf.nodes)
    members = []
    for name in next(hosts.expand([(hostlist, place)])):
        if name not in node_sets:
            members.append(name)
            continue
        members += next(hosts.expand([(node_sets[name].get("nodes", ""), place)]))
        if feature := node_sets[name].get("feature"):
            featured = [
                node
                for node, given in conf.nodes.items()
                if feature in given.get("features", given.get("feature", "")).split(",")
            ]
            hosts.count(len(featured), place)
            members += featured
    return list(dict.fromkeys(members))
