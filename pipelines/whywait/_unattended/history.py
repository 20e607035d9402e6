"""A cluster's history: a folder of the exports accepted so far, and the trace that they read as."""

import logging
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._readers import read_trace
from whywait._unattended.exports import FORMATS, Export, source_exports
from whywait._workspace.layout import Workspace, replacing
from whywait._workspace.manifest import Source, StoredTrace, read_manifest
from whywait._workspace.parquet import read_table
from whywait._workspace.sources import is_gone, restored_options
from whywait._workspace.store import put_trace, require_free_name

log = logging.getLogger("whywait")

Files = dict[str, Path]  # by the name that each is kept under


def clusters(workspace: Workspace) -> list[str]:
    """The traces that the inbox feeds."""
    traces = read_manifest(workspace).traces
    return [name for name, stored in traces.items() if History(workspace, name).feeds(stored)]


class History:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace, self.name, self.folder = workspace, name, workspace.history(name)

    def feeds(self, stored: StoredTrace) -> bool:
        return stored.source.location == self._location and not stored.source.window

    def stored(self) -> StoredTrace | None:
        return read_manifest(self.workspace).traces.get(self.name)

    def check(self) -> None:
        """Raise if the folder no longer reads as the trace. A new file is not to blame for that."""
        if not (stored := self.stored()):
            return
        kept = self._kept()
        if lost := self._lost_jobs(
            stored, self._read(kept, self._source(stored.format), []) if kept else None
        ):
            raise WhywaitError(
                f"{self._location} now lacks {lost:,} of the trace's jobs. Restore it from a backup, or "
                f"accept the loss with `whywait ingest PATH --name {shlex.quote(self.name)} --replace`."
            )

    def add(self, deliveries: Sequence[Sequence[Export]]) -> None:
        """Keep all of them and store the trace, or raise and change nothing. Doing it twice does no harm."""
        exports, stored = [export for delivery in deliveries for export in delivery], self.stored()
        source = self._source(stored.format if stored else exports[0].format)
        for export in exports:
            if export.format != source.options["format"]:
                raise WhywaitError(
                    f"{export.label} is in the {export.format} format, and the history of {self.name!r} in "
                    f"the {source.options['format']} format. Give another cluster a subfolder of its own."
                )
        files = self._kept()
        for delivery in deliveries:
            files = _joined(files, delivery)
        trace = self._read(files, source, exports)
        if stored and self._lost_jobs(stored, trace):
            self.check()  # A later export may rightly regroup jobs, but a deleted one must not pass unseen.
        require_free_name(self.workspace, read_manifest(self.workspace), trace, source, force=False)
        self._keep(files)
        put_trace(self.workspace, trace, source, grown=True)

    def adopt(self, scratch: Path) -> None:
        """Start from a copy of the source of the trace that `whywait ingest` made under this name, if any."""
        stored = self.stored()
        if not stored or self.feeds(stored):
            return
        origin, remedy = stored.source, "or drop this file in a subfolder with another name"
        if origin.kind != "path" or origin.window or stored.format not in FORMATS:
            raise WhywaitError(
                f"The trace {self.name!r} is not a cluster's own whole export, so it cannot grow. "
                "Drop this file in a subfolder with another name."
            )
        if is_gone(self.workspace, origin):
            raise WhywaitError(
                f"The trace {self.name!r} came from {origin.location}, which is gone, so its jobs cannot be "
                f"carried over. Put that back, {remedy}."
            )
        exports = source_exports(self.workspace.root / origin.location, scratch)
        files = {export.kept_as: export.content for export in exports if export.format == stored.format}
        source = self._source(stored.format)
        trace = self._read(files, source, exports)
        if lost := self._lost_jobs(stored, trace):
            raise WhywaitError(
                f"{origin.location} now lacks {lost:,} jobs of the trace {self.name!r}, which would be lost. "
                f"Put the earlier export back, accept the change with `{stored.rebuild_command}`, {remedy}."
            )
        self._keep(files)
        put_trace(self.workspace, trace, source, force=True, grown=True)
        log.info("%s: copied %s to %s, to grow there", self.name, origin.location, self._location)

    @property
    def _location(self) -> str:
        return self.folder.relative_to(self.workspace.root).as_posix()

    def _source(self, format_name: str) -> Source:
        stored = self.stored()
        options = stored.source.options if stored else {}
        return Source("path", self._location, options | {"name": self.name, "format": format_name})

    def _lost_jobs(self, stored: StoredTrace, trace: Trace | None) -> int:
        before = read_table(self.workspace, stored, "jobs", pl.Schema({"job_id": pl.String}))
        return (before.join(trace.jobs, on="job_id", how="anti") if trace else before).height

    def _kept(self) -> Files:
        return {path.name: path for path in self.folder.glob("[!.]*")}

    def _read(self, files: Files, source: Source, new: Iterable[Export]) -> Trace:
        """Read them through a folder of links, and have any message name the real files."""
        with tempfile.TemporaryDirectory(prefix="whywait-") as folder:
            for name, content in files.items():
                Path(folder, name).symlink_to(content)
            try:
                return read_trace(Path(folder), restored_options(self.workspace, source.options))
            except WhywaitError as error:
                message = str(error)
                for export in new:
                    message = message.replace(f"{folder}/{export.kept_as}", export.label)
                message = message.replace(f"{folder}/", f"{self._location}/")
                raise WhywaitError(message.replace(folder, f"The history of {self.name!r}")) from None

    def _keep(self, files: Files) -> None:
        before = self._kept()
        replaced = self.folder / ".replaced" / str(time.time_ns())
        with self.workspace.locked():
            for name, path in before.items():
                if files.get(name) != path:
                    replaced.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(path, replaced)
            for name, content in files.items():
                if before.get(name) != content:
                    with replacing(self.folder / name) as draft:
                        shutil.copy2(content, draft)
            for name in before.keys() - files.keys():
                before[name].unlink()


def _joined(files: Files, delivery: Sequence[Export]) -> Files:
    new = [export for export in delivery if not any(map(export.repeats, files))]
    standing = {
        name: content
        for name, content in files.items()
        if any(export.repeats(name) for export in delivery)
        or not any(export.replaces(name) for export in delivery)
    }
    return standing | {export.kept_as: export.content for export in new}
