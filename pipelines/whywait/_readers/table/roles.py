"""Which of a source's files is which table."""

import re
from collections.abc import Mapping
from pathlib import Path

from whywait._readers.file import SourceFile
from whywait._readers.sheet import has_columns
from whywait._readers.source import Source
from whywait._readers.table.columns import COLUMNS

TABLE_ENDINGS = (".csv", ".tsv", ".psv", ".parquet", ".pq")

# Copies are told apart by a date or a number, as in `nodes-2026-03-01T0900Z` or `jobs (2)`.
_NUMBERING = re.compile(r"\d[\dtz]*|[\W_]")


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
    return {"jobs": others} | roles if len(others) == 1 else roles


def role_of(file: SourceFile, columns: Mapping[str, str]) -> str | None:
    if role := _named_role(file):
        return role
    needed = [columns.get(name, name) for name in ("submit_time", "gpus")]
    return "jobs" if looks_like_table(file) and has_columns(file, needed) else None


def looks_like_table(file: SourceFile) -> bool:
    return file.name.lower().endswith(TABLE_ENDINGS) or _named_role(file) == "jobs"


def uppermost(source: Source) -> list[SourceFile]:
    return [file for file in source if file.depth == source.files[0].depth]


def _named_role(file: SourceFile) -> str | None:
    stem = file.stem if file.name.lower().endswith(TABLE_ENDINGS) else Path(file.name).stem.lower()
    word = _NUMBERING.sub("", stem)
    return next((role for role in COLUMNS if word in (role, role.removesuffix("s"))), None)
