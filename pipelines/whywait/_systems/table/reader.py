"""Recognising the tables of a source, and putting them together."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from whywait._errors import WhywaitError
from whywait._files import ids
from whywait._files.delimited import find_layout
from whywait._files.options import ReadOptions
from whywait._files.parquet import is_parquet
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._model.trace import Trace
from whywait._systems.common.draft import ASSUMED_UTC, Draft
from whywait._systems.common.finishing import finish
from whywait._systems.common.finishing.quotas import LIMIT
from whywait._systems.common.overlaps import listings_note
from whywait._systems.table.allocations import read_allocations
from whywait._systems.table.cluster import read_nodes, read_quotas
from whywait._systems.table.columns import COLUMNS, note_unread, open_sheet
from whywait._systems.table.jobs import read_jobs
from whywait._systems.table.merging import last_listed
from whywait._systems.table.roles import files_by_role, looks_like_table, uppermost


def recognises(source: Source) -> bool:
    if len(source.files) > 1 or source.files[0].sheet:
        return any(map(looks_like_table, source))
    file = source.files[0]
    if is_parquet(file):
        return True
    is_text = "\0" not in file.head and not file.head.lstrip().startswith(("{", "["))
    return is_text and len(find_layout(file, COLUMNS["jobs"]).names) > 1


def has_our_columns(source: Source) -> bool:
    """Whether the jobs are beyond doubt in this format, whatever else lies beside them."""
    texts = (file for file in uppermost(source) if not is_parquet(file))
    return any(has_columns(file, ["submit_time", "gpus"]) for file in texts)


def read(source: Source, options: ReadOptions) -> Draft:
    files = files_by_role(source, options.columns)
    if "jobs" not in files:
        for file in source:
            file.check()
        raise WhywaitError(
            f"{source.path} has no table of jobs. "
            "Name it jobs.csv, jobs.xlsx or jobs.parquet, or name its sheet jobs."
        )
    replaced = {"nodes": options.nodes, "quotas": options.quotas}
    files = {role: found for role, found in files.items() if not replaced.get(role)}
    draft = _draft(
        {role: [open_sheet(file, role, options) for file in files[role]] for role in files}, options
    )
    for role in replaced:
        if len(files.get(role, ())) > 1:
            draft.assume(role, listings_note(role, files[role]))
    return draft


def trace_from_frames(
    jobs: pl.DataFrame,
    nodes: pl.DataFrame | None = None,
    quotas: pl.DataFrame | None = None,
    allocations: pl.DataFrame | None = None,
    name: str = "trace",
) -> Trace:
    """Build a trace from frames that have the table format's columns."""
    options = ReadOptions()
    frames = {"jobs": jobs, "nodes": nodes, "quotas": quotas, "allocations": allocations}
    sheets = {
        role: [Sheet.from_frame(frame, role, options)] for role, frame in frames.items() if frame is not None
    }
    return finish(_draft(sheets, options), name, "table", name)


def _draft(sheets: Mapping[str, Sequence[Sheet]], options: ReadOptions) -> Draft:
    clock, notes = Clock(options), list(_settle_ids(sheets))
    timed = any("start_time" in sheet for sheet in sheets.get("allocations", ()))
    draft = read_jobs(sheets["jobs"], clock, needs_run_time=not timed)
    if "nodes" in sheets:
        draft.nodes = last_listed([read_nodes(sheet, clock) for sheet in sheets["nodes"]], ["node"])
    if "quotas" in sheets:
        draft.quotas = last_listed([read_quotas(sheet, clock) for sheet in sheets["quotas"]], LIMIT)
    if "allocations" in sheets:
        read_allocations(sheets["allocations"], clock, draft)
    for note in notes:
        draft.assume("ids", note)
    for role, found in sheets.items():
        for sheet in found:
            note_unread(draft, role, sheet)
    if clock.assumed_zone:
        draft.assume("times", ASSUMED_UTC)
    return draft


def _settle_ids(sheets: Mapping[str, Sequence[Sheet]]) -> Iterator[str]:
    """Ids join the tables, so `1.0` must mean the same in all of them. Says what it means."""
    tables = [(role, sheet) for role, found in sheets.items() for sheet in found]
    for kind in ids.KINDS:
        columns = [
            (sheet, name)
            for role, sheet in tables
            for name in kind
            if name in COLUMNS[role] and name in sheet
        ]
        if not any(sheet.may_have_decimals(name) for sheet, name in columns):
            continue
        written = [sheet.as_written(name) for sheet, name in columns]
        if any(map(ids.decimals_matter, written)):
            for _, sheet in tables:
                sheet.decimal_ids = {*sheet.decimal_ids, *kind}
            yield f"In the column {kind[0]}, decimals tell ids apart, so they are kept as written."
        elif any(len(ids.with_decimals(column)) for column in written):
            yield f"In the column {kind[0]}, ids that were saved with .0 are read as whole numbers."
