"""Traces that are kept open for many readers at once, so that a figure is queried once for all of them."""

import logging
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from whywait._store.catalog import connect
from whywait._store.layout import Workspace
from whywait._store.manifest import Manifest, PendingRun, read_manifest
from whywait._store.objectives import objectives_stamp
from whywait_analytics.facts import Facts
from whywait_analytics.report.trace import query_all

log = logging.getLogger("whywait")

MOST_OPEN = 4
PATIENCE_S = 120  # with runs that are owed, while nothing more is stored


class Version:
    """A trace as it was at one time, with the figures of all its jobs. It closes with its last reader."""

    def __init__(self, workspace: Workspace, part: Manifest, trace: str) -> None:
        self.stamp, stack = _stamp(workspace, part), ExitStack()
        weakref.finalize(self, stack.close)
        con = stack.enter_context(connect(workspace, part))
        con.execute("SET GLOBAL parquet_metadata_cache = true")  # A stored file never changes.
        self.key_id, self._facts = part.trace(trace).key_id, Facts(con, trace)
        self.is_behind = False  # the trace has changed since
        self.is_renewed = False  # a later one is being opened
        query_all(self._facts)

    @contextmanager
    def facts(self, policy: str | None = None) -> Iterator[Facts]:
        """For one thread. Raises LookupError if there is no such run."""
        if policy is not None and policy not in (runs := self._facts.runs):
            raise LookupError(f"This trace has no run under {policy!r}. It has {', '.join(runs)}.")
        with self._facts.con.cursor() as con:
            yield self._facts.forked(con, policy)


class Shelf:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._open = workspace, dict[str, Version]()
        self._lock, self._opening = threading.Lock(), dict[str, threading.Lock]()

    def version(self, trace: str) -> Version:
        """Opening takes seconds. Meanwhile the last version stands in, unless its names are hidden now."""
        with self._opening.setdefault(trace, threading.Lock()):
            manifest = read_manifest(self.workspace)
            part, last = manifest.about(trace), self._open.get(trace)
            if not last or last.key_id != part.trace(trace).key_id:
                last = Version(self.workspace, part.with_runs(trace), trace)
            elif not last.is_renewed:
                last.is_behind = last.stamp != _stamp(self.workspace, part)
                if last.is_behind and self._is_ready(manifest, trace):
                    last.is_renewed = True
                    threading.Thread(target=self._renew, args=(trace, part, last), daemon=True).start()
            self._put(trace, last)
            return last

    def _is_ready(self, manifest: Manifest, trace: str) -> bool:
        """A refresh stores runs one by one. Opening each step would slow pages, and show it half done."""
        is_abandoned = time.time() > self.workspace.manifest.stat().st_mtime + PATIENCE_S
        return bool(manifest.runs_of(trace)) and (is_abandoned or not manifest.all(PendingRun, trace))

    def _renew(self, trace: str, part: Manifest, last: Version) -> None:
        try:
            new = Version(self.workspace, part, trace)
        except Exception:  # The next reader opens it again, and is told what is wrong.
            log.debug("%s could not be opened", trace, exc_info=True)
            new = None
        with self._opening[trace]:
            if self._open.get(trace) is last:
                self._put(trace, new)

    def _put(self, trace: str, version: Version | None) -> None:
        with self._lock:
            others = [item for item in self._open.items() if item[0] != trace]
            self._open = dict([*others, *([(trace, version)] if version else [])][-MOST_OPEN:])


def _stamp(workspace: Workspace, part: Manifest) -> str:
    return repr((part.entries(), objectives_stamp(workspace)))
