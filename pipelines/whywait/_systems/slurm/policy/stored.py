"""The slurm.conf that a trace stores: one file, without the keys that could hold a password."""

import json
import re
from pathlib import PurePath
from typing import NamedTuple

from whywait._policies.settings import differences
from whywait._pseudonyms.names import Pseudonyms
from whywait._systems.slurm.conf import PAIR, SlurmConf, parse_conf
from whywait._systems.slurm.policy.keys import is_in

HIDDEN = "# Names are pseudonyms, and keys that could hold others are left out."
_ORIGIN = "# Written as "
_OF_NODES = (  # Others hold addresses and free text.
    *("nodename", "gres", "weight", "feature", "features", "realmemory", "memspeclimit"),
    *("cpus", "procs", "boards", "sockets", "socketsperboard", "corespersocket", "threadspercore"),
)
# The keys that the policy reads. Their values are numbers and Slurm's own words, except in lists of TRES.
_READ = re.compile(
    r"priority(|type|flags|tier|jobfactor|decayhalflife|calcperiod|maxage|favorsmall)"
    r"|priorityweight(age|fairshare|jobsize|partition|qos|tres)|tresbillingweights|accountingstorageenforce"
    r"|preempt(type|mode|parameters|exempttime)|scheduler(type|parameters)|selecttype(parameters)?|topologyplugin"
    r"|licenses|default|defaulttime|maxtime|gracetime|lln|oversubscribe|shared"
)
_NAMED_TRES = re.compile(r"(?i)(?<![^,])(?!\s*(?:cpu|mem|gres/gpu)=)[^,=]+")


class Origin(NamedTuple):
    file: str
    number: int
    line: str | None


def stored_text(conf: SlurmConf) -> str:
    kept = (key for key in conf.settings if is_in(key, "scheduling") or key == "accountingstorageenforce")
    lines = [{key: conf.settings[key]} for key in kept]
    origins = _origins(conf, [key for line in lines for key in line])
    if "schedulertype" not in conf.settings:  # By this key the text is known as a slurm.conf.
        lines.append({"SchedulerType": "sched/backfill"})
    for given in {given["nodename"]: given for given in conf.nodes.values()}.values():
        lines.append({key: value for key, value in given.items() if key in _OF_NODES})
        if "socketsperboard" in given:
            del lines[-1]["sockets"]  # Slurm takes only one of the two.
    lines += [*conf.node_sets.values(), *conf.partitions.values()]
    return "".join(f"{conf.line(pairs)}\n" for pairs in lines) + "".join(origins)


def _origins(conf: SlurmConf, settings: list[str]) -> list[str]:
    """Comments that say where each thing stands, for diffs. A line that holds anything more is not quoted.

    There are none unless the whole file is known, and none is quoted from another folder.
    """
    if not conf.files or PurePath(conf.files[0][0]).name != "slurm.conf" or conf.missing_includes:
        return []
    lines, found = {label: text.split("\n") for label, text in conf.files}, []
    beside = {"slurm.conf", *re.findall(r"(?im)^[ \t]*include[ \t]+([\w.-]+)[ \t]*$", conf.files[0][1])}
    for what, (label, number) in conf.places.items():
        if (is_partition := what.startswith("partition ")) or what in settings:
            line, file = lines[label][number - 1], PurePath(label).name
            is_plain = file in beside and not re.search(r"[#\\]", line)
            quoted = line if is_plain and (is_partition or len(PAIR.findall(line)) == 1) else None
            found.append(f"{_ORIGIN}{json.dumps([what, file, number, quoted])}\n")
    return found


def changed_keys(before: str, after: str) -> list[str]:
    old, new = (parse_conf(text, "slurm.conf") for text in (before, after))
    names, found = old.spellings | new.spellings, []
    for (setting,), _ in differences(old.settings, new.settings):
        found.append(names[setting])
    for (partition, *key), _ in differences(old.partitions, new.partitions):
        found.append(f"{names[key[0]] + ' of ' if key else ''}the partition {partition}")
    return found


def origins_in(text: str) -> dict[str, Origin]:
    rows = (json.loads(line.removeprefix(_ORIGIN)) for line in text.split("\n") if line.startswith(_ORIGIN))
    return {what: Origin(*rest) for what, *rest in rows}


def hide_names(text: str, names: Pseudonyms) -> str:
    conf = parse_conf(text, "slurm.conf")

    def nameless(pairs: dict[str, str]) -> dict[str, str]:
        return {
            key: _NAMED_TRES.sub(lambda tres: names.of("gpu_type", tres[0]), value)
            if "tres" in key
            else "hidden"
            if key == "licenses"
            else value
            for key, value in pairs.items()
            if _READ.fullmatch(key)
        }

    lines = [{key: value} for key, value in nameless(conf.settings).items()]
    for name, given in conf.partitions.items():
        lines.append({"partitionname": names.of_typed("pool", name)} | nameless(given))
    return "\n".join([HIDDEN, *map(conf.line, lines), ""])
