"""The assets: source -> trace -> runs -> catalog -> report. Docstrings are their descriptions in the UI."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from whywait._dagster import figures, objectives
from whywait._dagster.messages import forward_messages
from whywait._dagster.outdated import flag_outdated_advice
from whywait._dagster.partitions import RUNS, TRACES, policies_by_trace, run_key, to_key, to_name
from whywait._errors import WhywaitError
from whywait._policies.presets import RECORDED
from whywait._services.sources import DEMO, source_files
from whywait._services.work import Work
from whywait._store.catalog import publish_catalog
from whywait._store.damage import find_damage
from whywait._store.manifest import read_manifest

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

BACKFILL_TAG = "dagster/backfill"

Context = dg.AssetExecutionContext
Metadata = dict[str, Any]
Results = Iterator[Any]  # Dagster reads any narrower annotation as the type of an output.


def _checks(asset: str, **descriptions: str) -> list[dg.AssetCheckSpec]:
    return [dg.AssetCheckSpec(name, asset=asset, description=text) for name, text in descriptions.items()]


def _checked(checks: list[dg.AssetCheckResult], *materializations: object) -> Results:
    """An asset that fails a check as an error is not materialized, so nothing downstream of it runs."""
    try:
        figures.require_sound(checks)
    except WhywaitError:
        yield from checks
        raise
    yield from materializations
    yield from checks


@dg.asset(
    partitions_def=TRACES,
    group_name="ingest",
    check_specs=_checks("source", is_present="The files are still where they were read from."),
)
def source(context: Context, work: dg.ResourceParam[Work]) -> dg.MaterializeResult:
    """A trace's raw files: your own, or a public archive, downloaded and checked. The demo has none."""
    with forward_messages(context.log):
        found = work.fetch(to_name(context.partition_key))
    paths = source_files(work.workspace, found)
    return dg.MaterializeResult(
        metadata={
            "kind": found.kind,
            "location": found.location,
            "options": dg.MetadataValue.json(found.options),
            "files": len(paths),
            "bytes": sum(path.stat().st_size for path in paths),
        },
        check_results=[
            dg.AssetCheckResult(passed=found.kind == DEMO or bool(paths), severity=dg.AssetCheckSeverity.WARN)
        ],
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
def trace(context: Context, work: dg.ResourceParam[Work]) -> Results:
    """Jobs, nodes, quotas and recorded history in one model, with everything that had to be assumed."""
    with forward_messages(context.log):
        stored = work.ingest(to_name(context.partition_key))
    flag_outdated_advice(context.instance, work.workspace)
    found = figures.trace_figures(work.workspace, stored)
    metadata = figures.trace_metadata(work.workspace, stored, found)
    yield from _checked(figures.trace_checks(found), dg.MaterializeResult(metadata=metadata))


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
def runs(context: Context, work: dg.ResourceParam[Work]) -> Results:
    """A trace's schedule under a policy, with the cause of every second of waiting.

    The policy `recorded` is what really happened; the others are replays. A trace that is not stored yet is
    ingested first. A run is reused while its trace, policy and engine are unchanged.
    """
    wanted = policies_by_trace(context.partition_keys)
    found: list[figures.Figures] = []
    with forward_messages(context.log):
        for name, policies in wanted.items():
            if name not in read_manifest(work.workspace).traces:
                context.log_event(ingest_event(work, name))
            rows = figures.run_figures(work.workspace, name, work.run(name, policies))
            done = {row["policy"]: figures.run_metadata(row) for row in rows}
            if not read_manifest(work.workspace).trace(name).has_history:
                skipped = (each for each in policies if work.policy(name, each).recorded)
                done |= {each: {"skipped": "This trace has no recorded starts."} for each in skipped}
            for policy, metadata in done.items():
                yield dg.AssetObservation(runs.key, partition=run_key(name, policy), metadata=metadata)
            found += rows
    yield from _checked(figures.run_checks(found), *map(run_event, found))
    with forward_messages(context.log):
        for name in wanted:
            if _backfill_has_skipped(context, name) and read_manifest(work.workspace).runs_of(name):
                work.report(name)
                yield from report_events(work, name)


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


def run_event(row: figures.Figures) -> dg.AssetMaterialization:
    key = run_key(row["run"].trace, row["policy"])
    return dg.AssetMaterialization(runs.key, partition=key, metadata=figures.run_metadata(row))


def report_events(work: Work, name: str, dated: Path | None = None) -> Results:
    """For a report that was written outside its asset."""
    key, more = to_key(name), {"dated_report": dg.MetadataValue.path(dated)} if dated else {}
    yield dg.AssetMaterialization(catalog.key, partition=key, metadata=catalog_metadata(work))
    yield dg.AssetMaterialization(report.key, partition=key, metadata=report_metadata(work, name) | more)
    yield from objectives.evaluations(work.workspace, name)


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
def catalog(work: dg.ResourceParam[Work]) -> dg.MaterializeResult:
    """data/whywait.duckdb: SQL views over every trace and run, for any DuckDB client."""
    entries = read_manifest(work.workspace).entries()
    damage = [found for entry in entries if (found := find_damage(work.workspace, entry))]
    intact = dg.AssetCheckResult(
        passed=not damage, severity=dg.AssetCheckSeverity.WARN, description=" ".join(damage)
    )
    return dg.MaterializeResult(metadata=catalog_metadata(work), check_results=[intact])


@dg.asset(deps=[catalog], partitions_def=TRACES, group_name="analyse", kinds={"html"})
def report(context: Context, work: dg.ResourceParam[Work]) -> dg.MaterializeResult:
    """One self-contained page per trace: why its jobs waited, and how the policies compare."""
    with forward_messages(context.log):
        work.report(to_name(context.partition_key))
    return dg.MaterializeResult(metadata=report_metadata(work, to_name(context.partition_key)))


def ingest_event(work: Work, name: str) -> dg.AssetMaterialization:
    stored = work.ingest(name)
    metadata = figures.trace_metadata(work.workspace, stored, figures.trace_figures(work.workspace, stored))
    return dg.AssetMaterialization(trace.key, partition=to_key(name), metadata=metadata)


def catalog_metadata(work: Work) -> Metadata:
    shown = publish_catalog(work.workspace)
    return {
        "path": dg.MetadataValue.path(work.workspace.catalog),
        "traces": len(shown.traces),
        "runs": len(shown.runs),
    }


def report_metadata(work: Work, name: str) -> Metadata:
    path = work.workspace.report(name)
    return {
        "report": dg.MetadataValue.url(path.as_uri()),
        "path": dg.MetadataValue.path(path),
        "summary": figures.verbatim(work.summaries[name]),
        "bytes": path.stat().st_size,
    }
