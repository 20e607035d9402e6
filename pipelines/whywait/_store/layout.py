"""Where things are in a workspace."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whywait._errors import WhywaitError

WORKSPACE_VARIABLE = "WHYWAIT_WORKSPACE"


class Workspace:
    """The paths of one workspace. Nothing is created until something is stored."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.settings = root / "whywait.toml"
        self.objectives = root / "objectives.toml"
        self.policies = root / "policies"

        self.data = data = root / "data"
        self.ledger = data / ".whywait-files.json"
        self.key = data / "pseudonyms.key"
        self.tokens = data / "ui-tokens.json"
        self.tasks = data / ".tasks"  # what the web app was asked to do, until it is done
        self.parquet = data / "parquet"
        self.manifest = self.parquet / "manifest.json"
        self.catalog = data / "whywait.duckdb"
        self.catalog_log = data / "whywait.duckdb.wal"  # DuckDB's, left by a client that wrote to the catalog
        self.catalog_stamp = data / ".catalog-stamp"  # where the catalog was made, and a hash of what from
        self.dagster_home = data / "dagster"

        self.inbox = data / "inbox"
        # A file lies here until it is in a history or set aside, so that a kill loses nothing.
        self.taken = self.inbox / ".taken"
        self.rejected = data / "rejected"
        self.raw = data / "raw"
        self.histories = self.raw / "history"
        self.uploads = self.raw / "uploads"
        self.live = self.raw / "live"  # the collector's latest export

        self.reports = root / "reports"
        self.index = self.reports / "index.html"
        self.comparisons = self.reports / "comparisons"

    @classmethod
    def at(cls, folder: str | Path | None = None) -> "Workspace":
        root = Path(folder or os.environ.get(WORKSPACE_VARIABLE) or ".").expanduser().resolve()
        if root.is_file():
            raise WhywaitError(f"The workspace {root} is a file. Give -w a folder.")
        return cls(root)

    def history(self, trace: str) -> Path:
        """The exports that the inbox has accepted for a cluster."""
        return self.histories / file_name(trace)

    def withdrawn(self, trace: str) -> Path:
        """Dated reports whose pseudonyms had no key."""
        return self.raw / "withdrawn" / file_name(trace)

    def report(self, trace: str) -> Path:
        return self.reports / f"{file_name(trace)}.html"

    def dated_folder(self, trace: str) -> Path:
        return self.reports / "dated" / file_name(trace)

    def dated_reports(self, trace: str) -> list[Path]:
        """The pages, newest first. They are named 2026-01-31.html, then 2026-01-31_2.html and so on."""
        pages = self.dated_folder(trace).glob("????-??-??*.html")
        return sorted(pages, key=lambda page: (page.name[:10], len(page.name), page.name), reverse=True)

    @contextmanager
    def locked(self, name: str = ".lock") -> Iterator[None]:
        """Keep other writers out. Readers never wait, and a killed holder lets go."""
        from filelock import FileLock

        lock = self.data / name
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
