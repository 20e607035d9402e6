"""--nodes and --quotas, which work with every format."""

from pathlib import Path

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.ids import kinds_with_decimals
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.table.cluster import read_nodes, read_quotas
from whywait._systems.table.columns import check_map, note_unread, open_sheet
from whywait._systems.table.roles import sheets_for


def replace_cluster(draft: Draft, options: ReadOptions) -> None:
    check_map(options.columns)
    clock = Clock(options)
    clock.calendar = draft.calendar
    if options.nodes:
        draft.nodes = _read_replacement(options.nodes, "nodes", draft, clock, options)
        if len(draft.placements) and not draft.placements["node"].is_in(draft.nodes["node"].implode()).any():
            draft.placements = pl.DataFrame()
            text = "History names none of the given nodes, so its placements are left out."
            draft.assume("placements", text)
    if options.quotas:
        draft.quotas = _read_replacement(options.quotas, "quotas", draft, clock, options)


def _read_replacement(
    path: Path, role: str, draft: Draft, clock: Clock, options: ReadOptions
) -> pl.DataFrame:
    draft.notes = {note: count for note, count in draft.notes.items() if note[0] != role}
    with Source(path) as source:
        files = sheets_for(role, source.files, options.columns) or source.files
        if len(files) > 1:
            raise WhywaitError(
                f"{path} holds several tables. Give --{role} one CSV or Parquet file, "
                f"or a workbook with a sheet named {role}."
            )
        sheet = open_sheet(files[0], role, options)
        sheet.decimal_ids = kinds_with_decimals(draft.jobs, draft.placements, draft.nodes, draft.quotas)
        note_unread(draft, role, sheet)
        draft.assume(role, f"The {role} are those of {path.name}, not the source's own.")
        rows = read_nodes(sheet, clock) if role == "nodes" else read_quotas(sheet, clock)
        draft.note_cuts(source)
        draft.digests += source.digests()
        return _spelled_as(rows, draft.jobs) if "gpu_type" in rows and "gpu_type" in draft.jobs else rows


def _spelled_as(rows: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """A100 is the jobs' a100, since a scheduler may keep its types in another case than people write."""
    asked = jobs["gpu_type"].drop_nulls().unique().cast(pl.String)
    known = {name for names in asked for name in names.split("|")}
    spellings = {name.lower(): name for name in sorted(known)}
    respelled = {
        names: "|".join(n if n in known else spellings.get(n.lower(), n) for n in names.split("|"))
        for names in rows["gpu_type"].drop_nulls().unique()
    }
    return rows.with_columns(pl.col("gpu_type").replace(respelled)) if respelled else rows
