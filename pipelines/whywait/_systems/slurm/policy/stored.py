"""The slurm.conf that a trace stores: one file, without the keys that could hold a password."""

import re

from whywait._pseudonyms.names import Pseudonyms
from whywait._systems.slurm.conf import SlurmConf, parse_conf
from whywait._systems.slurm.policy.keys import is_in

HIDDEN = "# Names are pseudonyms, and keys that could hold others are left out."
_NAMES_NOBODY = re.compile(
    r"(priority|preempt|scheduler|select|exclusive)\w*|accountingstorageenforce|tresbillingweights"
    r"|default|gracetime|jobrequeue|killwait|lln|overtimelimit|oversubscribe|shared|weight"
)


def stored_text(conf: SlurmConf) -> str:
    kept = (key for key in conf.settings if is_in(key, "scheduling") or key == "accountingstorageenforce")
    node_lines = {given["nodename"]: given for given in conf.nodes.values()}
    lines = [*({key: conf.settings[key]} for key in kept), *node_lines.values(), *conf.node_sets.values()]
    return "".join(f"{conf.line(pairs)}\n" for pairs in (*lines, *conf.partitions.values()))


def hide_names(text: str, names: Pseudonyms) -> str:
    conf = parse_conf(text, "slurm.conf")

    def nameless(pairs: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in pairs.items() if _NAMES_NOBODY.fullmatch(key)}

    lines = [{key: value} for key, value in nameless(conf.settings).items()]
    for node, given in conf.nodes.items():
        gres = {"gres": "gpu"} if "gpu" in given.get("gres", "").lower() else {}
        lines.append({"nodename": names.of("node", node)} | gres | nameless(given))
    for name, given in conf.partitions.items():
        nodes = ",".join(names.of("node", node) for node in conf.members[name])
        lines.append({"partitionname": names.of("pool", name), "nodes": nodes} | nameless(given))
    return "\n".join([HIDDEN, *map(conf.line, lines), ""])
