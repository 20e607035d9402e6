"""A refresh: the inbox, then each trace from its source to a dated report, then the metrics."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Protocol
from zoneinfo import ZoneInfo

from whywait._errors import WhywaitError, with_remedy
from whywait._model.study import Tables
from whywait._policies import Policy
from whywait._policies.presets import DEFAULT_POLICIES, RECORDED
from whywait._services.monitoring.measuring import fetch_new
from whywait._services.monitoring.metrics import write_metrics
from whywait._services.policies import stored_policy
from whywait._services.refresh.history import clusters
from whywait._services.refresh.intake import take_in
from whywait._services.refresh.lock import turn
from whywait._services.refresh.settings import chosen_policies, read_settings
from whywait._services.report.dated import write_dated_report
from whywait._services.report.pages import require_room
from whywait._services.sources import is_gone
from whywait._services.work import Work
from whywait._store.manifest import StoredRun, StoredTrace, read_manifest
from whywait._studies.advice.goal import Goal

log = logging.getLogger("whywait")


class Observer(Protocol):
    """Hears of each step once it is done. By raising, it stops that trace's refresh."""

    def took_in(self) -> None: ...
    def ingested(self, stored: StoredTrace) -> None: ...
    def replayed(self, trace: str, runs: Sequence[tuple[StoredRun, bool]]) -> None: ...
    def advised(self, trace: str, tables: Tables) -> None: ...
    def reported(self, trace: str, dated: Path | None) -> None: ...
    def crashed(self, subject: str) -> None: ...


def refresh(work: Work, only_new: bool, observer: Observer) -> None:
    """Nothing that goes wrong with one file or trace stops the others. It is raised at the end."""
    if problems := _Refresh(work, observer).run(only_new):
        raise WhywaitError("\n".join([*problems, "The rest of the refresh was done."]))


class _Refresh:
    def __init__(self, work: Work, observer: Observer) -> None:
        self.work, self.workspace, self.observer = work, work.workspace, observer
        self.settings = read_settings(work.workspace)
        self.problems: list[str] = []

    def run(self, only_new: bool) -> list[str]:
        chosen, named = chosen_policies(self.workspace, self.settings), self.settings.refresh.metrics
        metrics = [self.workspace.root / Path(named).expanduser()] if named else []
        require_room(self.workspace, [], *metrics)
        with turn(self.workspace) as began:
            intake = take_in(self.workspace, self.settings.inbox)
            self.problems += intake.problems
            self.observer.took_in()
            self.work.readings |= dict.fromkeys(intake.added)  # They have just been read.
            news = [*intake.added, *(clusters(self.workspace) if began.follows_unfinished else ())]
            due = [] if only_new else self.settings.refresh.traces or [*read_manifest(self.workspace).traces]
            for name in dict.fromkeys([*news, *due]):
                with self._noting(name), began.owing():
                    self._refresh(name, chosen, is_due=name in due)
            if not only_new and not due:
                log.info("There is nothing to report on. Exports go in %s", self.workspace.inbox)
            for path in metrics:
                with self._noting("The metrics"):
                    write_metrics(self.workspace, path)
        return self.problems

    def _refresh(self, name: str, chosen: Sequence[Policy], is_due: bool) -> None:
        self._plan(name, chosen)
        self.observer.ingested(self._ingest(name))
        self.observer.replayed(name, self.work.run(name))
        if server := self.settings.prometheus.get(name):
            with self._noting(f"{name}, measured use"):
                log.info("%s", fetch_new(self.workspace, name, server.url, server.match))
        if self.settings.refresh.advise:
            from whywait._services.advise import ensure_advice  # numba takes half a second to import

            with self._noting(f"{name}, advice"):
                self.observer.advised(name, ensure_advice(self.workspace, name, None, Goal()))
        today = datetime.now(ZoneInfo(self.settings.schedule.timezone)).date()
        if page := write_dated_report(self.workspace, name, today, only_if_changed=not is_due):
            self.work.dated_reports.append(page)
        else:
            log.info("%s: nothing has changed since %s", name, self.workspace.dated_reports(name)[0])
        self.work.report(name)
        self.observer.reported(name, page)

    def _plan(self, name: str, chosen: Sequence[Policy]) -> None:
        """The settings' policies, or else those that it has runs of, as they are defined today."""
        policies, known = list(chosen), read_manifest(self.workspace).known_runs()
        own = [run for run in known if run.trace == name and not chosen]
        for run in own:
            with self._noting(f"{name}, {run.policy}"):
                try:
                    policies.append(self.work.policy(name, run.policy))
                except WhywaitError:
                    policies.append(stored_policy(run))
        usual = [
            self.work.policy(name, each) for each in (RECORDED, *(() if chosen or own else DEFAULT_POLICIES))
        ]
        self.work.policies |= {(name, policy.name): policy for policy in (*usual, *policies)}

    def _ingest(self, name: str) -> StoredTrace:
        source = self.work.source(name)
        before = read_manifest(self.workspace).traces.get(name)
        if source.kind == "public" and before and not before.has_unkeyed_pseudonyms:
            self.work.readings[name] = None  # A published archive does not change.
        if is_gone(self.workspace, source):
            self.problems.append(
                f"{name}: {source.location} is gone, so the report is of the trace as it was last read. "
                "Put it back, or leave this trace out with `traces` under [refresh] in whywait.toml."
            )
        return self.work.ingest(name)

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except WhywaitError as error:
            self.problems.append(f"{subject}: {error}")
        except OSError as error:
            self.problems.append(f"{subject}: {with_remedy(error)}")
        except Exception as error:
            self.observer.crashed(subject)
            self.problems.append(
                f"{subject}: {type(error).__name__}: {error}. The run's log in the Dagster UI says where."
            )
