"""Writing a trace's report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.presets import RECORDED
from whywait._services.report.comparisons import update_comparisons
from whywait._services.report.pages import (
    export_files,
    facts_of,
    rendering,
    require_room,
    write_export,
    write_index,
)
from whywait._services.run import ensure_runs, recompute_runs
from whywait._store.catalog import publish_catalog
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import read_manifest
from whywait._store.ownership import require_ours, write_files
from whywait._systems.policies import load_policy
from whywait_analytics.facts import Facts
from whywait_analytics.report import report_page
from whywait_analytics.summary import summary_of
from whywait_analytics.summary.changes import Changes
from whywait_analytics.summary.record import as_json, markdown_of, record_of


class _Report(NamedTuple):
    trace: str
    html: str
    summary: str
    folder: Path | None  # of its export
    exported: dict[Path, bytes]


def write_report(workspace: Workspace, trace: str) -> tuple[Path, str]:
    """Returns the page's path and its short version."""
    return workspace.report(trace), write_reports(workspace, [trace])[0]


def write_reports(workspace: Workspace, traces: Sequence[str], export: Path | None = None) -> list[str]:
    """With the catalog, their comparisons and the index. With `export`, each also gets a folder there."""
    require_room(workspace, traces)

    def render() -> list[_Report]:
        return [_rendered(workspace, trace, export and export / file_name(trace)) for trace in traces]

    with rendering(workspace, traces, render) as reports:
        publish_catalog(workspace)
        for report in reports:
            write_files(workspace, {workspace.report(report.trace): report.html.encode()}, [report.trace])
        write_index(workspace)
        for report in reports:
            if report.folder:
                write_export(workspace, report.folder, report.exported, [report.trace])
    update_comparisons(workspace, traces)
    return [report.summary for report in reports]


def _rendered(workspace: Workspace, trace: str, folder: Path | None) -> _Report:
    with facts_of(workspace, trace) as facts:
        page = report_page(facts)
        exported = export_files(folder, page, markdown_of(facts), record_of(facts)) if folder else {}
        require_ours(workspace, exported, folder)
        return _Report(trace, page.html, summary_of(facts), folder, exported)


def report_files(workspace: Workspace, trace: str, previous: dict[str, Any] | None = None) -> dict[str, str]:
    """The report and its summaries by suffix. Given an earlier JSON summary, all say what has changed."""
    with facts_of(workspace, trace) as facts:
        changes = None if previous is None else _changes(facts, previous)
        return {
            ".html": report_page(facts, changes).html,
            ".md": markdown_of(facts, changes),
            ".json": as_json(record_of(facts, changes)),
        }


def show_study(workspace: Workspace, trace: str, policy: Policy) -> Path:
    """Bring the catalog and the report up to date. A report needs a run: without one, `policy` is run."""
    recompute_runs(workspace, trace)
    manifest = read_manifest(workspace)
    if not manifest.runs_of(trace):
        history = [load_policy(RECORDED)] if manifest.trace(trace).has_history else []
        list(ensure_runs(workspace, trace, [*history, policy]))
    return write_report(workspace, trace)[0]


def _changes(facts: Facts, previous: dict[str, Any]) -> Changes:
    from pydantic import ValidationError

    from whywait_analytics.summary.earlier import Earlier

    try:
        return Changes(facts, Earlier.model_validate(previous))
    except ValidationError as error:
        first = error.errors()[0]
        raise WhywaitError(
            f"The last summary of {facts.trace['trace']!r} is damaged or from a newer whywait "
            f"({'.'.join(map(str, first['loc']))}: {first['msg']}). Move its .json file aside, or upgrade."
        ) from None
