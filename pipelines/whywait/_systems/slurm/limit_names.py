"""What Slurm calls each limit: the reason that squeue gives for a job that it holds."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files

_NAMES = tomllib.loads((files(__package__) / "limit_names.toml").read_text("utf-8"))
_OF_RULE = {"quota": "gpus", "ceiling": "gpus", "borrowing": "gpus", "memory": "memory_gb"}


def limit_name(limit: Mapping[str, str | None]) -> str | None:
    rule = limit["rule"] or ""
    resource = (limit["resource"] or _OF_RULE.get(rule, rule)).partition(":")[0]
    if limit["qos"]:
        holder = "qos_user" if limit["user"] else "qos_account" if limit["tenant"] else "qos"
    elif not limit["tenant"]:
        return "Licenses" if resource == "licence" else None
    elif limit["user"] and rule == "jobs":
        return "AssocMaxJobsLimit"
    else:
        holder = "association"
    span = {None: "at_once", "running": "running"}.get(limit["minutes"], "used")
    name: str | None = _NAMES[holder].get(span, {}).get(resource)
    return name
