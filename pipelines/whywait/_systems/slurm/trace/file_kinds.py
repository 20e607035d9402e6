"""Telling Slurm's files apart by their content."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from whywait._errors import WhywaitError
from whywait._files.file import ESCAPED, SourceFile
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.slurm.conf import is_conf, only_includes
from whywait._systems.slurm.policy.shown import is_config, is_partitions
from whywait._systems.slurm.trace import downtime, inventory, jobcomp, quotas, sacct, sacct_json
from whywait._systems.slurm.trace.layout import find_header, is_fixed_width, split_line

Files = dict[str, list[SourceFile]]
Read = TypeVar("Read")

HISTORY = ("sacct", "json", "jobcomp")  # the kinds that hold jobs
_CLUSTER_KEY = re.compile(r'(?im)"cluster"\s*:\s*"([\w.-]+)"|^[ \t]*ClusterName[ \t]*=[ \t]*([\w.-]+)')


def _headed(*needed: str, any_of: str) -> Callable[[SourceFile], object]:
    """For the tables that share columns with sacct's, but have no Submit."""

    def fits(names: set[str]) -> bool:
        return names >= set(needed) and "submit" not in names and not names.isdisjoint(any_of.split())

    return lambda file: find_header(file.head, fits)


# The first that fits names a file's kind.
_KINDS: dict[str, Callable[[SourceFile], object]] = {
    "json": sacct_json.recognises,
    "jobcomp": jobcomp.recognises,
    "jobs": lambda file: re.match(r"\s*(JobId=\d+ .*JobName=|No jobs in the system)", file.head),
    "now": lambda file: re.fullmatch(r"\s*\d{10}\s*", file.head),  # date +%s
    "priorities": _headed("jobid", "priority", any_of="site age assoc fairshare jobsize"),  # sprio
    "queue": _headed("jobid", any_of="st nodelistreason schednodes trespernode timeleft"),  # squeue
    "shares": _headed("account", any_of="rawshares normshares rawusage effectvusage"),  # sshare
    "sacct": sacct.recognises,
    "config": lambda file: is_config(file.head),
    "partitions": lambda file: is_partitions(file.head),
    "reserved": lambda file: re.match(r"\s*(ReservationName=|No reservations in the system)", file.head),
    "topology": lambda file: re.search(r"(?im)^[ \t]*SwitchName[ \t]*=", file.head),
    "scontrol": inventory.is_scontrol,
    "conf": lambda file: is_conf(file.head) or only_includes(file.name, file.head),
    "sinfo": inventory.sinfo_layout,
    "reservations": downtime.reservations_layout,
    "associations": lambda file: quotas.limits_layout(file, "account"),
    "qos": lambda file: quotas.limits_layout(file, "name"),
    "events": downtime.events_layout,
}


def kind_of(file: SourceFile) -> str:
    return next((kind for kind, fits in _KINDS.items() if fits(file)), "other")


def clusters_named(file: SourceFile) -> set[str]:
    """In the file's first lines."""
    if kind_of(file) in ("json", "conf", "config"):
        return {"".join(name).lower() for name in _CLUSTER_KEY.findall(file.head)}
    layout = find_header(file.head, lambda names: "cluster" in names)
    if layout is None:
        return set()
    rows = (
        split_line(line, layout.separator)
        for line in file.head.rpartition("\n")[0].splitlines()[layout.skip :]
    )
    whole = (row for row in rows if len(row) == len(layout.columns))
    return {row[layout.columns.index("cluster")].strip('" ') for row in whole} - {"", "Cluster"}


def check_usable(file: SourceFile, kind: str, options: ReadOptions) -> None:
    """Refuse a file whose first lines show that it cannot be read as its kind."""
    # An empty file may be a table with nothing to list, but one in UTF-16 would be missed unseen.
    if file.head.strip():
        file.check()
    if kind == "sacct":
        sacct.check(file, options)
    elif kind == "json":
        sacct_json.check(file)
    elif kind in ("reservations", "associations", "qos", "events") and is_fixed_width(file.head):
        raise WhywaitError(f"{file.label} is fixed-width output, which cuts values short. Export it with -P.")


def sort_files(source: Source, options: ReadOptions) -> Files:
    """A file that cannot be used stops the reading only if no jobs are left without it."""
    files: Files = defaultdict(list)
    for file in source:
        file.odd_bytes = ESCAPED  # Names are whatever bytes their users gave.
        files[kind_of(file)].append(file)
    if options.sacct_columns and not files["sacct"] and len(files["other"]) == 1:
        files["sacct"] = files.pop("other")
    problems = []
    for kind in sorted(files, key=lambda kind: kind not in HISTORY):
        for file in list(files[kind]):
            try:
                check_usable(file, kind, options)
            except WhywaitError as error:
                problems.append(error)
                pass_over(file, error)
                files[kind].remove(file)
    if problems and not any(files[kind] for kind in HISTORY):
        raise problems[0]
    return files


def readable(files: list[SourceFile], read: Callable[[SourceFile], Read]) -> list[Read]:
    """What each gives. One that the rest can do without is listed as not read if it fails."""
    found = []
    for file in files:
        try:
            found.append(read(file))
        except WhywaitError as error:
            pass_over(file, error)
    return found


def pass_over(file: SourceFile, error: WhywaitError) -> None:
    file.used, file.problem = False, str(error).replace(file.label, file.name)
