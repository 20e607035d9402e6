"""slurm.conf: its settings, nodes and partitions. Keys are in lower case, since Slurm ignores theirs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from whywait._errors import WhywaitError
from whywait._readers.slurm.hostlist import MOST_HOSTS, hosts_in

MOST_INCLUDES, DEEPEST_INCLUDE = 10_000, 50

# Gives the label and text of an included file from its bare name, or None if it is not at hand.
FindInclude = Callable[[str], tuple[str, str] | None]

_TELLING_KEY = re.compile(
    r"(?im)^\s*(ClusterName|SlurmctldHost|ControlMachine|NodeName|PartitionName|SchedulerType"
    r"|SchedulerParameters|SelectType|PriorityType|PreemptType)\s*="
)
# gres.conf and the output of scontrol have lines that begin in the same way.
_LOOKALIKE = re.compile(r"(?im)^[^#\n]*(?<!\S)(Name|AutoDetect|CPUTot|TotalNodes)=")
_PAIR = re.compile(r'(?<!\S)([A-Za-z][\w.]*)\s*=(?:\s*"([^"]*)"|\s+(?![\w.]+=)(\S+)|(\S*))')
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


@dataclass
class SlurmConf:
    """Nodes and partitions are in listed order, with `DEFAULT` lines applied and host lists expanded."""

    settings: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # each key as the file wrote it
    nodes: dict[str, dict[str, str]] = field(default_factory=dict)
    partitions: dict[str, dict[str, str]] = field(default_factory=dict)
    members: dict[str, list[str]] = field(default_factory=dict)  # each partition's nodes
    included: list[str] = field(default_factory=list)  # labels
    missing_includes: list[str] = field(default_factory=list)

    def parameters(self, key: str) -> dict[str, str]:
        """A setting such as `bf_interval=30,defer`, taken apart; a bare word has an empty value."""
        parts = (part.partition("=") for part in self.settings.get(key, "").split(",") if part)
        return {name.lower(): value for name, _, value in parts}


def is_conf(text: str) -> bool:
    return bool(_TELLING_KEY.search(text)) and not _LOOKALIKE.search(text)


def read_conf(path: Path) -> SlurmConf:
    """Included files are looked for in the same folder, whatever path the line gives."""

    def beside(name: str) -> tuple[str, str] | None:
        file = path.parent / name
        return (str(file), _text(file)) if file.is_file() else None

    return parse_conf(_text(path), str(path), beside)


def parse_conf(text: str, label: str, find_include: FindInclude = lambda _: None) -> SlurmConf:
    conf = SlurmConf()
    defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
    node_sets: dict[str, dict[str, str]] = {}
    places: dict[str, str] = {}
    for place, line in _statements(text, label, find_include, conf, depth=0):
        written = [(key, "".join(value)) for key, *value in _PAIR.findall(line)]
        if not written:
            raise WhywaitError(f"{place}: {line[:60]!r} is not Key=Value. Correct it, or put # in front.")
        conf.spellings |= {key.lower(): key for key, _ in written}
        pairs = {key.lower(): value for key, value in written}
        kind, name = next(iter(pairs.items()))
        if kind in defaults and name.upper() == "DEFAULT":
            defaults[kind] |= pairs
        elif kind == "nodename":
            conf.nodes |= dict.fromkeys(hosts_in(name, place), defaults[kind] | pairs)
            if len(conf.nodes) > MOST_HOSTS:
                raise WhywaitError(f"{place}: more than {MOST_HOSTS:,} nodes. Correct the ranges.")
        elif kind == "partitionname":
            conf.partitions[name], places[name] = defaults[kind] | pairs, place
        elif kind == "nodeset":
            node_sets[name] = pairs
        elif kind != "downnodes":
            conf.settings |= pairs
    for name, partition in conf.partitions.items():
        conf.members[name] = _members(partition.get("nodes", ""), conf, node_sets, places[name])
    return conf


def time_setting_s(text: str) -> int | None:
    """Seconds for `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`; None for a word such as UNLIMITED."""
    if not (match := _TIME.fullmatch(text)):
        return None
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] is None and match[4] is None:
        return first * 60 + second
    return days * 86400 + first * 3600 + second * 60 + third


def _statements(
    text: str, label: str, find_include: FindInclude, conf: SlurmConf, depth: int
) -> Iterator[tuple[str, str]]:
    for number, line in _joined_lines(text):
        place = f"{label}, line {number}"
        if not (include := re.fullmatch(r'(?i)include\s+"?([^"=]+)"?', line)):
            yield place, line
            continue
        if depth >= DEEPEST_INCLUDE or len(conf.included) >= MOST_INCLUDES:
            raise WhywaitError(
                f"{place}: includes go more than {DEEPEST_INCLUDE} deep, or number over {MOST_INCLUDES:,}. "
                "Check for a file that includes itself."
            )
        wanted = include[1].replace("%c", conf.settings.get("clustername", "%c"))
        if found := find_include(PurePosixPath(wanted).name):
            conf.included.append(found[0])
            yield from _statements(found[1], found[0], find_include, conf, depth + 1)
        else:
            conf.missing_includes.append(wanted)


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, each joined to the next if it ends in a backslash."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        bare = re.split(r"(?<!\\)#", line, maxsplit=1)[0].replace("\\#", "#").rstrip()
        parts.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            if whole := "".join(parts).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _members(hostlist: str, conf: SlurmConf, node_sets: dict[str, dict[str, str]], place: str) -> list[str]:
    if hostlist.upper() == "ALL":
        return list(conf.nodes)
    members = []
    for name in hosts_in(hostlist, place):
        if name not in node_sets:
            members.append(name)
            continue
        members += hosts_in(node_sets[name].get("nodes", ""), place)
        feature = node_sets[name].get("feature")
        members += [
            node
            for node, given in conf.nodes.items()
            if feature in given.get("features", given.get("feature", "")).split(",")
        ]
    return list(dict.fromkeys(members))


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise WhywaitError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise WhywaitError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
