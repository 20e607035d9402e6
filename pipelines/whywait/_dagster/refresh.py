"""The job `refresh`, which the schedule, the inbox's sensor and `whywait refresh` all run.

It is one op, because a job of assets cannot span two kinds of partition.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from whywait._dagster import assets, results
from whywait._dagster.messages import QUIET, forward_messages
from whywait._dagster.outdated_advice import flag_outdated_advice
from whywait._dagster.partitions import offer
from whywait._dagster.resources import Command
from whywait._model.study import Tables
from whywait._services.report.pages import Report
from whywait._services.run import Ensured
from whywait._store.layout import Workspace


class RefreshOptions(dg.Config):
    only_new: bool = Field(False, description="Report only on the clusters that the inbox has news of.")


@dg.op
def refresh_reports(
    context: dg.OpExecutionContext,
    config: RefreshOptions,
    workspace: dg.ResourceParam[Workspace],
    command: dg.ResourceParam[Command],
) -> None:
    """Takes in the inbox, then brings each trace's runs up to date and writes its dated report."""
    from whywait._services.refresh.refreshing import Refresh

    with forward_messages(context.log):
        try:
            Refresh(workspace, _EventLog(context, workspace), command.show).run(config.only_new)
        finally:
            flag_outdated_advice(context.instance, workspace)


@dg.job(executor_def=dg.in_process_executor)
def refresh() -> None:
    """Adds the inbox to each cluster's history, and writes dated reports. whywait.toml has the settings."""
    refresh_reports()


def refresh_config(only_new: bool) -> dict[str, Any]:
    return QUIET | {"ops": {refresh_reports.name: {"config": {"only_new": only_new}}}}


@dataclass
class _EventLog:
    """Logs each step of a refresh as its asset would have."""

    context: dg.OpExecutionContext
    workspace: Workspace

    def ingested(self, trace: str) -> None:
        flag_outdated_advice(self.context.instance, self.workspace)
        self._log(results.as_events("trace", trace, results.of_trace(self.workspace, trace)))

    def replayed(self, trace: str, runs: Sequence[Ensured]) -> None:
        events, checks = results.of_runs(self.workspace, runs)
        self._log(results.checked(results.evaluations("runs", trace, checks), *events))

    def advised(self, trace: str, tables: Tables) -> None:
        self._log(results.as_events("advice", trace, results.of_advice(self.workspace, trace, tables)))

    def reported(self, trace: str, report: Report, dated: Path | None) -> None:
        more = {"dated_report": dg.MetadataValue.path(dated)} if dated else {}
        self._log(assets.report_events(self.workspace, trace, report, **more))

    def _log(self, events: results.Events) -> None:
        offer(self.context.instance, self.workspace)
        for event in events:
            self.context.log_event(event)
