"""Kubernetes: its dumps as a `trace`, Kueue's, Volcano's or KAI's manifests as a `policy`, and `changes`."""

from whywait._files.file import SourceFile
from whywait._systems.common.system import ExportKind, System
from whywait._systems.kubernetes.changes import menu
from whywait._systems.kubernetes.collector import manifests, watch
from whywait._systems.kubernetes.policy import translate_path
from whywait._systems.kubernetes.policy.stored import hide_names
from whywait._systems.kubernetes.trace.reader import JOB_KINDS, read, recognises


def export_kind(file: SourceFile) -> ExportKind | None:
    if "apiVersion" not in file.head:
        return None
    if JOB_KINDS.search(file.text()):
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
    watch=watch,
    manifests=manifests,
    presets=("kueue", "kubernetes"),
    # A queue that states no ceiling may borrow without one, but only from its cohort.
    history={"sharing": {"burst": None, "admission": True, "cluster_cohort": False}},
)
