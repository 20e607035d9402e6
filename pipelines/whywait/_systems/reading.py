"""Choosing a source's reader, and applying the options that hold for every format."""

import re
import secrets
from dataclasses import replace
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._files.delimited import find_layout
from whywait._files.options import ReadOptions
from whywait._files.parquet import is_parquet
from whywait._files.sheet import has_columns
from whywait._files.source import Source, checksum, trace_name
from whywait._model.trace import Trace
from whywait._systems import SYSTEMS, system_of, systems
from whywait._systems.common.draft import listed
from whywait._systems.common.finishing import finish
from whywait._systems.site import pseudonymous
from whywait._systems.table import has_our_columns, replace_cluster
from whywait._systems.table.columns import COLUMNS
from whywait._systems.table.roles import looks_like_table

NAMES_TO_LIST = 8
_COLUMN = re.compile(r"(?!.*\d\d)[^\W\d][^=<>\"]{0,59}")


def read_trace(path: Path, options: ReadOptions | None = None) -> Trace:
    """Read a file, an archive or a folder in any known format."""
    options = options or ReadOptions()
    with Source(path) as source:
        return read_files(source, options.name or trace_name(path), options)


def read_files(source: Source, name: str, options: ReadOptions) -> Trace:
    format_name = _format_of(source, options)
    draft = system_of(format_name).read(source, options)
    draft.note_cuts(source)
    if unread := [file.name for file in source if not file.used]:
        draft.assume("files", f"These files were not read: {listed(unread, NAMES_TO_LIST)}.")
    # Said aloud but not stored, since the reason may quote any text of the file.
    draft.warnings += [f"Not read: {file.problem}" for file in source if file.problem]
    replace_cluster(draft, options)
    trace = finish(draft, name, format_name, str(source.path))
    trace = replace(trace, checksum=checksum(source.digests() + draft.digests))
    if not options.pseudonyms:
        return trace
    key = options.pseudonym_key or secrets.token_bytes(32)
    files = [file.name for file in (*source, options.nodes, options.quotas) if file]
    return pseudonymous(trace, key.encode() if isinstance(key, str) else key, files)


def _format_of(source: Source, options: ReadOptions) -> str:
    if options.format in SYSTEMS:
        return options.format
    if options.format:
        raise WhywaitError(f"--format {options.format} is unknown. Choose one of: {', '.join(SYSTEMS)}.")
    if any("." not in ours for ours in options.columns) or has_our_columns(source):
        return "table"
    for name, system in systems():
        if system.recognises(source) and (name != "table" or _may_be_table(source)):
            return name
    for file in source:
        file.check()
    raise WhywaitError(
        f"{source.path} is in no format that whywait knows ({', '.join(SYSTEMS)}). For your own data, "
        "give a CSV, Excel or Parquet file with the columns job_id, submit_time, duration and gpus, "
        "or a folder that has it as jobs.csv. Name columns that are called otherwise with --map."
    )


def _may_be_table(source: Source) -> bool:
    """Nearly any text splits into columns. Without a table's ending, a log is told apart by its digits."""
    file = source.files[0]
    if len(source.files) > 1 or looks_like_table(file) or is_parquet(file):
        return True
    names = [name for name in find_layout(file, COLUMNS["jobs"]).names if name]
    return any(has_columns(file, [name]) for name in COLUMNS["jobs"]) or all(map(_COLUMN.fullmatch, names))
