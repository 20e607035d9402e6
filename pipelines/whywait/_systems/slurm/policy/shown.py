"""What `scontrol show config`, `partition` and `node` print, as the slurm.conf that would give it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from whywait._systems.slurm.conf import SlurmConf, parse_conf
from whywait._systems.slurm.policy.keys import is_in

_SETTING = re.compile(r"(?m)^(\w+)[ \t]+=[ \t]*(.*?)(?: (?:sec|usec|min|nodes/min))?[ \t]*$")
_PAIR = re.compile(r"(?<!\S)(\w+)=(\S*)")
_UNSET = ("", "(null)", "n/a", "none", "unlimited", "infinite")
_ALSO_READ = ("clustername", "accountingstorageenforce", "accountingstoragetres", "nodes", "default")
# scontrol prints every key. At these values, which are Slurm's defaults, a file would not have it.
_DEFAULTS = frozenset(
    "allowspecresourcesusage=no enforcepartlimits=no exclusive=no exclusivetopo=no mcsplugin=mcs/none "  # noqa: SIM905
    "resumerate=300 resumetimeout=60 resvoverrun=0 schedulertimeslice=30".split()
)
# Their defaults changed in Slurm 23.11, so a file that is silent on them does not tell what holds.
BY_VERSION = ("prioritytype", "selecttype", "selecttypeparameters")


def is_config(text: str) -> bool:
    return bool(re.search(r"(?m)^Configuration data as of |^SLURM_VERSION +=", text))


def is_partitions(text: str) -> bool:
    return bool(re.match(r"\s*PartitionName=", text) and re.search(r"(?m)^[^#\n]* TotalNodes=", text))


def is_nodes(text: str) -> bool:
    return bool(re.match(r"\s*NodeName=", text)) and "CPUTot=" in text


def parse_shown(text: str, label: str) -> SlurmConf:
    """`text` holds any of the three listings, one after another."""
    settings = [{key: value} for key, value in _SETTING.findall(text) if _says_something(key, value)]
    partitions = [
        {key: value for key, value in given.items() if key == "PartitionName" or _says_something(key, value)}
        for given in _blocks(text, "PartitionName")
    ]
    alike = defaultdict(list)
    for node in _blocks(text, "NodeName"):
        facts = {
            "Gres": node.get("Gres"),
            "Features": node.get("AvailableFeatures"),
            "Weight": node.get("Weight"),
        }
        alike[tuple((k, v) for k, v in facts.items() if v and v != "(null)")].append(node["NodeName"])
    nodes = [{"NodeName": ",".join(names), **dict(facts)} for facts, names in alike.items()]
    return parse_conf("\n".join(map(SlurmConf().line, [*settings, *nodes, *partitions])), label)


def _says_something(key: str, value: str) -> bool:
    key, value = key.lower(), value.lower()
    is_read = key in _ALSO_READ or is_in(key, "scheduling")
    is_unset = value in _UNSET and (key, value) != ("overtimelimit", "unlimited")
    return is_read and not is_unset and f"{key}={value}" not in _DEFAULTS


def _blocks(text: str, opening: str) -> Iterator[dict[str, str]]:
    """A block goes on while its lines are indented. A key's first use wins over words in free text."""
    for block in re.findall(rf"(?m)^{opening}=.*(?:\n[ \t]+\S.*)*", text):
        pairs = _PAIR.findall(block)
        yield dict(pairs) | dict(reversed(pairs))
