"""What the UI shows of each step: its metadata and checks. An asset returns these, and an op logs them."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from whywait._dagster.partitions import run_key, to_key
from whywait._errors import WhywaitError
from whywait._model.run import CAUSES
from whywait._model.study import Tables
from whywait._services.refresh.settings import page_address
from whywait._services.report.pages import Report
from whywait._services.run import Ensured
from whywait._store.catalog import connect, publish_catalog
from whywait._store.database import fetch_rows, read_sql
from whywait._store.entries import pick
from whywait._store.layout import Workspace
from whywait._store.manifest import StoredRun, read_manifest
from whywait_analytics.words import causes_for, percent

ERROR, WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN
IS_CURRENT = "is_current"
# By name, the column of sql/runs.sql that counts the jobs at fault.
RUN_CHECKS = {
    "every_job_has_an_outcome": ("missing_jobs", ERROR),
    "causes_add_up": ("miscounted_jobs", ERROR),
    "no_job_is_stranded": ("stranded_jobs", WARN),
}

Checks = Sequence[dg.AssetCheckResult]
Events = Iterator[Any]  # Dagster reads any narrower annotation as the type of an output.


def of_trace(workspace: Workspace, trace: str) -> dg.MaterializeResult:
    manifest = read_manifest(workspace)
    stored = manifest.trace(trace)
    with connect(workspace, manifest.only([stored])) as con:
        (found,) = fetch_rows(con.execute(read_sql(__package__, "trace")))
    metadata = {
        "dagster/partition_row_count": found["jobs"],
        "format": stored.format,
        "origin": stored.origin,
        "has_recorded_starts": stored.has_history,
        **{count: found[count] for count in ("gpu_jobs", "tenants", "nodes")},
        "excluded_jobs": stored.tables["excluded"].rows,
        "assumptions": _lines(found["assumptions"]),
        "parquet": dg.MetadataValue.path(workspace.parquet / stored.folder),
    }
    repeats, reasons = found["repeated_ids"], found["exclusions"]
    checks = [
        check("ids_are_unique", not repeats, ERROR, description=f"{repeats:,} repeated job ids"),
        check("no_job_is_excluded", not reasons, metadata={"reasons": _lines(reasons)}),
    ]
    return dg.MaterializeResult(metadata=metadata, check_results=checks)


def of_runs(
    workspace: Workspace, runs: Sequence[Ensured]
) -> tuple[list[dg.AssetMaterialization], list[dg.AssetCheckResult]]:
    """Each run has its own figures, and each check covers them all."""
    manifest = read_manifest(workspace)
    part = manifest.only(record for run, _ in runs for record in (manifest.trace(run.trace), run))
    with connect(workspace, part) as con:
        rows = {
            (row["trace"], row["policy"]): row
            for row in fetch_rows(con.execute(read_sql(__package__, "runs")))
        }
    events, checks = [], []
    for run, reused in runs:
        row = rows[run.trace, run.policy]
        shares = row["shares"] or {}
        labels = causes_for(manifest.trace(run.trace).format)
        largest = sorted(filter(shares.get, CAUSES), key=lambda cause: -shares[cause])
        causes = ", ".join(f"{labels[cause]['label']} {percent(shares[cause])}" for cause in largest)
        metadata = {  # The UI keeps this order, and shows only the first few without scrolling.
            "causes": causes or "No job waited.",
            "wait_job_hours": round(row["wait_job_h"] or 0.0, 1),
            "page": link(workspace, "overview", run.trace, policy=run.policy),
            **{f"{cause}_percent": round(100.0 * (shares.get(cause) or 0), 1) for cause in CAUSES},
            "basis": run.basis,
            "policy": run.summary,
            "reads_true_run_times": run.oracle,
            "dagster/partition_row_count": row["jobs"],
            "finished_jobs": row["finished_jobs"],
            "kernel_seconds": run.kernel_seconds,
            "reused": reused,
        }
        events.append(
            dg.AssetMaterialization("runs", metadata=metadata, partition=run_key(run.trace, run.policy))
        )
    for name, (column, severity) in RUN_CHECKS.items():
        faults = [
            f"{row[column]:,} jobs of {trace} under {policy}"
            for (trace, policy), row in rows.items()
            if row[column]
        ]
        checks.append(check(name, not faults, severity, description="; ".join(faults)))
    return events, checks


def of_catalog(workspace: Workspace) -> dg.MaterializeResult:
    shown, path = publish_catalog(workspace), dg.MetadataValue.path(workspace.catalog)
    return dg.MaterializeResult(
        metadata={"path": path, "traces": len(shown.traces), "runs": len(shown.all(StoredRun))}
    )


def link(workspace: Workspace, page: str, trace: str, **query: str) -> dg.MetadataValue:
    return dg.MetadataValue.url(page_address(workspace, page, trace=trace, **query))


def of_report(workspace: Workspace, trace: str, report: Report, **more: Any) -> dg.MaterializeResult:
    metadata: dict[str, Any] = {
        "report": link(workspace, "overview", trace),
        "path": dg.MetadataValue.path(report.path),
        "summary": verbatim(report.summary),
        "bytes": report.path.stat().st_size,
    }
    return dg.MaterializeResult(metadata=metadata | more)


def of_advice(workspace: Workspace, trace: str, tables: Tables) -> dg.MaterializeResult:
    from whywait._studies.text import advice_text  # numba takes half a second to import

    found = tables["advice"].row(0, named=True)
    metadata = {
        "verdict": found["verdict"],
        "baseline": found["baseline"],
        "jobs": found["earlier_jobs"] + found["later_jobs"],
        "advice": verbatim(advice_text(tables, read_manifest(workspace).trace(trace).format)),
        "report": link(workspace, "advice", trace),
    }
    return dg.MaterializeResult(metadata=metadata, check_results=[check(IS_CURRENT, True)])


def check(
    name: str, passed: bool, severity: dg.AssetCheckSeverity = WARN, **details: Any
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(check_name=name, passed=passed, severity=severity, **details)


def checked(checks: Sequence[Any], *materializations: object) -> Events:
    """What fails a check as an error is not materialized, so no report is built on its figures."""
    failed = [each for each in checks if not each.passed and each.severity == ERROR]
    yield from () if failed else materializations
    yield from checks
    if failed:
        raise WhywaitError(
            f"The check {failed[0].check_name} failed for {failed[0].description}. This is a fault in "
            "whywait, not in your data; please report it."
        )


def as_events(asset: str, trace: str, result: dg.MaterializeResult) -> Events:
    """For a step that was done outside its asset."""
    made = dg.AssetMaterialization(asset, partition=to_key(trace), metadata=result.metadata)
    return checked(evaluations(asset, trace, result.check_results), made)


def evaluations(asset: str, trace: str, checks: Checks) -> list[dg.AssetCheckEvaluation]:
    key = None if asset in ("trace", "runs") else to_key(trace)  # Their checks have no partitions.
    parts = ("check_name", "passed", "metadata", "severity", "description")
    return [
        dg.AssetCheckEvaluation(dg.AssetKey(asset), partition=key, blocking=False, **pick(each, parts))
        for each in checks
    ]


def verbatim(text: str) -> dg.MetadataValue:
    return dg.MetadataValue.md("".join(f"    {line}\n" for line in text.splitlines()))


def _lines(lines: list[str] | None) -> dg.MetadataValue:
    return dg.MetadataValue.text("\n".join(lines or ["None"]))
