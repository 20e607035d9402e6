"""The slurm.conf that a trace stores: one file, without the keys that could hold a password."""

import json
import re
from pathlib import PurePath
from typing import NamedTuple

from whywait._pseudonyms.names import Pseudonyms
from whywait._systems.slurm.conf import PAIR, SlurmConf, parse_conf
from whywait._systems.slurm.policy.keys import is_in

HIDDEN = "# Names are pseudonyms, and keys that could hold others are left out."
_ORIGIN = "# Written as "
_OF_NODES = ("nodename", "gres", "weight", "feature", "features")  # others hold addresses and free text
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
    lines += [*conf.node_sets.values(), *conf.partitions.values()]
    return "".join(f"{conf.line(pairs)}\n" for pairs in lines) + "".join(origins)


def _origins(conf: SlurmConf, settings: list[str]) -> list[str]:
    """Comments that say where each thing stands, for diffs. A line that holds anything more is not quoted."""
    if not conf.files or PurePath(conf.files[0][0]).name != "slurm.conf":
        return []
    lines = {label: text.split("\n") for label, text in conf.files}
    found = []
    for what, (label, number) in conf.places.items():
        is_partition = what.startswith("partition ")
        if what in settings or is_partition or what.startswith("node "):
            line = lines[label][number - 1]
            is_plain = not re.search(r"[#\\]", line) and (is_partition or what in settings)
            quoted = line if is_plain and (is_partition or len(PAIR.findall(line)) == 1) else None
            found.append(f"{_ORIGIN}{json.dumps([what, PurePath(label).name, number, quoted])}\n")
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
