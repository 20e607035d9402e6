"""Writing a trace's report, and the index of all of them."""

from pathlib import Path

from whywait._policies import Policy, load_policy
from whywait._workspace.catalog import connect_quickly, intact_part, publish_catalog
from whywait._workspace.layout import Workspace, replace_text
from whywait._workspace.manifest import read_manifest
from whywait._workspace.replays import RECORDED, ensure_runs
from whywait_analytics.facts import Facts
from whywait_analytics.report import render_index, report_of
from whywait_analytics.summary import summary_of


def write_report(workspace: Workspace, trace: str) -> tuple[Path, str]:
    """Returns the page's path and its short version."""
    # Under the lock, so that of two commands the later one's page stays.
    with workspace.locked():
        with connect_quickly(workspace, read_manifest(workspace).with_runs(trace)) as con:
            facts = Facts(con, trace)
            replace_text(workspace.report(trace), report_of(facts))
            summary = summary_of(facts)
        _write_index(workspace)
    return workspace.report(trace), summary


def show_study(workspace: Workspace, trace: str, policy: Policy) -> Path:
    """Bring the catalog and the report up to date. A report needs a run: without one, `policy` is run."""
    manifest = read_manifest(workspace)
    if not manifest.runs_of(trace):
        history = [load_policy(RECORDED)] if manifest.trace(trace).has_history else []
        list(ensure_runs(workspace, trace, [*history, policy]))
    publish_catalog(workspace)
    return write_report(workspace, trace)[0]


def _write_index(workspace: Workspace) -> None:
    manifest = intact_part(workspace)
    reported = [
        trace for trace in manifest.traces if manifest.runs_of(trace) and workspace.report(trace).exists()
    ]
    with connect_quickly(workspace, manifest) as con:
        replace_text(
            workspace.index, render_index(con, {trace: workspace.report(trace).name for trace in reported})
        )
