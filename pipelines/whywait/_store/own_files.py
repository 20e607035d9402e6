"""Knowing whywait's files by their content, where no ledger lists them."""

import hashlib
import html
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from whywait._store.database import open_database
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import Manifest, read_manifest
from whywait_analytics.paper.seal import is_paper_file
from whywait_analytics.resources import read_toml
from whywait_analytics.words import clip

Found = tuple[Path, list[str]]  # with the traces that it is about

EXPORT_FOLDERS = {
    "charts": (".svg", ".png", ".pdf"),
    "tables": (".csv", ".parquet"),
    "paper": (".pdf", ".tex"),
}


def is_page(path: Path) -> bool:
    head = _content(path, 4096)
    return head.startswith(b"<!doctype html>") and " \N{MIDDLE DOT} whywait</title>".encode() in head


def is_metrics(content: bytes) -> bool:
    return all(re.match(rb"(# (HELP|TYPE) )?whywait_", line) for line in content.splitlines())


def is_dagster_home(folder: Path) -> bool:
    return b"Written once by whywait" in _content(folder / "dagster.yaml")


def is_catalog(path: Path) -> bool:
    """Whether it has whywait's views, and no table or view that a client added."""
    with tempfile.TemporaryDirectory(prefix="whywait-") as folder:
        # A client's log may be of an earlier catalog, and then stops this one from opening.
        for endings in (("", ".wal"), ("",)):
            copy = Path(folder, f"copy{len(endings)}.duckdb")
            with suppress(OSError, duckdb.Error):
                for ending in endings:
                    shutil.copyfile(f"{path}{ending}", f"{copy}{ending}")
                with open_database(copy) as con:
                    tables = con.sql("SELECT table_name FROM duckdb_tables()").fetchall()
                    views = con.sql("SELECT schema_name, view_name FROM duckdb_views").fetchall()
                shown = {name for schema, name in views if schema not in ("stored", "internal")}
                known = read_toml("sql/comments.toml")["views"].keys()
                return not tables and ("stored", "traces") in views and shown <= known
    return False


def files_in(workspace: Workspace) -> Iterator[Found]:
    manifest = read_manifest(workspace)
    traces = list(manifest.traces)
    for page in filter(is_page, workspace.reports.glob("*.html")):
        yield page, [trace for trace in traces if workspace.report(trace) == page]
    for page in filter(is_page, workspace.comparisons.glob("*.html")):
        yield page, _compared(page, traces)
    for file in workspace.reports.glob("dated/*/????-??-??*.json"):
        if (summary := _summary(file)).get("date") == file.stem:
            parts = (file.with_suffix(ending) for ending in (".html", ".md", ".json"))
            yield from ((part, [summary["trace"]]) for part in parts if part.is_file())
    for file in workspace.policies.glob("advice-*.toml"):
        text = _content(file).replace(b"\r\n", b"\n")
        if file.stem.endswith(f"-{hashlib.sha256(text).hexdigest()[:4]}"):
            yield file, traces  # It does not say which.
    if not traces:
        return
    yield from _parquet_folders(workspace, manifest)
    if manifest.known_runs() and (workspace.dagster_home / "event_log.db").exists():
        yield workspace.dagster_home, []


def files_anywhere(workspace: Workspace) -> Iterator[Found]:
    """Exports and metrics, which go where the user says. It searches the whole workspace, so it is slow."""
    traces = list(read_manifest(workspace).traces)
    for folder, _, names in os.walk(workspace.root):
        if "report.html" in names:
            yield from files_in_export(Path(folder))
        metrics = (Path(folder, name) for name in names if name.endswith(".prom"))
        yield from ((file, traces) for file in metrics if is_metrics(_content(file) or b"-"))


def files_in_export(folder: Path) -> Iterator[Found]:
    page, summary = folder / "report.html", _summary(folder / "summary.json")
    if not is_page(page):
        return
    traces = sorted({side["trace"] for side in summary.get("sides", [summary]) if side})
    parts = [page, *(folder / name for name in ("summary.md", "summary.json") if summary)]
    figures = set(
        re.findall(r'<div class="source" data-name="(\w+)"', _content(page).decode(errors="replace"))
    )
    for name, endings in EXPORT_FOLDERS.items():
        files = (file for file in (folder / name).glob("*") if file.suffix in endings)
        parts += (file for file in files if figures & {file.stem, re.sub(r"_\d$", "", file.stem)})
    parts += (file for file in (folder / "paper").glob("*") if is_paper_file(_content(file)))
    yield from ((part, traces) for part in parts if part.is_file())


def _compared(page: Path, traces: list[str]) -> list[str]:
    text = _content(page).decode(errors="replace")
    if found := re.search(r'(?m)^const SUBTITLE = (".*");$', text):  # as 0.1 wrote it
        sides = f"; {json.loads(found[1])}"
    else:
        sides = "; " + html.unescape("".join(re.findall(r'<body[^>]* data-subtitle="([^"]*)"', text)[:1]))
    return [trace for trace in traces if f"; {clip(trace, 30)}: " in sides]


def _parquet_folders(workspace: Workspace, manifest: Manifest) -> Iterator[Found]:
    """Retired ones too. Their files begin with the column `trace`, which also begins the folder's name."""
    listed = {workspace.parquet / entry.folder: [entry.trace] for entry in manifest.entries()}
    yield from listed.items()
    for folder in set(workspace.parquet.glob(f"*/*.{'[0-9a-f]' * 8}")) - listed.keys():
        import pyarrow.parquet

        for file in (folder / f"{table}.parquet" for table in manifest.columns):
            with suppress(OSError, ValueError, StopIteration):
                rows = next(pyarrow.parquet.ParquetFile(file).iter_batches(1))
                trace = str(rows[0][0])
                if rows.schema.names[0] == "trace" and folder.name.startswith(f"{file_name(trace)}."):
                    yield folder, [trace]
                    break


def _summary(file: Path) -> dict[str, Any]:
    with suppress(ValueError, TypeError, KeyError):
        summary = json.loads(_content(file))
        if summary["format"] == 1 and "answer" in summary and summary.keys() & {"trace", "sides"}:
            return summary
    return {}


def _content(path: Path, most: int = -1) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(most)
    return b""
