"""The table format's columns, and --map."""

from collections.abc import Mapping

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet
from whywait._systems.common.draft import Draft

COLUMNS = {
    "jobs": (
        *("job_id", "submit_time", "duration", "gpus"),
        *("start_time", "wait", "end_time", "eligible_time", "time_limit"),
        *("name", "tenant", "user", "pool", "qos", "priority", "state", "model"),
        *("nodes", "cpus", "memory_gb", "gpu_type", "gpu_memory_gb", "exclusive"),
    ),
    "nodes": (
        *("node", "gpus", "pool", "rack", "gpu_type", "gpu_memory_gb", "cpus", "memory_gb"),
        *("from_time", "until_time"),
    ),
    "quotas": (
        *("tenant", "user", "qos", "gpu_type", "parent"),
        *("gpus", "ceiling", "lendable", "weight", "cpus", "memory_gb", "from_time"),
    ),
    "allocations": ("job_id", "node", "gpus", "start_time", "end_time"),
}


def _split(ours: str) -> tuple[str, str]:
    role, _, column = ours.rpartition(".")
    return role or "jobs", column


def check_map(columns: Mapping[str, str]) -> None:
    for ours in columns:
        role, column = _split(ours)
        if column not in COLUMNS.get(role, ()):
            raise WhywaitError(
                f"--map {ours}: whywait has no such column. Write --map OURS=THEIRS, where OURS is one of "
                f"{', '.join(COLUMNS.get(role, COLUMNS['jobs']))}; for another table, "
                "write it like nodes.gpus."
            )


def _apply_map(sheet: Sheet, role: str, columns: Mapping[str, str]) -> None:
    """A name that was given for the jobs also serves in other tables that lack ours."""
    for ours, theirs in sorted(columns.items(), key=lambda pair: _split(pair[0])[0] == role):
        table, column = _split(ours)
        if table == role:
            sheet.require(theirs, remedy=f"Correct --map {ours}={theirs}.")
            sheet.mapped[column] = theirs
        elif table == "jobs" and column not in sheet and theirs in sheet:
            sheet.mapped[column] = theirs


def require(sheet: Sheet, role: str, *names: str) -> None:
    prefix = "" if role == "jobs" else f"{role}."
    sheet.require(*names, remedy=f"Add it, or name yours with --map {prefix}COLUMN=THEIRS.")


def open_sheet(file: SourceFile, role: str, options: ReadOptions) -> Sheet:
    check_map(options.columns)
    sheet = Sheet.read(file, [*COLUMNS[role], *options.columns.values()], options)
    _apply_map(sheet, role, options.columns)
    return sheet


def note_unread(draft: Draft, role: str, sheet: Sheet) -> None:
    if unread := sheet.unread(COLUMNS[role]):
        draft.assume(
            "columns", f"These columns of the {role} were not read: {', '.join(unread)}. --map names them."
        )


def alternatives(values: pl.Series) -> pl.Series:
    """`a | b` is `a|b`."""
    if not values.str.contains("|", literal=True).any():
        return values
    return values.str.replace_all(r"\s*\|[\s|]*", "|").str.strip_chars("|").replace("", None)
