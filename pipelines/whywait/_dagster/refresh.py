"""The daily refresh. It is one op, because a job of assets cannot span two kinds of partition."""

from collections.abc import Iterator

import dagster as dg

from whywait._dagster import assets, figures
from whywait._dagster.partitions import offer, to_key
from whywait._policies import DEFAULT_POLICIES
from whywait._workspace.catalog import publish_catalog
from whywait._workspace.manifest import read_manifest
from whywait._workspace.replays import RECORDED
from whywait._workspace.work import Work


class Refresh(dg.Config):
    trace: str


@dg.op
def refresh_trace(context: dg.OpExecutionContext, config: Refresh, work: dg.ResourceParam[Work]) -> None:
    """Reads a trace's source again, brings its runs up to date, and rewrites the catalog and its report."""
    name, manifest = config.trace, read_manifest(work.workspace)
    # Resolved first, since a changed trace drops its runs and with them any settings known only there.
    wanted = [RECORDED, *([run.policy for run in manifest.runs_of(name)] or DEFAULT_POLICIES)]
    policies = [work.policy(name, policy) for policy in dict.fromkeys(wanted)]
    offer(context.instance, work.workspace)
    if manifest.trace(name).source.kind != "public":  # A published archive does not change.
        context.log_event(assets.ingest_event(work, name))
    for event, row in assets.replay(work, name, policies):
        if row:
            figures.require_sound(figures.run_checks([row]))
            context.log_event(
                dg.AssetMaterialization(event.asset_key, partition=event.partition, metadata=event.metadata)
            )
    catalog = assets.catalog_metadata(work, publish_catalog(work.workspace))
    context.log_event(dg.AssetMaterialization(assets.catalog.key, partition=to_key(name), metadata=catalog))
    report = assets.report_metadata(work, name)
    context.log_event(dg.AssetMaterialization(assets.report.key, partition=to_key(name), metadata=report))


@dg.job(executor_def=dg.in_process_executor)
def refresh_report() -> None:
    """Brings one stored trace's report up to date with its source, its policies and the engine."""
    refresh_trace()


@dg.schedule(job=refresh_report, cron_schedule="0 6 * * *", default_status=dg.DefaultScheduleStatus.RUNNING)
def daily_reports(work: dg.ResourceParam[Work]) -> Iterator[dg.RunRequest | dg.SkipReason]:
    """Refreshes the report of every stored trace."""
    traces = read_manifest(work.workspace).traces
    if not traces:
        yield dg.SkipReason("The workspace has no trace yet.")
    for name in traces:
        config = dg.RunConfig({"refresh_trace": Refresh(trace=name)})
        yield dg.RunRequest(run_key=name, run_config=config, tags={"trace": name})
