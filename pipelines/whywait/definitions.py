"""The Dagster definitions, for the workspace in WHYWAIT_WORKSPACE or else the current folder."""

import logging

import dagster as dg

from whywait._dagster import assets, forecasts, objectives, studies
from whywait._dagster.automation import scheduled_refresh, watch_inbox
from whywait._dagster.dead_runs import end_dead_runs
from whywait._dagster.partitions import find_traces_and_policies
from whywait._dagster.refresh import refresh
from whywait._dagster.resources import resources
from whywait._store.layout import Workspace

logging.getLogger("whywait").setLevel(logging.INFO)  # Progress belongs in a run's log.

workspace = Workspace.at()
defs = dg.Definitions(
    assets=[
        assets.source,
        assets.trace,
        assets.runs,
        assets.catalog,
        assets.report,
        studies.advice,
        *forecasts.ASSETS,
    ],
    asset_checks=[objectives.objectives],
    jobs=[refresh, studies.sweep],
    schedules=[scheduled_refresh(workspace)],
    sensors=[watch_inbox, find_traces_and_policies, end_dead_runs],
    resources=resources(workspace),
    executor=dg.in_process_executor,
)
