"""A refresh: the inbox, then each trace from its source to a dated report, then the metrics."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Protocol
from zoneinfo import ZoneInfo

from whywait._errors import WhywaitError, with_remedy
from whywait._model.study import Tables
from whywait._policies import Policy
from whywait._policies.presets import RECORDED, preset
from whywait._services.defaults import default_policies
from whywait._services.ingest.reading import read_again
from whywait._services.ingest.storing import ingest
from whywait._services.monitoring.measuring import fetch_new
from whywait._services.monitoring.metrics import write_metrics
from whywait._services.policies import find_policy, is_derived, stored_policy
from whywait._services.refresh.history import clusters
from whywait._services.refresh.inbox import wait_until_settled
from whywait._services.refresh.intake import take_in
from whywait._services.refresh.lock import is_held, refresh_lock, unfinished_marker
from whywait._services.refresh.settings import chosen_policies, read_settings
from whywait._services.report.dated import write_dated_report
from whywait._services.report.pages import Report
from whywait._services.report.traces import write_report
from whywait._services.run import Ensured, ensure_runs, recompute_runs
from whywait._services.sources import is_gone, source_of
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.ownership import require_own_outputs
from whywait._studies.advice.goal import Goal

log = logging.getLogger("whywait")


class Observer(Protocol):
    """Hears of each step once it is done. By raising, it stops that trace's refresh."""

    def ingested(self, trace: str) -> None: ...
    def replayed(self, trace: str, runs: Sequence[Ensured]) -> None: ...
    def advised(self, trace: str, tables: Tables) -> None: ...
    def reported(self, trace: str, report: Report, dated: Path | None) -> None: ...


def prepare_refresh(workspace: Workspace) -> None:
    """For cron, which unlike the daemon may start in any folder, and while a file is being dropped."""
    if not (workspace.data.is_dir() or workspace.settings.exists()):
        raise WhywaitError(f"{workspace.root} has no data folder and no whywait.toml. Give -w the workspace.")
    require_own_outputs(workspace, [], workspace.dagster_home)
    wait_until_settled(workspace, read_settings(workspace).inbox.settle_s)


class Refresh:
    def __init__(self, workspace: Workspace, observer: Observer, show: Callable[[Path], None]) -> None:
        """`show` is given each new dated report."""
        self.workspace, self.observer, self.show = workspace, observer, show
        self.settings = read_settings(workspace)
        self.chosen = chosen_policies(workspace, self.settings)
        self.problems: list[str] = []
        self.is_unfinished = False

    def run(self, only_new: bool) -> None:
        """Nothing that goes wrong with one file or trace stops the others. It is raised at the end."""
        workspace, settings = self.workspace, self.settings.refresh
        metrics = [workspace.root / Path(settings.metrics).expanduser()] if settings.metrics else []
        require_own_outputs(workspace, [], *metrics)
        if is_held(lock := refresh_lock(workspace)):
            log.info("Waiting for another refresh to end")
        with lock:
            follows_unfinished = (marker := unfinished_marker(workspace)).exists()
            marker.write_bytes(b"")
            intake = take_in(workspace, self.settings.inbox)
            self.problems += intake.problems
            news = [*intake.added, *(clusters(workspace) if follows_unfinished else ())]
            due = [] if only_new else settings.traces or [*read_manifest(workspace).traces]
            for name in dict.fromkeys([*news, *due]):
                with self._noting(name, is_essential=True):
                    self._refresh(name, is_read=name in intake.added, is_due=name in due)
            if not only_new and not due:
                log.info("There is nothing to report on. Exports go in %s", workspace.inbox)
            for path in metrics:
                with self._noting("The metrics"):
                    write_metrics(workspace, path)
            if not self.is_unfinished:
                marker.unlink()
        if self.problems:
            raise WhywaitError("\n".join([*self.problems, "The rest of the refresh was done."]))

    def _refresh(self, name: str, is_read: bool, is_due: bool) -> None:
        workspace = self.workspace
        require_own_outputs(workspace, [name])
        ingest(
            workspace, None if is_read or not self._may_have_changed(name) else read_again(workspace, name)
        )
        policies = self._policies(name)  # The site's own may have changed with the trace.
        recomputed = recompute_runs(workspace, name, but=policies)
        self.observer.ingested(name)
        self.observer.replayed(name, ensure_runs(workspace, name, [*policies.values(), *recomputed]))
        if server := self.settings.prometheus.get(name):
            with self._noting(f"{name}, measured use"):
                log.info("%s", fetch_new(workspace, name, server.url, server.match))
        if self.settings.refresh.advise:
            from whywait._services.advise import ensure_advice  # numba takes half a second to import

            with self._noting(f"{name}, advice"):
                self.observer.advised(name, ensure_advice(workspace, name, None, Goal()))
        today = datetime.now(ZoneInfo(self.settings.schedule.timezone)).date()
        if page := write_dated_report(workspace, name, today, only_if_changed=not is_due):
            self.show(page)
        else:
            log.info("%s: nothing has changed since %s", name, workspace.dated_reports(name)[0])
        self.observer.reported(name, write_report(workspace, name), page)

    def _policies(self, name: str) -> dict[str, Policy]:
        """The settings' policies, or else those that it has runs of, as they are defined today."""
        known, policies = read_manifest(self.workspace).known_runs(name), [preset(RECORDED), *self.chosen]
        is_default = not self.chosen and (not known or any(map(is_derived, known)))
        for run in [] if self.chosen else (run for run in known if not is_derived(run)):
            with self._noting(f"{name}, {run.policy}"):
                try:
                    policies.append(find_policy(self.workspace, run.policy, trace=name))
                except WhywaitError:
                    policies.append(stored_policy(run))
        policies += default_policies(self.workspace, name) if is_default else []
        return {policy.name: policy for policy in policies}

    def _may_have_changed(self, name: str) -> bool:
        """A published archive does not."""
        source, before = source_of(self.workspace, name), read_manifest(self.workspace).traces.get(name)
        if is_gone(self.workspace, source):
            self.problems.append(
                f"{name}: {source.location} is gone, so the report is of the trace as it was last read. "
                "Put it back, or leave this trace out with `traces` under [refresh] in whywait.toml."
            )
        return source.kind != "public" or not before or before.has_unkeyed_pseudonyms

    @contextmanager
    def _noting(self, subject: str, is_essential: bool = False) -> Iterator[None]:
        """Bad input is final. Essential work that the machine fails, as by a full disk, is tried again."""
        try:
            yield
        except WhywaitError as error:
            self.problems.append(f"{subject}: {error}")
        except OSError as error:
            self.is_unfinished |= is_essential
            self.problems.append(f"{subject}: {with_remedy(error)}")
        except Exception as error:
            self.is_unfinished |= is_essential
            log.exception("%s failed", subject)
            self.problems.append(
                f"{subject}: whywait itself failed ({error}). The run's log in the Dagster UI says where."
            )
