"""The difference between two variants of a Slurm site, as a diff of slurm.conf and as sacctmgr's commands."""

import shlex
from collections.abc import Iterator

from whywait._policies.changes import Variant, rows_in_force
from whywait._systems.slurm.conf_edit import ConfEdit
from whywait_replay.policy.parts import Quota

PATCH = """edit() { patch -d "$(dirname "${SLURM_CONF:-/etc/slurm/slurm.conf}")" -p0 -N -t "$@" <<'END'"""
RECONFIGURE = "scontrol reconfigure  # Before Slurm 23.11, restart the daemons instead."
CLUSTER = "cluster=$(scontrol show config | awk '$1 == \"ClusterName\" {print $3}')"
TRES = {"gpus": "gres/gpu", "cpus": "cpu", "memory_gb": "mem", "nodes": "node", "billing": "billing"}


def lines(before: Variant, after: Variant, back: bool) -> list[str]:
    """Each command runs only if those before it succeeded, and slurm.conf is changed wholly or not at all."""
    commands = [*_limits(*(after, before) if back else (before, after))]
    old, new = (after[0].qos, before[0].qos) if back else (before[0].qos, after[0].qos)
    for name in (name for name in new if new[name].preempts != old[name].preempts):
        commands.append(_sacctmgr("qos", [f"name={name}"], f"Preempt={','.join(sorted(new[name].preempts))}"))
    commands = list(dict.fromkeys(commands))
    first = [CLUSTER] * any("$cluster" in line for line in commands)
    edit, last = ConfEdit(before, after), list[str]()
    if diff := edit.diff(back):
        first, commands = [*first, PATCH, *diff, "END", "}"], ["edit --dry-run", "edit", *commands]
    last += [] if diff else [f"# In slurm.conf, {step}" for step in edit.by_hand(back)]
    if edit.nodes and not back:
        last.append(
            "# Give the new nodes their real names, and list them in gres.conf and topology.conf too."
        )
    if last:
        last.append(f"# Then run: {RECONFIGURE}")
    elif diff:
        commands.append(RECONFIGURE)
    return [*first, *(f"{line} &&" for line in commands[:-1]), *commands[-1:], *last]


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
