"""The table format, for anyone's own data: jobs, and optionally nodes, quotas and allocations."""

from whywait._files.file import SourceFile
from whywait._systems.common.system import ExportKind, System
from whywait._systems.table.overrides import replace_cluster
from whywait._systems.table.reader import has_our_columns, read, recognises, trace_from_frames
from whywait._systems.table.roles import looks_like_table, role_of

__all__ = ["SYSTEM", "has_our_columns", "replace_cluster", "trace_from_frames"]


def export_kind(file: SourceFile) -> ExportKind | None:
    if not looks_like_table(file):
        return None
    role = role_of(file, {}) or "jobs"
    return ExportKind(role, "jobs" if role == "jobs" else "adds" if role == "allocations" else "replaces")


SYSTEM = System(recognises, read, export_kind=export_kind, exports="tables as CSV, Excel or Parquet")
