"""The assets: source -> trace -> runs -> catalog -> report. Docstrings are their descriptions in the UI."""

import warnings

import dagster as dg

from whywait._dagster import objectives, results
from whywait._dagster.internals import BACKFILL_TAG
from whywait._dagster.messages import forward_messages
from whywait._dagster.outdated_advice import flag_outdated_advice
from whywait._dagster.partitions import RUNS, TRACES, policies_by_trace, run_key, to_name
from whywait._dagster.resources import Command
from whywait._dagster.results import Events
from whywait._policies.presets import RECORDED
from whywait._services.ingest.storing import update_trace
from whywait._services.policies import find_policy
from whywait._services.report.pages import Report
from whywait._services.report.traces import write_report
from whywait._services.run import Ensured, ensure_runs
from whywait._services.sources import DEMO, download, source_files, source_of
from whywait._store.damage import find_damage
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

SKIPPED = {"skipped": "This trace has no recorded starts."}

Context = dg.AssetExecutionContext


def _checks(asset: str, **descriptions: str) -> list[dg.AssetCheckSpec]:
    return [dg.AssetCheckSpec(name, asset=asset, description=text) for name, text in descriptions.items()]


@dg.asset(
    partitions_def=TRACES,
    group_name="ingest",
    check_specs=_checks("source", is_present="The files are still where they were read from."),
)
def source(
    context: Context, workspace: dg.ResourceParam[Workspace], command: dg.ResourceParam[Command]
) -> dg.MaterializeResult:
    """A trace's raw files: your own, or a public archive, downloaded and checked. The demo has none."""
    with forward_messages(context.log):
        found = source_of(workspace, name := to_name(context.partition_key))
        if name not in command.policies:
            download(workspace, found)
    paths = source_files(workspace, found)
    return dg.MaterializeResult(
        metadata={
            "kind": found.kind,
            "location": found.location,
            "options": dg.MetadataValue.json(found.options),
            "files": len(paths),
            "bytes": sum(path.stat().st_size for path in paths),
        },
        check_results=[results.check("is_present", found.kind == DEMO or bool(paths))],
    )


@dg.asset(
    deps=[source],
    partitions_def=TRACES,
    group_name="ingest",
    kinds={"polars", "parquet"},
    check_specs=_checks(
        "trace",
        ids_are_unique="No two stored jobs share an id.",
        no_job_is_excluded="No job of the source was left out. The `excluded` view has the reasons.",
    ),
)
def trace(
    context: Context, workspace: dg.ResourceParam[Workspace], command: dg.ResourceParam[Command]
) -> Events:
    """Jobs, nodes, quotas and recorded history in one model, with everything that had to be assumed."""
    with forward_messages(context.log):
        if (name := to_name(context.partition_key)) not in command.policies:
            update_trace(workspace, name)
    flag_outdated_advice(context.instance, workspace)
    found = results.of_trace(workspace, name)
    yield from results.checked(found.check_results, dg.MaterializeResult(metadata=found.metadata))


@dg.asset(
    deps=[trace],
    partitions_def=RUNS,
    backfill_policy=dg.BackfillPolicy.single_run(),
    output_required=False,  # An output would materialize the whole range, with one set of figures.
    group_name="analyse",
    kinds={"python", "parquet"},
    check_specs=_checks(
        "runs",
        every_job_has_an_outcome="A run has one outcome for each job of its trace.",
        causes_add_up="For every job, direct causes and root causes each add up to its wait.",
        no_job_is_stranded="No job is unschedulable or deadlocked. If some are, check the nodes and quotas.",
    ),
)
def runs(
    context: Context, workspace: dg.ResourceParam[Workspace], command: dg.ResourceParam[Command]
) -> Events:
    """A trace's schedule under a policy, with the cause of every second of waiting.

    The policy `recorded` is what really happened; the others are replays. A trace that is not stored yet is
    ingested first. A run is reused while its trace, policy and engine are unchanged.
    """
    wanted, done = policies_by_trace(context.partition_keys), list[Ensured]()
    with forward_messages(context.log):
        for name, keys in wanted.items():
            ingest_if_new(context, workspace, name)
            resolved = command.policies.get(name) or {
                key: find_policy(workspace, key, trace=name) for key in keys
            }
            done += ensure_runs(workspace, name, [resolved[key] for key in keys])
            if not read_manifest(workspace).trace(name).has_history:
                for key in (key for key in keys if resolved[key].recorded):
                    yield dg.AssetObservation(runs.key, partition=run_key(name, key), metadata=SKIPPED)
        events, checks = results.of_runs(workspace, done)
        for event in events:
            yield dg.AssetObservation(runs.key, partition=event.partition, metadata=event.metadata)
        yield from results.checked(checks, *events)
        for name in wanted:
            if _backfill_has_skipped(context, name) and read_manifest(workspace).runs_of(name):
                yield from report_events(workspace, name, write_report(workspace, name))


def _backfill_has_skipped(context: Context, name: str) -> bool:
    """A backfill starts nothing downstream of a partition that is not materialized, so `runs` stands in."""
    if not (backfill := context.run.tags.get(BACKFILL_TAG)):
        return False
    history = dg.AssetRecordsFilter(runs.key, asset_partitions=[run_key(name, RECORDED)])
    return any(
        (run := context.instance.get_run_by_id(record.run_id))
        and run.tags.get(BACKFILL_TAG) == backfill
        and record.asset_observation
        and "skipped" in record.asset_observation.metadata
        for record in context.instance.fetch_observations(history, limit=10).records
    )


# One file serves all traces. Unpartitioned, it would make a backfill ask for every trace's report.
@dg.asset(
    deps=[runs],
    partitions_def=TRACES,
    group_name="analyse",
    kinds={"duckdb"},
    check_specs=_checks(
        "catalog", files_are_intact="Every Parquet file has the checksum that it was written with."
    ),
)
def catalog(workspace: dg.ResourceParam[Workspace]) -> dg.MaterializeResult:
    """data/whywait.duckdb: SQL views over every trace and run, for any DuckDB client."""
    damage = [
        found for entry in read_manifest(workspace).entries() if (found := find_damage(workspace, entry))
    ]
    intact = results.check("files_are_intact", not damage, description=" ".join(damage))
    return dg.MaterializeResult(metadata=results.of_catalog(workspace).metadata, check_results=[intact])


@dg.asset(deps=[catalog], partitions_def=TRACES, group_name="analyse", kinds={"html"})
def report(
    context: Context, workspace: dg.ResourceParam[Workspace], command: dg.ResourceParam[Command]
) -> dg.MaterializeResult:
    """One self-contained page per trace: why its jobs waited, and how the policies compare."""
    with forward_messages(context.log):
        written = write_report(workspace, name := to_name(context.partition_key))
    command.show(written)
    return results.of_report(workspace, name, written)


def ingest_if_new(context: Context | dg.OpExecutionContext, workspace: Workspace, name: str) -> None:
    if name not in read_manifest(workspace).traces:
        update_trace(workspace, name)
        for event in results.as_events("trace", name, results.of_trace(workspace, name)):
            context.log_event(event)


def report_events(workspace: Workspace, name: str, written: Report, **more: object) -> Events:
    """For a report that was written outside its asset."""
    yield from results.as_events("catalog", name, results.of_catalog(workspace))
    yield from results.as_events("report", name, results.of_report(workspace, name, written, **more))
    yield from results.evaluations("report", name, objectives.findings(workspace, name))
