"""The job `refresh`, which the schedule, the inbox's sensor and `whywait refresh` all run.

It is one op, because a job of assets cannot span two kinds of partition.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg
from pydantic import Field

from whywait._dagster import assets, figures, objectives, studies
from whywait._dagster.messages import QUIET, forward_messages
from whywait._dagster.outdated import currency, flag_outdated_advice
from whywait._dagster.partitions import offer, to_key
from whywait._errors import WhywaitError, with_remedy
from whywait._policies import DEFAULT_POLICIES, Policy
from whywait._unattended.settings import Settings, chosen_policies, read_settings
from whywait._unattended.turns import turn
from whywait._workspace.catalog import publish_catalog
from whywait._workspace.manifest import read_manifest
from whywait._workspace.pages import require_room
from whywait._workspace.replays import RECORDED, stored_policy
from whywait._workspace.sources import is_gone
from whywait._workspace.work import Work

log = logging.getLogger("whywait")

CHECK_PARTS = ("check_name", "passed", "metadata", "severity", "description")


class RefreshOptions(dg.Config):
    only_new: bool = Field(False, description="Report only on the clusters that the inbox has news of.")


@dg.op
def refresh_reports(
    context: dg.OpExecutionContext, config: RefreshOptions, work: dg.ResourceParam[Work]
) -> None:
    """Takes in the inbox, then brings each trace's runs up to date and writes its dated report."""
    with forward_messages(context.log):
        problems = _Refresh(context, work, read_settings(work.workspace)).run(config.only_new)
        if problems:
            raise WhywaitError("\n".join([*problems, "The rest of the refresh was done."]))


@dg.job(executor_def=dg.in_process_executor)
def refresh() -> None:
    """Adds the inbox to each cluster's history, and writes dated reports. whywait.toml has the settings."""
    refresh_reports()


def refresh_config(only_new: bool) -> dict[str, Any]:
    return QUIET | {"ops": {refresh_reports.name: {"config": {"only_new": only_new}}}}


class _Refresh:
    def __init__(self, context: dg.OpExecutionContext, work: Work, settings: Settings) -> None:
        self.context, self.work, self.workspace, self.settings = context, work, work.workspace, settings
        self.problems: list[str] = []

    def run(self, only_new: bool) -> list[str]:
        """Returns what went wrong. Nothing that goes wrong with one file or trace stops the others."""
        from whywait._unattended.history import clusters
        from whywait._unattended.intake import take_in

        chosen = chosen_policies(self.workspace, self.settings)
        require_room(self.workspace, [], *self._metrics_files())
        with turn(self.workspace) as began:
            intake = take_in(self.workspace, self.settings.inbox)
            self.problems += intake.problems
            flag_outdated_advice(self.context.instance, self.workspace)
            self.work.readings |= dict.fromkeys(intake.added)  # They have just been read.
            news = [*intake.added, *(clusters(self.workspace) if began.follows_unfinished else ())]
            due = [] if only_new else self.settings.refresh.traces or [*read_manifest(self.workspace).traces]
            for name in dict.fromkeys([*news, *due]):
                with self._noting(name), began.owing():
                    self._refresh(name, chosen, is_due=name in due)
            if not only_new and not due:
                log.info("There is nothing to report on. Exports go in %s", self.workspace.inbox)
            with self._noting("The metrics"):
                self._write_metrics()
        return self.problems

    def _refresh(self, name: str, chosen: Sequence[Policy], is_due: bool) -> None:
        from whywait._unattended.dated import write_dated_report

        self._plan(name, chosen)
        self._read(name)
        self._replay(name)
        with self._noting(f"{name}, measured use"):
            self._measure(name)
        with self._noting(f"{name}, advice"):
            self._advise(name)
        self._record(
            assets.catalog, name, assets.catalog_metadata(self.work, publish_catalog(self.workspace))
        )
        today = datetime.now(ZoneInfo(self.settings.schedule.timezone)).date()
        page = write_dated_report(self.workspace, name, today, only_if_changed=not is_due)
        if page:
            self.work.dated_reports.append(page)
        else:
            log.info("%s: nothing has changed since %s", name, self.workspace.dated_reports(name)[0])
        dated = {"dated_report": dg.MetadataValue.path(page)} if page else {}
        self._record(assets.report, name, assets.report_metadata(self.work, name) | dated)
        for evaluation in objectives.evaluations(self.workspace, name):
            self._log_check(evaluation)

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

    def _read(self, name: str) -> None:
        source = self.work.source(name)
        offer(self.context.instance, self.workspace)
        before = read_manifest(self.workspace).traces.get(name)
        if source.kind == "public" and before and not before.has_unkeyed_pseudonyms:
            self.work.readings[name] = None  # A published archive does not change.
        if is_gone(self.workspace, source):
            self.problems.append(
                f"{name}: {source.location} is gone, so the report is of the trace as it was last read. "
                "Put it back, or leave this trace out with `traces` under [refresh] in whywait.toml."
            )
        stored = self.work.ingest(name)
        flag_outdated_advice(self.context.instance, self.workspace)
        found = figures.trace_figures(self.workspace, stored)
        self._check(assets.trace, figures.trace_checks(found))
        self._record(assets.trace, name, figures.trace_metadata(self.workspace, stored, found))

    def _replay(self, name: str) -> None:
        wanted = self.work.planned(name)
        offer(self.context.instance, self.workspace, policies=wanted)
        done = [(event, row) for event, row in assets.replay(self.work, name, list(wanted.values())) if row]
        self._check(assets.runs, figures.run_checks([row for _, row in done]))
        for event, _ in done:
            self.context.log_event(
                dg.AssetMaterialization(event.asset_key, partition=event.partition, metadata=event.metadata)
            )

    def _measure(self, name: str) -> None:
        if server := self.settings.prometheus.get(name):
            from whywait._monitoring.measuring import fetch_new

            log.info("%s", fetch_new(self.workspace, name, server.url, server.match))

    def _advise(self, name: str) -> None:
        if self.settings.refresh.advise:
            from whywait._studies.advice.goal import Goal
            from whywait._workspace.studies import ensure_advice

            tables, _ = ensure_advice(self.workspace, name, None, Goal())
            self._record(studies.advice, name, studies.advice_metadata(self.workspace, name, tables))
            self._log_check(currency(name))

    def _metrics_files(self) -> list[Path]:
        path = self.settings.refresh.metrics
        return [self.workspace.root / Path(path).expanduser()] if path else []

    def _write_metrics(self) -> None:
        for path in self._metrics_files():
            from whywait._monitoring.metrics import write_metrics

            write_metrics(self.workspace, path)

    def _record(self, asset: dg.AssetsDefinition, name: str, metadata: dict[str, Any]) -> None:
        self.context.log_event(dg.AssetMaterialization(asset.key, partition=to_key(name), metadata=metadata))

    def _check(self, asset: dg.AssetsDefinition, checks: Sequence[dg.AssetCheckResult]) -> None:
        for check in checks:
            told: dict[str, Any] = {part: getattr(check, part) for part in CHECK_PARTS}
            self._log_check(dg.AssetCheckEvaluation(asset.key, **told))
        figures.require_sound(checks)

    def _log_check(self, evaluation: dg.AssetCheckEvaluation) -> None:
        self.context.log_event(evaluation)  # type: ignore[arg-type]  # Dagster's annotation leaves it out.

    @contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except WhywaitError as error:
            self.problems.append(f"{subject}: {error}")
        except OSError as error:
            self.problems.append(f"{subject}: {with_remedy(error)}")
        except Exception as error:
            self.context.log.exception("%s failed", subject)
            self.problems.append(
                f"{subject}: {type(error).__name__}: {error}. The run's log in the Dagster UI says where."
            )
