"""What a dropped file is: its format, its part in a history, and the cluster that it names."""

import hashlib
import logging
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile, printable
from whywait._files.sheet import has_columns
from whywait._files.source import Source
from whywait._systems import systems
from whywait._systems.common.system import ExportKind
from whywait._systems.table.roles import TABLE_ENDINGS, role_of

log = logging.getLogger("whywait")


@dataclass(frozen=True)
class Export:
    """One file, dropped on its own or in an archive."""

    content: Path
    label: str  # where it lay, as messages give it
    format: str
    kind: ExportKind
    kept_as: str  # ROLE.NAME.HASH.ENDING, but a configuration keeps the name that others include it by

    def repeats(self, kept: str) -> bool:
        return self.kind.effect != "configures" and kept.split(".")[:3:2] == self.kept_as.split(".")[:3:2]

    def replaces(self, kept: str) -> bool:
        return kept == self.kept_as or (
            self.kind.effect == "replaces" and kept.startswith(f"{self.kind.role}.")
        )


def dropped_exports(path: Path, dropped_as: Path, scratch: Path) -> list[Export]:
    """The file, or an archive's members, each of which must be whole and of a known kind."""
    if path.is_symlink():
        raise WhywaitError(f"{path} is a link. Drop the file itself.")
    with Source(path) as source:
        found = _with_kinds(source)
        for file, kind in found.items():
            file.check()
            if not kind:
                known = "; ".join(system.exports for _, system in systems() if system.exports)
                raise WhywaitError(f"{file.label} is no export that the inbox knows. It takes: {known}.")
            file.require_whole()
        return [_export(file, *kind, path, dropped_as, scratch) for file, kind in found.items() if kind]


def source_exports(path: Path, scratch: Path) -> list[Export]:
    """The files of a source that `whywait ingest` has accepted already."""
    with Source(path) as source:
        found = _with_kinds(source).items()
        return [_export(file, *kind, path, Path(path.name), scratch) for file, kind in found if kind]


def _with_kinds(source: Source) -> dict[SourceFile, tuple[str, ExportKind] | None]:
    """Beside a table, a workbook may have sheets that are none. Those are left out."""
    found = {file: _kind(file) for file in source}
    unclaimed = (file for file, kind in found.items() if not kind or kind[0] == "table")
    notes = [file for file in unclaimed if file.sheet and not role_of(file, {})]
    for file in notes if len(notes) < len(found) else ():
        log.warning("%s is no table that whywait knows, so it is not kept.", printable(file.name))
        del found[file]
    return found


def _kind(file: SourceFile) -> tuple[str, ExportKind] | None:
    """With the name of its system."""
    if not file.head.strip():
        return None
    if has_columns(file, ["submit_time"]):
        return "table", ExportKind("jobs", "jobs")
    kinds = ((name, system.export_kind(file)) for name, system in systems() if system.export_kind)
    return next(((name, kind) for name, kind in kinds if kind), None)


def _export(
    file: SourceFile, format_name: str, kind: ExportKind, path: Path, dropped_as: Path, scratch: Path
) -> Export:
    is_alone = file.label == path.as_posix()
    content = path if is_alone else Path(shutil.copy(file.path(), scratch / _digest(file.path())))
    where = dropped_as.as_posix() + file.label.removeprefix(path.as_posix()) if kind.dated_by_path else ""
    name = where or (path.name if is_alone else file.name)
    kept_as = kind.kept_name or _kept_name(kind.role, name, _digest(content, where), format_name)
    return Export(content, file.label, format_name, kind, kept_as)


def _kept_name(role: str, name: str, digest: str, format_name: str) -> str:
    ending = re.findall(r"(?:\.[A-Za-z]{1,8})?(?:\.gz|\.bz2|\.xz)?\Z", name)[0]
    plain = "-".join(re.findall(r"[A-Za-z0-9]+", name.removesuffix(ending)))[-100:]
    if format_name == "table" and not ending.lower().startswith(TABLE_ENDINGS):
        ending = ".csv"
    return f"{role}.{plain}.{digest}{ending}"


def _digest(path: Path, name: str = "") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(ascii(name).encode())).hexdigest()[:12]
