"""List each kind once, and then follow its changes from wherever the folder has got to.

The API server keeps its recent changes, so a restart within that time misses nothing.
"""

import json
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from kubernetes.client import ApiException
from urllib3.exceptions import HTTPError

from whywait._errors import WhywaitError
from whywait._systems.kubernetes.api.core import Event
from whywait._systems.kubernetes.api.kinds import KINDS, SETTINGS, is_of_use
from whywait._systems.kubernetes.api.parsing import revision
from whywait._systems.kubernetes.collector.folder import Folder
from whywait._systems.kubernetes.collector.pruning import pruned
from whywait._systems.kubernetes.collector.server import RefusalError, Resource, Server

log = logging.getLogger("whywait")
WANTED = {*KINDS, *SETTINGS} - {("events.k8s.io", "Event")}  # It has the same Events as the core API.
FAILURES = (RefusalError, HTTPError, ApiException, json.JSONDecodeError)
FORBIDDEN, GONE = (401, 403), 410
SAVE_S, RETRY_S, BOOKMARK_S, DISCOVER_S = 1, 2, 60, 300


class Follower:
    """Of one kind."""

    def __init__(self, server: Server, folder: Folder, resource: Resource) -> None:
        self._server, self._folder, self.resource = server, folder, resource
        self._written: dict[str, int] = {}  # a hash for each object that exists, by its uid
        self.is_failing = False

    def _wanted(self, item: dict[str, Any], is_deleted: bool = False) -> dict[str, Any] | None:
        """Most changes are to fields that are not read."""
        group, kind, api_version, _ = self.resource
        kept = {"apiVersion": api_version, "kind": kind} | pruned(item, group, kind)
        if kind == "Event":
            return kept if is_of_use(Event.model_validate(kept)) and not is_deleted else None
        uid, content = item["metadata"]["uid"], hash(repr(kept | {"metadata": _unversioned(kept)}))
        if is_deleted:
            self._written.pop(uid, None)
        elif self._written.get(uid) == content:
            return None
        else:
            self._written[uid] = content
        return kept

    def list_all(self) -> None:
        version = ""

        def items() -> Iterator[dict[str, Any]]:
            nonlocal version
            for page in self._server.pages(self.resource):
                version = page["metadata"]["resourceVersion"]
                yield from filter(None, map(self._wanted, page["items"] or ()))

        self._written.clear()
        self._folder.write_listing(self.resource, items())
        self._folder.versions[self.resource.name] = version

    def can_resume(self) -> bool:
        """A cluster that was rebuilt counts afresh, and would wait for a later version without a word."""
        latest = self._server.get(self.resource.path, limit=1)["metadata"]["resourceVersion"]
        saved = self._folder.versions.get(self.resource.name)
        return saved is not None and revision(saved) <= revision(latest)

    def _watch(self) -> None:
        versions, name = self._folder.versions, self.resource.name
        if name not in versions:
            self.list_all()
        self.is_failing = False
        for change, item in self._server.changes(self.resource, versions[name]):
            if change != "BOOKMARK" and (kept := self._wanted(item, change == "DELETED")):
                self._folder.write_change(change, kept)
            versions[name] = item["metadata"]["resourceVersion"]

    def follow(self, fatal: list[BaseException]) -> None:
        told = ""
        while True:
            try:
                self._watch()
                told = ""
            except FAILURES as error:
                if isinstance(error, RefusalError) and error.status == GONE:
                    log.warning(
                        "The watch on %s had expired, so short jobs may be missing.", self.resource.name
                    )
                    self._folder.versions.pop(self.resource.name, None)
                elif told != (told := _words(error)):
                    log.warning("Cannot watch %s: %s. Trying again.", self.resource.name, told)
                self.is_failing = True
                time.sleep(RETRY_S)
            except Exception as error:  # such as a full disk
                fatal.append(error)
                return


def _unversioned(item: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in item["metadata"].items() if key != "resourceVersion"}


def _words(error: Exception) -> str:
    return str(error) if isinstance(error, RefusalError) else "the API server does not answer"


def _first_contact(server: Server, folder: Folder, once: bool) -> list[Follower]:
    name = "the API"
    try:
        followers = [Follower(server, folder, resource) for resource in server.served(WANTED)]
        for follower in followers:
            name = follower.resource.name
            if once or not follower.can_resume():
                follower.list_all()
    except FAILURES as error:
        is_forbidden = isinstance(error, RefusalError) and error.status in FORBIDDEN
        remedy = (
            "`whywait collect kubernetes --manifests` prints the role that it needs."
            if is_forbidden
            else "Check that `kubectl get nodes` works."
        )
        raise WhywaitError(f"Cannot list {name} at {server.address}: {_words(error)}. {remedy}") from None
    return followers


def _keep_watching(server: Server, folder: Folder, followers: list[Follower]) -> None:
    started: dict[str, Follower] = {}
    fatal: list[BaseException] = []
    for second in range(0, 2**62, SAVE_S):
        for follower in followers:
            if started.setdefault(follower.resource.name, follower) is follower:
                threading.Thread(target=follower.follow, args=(fatal,), daemon=True).start()
        followers = []
        time.sleep(SAVE_S)
        if fatal:
            raise fatal[0]
        if second % BOOKMARK_S == 0:
            _bookmark(folder, started)
        folder.save()
        if second and second % DISCOVER_S == 0:  # Kueue may be installed later.
            with suppress(*FAILURES):
                followers = [Follower(server, folder, resource) for resource in server.served(WANTED)]


def _bookmark(folder: Folder, followers: dict[str, Follower]) -> None:
    """Says that what was waiting or running still is."""
    if not followers["pods"].is_failing:
        folder.write_change("BOOKMARK", {"apiVersion": "v1", "kind": "Pod"})


def collect(path: Path, once: bool) -> None:
    server = Server()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path / ".lock", blocking=False):
            folder = Folder(path)
            followers = _first_contact(server, folder, once)
            if not once:
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                log.info("Watching %s into %s. Stop with Ctrl-C.", server.address, path)
                with suppress(KeyboardInterrupt):
                    _keep_watching(server, folder, followers)
                _bookmark(folder, {each.resource.name: each for each in followers})
            folder.save()
    except Timeout:
        raise WhywaitError(
            f"Another collector is writing to {path}. Stop it, or choose another folder."
        ) from None
    except OSError as error:
        raise WhywaitError(f"Cannot write to {path}: {error.strerror}. Mend that, and start again.") from None
