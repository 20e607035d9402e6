"""Writing a trace's report, its exports, comparisons, and the index of them all."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from whywait._errors import WhywaitError
from whywait._policies import Policy, load_policy
from whywait._workspace.catalog import connect_quickly, intact_part, publish_catalog
from whywait._workspace.layout import Workspace, file_name, replace_text
from whywait._workspace.manifest import read_manifest
from whywait._workspace.replays import RECORDED, ensure_runs
from whywait_analytics.facts import Facts
from whywait_analytics.report import Page, report_page
from whywait_analytics.report.index import Entry, card_in, render_index
from whywait_analytics.summary import summary_of
from whywait_analytics.summary.changes import Changes
from whywait_analytics.summary.record import as_json, markdown_of, record_of

log = logging.getLogger("whywait")


def write_report(workspace: Workspace, trace: str, export: Path | None = None) -> tuple[Path, str]:
    """Returns the page's path and its short version. With `export`, its parts go in a folder there too."""
    # Under the lock, so that of two commands the later one's page stays.
    with workspace.locked(), facts_of(workspace, trace) as facts:
        page = report_page(facts)
        replace_text(workspace.report(trace), page.html)
        write_index(workspace)
        if export:
            write_exports(export / file_name(trace), page, markdown_of(facts), record_of(facts))
        return workspace.report(trace), summary_of(facts)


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
    manifest = read_manifest(workspace)
    if not manifest.runs_of(trace):
        history = [load_policy(RECORDED)] if manifest.trace(trace).has_history else []
        list(ensure_runs(workspace, trace, [*history, policy]))
    publish_catalog(workspace)
    return write_report(workspace, trace)[0]


@contextmanager
def facts_of(workspace: Workspace, trace: str, policy: str | None = None) -> Iterator[Facts]:
    with connect_quickly(workspace, read_manifest(workspace).with_runs(trace)) as con:
        yield Facts(con, trace, policy)


def write_exports(folder: Path, page: Page, markdown: str, record: dict[str, Any]) -> None:
    from whywait_analytics.report.export import exports

    texts = {"report.html": page.html, "summary.md": markdown, "summary.json": as_json(record)}
    files = {name: text.encode() for name, text in texts.items()} | dict(exports(page))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    log.info("Exported %d files to %s", len(files), folder)


def comparisons_folder(workspace: Workspace) -> Path:
    return workspace.index.with_name("comparisons")


def write_index(workspace: Workspace) -> None:
    """Hold the lock."""

    def links(pages: Iterable[Path]) -> list[tuple[str, str]]:
        return [(page.stem, quote(page.relative_to(workspace.index.parent).as_posix())) for page in pages]

    manifest = intact_part(workspace)
    entries = [
        Entry(
            trace,
            page.name,
            card_in(page.read_text("utf-8", "replace")),
            links(workspace.dated_reports(trace)),
        )
        for trace in sorted(manifest.traces)
        if manifest.runs_of(trace) and (page := workspace.report(trace)).exists()
    ]
    replace_text(
        workspace.index, render_index(entries, links(sorted(comparisons_folder(workspace).glob("*.html"))))
    )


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
