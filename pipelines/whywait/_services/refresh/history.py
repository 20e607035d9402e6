"""A cluster's history: a folder of the exports accepted so far, and the trace that they read as."""

import logging
import shlex
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._files.scratch import scratch_folder
from whywait._services.ingest.checks import lost_jobs, require_free_name
from whywait._services.ingest.reading import NewTrace
from whywait._services.ingest.storing import ingest
from whywait._services.sources import is_gone, restored_options
from whywait._store.atomic import write_whole
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, StoredTrace, read_manifest
from whywait._store.privacy import KEPT_EXPORT, is_history, make_private_folder
from whywait._systems import system_of
from whywait._systems.exports import Export, source_exports
from whywait._systems.reading import read_trace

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
        self._require_own_folder()
        if not (stored := self.stored()):
            return
        lost = stored.tables["jobs"].rows
        if kept := self._kept():
            lost = lost_jobs(self.workspace, stored, self._read(kept, self._source(stored.format), []))
        if lost:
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
        self._require_own_folder()
        files = self._kept()
        for delivery in deliveries:
            files = _joined(files, delivery)
        new = self._read(files, source, exports)
        if stored and lost_jobs(self.workspace, stored, new):
            self.check()  # A later export may rightly regroup jobs, but a deleted one must not pass unseen.
            self.require_same_cluster(exports)  # Its configuration would make all earlier jobs another's.
        self._store(files, new)

    def require_same_cluster(self, exports: Sequence[Export]) -> None:
        """As far as both these files and the trace's own name one."""
        stored, named = self.stored(), [export for export in exports if export.kind.cluster]
        if not (stored and named) or stored.source.kind != "path" or is_gone(self.workspace, stored.source):
            return
        with scratch_folder() as scratch:
            kept = source_exports(self.workspace.root / stored.source.location, scratch)
        configured = _clusters(each for each in kept if each.kind.effect == "configures")
        for export in named:
            # The configuration chooses among the clusters whose jobs the files hold.
            own = configured if configured and export.kind.effect == "configures" else _clusters(kept)
            if own and not _clusters([export]) <= own:
                raise WhywaitError(
                    f"{export.label} is of the cluster {export.kind.cluster!r}, and the trace {self.name!r} "
                    f"of {min(own)!r}. Give another cluster a name of its own."
                )

    def adopt(self, scratch: Path) -> None:
        """Start from a copy of the source of the trace that `whywait ingest` made under this name, if any."""
        stored = self.stored()
        if not stored or self.feeds(stored):
            return
        origin, remedy = stored.source, "or drop this file in a subfolder with another name"
        if origin.kind != "path" or origin.window or not system_of(stored.format).export_kind:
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
        new = self._read(files, replace(origin, options=self._source(stored.format).options), exports)
        self._require_own_folder()
        if lost := lost_jobs(self.workspace, stored, new):
            raise WhywaitError(
                f"{origin.location} now lacks {lost:,} jobs of the trace {self.name!r}, which would be lost. "
                f"Put the earlier export back, accept the loss with `{stored.rebuild_command} --replace`, "
                f"{remedy}."
            )
        copy = replace(new.source, location=self._location, copied_from=origin.location)
        self._store(files, replace(new, source=copy))
        log.info("%s: copied %s to %s, to grow there", self.name, origin.location, self._location)

    @property
    def _location(self) -> str:
        return self.folder.relative_to(self.workspace.root).as_posix()

    def _source(self, format_name: str) -> Source:
        earlier = stored.source if (stored := self.stored()) else Source("path", self._location)
        options = earlier.options | {"name": self.name, "format": format_name}
        return Source("path", self._location, options, copied_from=earlier.copied_from)

    def _require_own_folder(self) -> None:
        stored = self.stored()
        if self._kept() and not is_history(self.folder) and not (stored and self.feeds(stored)):
            raise WhywaitError(
                f"{self._location} holds files that whywait did not put there. Move them away, or drop the "
                "new files in a subfolder with another name."
            )

    def _kept(self) -> Files:
        return {path.name: path for path in self.folder.glob("[!.]*")}

    def _read(self, files: Files, source: Source, exports: Iterable[Export]) -> NewTrace:
        """Read them through a folder of links, and have any message name the real files."""
        with tempfile.TemporaryDirectory(prefix="whywait-") as folder:
            for name, content in files.items():
                Path(folder, name).symlink_to(content)
            try:
                new = NewTrace(read_trace(Path(folder), restored_options(self.workspace, source)), source)
            except WhywaitError as error:
                message = str(error)
                for export in exports:
                    message = message.replace(f"{folder}/{export.kept_as}", export.label)
                message = message.replace(f"{folder}/", f"{self._location}/")
                raise WhywaitError(message.replace(folder, f"The history of {self.name!r}")) from None
        require_free_name(self.workspace, read_manifest(self.workspace), new)
        return new

    def _store(self, files: Files, new: NewTrace) -> None:
        before = self._kept()
        replaced = self.folder / ".replaced" / str(time.time_ns())
        with self.workspace.locked():
            make_private_folder(self.workspace, self.folder)
            for name, path in before.items():
                if files.get(name) != path:
                    make_private_folder(self.workspace, replaced)
                    write_whole(replaced / name, path, mode=0o600)
            # Those by which the folder is known as a history go first.
            for name in sorted(files, key=lambda name: not KEPT_EXPORT.fullmatch(name)):
                if before.get(name) != files[name]:
                    write_whole(self.folder / name, files[name], mode=0o600)
            for name in before.keys() - files.keys():
                before[name].unlink()
        ingest(self.workspace, replace(new, force=True))


def _clusters(exports: Iterable[Export]) -> set[str]:
    return {export.kind.cluster.casefold() for export in exports if export.kind.cluster}


def _joined(files: Files, delivery: Sequence[Export]) -> Files:
    new = [export for export in delivery if not any(map(export.repeats, files))]
    standing = {
        name: content
        for name, content in files.items()
        if any(export.repeats(name) for export in delivery)
        or not any(export.replaces(name) for export in delivery)
    }
    return standing | {export.kept_as: export.content for export in new}
