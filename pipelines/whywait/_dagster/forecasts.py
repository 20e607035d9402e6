"""Backtests and forecasts as assets."""

import dagster as dg

from whywait._dagster import assets, results
from whywait._dagster.messages import forward_messages
from whywait._dagster.partitions import TRACES, to_name
from whywait._store.layout import Workspace


@dg.asset(deps=[assets.trace], partitions_def=TRACES, group_name="forecast", kinds={"python", "parquet"})
def backtest(context: assets.Context, workspace: dg.ResourceParam[Workspace]) -> dg.MaterializeResult:
    """How well starts would have been forecast in the trace's history. Later forecasts learn from it."""
    from whywait._services.forecast.sources import store_backtest  # numba takes half a second to import

    name = to_name(context.partition_key)
    with forward_messages(context.log):
        assets.ingest_if_new(context, workspace, name)
        return dg.MaterializeResult(metadata={"errors": results.verbatim(store_backtest(workspace, name))})


@dg.asset(
    deps=[assets.trace, backtest], partitions_def=TRACES, group_name="forecast", kinds={"python", "parquet"}
)
def forecast(context: assets.Context, workspace: dg.ResourceParam[Workspace]) -> dg.MaterializeResult:
    """Why each job is pending at the trace's last moment, and when it will start."""
    from whywait._services.forecast.sources import store_forecast
    from whywait._services.forecast.text import answer_text

    name = to_name(context.partition_key)
    with forward_messages(context.log):
        assets.ingest_if_new(context, workspace, name)
        found = store_forecast(workspace, name)
    text = results.verbatim(answer_text(found))
    return dg.MaterializeResult(
        metadata={
            "pending_jobs": len(found.jobs),
            "page": results.link(workspace, "now", name),
            "forecast": text,
        }
    )


ASSETS = (backtest, forecast)
