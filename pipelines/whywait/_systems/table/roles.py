"""Which of a source's files is which table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from whywait._files.file import SourceFile
from whywait._files.sheet import has_columns
from whywait._files.source import Source
from whywait._systems.table.columns import COLUMNS

TABLE_ENDINGS = (".csv", ".tsv", ".psv", ".parquet", ".pq")

# Copies are told apart by a date or a number, as in `nodes-2026-03-01T0900Z` or `jobs (2)`.
_NUMBERING = re.compile(r"\d[\dtz]*|[\W_]")
# Beside `gpus`, each table needs one of these.
_TELLING = {
    "jobs": ("submit_time",),
    "nodes": ("node",),
    "quotas": ("tenant", "user", "qos"),
    "allocations": ("node",),
}


def files_by_role(source: Source, columns: Mapping[str, str]) -> dict[str, list[SourceFile]]:
    """A lone file is the jobs. So is the only table that has no role, if no other is."""
    if len(source.files) == 1:
        return {"jobs": source.files}
    roles: dict[str, list[SourceFile]] = {}
    others = []
    for file in uppermost(source):
        if role := role_of(file, columns):
            roles.setdefault(role, []).append(file)
        elif looks_like_table(file):
            others.append(file)
    # If no sheet of nodes.xlsx has the columns of nodes, one is read all the same, to say which it lacks.
    for file in list(others):
        if (role := _named_role(file)) and role not in roles:
            roles[role] = [file]
            others.remove(file)
    return {"jobs": others} | roles if len(others) == 1 else roles


def role_of(file: SourceFile, columns: Mapping[str, str]) -> str | None:
    """A sheet goes by its title first. It goes by its workbook's name only if it has that table's columns."""
    if role := _role_called(file.sheet):
        return role
    if (role := _named_role(file)) and (not file.sheet or _fits(file, role, columns)):
        return role
    return "jobs" if looks_like_table(file) and _fits(file, "jobs", columns) else None


def sheets_for(role: str, files: Sequence[SourceFile], columns: Mapping[str, str]) -> list[SourceFile]:
    """Those that have the role as their title, or else its columns."""
    if not all(file.sheet for file in files):
        return []
    titled = [file for file in files if _role_called(file.sheet) == role]
    return titled or [file for file in files if _fits(file, role, columns)]


def looks_like_table(file: SourceFile) -> bool:
    return bool(file.sheet) or file.name.lower().endswith(TABLE_ENDINGS) or _named_role(file) == "jobs"


def uppermost(source: Source) -> list[SourceFile]:
    return [file for file in source if file.depth == source.files[0].depth]


def _fits(file: SourceFile, role: str, columns: Mapping[str, str]) -> bool:
    def has(name: str) -> bool:
        spellings = (columns.get(f"{role}.{name}"), columns.get(name), name)
        return any(has_columns(file, [spelling]) for spelling in spellings if spelling)

    return has("gpus") and any(map(has, _TELLING[role]))


def _named_role(file: SourceFile) -> str | None:
    is_table = file.sheet or file.name.lower().endswith(TABLE_ENDINGS)
    return _role_called(file.stem if is_table else Path(file.name).stem)


def _role_called(name: str) -> str | None:
    word = _NUMBERING.sub("", name.lower())
    return next((role for role in COLUMNS if word in (role, role.removesuffix("s"))), None)
