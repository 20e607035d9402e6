"""What all pages share: their places, the index of them, exports, and the mark of an outdated one."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from whywait._store.catalog import connect_quickly, intact_part
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.ownership import is_ours, require_ours, traces_of, write_files, written
from whywait_analytics.facts import Facts
from whywait_analytics.report import Page
from whywait_analytics.report.index import Entry, Link, card_in, is_outdated, marked_outdated, render_index
from whywait_analytics.summary.record import as_json

log = logging.getLogger("whywait")

Pages = TypeVar("Pages")


def require_room(workspace: Workspace, traces: Iterable[str], *more: Path) -> None:
    """Refuse, before any work, if a user's file lies where these traces' results go."""
    require_ours(workspace, [workspace.catalog, workspace.index, *map(workspace.report, traces), *more])


@contextmanager
def rendering(workspace: Workspace, traces: Collection[str], render: Callable[[], Pages]) -> Iterator[Pages]:
    """Render without the lock, then hold it to publish. If the traces changed meanwhile, render again."""

    def state() -> object:
        return [entry for entry in read_manifest(workspace).entries() if entry.trace in traces]

    while True:
        before, pages = state(), render()
        with workspace.locked():
            if state() == before:
                yield pages
                return


@contextmanager
def facts_of(workspace: Workspace, trace: str, policy: str | None = None) -> Iterator[Facts]:
    manifest = read_manifest(workspace)
    stored = manifest.trace(trace)
    if stored.has_unkeyed_pseudonyms:
        log.warning(
            "The pseudonyms of %r can be guessed. Replace them with: %s", trace, stored.rebuild_command
        )
    with connect_quickly(workspace, manifest.with_runs(trace)) as con:
        yield Facts(con, trace, policy)


def export_files(folder: Path, page: Page, markdown: str, record: dict[str, Any]) -> dict[Path, bytes]:
    from whywait_analytics.report.export import exports

    texts = {"report.html": page.html, "summary.md": markdown, "summary.json": as_json(record)}
    files = dict(exports(page)) | {name: text.encode() for name, text in texts.items()}
    return {folder / name: content for name, content in files.items()}


def write_export(workspace: Workspace, folder: Path, files: dict[Path, bytes], traces: list[str]) -> None:
    write_files(workspace, files, traces, export=folder)
    log.info("Exported %d files to %s", len(files), folder)


def comparisons_of(workspace: Workspace, trace: str) -> list[Path]:
    pages = (path for path in written(workspace, trace) if path.parent == workspace.comparisons)
    return [page for page in pages if is_ours(workspace, page)]


def mark_pages(workspace: Workspace, trace: str) -> None:
    """Say on each of a trace's pages that it has changed. The mark goes when the page is next written."""
    report = workspace.report(trace)
    pages = [*comparisons_of(workspace, trace), *([report] if report in written(workspace, trace) else [])]
    for page in pages:
        mark_page(workspace, page)
    if pages and is_ours(workspace, workspace.index):
        write_index(workspace)


def mark_page(workspace: Workspace, page: Path) -> None:
    if is_ours(workspace, page) and not is_outdated(text := _text(page)):
        marked = marked_outdated(text, "compare" if page.parent == workspace.comparisons else "report")
        write_files(workspace, {page: marked.encode()}, traces_of(workspace, page))


def is_report_due(workspace: Workspace, trace: str) -> bool:
    """Whether the trace's page is marked as outdated, and there are runs to write it from."""
    page = workspace.report(trace)
    return bool(read_manifest(workspace).runs_of(trace)) and page.is_file() and is_outdated(_text(page))


def write_index(workspace: Workspace) -> None:
    """Hold the lock."""

    def link(page: Path) -> Link:
        return Link(page.stem, quote(page.relative_to(workspace.index.parent).as_posix()))

    def entry(name: str, page: Path, dated: Iterable[Path] = ()) -> Entry:
        text = _text(page)
        return Entry(name, link(page).address, card_in(text), is_outdated(text), list(map(link, dated)))

    manifest = intact_part(workspace)
    reports = [
        entry(trace, page, workspace.dated_reports(trace))
        for trace in sorted(manifest.traces)
        if (manifest.runs_of(trace) or manifest.owed_of(trace))
        and (page := workspace.report(trace)).is_file()
    ]
    comparisons = [entry(page.stem, page) for page in sorted(workspace.comparisons.glob("*.html"))]
    write_files(workspace, {workspace.index: render_index(reports, comparisons).encode()})


def _text(page: Path) -> str:
    return page.read_bytes().decode(errors="replace")
