"""The difference between two variants of a Slurm site, as a diff of slurm.conf and as sacctmgr's commands."""

import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from whywait._policies.changes import Variant, new_nodes, rows_in_force
from whywait._systems.common.translation import SitePolicy
from whywait._systems.slurm.conf import PAIR, SlurmConf, parse_conf
from whywait._systems.slurm.policy.stored import origins_in
from whywait_replay.compiled.records import GPU, PLENTY
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Workload

RECONFIGURE = "scontrol reconfigure  # Before Slurm 23.11, restart the daemons instead."
CLUSTER = "cluster=$(scontrol show config | awk '$1 == \"ClusterName\" {print $3}')"
TRES = {"gpus": "gres/gpu", "cpus": "cpu", "memory_gb": "mem", "nodes": "node", "billing": "billing"}


class Hunk(NamedTuple):
    file: str
    number: int  # of the old line; without one, of the line that the new one follows
    old: str | None
    new: str


def lines(before: Variant, after: Variant, back: bool) -> list[str]:
    commands = [*_limits(*(after, before) if back else (before, after))]
    old, new = (after[0].qos, before[0].qos) if back else (before[0].qos, after[0].qos)
    for name in (name for name in new if new[name].preempts != old[name].preempts):
        commands.append(_sacctmgr("qos", [f"name={name}"], f"Preempt={','.join(sorted(new[name].preempts))}"))
    commands = [CLUSTER] * any("$cluster" in line for line in commands) + list(dict.fromkeys(commands))
    return [*commands, *_of_the_conf(before, after, back)]


def _sacctmgr(entity: str, where: list[str], setting: str) -> str:
    cluster = "" if entity == "qos" else ' cluster="$cluster"'  # One database may serve several.
    return f"sacctmgr -i modify {entity} where {shlex.join(where)}{cluster} set {shlex.quote(setting)}"


def _amounts(variant: Variant) -> dict[tuple[Quota, str], float]:
    """By each limit's holder and resource, as it last stood."""
    found = {}
    for row in rows_in_force(*variant):
        holder = Quota(**row.model_dump(include={"tenant", "user", "qos", "pool", "gpu_type", "minutes"}))
        stated = {name: getattr(row, name) for name in ("gpus", "cpus", "memory_gb", "jobs")}
        for resource, amount in ({row.resource: row.amount} if row.resource else stated).items():
            if amount is not None:
                found[holder, resource] = amount
    return found


def _limits(before: Variant, after: Variant) -> Iterator[str]:
    old, new = _amounts(before), _amounts(after)
    for (row, resource), amount in ((key, new.get(key)) for key in old | new if old.get(key) != new.get(key)):
        per = "" if not row.qos else "PerUser" if row.user else "PerAccount" if row.tenant else ""
        value = (
            "-1"
            if amount is None
            else f"{amount * 1024:.0f}M"
            if resource == "memory_gb"
            else f"{amount:.0f}"
        )
        if resource == "jobs":
            setting = f"{'Max' if per or row.user else 'Grp'}Jobs{per}={value}"
        else:
            tres = TRES[resource] + (f":{row.gpu_type}" if row.gpu_type else "")
            setting = f"{'Max' if per else 'Grp'}TRES{'RunMins' * bool(row.minutes)}{per}={tres}={value}"
        if row.qos:
            yield _sacctmgr("qos", [f"name={row.qos}"], setting)
        elif row.user:
            where = [f"name={row.user}", f"account={row.tenant}", *[f"partition={row.pool}"] * bool(row.pool)]
            yield _sacctmgr("user", where, setting)
        else:
            yield _sacctmgr("account", [f"name={row.tenant}"], setting)


def _of_the_conf(before: Variant, after: Variant, back: bool) -> list[str]:
    assert isinstance(before[1], SitePolicy) and isinstance(after[1], SitePolicy)
    old, new = (parse_conf(each.configuration, "slurm.conf") for each in (before[1], after[1]))
    origins, hunks, by_hand = origins_in(before[1].configuration), list[Hunk](), list[str]()
    _join_partitions(new, before[0], after[0])

    def edit(what: str, was: dict[str, str], now: dict[str, str]) -> None:
        keys = {key: value for key, value in now.items() if was.get(key) != value}
        origin, is_setting = origins.get(what), " " not in what
        if keys and origin and origin.line is not None:
            hunks.append(Hunk(origin.file, origin.number, origin.line, _with_keys(origin.line, keys, new)))
        elif keys and origins and is_setting and not origin:
            hunks.append(Hunk("slurm.conf", 0, None, new.line(keys)))
        else:
            place = "In slurm.conf" if is_setting else f"In slurm.conf, for the {what}"
            for key in keys:
                value = (was if back else now).get(key)
                step = f"remove {new.spellings[key]}" if value is None else f"set {new.line({key: value})}"
                by_hand.append(f"# {place}, {step}")

    for key, value in new.settings.items():
        edit(key, {key: old.settings[key]} if key in old.settings else {}, {key: value})
    for name, keys in new.partitions.items():
        edit(f"partition {name}", old.partitions.get(name, {}), keys)
    for like, names in new_nodes(before[0], after[0]).items():
        line = _node_line(old, before[0], like, names)
        if origin := origins.get(f"node {old.nodes.get(like, {}).get('nodename')}"):
            hunks.append(Hunk(origin.file, origin.number - 1, None, line))  # under the same defaults
        else:
            by_hand.append(f"# In slurm.conf, {'remove' if back else 'add'} {line}")
        if not back:
            by_hand.append(
                f"# Use the new nodes' real names, and list them wherever else {like} is, as in gres.conf."
            )
    return [*_patch(hunks, back), *by_hand, RECONFIGURE] if hunks or by_hand else []


def _join_partitions(conf: SlurmConf, before: Workload, after: Workload) -> None:
    was = dict(zip(before.nodes.name, before.nodes.pools, strict=True))
    for node, pools in dict(zip(after.nodes.name, after.nodes.pools, strict=True)).items():
        for pool in sorted(pools - was.get(node, frozenset())):
            keys = conf.partitions.setdefault(pool, {})
            if keys.get("nodes", "").upper() != "ALL":
                keys["nodes"] = f"{keys.get('nodes', '...')},{node}".lstrip(",")
    conf.spellings.setdefault("nodes", "Nodes")


def _node_line(conf: SlurmConf, workload: Workload, like: str, names: list[str]) -> str:
    nodes = workload.nodes
    at = len(nodes.name) - 1 - nodes.name[::-1].index(like)
    keys = {"NodeName": names[0] if len(names) == 1 else f"{names[0][:-1]}[1-{len(names)}]"}
    for key, amount, unit in (("CPUs", nodes.cpus[at], GPU), ("RealMemory", nodes.memory[at], 1)):
        keys |= {key: str(amount // unit)} if amount < PLENTY else {}
    own = {key: value for key, value in conf.nodes.get(like, {}).items() if key != "nodename"}
    if "gres" not in own and nodes.gpus[at]:
        own["Gres"] = ":".join(filter(None, ["gpu", nodes.gpu_type[at], str(nodes.gpus[at])]))
    return conf.line(keys | own)


def _with_keys(line: str, keys: dict[str, str], conf: SlurmConf) -> str:
    missing = dict(keys)
    for pair in reversed(list(PAIR.finditer(line))):
        if (key := pair[1].lower()) in missing:
            line = line[: pair.start()] + conf.line({key: missing.pop(key)}) + line[pair.end() :]
    return f"{line.rstrip()} {conf.line(missing)}" if missing else line


def _patch(hunks: list[Hunk], back: bool) -> list[str]:
    diff = []
    ordered = sorted(hunks, key=lambda hunk: (hunk.file, hunk.number, hunk.old is None))
    for file, of_file in groupby(ordered, lambda hunk: hunk.file):
        diff += [f"--- {file}", f"+++ {file}"]
        added = 0
        for hunk in of_file:
            added += hunk.old is None
            sides = [(hunk.number, hunk.old), (hunk.number + added, hunk.new)][:: -1 if back else 1]
            spans = [f"{number}{',0' * (line is None)}" for number, line in sides]
            diff.append(f"@@ -{spans[0]} +{spans[1]} @@")
            diff += [sign + line for sign, (_, line) in zip("-+", sides, strict=True) if line is not None]
    command = """patch -d "$(dirname "${SLURM_CONF:-/etc/slurm/slurm.conf}")" -p0 <<'END'"""
    return [command, *diff, "END"] if diff else []
