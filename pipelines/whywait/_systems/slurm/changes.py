"""Changes to a Slurm cluster. Each is written as lines, and its policy is those lines read back."""

import shlex
from collections.abc import Callable, Iterator
from typing import Any

from whywait._policies import Policy
from whywait._policies.changes import Change, Lines, Menu, merging
from whywait._policies.settings import WORDS, Settings, layered, validated
from whywait._systems.common.translation import SitePolicy
from whywait._systems.slurm.conf import SlurmConf, parse_conf
from whywait._systems.slurm.policy import translate
from whywait._systems.slurm.policy.stored import HIDDEN
from whywait_replay.policy.parts import Quota
from whywait_replay.workload import Workload

IN_CONF = "In slurm.conf, in place of the same keys. Then restart slurmctld and run `scontrol reconfigure`"
IN_SHELL = "As a Slurm administrator"
WEIGHTS = ("age", "fairshare", "jobsize", "partition", "qos")


def menu(workload: Workload, policy: Policy) -> Menu | None:
    if not isinstance(policy, SitePolicy) or policy.system != "slurm":
        return None
    text, changes = policy.configuration, []
    today = _read_back(text, [])
    for name, family, cause, title, lines in _edits(parse_conf(text, "slurm.conf"), policy):
        if difference := _difference(today, _read_back(text, lines)):
            shown = tuple(map(_abridged, lines) if text.startswith(HIDDEN) else lines)
            changes.append(Change(name, family, cause, title, _layering(difference), lines={IN_CONF: shown}))
    return Menu([*changes, *merging(workload)], _quota_lines)


def _abridged(line: str) -> str:
    """With pseudonyms a partition's line is not whole, so it must not replace the site's."""
    name = line.partition(" ")[0]
    return f"{name} LLN=NO  # Keep its other keys." if name.lower().startswith("partitionname=") else line


def _edits(conf: SlurmConf, policy: Policy) -> Iterator[tuple[str, str, str, str, list[str]]]:
    if policy.blocking.mode == "strict":
        disabled = conf.parameters("schedulerparameters").get("bf_interval") == "-1"
        lines = [_listing(conf, "SchedulerParameters", "bf_interval", "bf_interval=30")] * disabled
        yield "backfill", "blocking", "ordering", "turn on backfill", ["SchedulerType=sched/backfill", *lines]
    else:
        key = "bf_job_part_count_reserve"
        title = "let backfill reserve nodes for the first job of each partition only"
        lines = [_listing(conf, "SchedulerParameters", key, f"{key}=1")]
        yield "reservations", "blocking", "ordering", title, lines
    yield "packing", "placement", "fragmentation", "stop choosing the least loaded node", _without_lln(conf)
    weights = {key: int(conf.settings.get(f"priorityweight{key}") or 0) for key in WEIGHTS}
    leading = min(10**9, 10 * max(1000, *weights.values()))
    multifactor = ["PriorityType=priority/multifactor", *["PriorityWeightAge=1000"] * (not weights["age"])]
    for name, factor, lines in (
        ("fair_share_weight", "fair share", [f"PriorityWeightFairshare={leading}"]),
        ("small_first", "smallness", [f"PriorityWeightJobSize={leading}", "PriorityFavorSmall=YES"]),
    ):
        title = f"give {factor} the most weight in a job's priority"
        yield name, "order", "ordering", title, [*multifactor, *lines]


def _listing(conf: SlurmConf, key: str, dropped: str, *added: str) -> str:
    """A line whose value is a list, with the site's other entries as it wrote them."""
    entries = filter(None, conf.settings.get(key.lower(), "").split(","))
    kept = [entry for entry in entries if entry.partition("=")[0].lower() != dropped]
    return f"{key}={','.join([*kept, *added])}"


def _without_lln(conf: SlurmConf) -> list[str]:
    lines = []
    if "cr_lln" in conf.parameters("selecttypeparameters"):
        lines.append(_listing(conf, "SelectTypeParameters", "cr_lln"))
    for keys in conf.partitions.values():
        if keys.get("lln", "no").lower() in ("yes", "true", "1"):
            lines.append(conf.line(keys | {"lln": "NO"}))
    return lines


def _quota_lines(rows: dict[str, list[Quota]]) -> Lines:
    moved = {tenant: sum(row.gpus or 0 for row in own) for tenant, own in rows.items()}
    commands = (
        ["sacctmgr", "modify", "account", f"name={account}", "set", f"GrpTRES=gres/gpu={gpus:.0f}"]
        for account, gpus in moved.items()
    )
    return {IN_SHELL: tuple(map(shlex.join, commands))}


def _read_back(text: str, lines: list[str]) -> Settings:
    """Of two lines with one key, the later holds."""
    site = translate(parse_conf("\n".join([text, *lines]), "slurm.conf"), "slurm.conf")
    return site.policy("edited", "slurm.conf", "slurm.conf").model_dump(exclude=WORDS)


def _difference(before: Settings, after: Settings) -> Settings:
    found: dict[str, Any] = {key: value for key, value in after.items() if value != before.get(key)}
    return {
        k: _difference(before[k], v) if isinstance(v, dict) and k in before else v for k, v in found.items()
    }


def _layering(difference: Settings) -> Callable[[Policy], Policy]:
    return lambda policy: validated(policy.name, layered(policy.model_dump(), difference), policy.name)
