"""Writing a trace's report, and with it the catalog, the trace's comparisons and the index."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.presets import RECORDED, preset
from whywait._progress import doing, each
from whywait._services.report.comparisons import update_comparisons
from whywait._services.report.pages import Rendered, Report, export_files, facts_of, publish
from whywait._services.run import ensure_runs, recompute_runs
from whywait._store.catalog import publish_catalog
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import PendingRun, read_manifest
from whywait._store.ownership import require_own_outputs
from whywait_analytics.facts import Facts
from whywait_analytics.report import report_page
from whywait_analytics.report.series import Series
from whywait_analytics.report.trace import SECTIONS
from whywait_analytics.slices import Scope, Slice
from whywait_analytics.summary import summary_of
from whywait_analytics.summary.changes import Changes
from whywait_analytics.summary.record import as_json, markdown_of, record_of

log = logging.getLogger("whywait")

MOST_PERIODS = 8


def write_report(workspace: Workspace, trace: str) -> Report:
    return write_reports(workspace, [trace])[0]


@doing("Reporting")
def write_reports(workspace: Workspace, traces: Sequence[str], export: Path | None = None) -> list[Report]:
    """Of these traces, or else all that have runs. With `export`, each also gets a folder there."""
    manifest = read_manifest(workspace)
    if not (traces := traces or [trace for trace in manifest.traces if manifest.runs_of(trace)]):
        raise WhywaitError(f"{workspace.root} has no runs to report on. Make some with `whywait run`.")
    for trace in traces:
        remedy = manifest.with_runs(trace).trace(trace).rebuild_command
        if pending := ", ".join(run.policy for run in manifest.all(PendingRun, trace)):
            log.warning("%s has changed, and lacks %s. Finish with: %s", trace, pending, remedy)
    require_own_outputs(workspace, traces)
    reports = publish(workspace, traces, lambda: [_rendered(workspace, trace, export) for trace in traces])
    publish_catalog(workspace)
    update_comparisons(workspace, traces)
    return reports


def _rendered(workspace: Workspace, trace: str, export: Path | None) -> Rendered:
    with facts_of(workspace, trace) as facts:
        page = report_page(facts, sections=each(f"sections on {trace}", SECTIONS))
        folder = export and export / file_name(trace)
        exported = export_files(folder, page, markdown_of(facts), record_of(facts)) if folder else {}
        exported |= _for_papers(folder, facts) if folder else {}
        return Rendered(workspace.report(trace), page.html, summary_of(facts), [trace], folder, exported)


@doing("exporting for papers")
def _for_papers(folder: Path, facts: Facts) -> dict[Path, bytes]:
    from whywait_analytics.paper.files import paper_files

    return {folder / "paper" / name: content for name, content in paper_files(facts)}


def report_files(
    workspace: Workspace, trace: str, previous: dict[str, Any] | None = None, ends: Sequence[int] = ()
) -> dict[str, str]:
    """The report and its summaries by suffix. Given an earlier JSON summary, all say what has changed.

    The page and the Markdown are then about the jobs that came since. `ends` are the last submissions of
    the reports before that one.
    """
    with facts_of(workspace, trace) as facts:
        changes = None if previous is None else _changes(facts, previous)
        own, series = facts, None
        if changes and changes.recent:
            since = changes.earlier.last_submit_s + 1
            own = Slice(facts, Scope(from_s=since))
            bounds = [None, *sorted({end + 1 for end in ends if end + 1 < since}), since, None]
            series = Series(facts, bounds[-MOST_PERIODS - 1 :])
        return {
            ".html": report_page(own, changes, series=series).html,
            ".md": markdown_of(own, changes),
            ".json": as_json(record_of(facts, changes)),
        }


def show_study(workspace: Workspace, trace: str, policy: Policy) -> Path:
    """Bring the catalog and the report up to date. A report needs a run: without one, `policy` is run."""
    recompute_runs(workspace, trace)
    if not read_manifest(workspace).runs_of(trace):
        ensure_runs(workspace, trace, [preset(RECORDED), policy])
    return write_report(workspace, trace).path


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
