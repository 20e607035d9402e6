"""What a dropped file is: its format, its part in a history, and the cluster that it names."""

import hashlib
import logging
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._readers.file import SourceFile
from whywait._readers.parquet import is_parquet
from whywait._readers.sheet import has_columns
from whywait._readers.slurm.kinds import clusters_named, kind_of
from whywait._readers.source import Source
from whywait._readers.table.roles import TABLE_ENDINGS, looks_like_table, role_of
from whywait._unattended.inbox import ends_its_line, printable

log = logging.getLogger("whywait")

FORMATS = ("slurm", "kubernetes", "table")
JOB_ROLES = {"sacct", "dump", "jobs"}
# Each of these describes the cluster as it is today, so a new one replaces the last. The rest add up.
LATEST_ONLY = {"scontrol", "sinfo", "associations", "qos", "nodes", "quotas"}

_WORK = re.compile(r"""\bkind["']?\s*:\s*["']?(Pod|Workload)(List)?\b""")


@dataclass(frozen=True)
class Export:
    """One file, dropped on its own or in an archive."""

    content: Path
    label: str  # where it lay, as messages give it
    format: str
    role: str
    kept_as: str  # ROLE.NAME.HASH.ENDING, but a configuration keeps the name that others include it by
    cluster: str | None

    def repeats(self, kept: str) -> bool:
        return self.role != "conf" and kept.split(".")[:3:2] == self.kept_as.split(".")[:3:2]

    def replaces(self, kept: str) -> bool:
        return kept == self.kept_as or (self.role in LATEST_ONLY and kept.startswith(f"{self.role}."))


def dropped_exports(path: Path, dropped_as: Path, scratch: Path) -> list[Export]:
    """The file, or an archive's members, each of which must be whole and of a known kind."""
    if path.is_symlink():
        raise WhywaitError(f"{path} is a link. Drop the file itself.")
    with Source(path) as source:
        files = _without_notes(source)
        for file in files:
            file.check()
            if not _kind(file):
                raise WhywaitError(
                    f"{file.label} is no export that the inbox knows. It takes the output of sacct, sinfo, "
                    "scontrol, sacctmgr and kubectl, slurm.conf, and tables as CSV, Excel or Parquet."
                )
            _require_whole(file)
        return [_export(file, path, dropped_as, scratch) for file in files]


def source_exports(path: Path, scratch: Path) -> list[Export]:
    """The files of a source that `whywait ingest` has accepted already."""
    with Source(path) as source:
        files = _without_notes(source)
        return [_export(file, path, Path(path.name), scratch) for file in files if _kind(file)]


def _without_notes(source: Source) -> list[SourceFile]:
    """Beside a table, a workbook may have sheets that are none."""
    notes = [file for file in source if file.sheet and not role_of(file, {}) and kind_of(file) == "other"]
    if len(notes) == len(source.files):
        return source.files
    for file in notes:
        log.warning("%s is no table that whywait knows, so it is not kept.", printable(file.name))
    return [file for file in source if file not in notes]


def _kind(file: SourceFile) -> tuple[str, str] | None:
    """Its format and its role."""
    if not file.head.strip():
        return None
    if has_columns(file, ["submit_time"]):
        return "table", "jobs"
    if (kind := kind_of(file)) != "other":
        return "slurm", "sacct" if kind == "json" else kind
    if file.name.endswith(".conf"):
        return "slurm", "conf"
    if "apiVersion" in file.head:
        return "kubernetes", "dump" if _WORK.search(file.text()) else "objects"
    return ("table", role_of(file, {}) or "jobs") if looks_like_table(file) else None


def _require_whole(file: SourceFile) -> None:
    # Parquet and JSON show by themselves where they end. A line that is cut in its last field does not.
    if not is_parquet(file) and not file.head.lstrip().startswith("{") and not ends_its_line(file.path()):
        raise WhywaitError(
            f"{file.label} stops in the middle of a line, so it is cut off. Export or copy it again. "
            "If it is whole, end it with a line break."
        )


def _export(file: SourceFile, path: Path, dropped_as: Path, scratch: Path) -> Export:
    kind = _kind(file)
    assert kind is not None
    format_name, role = kind
    is_alone = file.label == path.as_posix()
    content = path if is_alone else Path(shutil.copy(file.path(), scratch / _digest(file.path())))
    clusters = clusters_named(file) if format_name == "slurm" else set()
    if role == "conf":
        kept_as = "slurm.conf" if clusters else file.name
    elif format_name == "kubernetes":
        # A time in its path dates a dump, so the same bytes at another path are another snapshot.
        where = dropped_as.as_posix() + file.label.removeprefix(path.as_posix())
        kept_as = _kept_name(role, where, _digest(content, where), format_name)
    else:
        kept_as = _kept_name(role, path.name if is_alone else file.name, _digest(content), format_name)
    return Export(
        content, file.label, format_name, role, kept_as, clusters.pop() if len(clusters) == 1 else None
    )


def _kept_name(role: str, name: str, digest: str, format_name: str) -> str:
    ending = re.findall(r"(?:\.[A-Za-z]{1,8})?(?:\.gz|\.bz2|\.xz)?\Z", name)[0]
    plain = "-".join(re.findall(r"[A-Za-z0-9]+", name.removesuffix(ending)))[-100:]
    if format_name == "table" and not ending.lower().startswith(TABLE_ENDINGS):
        ending = ".csv"
    return f"{role}.{plain}.{digest}{ending}"


def _digest(path: Path, name: str = "") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(ascii(name).encode())).hexdigest()[:12]
