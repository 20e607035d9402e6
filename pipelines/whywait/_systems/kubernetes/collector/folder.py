"""The collector's folder: a file for each listing, a file of changes for each hour, and where to resume."""

import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from whywait._systems.kubernetes.collector.server import Resource

_CHANGES = "-changes.jsonl"


def stamp(form: str = "%Y%m%dT%H%M%SZ") -> str:
    return time.strftime(form, time.gmtime())


class Folder:
    def __init__(self, path: Path) -> None:
        self._path, self._state, self._lock = path, path / ".versions.json", threading.Lock()
        self.versions: dict[str, str] = json.loads(self._state.read_text()) if self._state.exists() else {}
        self._changes: TextIO | None = None
        for last in sorted(path.glob(f"*{_CHANGES}"))[-1:]:
            self._drop_cut_line(last)

    @staticmethod
    def _drop_cut_line(path: Path) -> None:
        """Its change comes again, since no version is saved before its line is on the disk."""
        with path.open("rb") as file:
            whole = sum(len(line) for line in file if line.endswith(b"\n"))
        if whole:
            os.truncate(path, whole)
        else:
            path.unlink()

    @contextmanager
    def _whole(self, path: Path) -> Iterator[TextIO]:
        hidden = path.with_name(f".{path.name.partition('-')[2] or 'versions'}.part")
        with hidden.open("w", encoding="utf-8") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        hidden.replace(path)

    def write_listing(self, resource: Resource, items: Iterable[dict[str, Any]]) -> None:
        with self._whole(self._path / f"{stamp()}-{resource.name}.json") as file:
            file.write(f'{{"apiVersion": "{resource.api_version}", "kind": "{resource.kind}List", "items": [')
            for number, item in enumerate(items):
                file.write(f"{',' * (number > 0)}\n  {json.dumps(item)}")
            file.write("\n]}\n")

    def write_change(self, change: str, item: dict[str, Any]) -> None:
        with self._lock:
            path = self._path / (stamp("%Y%m%dT%H0000Z") + _CHANGES)
            if self._changes is None or self._changes.name != str(path):
                self._close_changes()
                self._changes = path.open("a", encoding="utf-8")
            line = {"type": change, "time": stamp("%Y-%m-%dT%H:%M:%SZ"), "object": item}
            self._changes.write(json.dumps(line) + "\n")
            self._changes.flush()

    def _close_changes(self) -> None:
        if self._changes:
            os.fsync(self._changes.fileno())
            self._changes.close()
        self._changes = None

    def save(self) -> None:
        with self._lock:
            versions = dict(self.versions)
            self._close_changes()
        with self._whole(self._state) as file:
            json.dump(versions, file)
