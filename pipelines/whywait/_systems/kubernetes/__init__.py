"""Kubernetes: its dumps as a `trace`, Kueue's, Volcano's or KAI's manifests as a `policy`, and `changes`."""

import re

from whywait._files.file import SourceFile
from whywait._systems.common.system import ExportKind, System
from whywait._systems.kubernetes.changes import menu
from whywait._systems.kubernetes.policy import translate_path
from whywait._systems.kubernetes.policy.stored import hide_names
from whywait._systems.kubernetes.trace.reader import read, recognises

_JOBS = re.compile(r"""\bkind["']?\s*:\s*["']?(Pod|Workload)(List)?\b""")


def export_kind(file: SourceFile) -> ExportKind | None:
    if "apiVersion" not in file.head:
        return None
    if _JOBS.search(file.text()):
        return ExportKind("dump", "jobs", dated_by_path=True)
    return ExportKind("objects", "adds", dated_by_path=True)


SYSTEM = System(
    recognises,
    read,
    translate_path,
    menu,
    hide_names,
    export_kind,
    exports="the output of kubectl",
    presets=("kueue", "kubernetes"),
    history={"sharing": {"burst": None}},  # A queue that states no ceiling may borrow without one.
)
