"""What the UI shows about a trace and its runs: metadata, and the results of checks."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from whywait._errors import WhywaitError
from whywait._model.run import CAUSES
from whywait._store.database import connect
from whywait._store.layout import Workspace
from whywait._store.manifest import Manifest, StoredRun, StoredTrace, read_manifest

Figures = dict[str, Any]


def trace_figures(workspace: Workspace, stored: StoredTrace) -> Figures:
    with connect(workspace, Manifest({stored.trace: stored})) as con:
        return _query(con, "trace.sql")[0]


def trace_metadata(workspace: Workspace, stored: StoredTrace, figures: Figures) -> dict[str, Any]:
    return {
        "dagster/partition_row_count": figures["jobs"],
        "format": stored.format,
        "origin": stored.origin,
        "has_recorded_starts": stored.has_history,
        **{count: figures[count] for count in ("gpu_jobs", "tenants", "nodes")},
        "excluded_jobs": stored.tables["excluded"].rows,
        "assumptions": _lines(figures["assumptions"]),
        "parquet": dg.MetadataValue.path(workspace.parquet / stored.folder),
    }


def trace_checks(figures: Figures) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            check_name="ids_are_unique",
            passed=not figures["repeated_ids"],
            description=f"{figures['repeated_ids']:,} repeated job ids",
        ),
        dg.AssetCheckResult(
            check_name="no_job_is_excluded",
            passed=not figures["exclusions"],
            severity=dg.AssetCheckSeverity.WARN,
            metadata={"reasons": _lines(figures["exclusions"])},
        ),
    ]


def run_figures(workspace: Workspace, trace: str, runs: Sequence[tuple[StoredRun, bool]]) -> list[Figures]:
    """Each run comes with whether it was reused."""
    stored = read_manifest(workspace).trace(trace)
    part = Manifest({trace: stored}, {(trace, run.policy): run for run, _ in runs})
    with connect(workspace, part) as con:
        rows = {row["policy"]: row for row in _query(con, "runs.sql")}
    jobs = stored.tables["jobs"].rows
    return [rows[run.policy] | {"run": run, "reused": reused, "trace_jobs": jobs} for run, reused in runs]


def run_metadata(figures: Figures) -> dict[str, Any]:
    run, shares = figures["run"], figures["shares"] or {}
    return {
        "basis": run.basis,
        "policy": run.summary,
        "reads_true_run_times": run.oracle,
        "dagster/partition_row_count": figures["jobs"],
        "finished_jobs": figures["finished_jobs"],
        "wait_job_hours": round(figures["wait_job_h"] or 0.0, 1),
        **{f"{cause}_percent": round(100.0 * (shares.get(cause) or 0), 1) for cause in CAUSES},
        "kernel_seconds": run.kernel_seconds,
        "reused": figures["reused"],
    }


def run_checks(runs: list[Figures]) -> list[dg.AssetCheckResult]:
    def check(name: str, faults: list[int], severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
        found = [
            f"{count:,} jobs of {figures['run'].trace} under {figures['policy']}"
            for figures, count in zip(runs, faults, strict=True)
            if count
        ]
        return dg.AssetCheckResult(
            check_name=name, passed=not found, severity=severity, description="; ".join(found)
        )

    error, warn = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN
    return [
        check("every_job_has_an_outcome", [abs(run["trace_jobs"] - run["jobs"]) for run in runs], error),
        check("causes_add_up", [run["miscounted_jobs"] for run in runs], error),
        check("no_job_is_stranded", [run["stranded_jobs"] for run in runs], warn),
    ]


def require_sound(checks: Iterable[dg.AssetCheckResult]) -> None:
    """Stop at a failed check whose severity is error: no report should be built on such figures."""
    for check in checks:
        if not check.passed and check.severity == dg.AssetCheckSeverity.ERROR:
            raise WhywaitError(
                f"The check {check.check_name} failed for {check.description}. This is a fault in whywait, "
                "not in your data; please report it."
            )


def verbatim(text: str) -> dg.MetadataValue:
    return dg.MetadataValue.md("".join(f"    {line}\n" for line in text.splitlines()))


def _lines(lines: list[str] | None) -> dg.MetadataValue:
    return dg.MetadataValue.text("\n".join(lines or ["None"]))


def _query(con: DuckDBPyConnection, file: str) -> list[Figures]:
    result = con.execute(files(__package__).joinpath("sql", file).read_text(encoding="utf-8"))
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
