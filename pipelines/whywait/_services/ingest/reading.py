"""Reading a source. Nothing here writes a trace."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._model.trace import Trace
from whywait._model.window import cut_window
from whywait._progress import doing
from whywait._services.sources import DEMO, is_gone, name_of, restored_options, source_files, source_of
from whywait._store.entries import get_trace
from whywait._store.keys import key_for_reading
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, StoredTrace, read_manifest
from whywait._systems.public.fetch import read_public
from whywait._systems.reading import read_trace
from whywait._systems.site import pseudonymous

log = logging.getLogger("whywait")


@dataclass(frozen=True)
class NewTrace:
    """A trace that has been read, and is not stored yet."""

    trace: Trace
    source: Source
    force: bool = False  # it may replace another source's trace, or lose jobs


def read_whole(source: Source, options: ReadOptions, root: Path, downloads: Path) -> Trace:
    """It needs no workspace. A relative path counts from `root`."""
    if source.kind == "public":
        with doing(f"Reading {source.location}"):
            return read_public(source.location, downloads, options)
    if source.kind == "path":
        log.info("Reading %s", source.location)
        with doing("Reading"):
            return read_trace(root / source.location, options)
    if options != ReadOptions(name=options.name):
        raise WhywaitError(
            "The demo is generated, so only a name applies to it. Name a file or folder to read."
        )
    from whywait._systems.demo import demo_trace

    return replace(demo_trace(), name=options.name or DEMO)


def read_source(workspace: Workspace, source: Source, key: bytes | None = None) -> Trace:
    name = name_of(workspace, source)
    if is_gone(workspace, source):
        stored = read_manifest(workspace).traces.get(name)
        if stored and not stored.key_id and _is_stored_but_for_pseudonyms(stored, source):
            return pseudonymous_copy(workspace, stored, key or key_for_reading(workspace))
        raise WhywaitError(
            f"{workspace.root / source.location} is not there to be read. "
            "Put it back, or ingest it from its new place with --name, --replace and its reading options."
        )
    trace = read_whole(source, restored_options(workspace, source, key), workspace.root, workspace.raw)
    if not source.window:
        return trace
    since, until, warm = map(source.window.get, ("since", "until", "warm"))
    return replace(cut_window(trace, since, until, bool(warm), source.options.get("timezone")), name=name)


def read_again(workspace: Workspace, trace: str) -> NewTrace | None:
    """None if its source is gone, and it can stay as it is stored."""
    source, stored = source_of(workspace, trace), read_manifest(workspace).traces.get(trace)
    if stored and is_gone(workspace, source) and not stored.has_unkeyed_pseudonyms:
        return None
    return NewTrace(read_source(workspace, source), source)


def pseudonymous_copy(workspace: Workspace, stored: StoredTrace, key: bytes) -> Trace:
    files = [file.name for file in source_files(workspace, stored.source)]
    return pseudonymous(get_trace(workspace, stored), key, files)


def _is_stored_but_for_pseudonyms(stored: StoredTrace, source: Source) -> bool:
    unnamed = {"name": None}
    return source.options | unnamed == stored.source.options | unnamed | {"pseudonyms": True}
