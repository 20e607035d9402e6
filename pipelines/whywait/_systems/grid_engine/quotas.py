"""Resource quota sets. In each set, the first rule that matches a job is the only one that counts it."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

from whywait._systems.common.batch.limits import Limits, Owner
from whywait._systems.common.batch.values import number_of
from whywait._systems.grid_engine.cluster import GPUS, assignments

_FILTERS = {"users": "user", "projects": "project", "queues": "qos"}


def add_quota_sets(text: str, limits: Limits) -> None:
    for block in re.split(r"(?m)^\s*\{\s*$", text):
        if re.search(r"(?im)^\s*enabled\s+(true|1)\b", block):
            _add_rules(re.findall(r"(?m)^[ \t]*limit[ \t]+(.*?)\bto[ \t]+(.*)", block), limits)


def _add_rules(rules: list[tuple[str, str]], limits: Limits) -> None:
    left = limits.owners
    for number, (scope, values) in enumerate(rules):
        filters = dict(re.findall(r"(\w+)\s+(\S+)", re.sub(r"\s*,\s*", ",", scope)))
        filters = {
            name: names
            for name, names in filters.items()
            if name != "name" and (names != "*" or name in ("projects", "pes"))
        }
        if filters.keys() - _FILTERS or "@" in filters.get("users", ""):
            # It is not known which jobs this one takes, and so which are left for the rest.
            for _ in rules[number:]:
                limits.leave_out()
            return
        fields = {_FILTERS[name]: names for name, names in filters.items()}
        counted, unmatched = defaultdict[tuple[str, ...], list[Owner]](list), []
        for owner in left:
            if all(_matches(getattr(owner, field), names) for field, names in fields.items()):
                counted[
                    tuple(getattr(owner, field) for field, names in fields.items() if "{" in names)
                ].append(owner)
            else:
                unmatched.append(owner)
        caps, left = _caps(values, limits), unmatched
        for members in counted.values():
            limits.add(members, fields, caps)


def _matches(value: str | None, names: str) -> bool:
    patterns = names.strip("{}").split(",")
    wanted = [name for name in patterns if not name.startswith("!")]

    def fits(pattern: str) -> bool:
        return value is not None and fnmatchcase(value, pattern)

    return (not wanted or any(map(fits, wanted))) and not any(
        fits(name[1:]) for name in patterns if name not in wanted
    )


def _caps(values: str, limits: Limits) -> dict[str, float]:
    caps = {}
    for name, value in assignments(values).items():
        ours = "gpus" if GPUS.fullmatch(name) else "cpus" if name == "slots" else None
        if ours and (cap := number_of(value)) is not None:
            caps[ours] = cap
        elif value != "-1":  # no limit
            limits.leave_out()
    return caps
