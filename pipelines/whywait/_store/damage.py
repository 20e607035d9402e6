"""Telling whether stored files are still what was written."""

import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._store.layout import Workspace
from whywait._store.manifest import Entry, StoredFile


def table_path(workspace: Workspace, entry: Entry, table: str) -> Path:
    return workspace.parquet / entry.folder / f"{table}.parquet"


def describe_file(path: Path, rows: int) -> StoredFile:
    status = path.stat()
    return StoredFile(rows, status.st_size, _crc32(path), status.st_mtime_ns)


def find_damage(workspace: Workspace, entry: Entry, thorough: bool = True) -> str | None:
    """Name the first damaged file and the remedy. Unless thorough, trust a file whose size and date stand."""
    for table, written in entry.tables.items():
        path = table_path(workspace, entry, table)
        if not _is_intact(path, written, thorough):
            state = "damaged" if path.exists() else "missing"
            return f"{path} is {state}. Rebuild it with: {entry.rebuild_command}"
    return None


def require_intact(workspace: Workspace, entries: Iterable[Entry], thorough: bool = True) -> None:
    for entry in entries:
        if damage := find_damage(workspace, entry, thorough):
            raise WhywaitError(damage)


def _is_intact(path: Path, written: StoredFile, thorough: bool) -> bool:
    if not path.is_file() or path.stat().st_size != written.size:
        return False
    return (not thorough and path.stat().st_mtime_ns == written.modified_ns) or _crc32(path) == written.crc32


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum
