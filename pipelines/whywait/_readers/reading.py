"""Choosing a source's reader, and applying the options that hold for every format."""

import secrets
from dataclasses import replace
from importlib import import_module

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._pseudonyms.traces import with_pseudonyms
from whywait._readers import FORMATS
from whywait._readers.draft import Draft
from whywait._readers.finishing import finish
from whywait._readers.options import ReadOptions
from whywait._readers.source import Source
from whywait._readers.table import has_our_columns, replace_cluster

NAMES_TO_LIST = 8


def read_source(source: Source, name: str, options: ReadOptions) -> Trace:
    format_name = _format_of(source, options)
    draft: Draft = import_module(FORMATS[format_name]).read(source, replace(options, pseudonyms=False))
    if unread := [file.name for file in source if not file.used]:
        more = f" and {len(unread) - NAMES_TO_LIST} more" if len(unread) > NAMES_TO_LIST else ""
        draft.assume("files", f"These files were not read: {', '.join(unread[:NAMES_TO_LIST])}{more}.")
    replace_cluster(draft, options)
    trace = finish(draft, name, format_name, str(source.path))
    if not options.pseudonyms:
        return trace
    key = options.pseudonym_key or secrets.token_bytes(32)
    files = [file.name for file in (*source, options.nodes, options.quotas) if file]
    return with_pseudonyms(trace, key.encode() if isinstance(key, str) else key, files)


def _format_of(source: Source, options: ReadOptions) -> str:
    if options.format in FORMATS:
        return options.format
    if options.format:
        raise WhywaitError(f"--format {options.format} is unknown. Choose one of: {', '.join(FORMATS)}.")
    if any("." not in ours for ours in options.columns) or has_our_columns(source):
        return "table"
    for name, module in FORMATS.items():
        if import_module(module).recognises(source):
            return name
    for file in source:
        file.check()
    raise WhywaitError(
        f"{source.path} is in no format that whywait knows ({', '.join(FORMATS)}). For your own data, "
        "give a CSV, Excel "
        "or Parquet file with the columns job_id, submit_time, duration and gpus, "
        "or a folder that has it as jobs.csv."
    )
