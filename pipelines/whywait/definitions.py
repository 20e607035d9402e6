"""The Dagster definitions, for the workspace in WHYWAIT_WORKSPACE or else the current folder."""

import dagster as dg

from whywait._dagster import assets, studies
from whywait._dagster.partitions import find_traces_and_policies
from whywait._dagster.refresh import daily_reports, refresh_report
from whywait._workspace.layout import Workspace
from whywait._workspace.work import Work

defs = dg.Definitions(
    assets=[assets.source, assets.trace, assets.runs, assets.catalog, assets.report, studies.advice],
    jobs=[refresh_report, studies.sweep],
    schedules=[daily_reports],
    sensors=[find_traces_and_policies],
    resources={"work": Work(Workspace.at())},
    executor=dg.in_process_executor,
)
