"""Where things are in a workspace, and how a file gets there whole."""

import hashlib
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whywait._errors import WhywaitError

WORKSPACE_VARIABLE = "WHYWAIT_WORKSPACE"


@dataclass(frozen=True)
class Workspace:
    """The paths of one workspace. Nothing is created until something is stored."""

    root: Path

    @classmethod
    def at(cls, folder: str | Path | None = None) -> "Workspace":
        root = Path(folder or os.environ.get(WORKSPACE_VARIABLE) or ".").expanduser().resolve()
        if root.is_file():
            raise WhywaitError(f"The workspace {root} is a file. Give -w a folder.")
        return cls(root)

    @property
    def raw(self) -> Path:
        return self.root / "data" / "raw"

    @property
    def inbox(self) -> Path:
        return self.root / "data" / "inbox"

    @property
    def taken(self) -> Path:
        """A file lies here until it is in a history or set aside, so that a kill loses nothing."""
        return self.inbox / ".taken"

    @property
    def rejected(self) -> Path:
        return self.root / "data" / "rejected"

    @property
    def histories(self) -> Path:
        return self.raw / "history"

    def history(self, trace: str) -> Path:
        """The exports that the inbox has accepted for a cluster."""
        return self.histories / file_name(trace)

    def withdrawn(self, trace: str) -> Path:
        """Dated reports whose pseudonyms had no key."""
        return self.raw / "withdrawn" / file_name(trace)

    @property
    def ledger(self) -> Path:
        return self.root / "data" / ".whywait-files.json"

    @property
    def key(self) -> Path:
        return self.root / "data" / "pseudonyms.key"

    @property
    def parquet(self) -> Path:
        return self.root / "data" / "parquet"

    @property
    def manifest(self) -> Path:
        return self.parquet / "manifest.json"

    @property
    def catalog(self) -> Path:
        return self.root / "data" / "whywait.duckdb"

    @property
    def catalog_log(self) -> Path:
        """DuckDB's, left by a client that wrote to the catalog."""
        return Path(f"{self.catalog}.wal")

    @property
    def dagster_home(self) -> Path:
        return self.root / "data" / "dagster"

    @property
    def policies(self) -> Path:
        return self.root / "policies"

    @property
    def settings(self) -> Path:
        return self.root / "whywait.toml"

    @property
    def index(self) -> Path:
        return self.root / "reports" / "index.html"

    def report(self, trace: str) -> Path:
        return self.index.with_name(f"{file_name(trace)}.html")

    @property
    def comparisons(self) -> Path:
        return self.index.with_name("comparisons")

    def dated_folder(self, trace: str) -> Path:
        return self.index.with_name("dated") / file_name(trace)

    def dated_reports(self, trace: str) -> list[Path]:
        """The pages, newest first. They are named 2026-01-31.html, then 2026-01-31_2.html and so on."""
        pages = self.dated_folder(trace).glob("????-??-??*.html")
        return sorted(pages, key=lambda page: (page.name[:10], len(page.name), page.name), reverse=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take turns with other writers. Readers never wait, and a killed holder lets go."""
        from filelock import FileLock

        lock = self.root / "data" / ".lock"
        if lock.is_file() and lock.stat().st_size:  # Locking would empty it.
            raise WhywaitError(
                f"{lock} was not written by whywait. Move it away, or choose another workspace with -w."
            )
        with FileLock(lock, is_singleton=True):
            yield


def file_name(name: str) -> str:
    """A plain name as it is; any other as its plain characters and a hash, so that no two collide."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", name) and name.lower() != "index":
        return name
    plain = "-".join(re.findall(r"[A-Za-z0-9]+", name))[:60]
    return f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:12]}"


@contextmanager
def replacing(path: Path, mode: int | None = None, locked: bool = True) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block succeeds.

    Without a `mode`, it keeps that of the file that it replaces. `ownership` says whether it may.
    If the lock is held, any other draft of the file was abandoned.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if locked:
        remove_drafts(path)
    draft = path.with_name(_draft_prefix(path) + secrets.token_hex(4))
    if mode is None and path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    try:
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        yield draft
        flush_to_disk(draft)
        if mode is not None and mode != stat.S_IMODE(draft.stat().st_mode):  # Some disks refuse any chmod.
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Those of this one file, which a killed command left."""
    for abandoned in path.parent.glob(f"{_draft_prefix(path)}*"):
        abandoned.unlink(missing_ok=True)


def _draft_prefix(path: Path) -> str:
    return f".whywait-draft-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}-"


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
