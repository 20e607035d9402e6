"""Taking in the inbox: which cluster each file belongs to, and finding the bad ones among them."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._files.file import printable
from whywait._services.refresh import inbox
from whywait._services.refresh.history import History, clusters
from whywait._services.refresh.inbox import Delivery
from whywait._services.refresh.settings import Inbox
from whywait._store.layout import Workspace
from whywait._store.privacy import protect_exports
from whywait._systems.exports import Export, dropped_exports

log = logging.getLogger("whywait")

DEFAULT_CLUSTER = "cluster"


def take_in(workspace: Workspace, settings: Inbox) -> "Intake":
    """Add every completely written file to its cluster's history, or set it aside. One caller at a time."""
    protect_exports(workspace)
    with tempfile.TemporaryDirectory(prefix="whywait-") as scratch:
        intake = Intake(workspace, settings, Path(scratch))
        intake.take()
        intake.sort()
    protect_exports(workspace)
    return intake


class Intake:
    """One pass over the inbox. `added` and `problems` say what came of it."""

    def __init__(self, workspace: Workspace, settings: Inbox, scratch: Path) -> None:
        self.workspace, self.settings, self.scratch = workspace, settings, scratch
        self.added: dict[str, list[str]] = {}  # files, by cluster
        self.problems: list[str] = []
        self.exports: dict[Delivery, list[Export]] = {}

    def take(self) -> None:
        settled = inbox.settled(self.workspace, self.settings.settle_s)
        for path in sorted(settled, key=settled.__getitem__):
            try:
                inbox.take(self.workspace, path)
            except OSError as error:
                problem = f"{path} cannot be moved ({error.strerror}). Let whywait write to its folder."
                self.problems.append(printable(problem))
        for path in inbox.settling_times(self.workspace, self.settings.settle_s).keys() - settled.keys():
            log.info("%s is still being written, and is left for next time", printable(str(path)))
        for delivery in inbox.taken(self.workspace):
            try:
                with _blaming_the_file():
                    self.exports[delivery] = dropped_exports(delivery.path, delivery.dropped_as, self.scratch)
            except WhywaitError as error:
                self._reject(delivery, error)

    def sort(self) -> None:
        """Files that name their cluster go first, since the others follow them."""
        named = {delivery: self._own_cluster(delivery) for delivery in self.exports}
        for name in dict.fromkeys(filter(None, named.values())):
            self._grow(name, [delivery for delivery in named if named[delivery] == name])
        rest = [d for d in self.exports if not named[d] or (not d.subfolder and not self._has_jobs([d]))]
        if rest:
            self._sort_nameless(rest, {delivery: named[delivery] for delivery in rest})
        for delivery in self.exports:
            log.info("%s is held in %s until it can be added to a history", delivery, self.workspace.taken)

    def _own_cluster(self, delivery: Delivery) -> str | None:
        names = {export.kind.cluster for export in self.exports[delivery] if export.kind.cluster}
        return delivery.subfolder or (names.pop() if len(names) == 1 else None)

    def _sort_nameless(self, deliveries: list[Delivery], named: dict[Delivery, str | None]) -> None:
        """Among them are a cluster's named files that found no jobs under that name."""
        known = clusters(self.workspace) or list(set(filter(None, named.values())))
        usual = self.settings.cluster or DEFAULT_CLUSTER
        name = known[0] if len(known) == 1 and not self.settings.cluster else usual
        if len(known) > 1 and not self.settings.cluster and usual not in known:
            unclear = WhywaitError(
                f"It names no cluster, and there are several ({', '.join(sorted(known))}). "
                "Drop it in data/inbox/CLUSTER/, or set `cluster` under [inbox] in whywait.toml."
            )
            for delivery in deliveries:
                if not named[delivery]:
                    self._reject(delivery, unclear)
        elif ours := [each for each in deliveries if name == usual or named[each] in (None, name)]:
            self._grow(name, ours)

    def _grow(self, name: str, deliveries: list[Delivery]) -> None:
        history = History(self.workspace, name)
        try:
            history.adopt(self.scratch)
        except WhywaitError as error:
            for delivery in deliveries:
                self._reject(delivery, error)
            return
        # Nodes and limits can be judged only beside jobs.
        deliveries = sorted(deliveries, key=lambda delivery: not self._has_jobs([delivery]))
        try:
            self._add(history, deliveries)
        except (WhywaitError, OSError) as error:
            self.problems.append(printable(f"Nothing more can be added to {name!r} for now: {error}"))

    def _add(self, history: History, deliveries: list[Delivery], is_first_try: bool = True) -> None:
        """All in one reading if they are good, or else by halves until the bad ones stand alone."""
        if not history.stored() and not self._has_jobs(deliveries):
            return
        try:
            with _blaming_the_file():
                history.add([self.exports[delivery] for delivery in deliveries])
        except WhywaitError as error:
            if is_first_try:
                history.check()
            if len(deliveries) == 1:
                return self._reject(deliveries[0], error)
            middle = len(deliveries) // 2
            self._add(history, deliveries[:middle], is_first_try=False)
            return self._add(history, deliveries[middle:], is_first_try=False)
        for delivery in deliveries:
            log.info("%s: added %s", history.name, delivery)
            self.added.setdefault(history.name, []).append(str(delivery))
            inbox.discard(delivery)
            del self.exports[delivery]

    def _has_jobs(self, deliveries: Iterable[Delivery]) -> bool:
        return any(
            export.kind.effect == "jobs" for delivery in deliveries for export in self.exports[delivery]
        )

    def _reject(self, delivery: Delivery, error: WhywaitError) -> None:
        reason = printable(str(error).replace(delivery.path.as_posix(), delivery.path.name))
        target = inbox.set_aside(self.workspace, delivery, reason).relative_to(self.workspace.root)
        self.problems.append(f"{delivery} is set aside as {printable(target.as_posix())}. {reason}")
        self.exports.pop(delivery, None)


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    """A file that trips a reader up must not block the inbox for ever. A full disk is not its fault."""
    try:
        yield
    except (WhywaitError, OSError, MemoryError):
        raise
    except Exception as error:
        log.debug("A reader failed", exc_info=True)
        raise WhywaitError(
            f"Reading it failed ({error}). If the file is sound, please report this."
        ) from error
