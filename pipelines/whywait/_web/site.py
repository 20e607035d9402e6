"""What a running app holds: the open traces, the lanes of work, and the collector."""

import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from whywait._errors import WhywaitError
from whywait._services.refresh.collector import collected_cluster, latest_export
from whywait._services.refresh.settings import Settings
from whywait._services.report.shelf import MOST_OPEN, Shelf
from whywait._store.layout import Workspace
from whywait._store.manifest import StoredRun, read_manifest
from whywait._version import engine_hash
from whywait._web.tasks import MOST_WAITING, Lane, LastingLane, Task

log = logging.getLogger("whywait")

LOOK_EVERY_S = 5


class Site:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace, self.settings, self.shelf = workspace, settings, Shelf(workspace)
        self.cluster = collected_cluster(settings)
        self.work = LastingLane(workspace)
        # Long replays hold up no forecast, and neither holds up the collector.
        self.questions, self._offering, self._collecting = (Lane(workspace) for _ in range(3))
        self.collector_error: str | None = None
        self.collector_notes: list[str] = []  # what its exports lack
        self.closed = threading.Event()
        self._queues: dict[tuple[str, str], Task] = {}  # the last that was forecast, by trace and its key

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_open, daemon=True).start()
        if self.cluster:
            threading.Thread(target=self._collect, args=(self.cluster,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        for lane in (self.work, self.questions, self._offering, self._collecting):
            lane.close()

    def traces(self) -> list[str]:
        """Those with something to show."""
        return sorted({run.trace for run in read_manifest(self.workspace).known_runs()})

    def version(self, trace: str) -> str:
        stored = read_manifest(self.workspace).traces.get(trace)
        return f"{stored and stored.folder} {engine_hash()}"

    def offers(self, trace: str) -> Task:
        """The changes that may be tried, and the kinds of node that may be added."""
        return self._offering.ask(Task("offers", {"trace": trace}, trace, self.version(trace)))

    def export_of(self, trace: str) -> Path | None:
        return latest_export(self.workspace, trace) if trace == self.cluster else None

    def ask(self, trace: str, **question: str | None) -> Task:
        """About the collector's latest export, or else the trace's last moment."""
        export = self.export_of(trace)
        arguments = {"name": trace, "export": export and str(export), **question}
        task = Task("present", arguments, trace, self.version(trace))
        return self.questions.ask(task, MOST_WAITING if question else math.inf)  # Everyone needs the queue.

    def queue(self, trace: str) -> tuple[Task, Task | None]:
        """The forecast of all pending jobs, and the last one that is done, which stands in meanwhile."""
        stored, task = read_manifest(self.workspace).traces.get(trace), self.ask(trace)
        key = (trace, stored.key_id if stored else "")
        if task.state == "done" and (last := self._queues.get(key)) is not task:
            self._queues[key] = task
            if last and last.id != task.id:
                self.questions.tasks.pop(last.id, None)  # It may hold thousands of jobs.
        return task, self._queues.get(key)

    def _collect(self, cluster: str) -> None:
        settings = self.settings.collector
        assert settings
        arguments = settings.model_dump() | {"cluster": cluster}
        while not self.closed.is_set():
            due = time.monotonic() + settings.every_s
            task = self._collecting.start(Task("collect", arguments, cluster), again=True)
            while not task.is_over and not self.closed.wait(0.2):
                pass
            if task.error and task.error != self.collector_error and not self.closed.is_set():
                log.warning("The collector failed, and goes on trying. %s", task.error)
            self.collector_error, self.collector_notes = task.error, list(dict.fromkeys(task.said))
            if task.state == "done":
                self.queue(cluster)
            # One that watches spends the interval itself.
            self.closed.wait(0 if task.result else due - time.monotonic())

    def _keep_open(self) -> None:
        """Open the traces that have changed last before anyone asks for them."""
        seen = None
        while not self.closed.is_set():
            with suppress(WhywaitError, OSError):  # A page will say so.
                if seen != (changed := self.workspace.manifest.stat().st_mtime_ns):
                    runs = read_manifest(self.workspace).all(StoredRun)
                    runs.sort(key=lambda run: -run.tables["outcomes"].modified_ns)
                    latest = [*dict.fromkeys(run.trace for run in runs)][:MOST_OPEN]
                    behind = [trace for trace in latest if self.shelf.version(trace).is_behind]
                    seen = None if behind else changed
            self.closed.wait(LOOK_EVERY_S)
