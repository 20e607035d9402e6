"""The job `refresh`, which the schedule, the inbox's sensor and `whywait refresh` all run.

It is one op, because a job of assets cannot span two kinds of partition.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from whywait._dagster import assets, figures, studies
from whywait._dagster.messages import QUIET, forward_messages
from whywait._dagster.outdated import currency, flag_outdated_advice
from whywait._dagster.partitions import offer, to_key
from whywait._model.study import Tables
from whywait._services.work import Work
from whywait._store.manifest import StoredRun, StoredTrace

CHECK_PARTS = ("check_name", "passed", "metadata", "severity", "description")


class RefreshOptions(dg.Config):
    only_new: bool = Field(False, description="Report only on the clusters that the inbox has news of.")


@dg.op
def refresh_reports(
    context: dg.OpExecutionContext, config: RefreshOptions, work: dg.ResourceParam[Work]
) -> None:
    """Takes in the inbox, then brings each trace's runs up to date and writes its dated report."""
    from whywait._services.refresh import refreshing

    with forward_messages(context.log):
        refreshing.refresh(work, config.only_new, _Events(context, work))


@dg.job(executor_def=dg.in_process_executor)
def refresh() -> None:
    """Adds the inbox to each cluster's history, and writes dated reports. whywait.toml has the settings."""
    refresh_reports()


def refresh_config(only_new: bool) -> dict[str, Any]:
    return QUIET | {"ops": {refresh_reports.name: {"config": {"only_new": only_new}}}}


class _Events:
    """Logs each step of a refresh as the assets would have."""

    def __init__(self, context: dg.OpExecutionContext, work: Work) -> None:
        self.context, self.work, self.workspace = context, work, work.workspace

    def took_in(self) -> None:
        offer(self.context.instance, self.workspace)
        flag_outdated_advice(self.context.instance, self.workspace)

    def ingested(self, stored: StoredTrace) -> None:
        self.took_in()
        found = figures.trace_figures(self.workspace, stored)
        self._check(assets.trace, figures.trace_checks(found))
        self._record(assets.trace, stored.trace, figures.trace_metadata(self.workspace, stored, found))

    def replayed(self, trace: str, runs: Sequence[tuple[StoredRun, bool]]) -> None:
        offer(self.context.instance, self.workspace)
        rows = figures.run_figures(self.workspace, trace, runs)
        self._check(assets.runs, figures.run_checks(rows))
        for row in rows:
            self.context.log_event(assets.run_event(row))

    def advised(self, trace: str, tables: Tables) -> None:
        self._record(studies.advice, trace, studies.advice_metadata(self.workspace, trace, tables))
        self._log_check(currency(trace))

    def reported(self, trace: str, dated: Path | None) -> None:
        for event in assets.report_events(self.work, trace, dated):
            self.context.log_event(event)

    def crashed(self, subject: str) -> None:
        self.context.log.exception("%s failed", subject)

    def _record(self, asset: dg.AssetsDefinition, name: str, metadata: dict[str, Any]) -> None:
        self.context.log_event(dg.AssetMaterialization(asset.key, partition=to_key(name), metadata=metadata))

    def _check(self, asset: dg.AssetsDefinition, checks: Sequence[dg.AssetCheckResult]) -> None:
        for check in checks:
            told: dict[str, Any] = {part: getattr(check, part) for part in CHECK_PARTS}
            self._log_check(dg.AssetCheckEvaluation(asset.key, **told))
        figures.require_sound(checks)

    def _log_check(self, evaluation: dg.AssetCheckEvaluation) -> None:
        self.context.log_event(evaluation)  # type: ignore[arg-type]  # Dagster's annotation leaves it out.
