"""What all pages share: publishing them with their exports, their index, and the mark of an outdated one."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from whywait._progress import doing
from whywait._store.catalog import connect, intact_part
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.ownership import is_ours, require_ours, traces_of, write_files, written
from whywait_analytics.facts import Facts
from whywait_analytics.report import Page
from whywait_analytics.report.index import (
    Entry,
    Link,
    card_in,
    is_outdated,
    marked_outdated,
    render_index,
    title_in,
)
from whywait_analytics.summary.record import as_json

log = logging.getLogger("whywait")

Pages = TypeVar("Pages")


class Report(NamedTuple):
    """A page that has been written, and its short version for a terminal."""

    path: Path
    summary: str

    def __str__(self) -> str:
        return f"{self.summary.rstrip()}\n\nReport: {self.path}"


class Rendered(NamedTuple):
    """A page that has yet to be written."""

    path: Path
    html: str
    summary: str
    traces: list[str]  # that it is about
    export: Path | None  # the folder of `exported`
    exported: dict[Path, bytes]


@contextmanager
def facts_of(workspace: Workspace, trace: str, policy: str | None = None) -> Iterator[Facts]:
    manifest = read_manifest(workspace)
    stored = manifest.trace(trace)
    if stored.has_unkeyed_pseudonyms:
        log.warning(
            "The pseudonyms of %r can be guessed. Replace them with: %s", trace, stored.rebuild_command
        )
    with connect(workspace, manifest.with_runs(trace)) as con:
        yield Facts(con, trace, policy)


@doing("exporting charts and tables")
def export_files(folder: Path, page: Page, markdown: str, record: dict[str, Any]) -> dict[Path, bytes]:
    from whywait_analytics.report.export import exports

    texts = {"report.html": page.html, "summary.md": markdown, "summary.json": as_json(record)}
    files = dict(exports(page)) | {name: text.encode() for name, text in texts.items()}
    return {folder / name: content for name, content in files.items()}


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


def publish(
    workspace: Workspace, traces: Collection[str], render: Callable[[], list[Rendered]]
) -> list[Report]:
    """If a user's file is in the way of any, none is written."""
    with rendering(workspace, traces, render) as pages:
        for page in pages:
            require_ours(workspace, [page.path, workspace.index, *page.exported], page.export)
        for page in pages:
            write_files(workspace, {page.path: page.html.encode()}, page.traces)
            if page.export:
                write_files(workspace, page.exported, page.traces, page.export)
                log.info("Exported %d files to %s", len(page.exported), page.export)
    write_index(workspace)
    return [Report(page.path, page.summary) for page in pages]


def comparisons_of(workspace: Workspace, trace: str) -> list[Path]:
    pages = (path for path in written(workspace, trace) if path.parent == workspace.comparisons)
    return [page for page in pages if is_ours(workspace, page)]


def mark_pages(workspace: Workspace, trace: str) -> None:
    """Say on each of a trace's pages that it has changed. The mark goes when the page is next written."""
    report = workspace.report(trace)
    pages = [*comparisons_of(workspace, trace), *([report] if report in written(workspace, trace) else [])]
    for page in [workspace.index, *pages] if pages else []:
        mark_page(workspace, page)


def mark_page(workspace: Workspace, page: Path) -> None:
    with workspace.locked():
        if is_ours(workspace, page) and (text := _text(page)) and not is_outdated(text):
            marked = marked_outdated(text, "compare" if page.parent == workspace.comparisons else "report")
            write_files(workspace, {page: marked.encode()}, traces_of(workspace, page))


def is_report_due(workspace: Workspace, trace: str) -> bool:
    """Whether the trace's page is marked as outdated, and there are runs to write it from."""
    return bool(read_manifest(workspace).runs_of(trace)) and is_outdated(_text(workspace.report(trace)))


def write_index(workspace: Workspace, only_if_there: bool = False) -> None:
    """It has a lock of its own, so whoever writes last has seen every page. Do not hold the workspace's."""
    if only_if_there and not (workspace.index.is_file() and is_ours(workspace, workspace.index)):
        return
    with workspace.locked(".index-lock"):
        write_files(workspace, {workspace.index: render_index(*index_entries(workspace)).encode()})


def index_entries(workspace: Workspace) -> tuple[list[Entry], list[Entry]]:
    """The traces' reports, and the comparisons. Their links count from the folder of reports."""

    def link(page: Path) -> Link:
        return Link(page.stem, quote(page.relative_to(workspace.reports).as_posix()))

    def entry(name: str | None, page: Path, dated: Iterable[Path] = ()) -> Entry:
        text = _text(page)
        title = name or title_in(text) or page.stem
        return Entry(title, link(page).address, card_in(text), is_outdated(text), list(map(link, dated)))

    manifest = intact_part(workspace)
    reports = [
        entry(trace, page, workspace.dated_reports(trace))
        for trace in sorted(manifest.traces)
        if manifest.known_runs(trace) and (page := workspace.report(trace)).is_file()
    ]
    return reports, [entry(None, page) for page in sorted(workspace.comparisons.glob("*.html"))]


def _text(page: Path) -> str:
    with suppress(OSError):  # Another command may have just removed it.
        return page.read_bytes().decode(errors="replace")
    return ""
