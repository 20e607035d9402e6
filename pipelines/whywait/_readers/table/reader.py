"""Recognising the tables of a source, and putting them together."""

from collections.abc import Mapping, Sequence

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._readers.cuts import note_cuts
from whywait._readers.delimited import find_layout
from whywait._readers.draft import Draft
from whywait._readers.finishing import finish
from whywait._readers.finishing.quotas import LIMIT
from whywait._readers.options import ReadOptions
from whywait._readers.overlaps import listings_note
from whywait._readers.parquet import is_parquet
from whywait._readers.sheet import Sheet, has_columns
from whywait._readers.source import Source
from whywait._readers.table.allocations import read_allocations
from whywait._readers.table.cluster import read_nodes, read_quotas
from whywait._readers.table.columns import COLUMNS, note_unread, open_sheet
from whywait._readers.table.jobs import read_jobs
from whywait._readers.table.merging import last_listed
from whywait._readers.table.roles import files_by_role, looks_like_table, uppermost
from whywait._readers.times import Clock


def recognises(source: Source) -> bool:
    if len(source.files) > 1:
        return any(map(looks_like_table, source))
    file = source.files[0]
    if is_parquet(file):
        return True
    is_text = "\0" not in file.head and not file.head.lstrip().startswith(("{", "["))
    return is_text and len(find_layout(file, COLUMNS["jobs"]).names) > 1


def has_our_columns(source: Source) -> bool:
    """Whether the jobs are beyond doubt in this format, whatever else lies beside them."""
    # Of the other formats only Helios and Acme have a submit_time, and they count GPUs in gpu_num.
    texts = (file for file in uppermost(source) if not is_parquet(file))
    timed = [file for file in texts if has_columns(file, ["submit_time"])]
    return any(has_columns(file, ["gpus"]) or not has_columns(file, ["gpu_num"]) for file in timed)


def read(source: Source, options: ReadOptions) -> Draft:
    files = files_by_role(source, options.columns)
    if "jobs" not in files:
        for file in source:
            file.check()
        raise WhywaitError(f"{source.path} has no table of jobs. Name it jobs.csv or jobs.parquet.")
    replaced = {"nodes": options.nodes, "quotas": options.quotas}
    files = {role: found for role, found in files.items() if not replaced.get(role)}
    draft = _draft(
        {role: [open_sheet(file, role, options) for file in files[role]] for role in files}, options
    )
    for role in replaced:
        if len(files.get(role, ())) > 1:
            draft.assume(role, listings_note(role, files[role]))
    note_cuts(draft, source)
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
    clock = Clock(options)
    timed = any("start_time" in sheet for sheet in sheets.get("allocations", ()))
    draft = read_jobs(sheets["jobs"], clock, needs_run_time=not timed)
    if "nodes" in sheets:
        draft.nodes = last_listed([read_nodes(sheet, clock) for sheet in sheets["nodes"]], ["node"])
    if "quotas" in sheets:
        draft.quotas = last_listed([read_quotas(sheet, clock) for sheet in sheets["quotas"]], LIMIT)
    if "allocations" in sheets:
        read_allocations(sheets["allocations"], clock, draft)
    for role, found in sheets.items():
        for sheet in found:
            note_unread(draft, role, sheet)
    if clock.used_zone and not options.timezone:
        draft.assume("times", "Times without an offset are read as UTC. Name another zone with --timezone.")
    return draft
