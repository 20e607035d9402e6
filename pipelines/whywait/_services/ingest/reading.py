"""Reading a source. Nothing here writes a trace."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._model.trace import Trace
from whywait._model.window import cut_window
from whywait._services.sources import DEMO, is_gone, name_of, restored_options, source_files
from whywait._store.entries import get_trace, require_storable
from whywait._store.keys import key_for_reading
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, StoredTrace, read_manifest
from whywait._systems.public.fetch import read_public
from whywait._systems.reading import read_trace
from whywait._systems.site import pseudonymous

log = logging.getLogger("whywait")


@dataclass(frozen=True)
class Reading:
    """A trace that has been read and may be stored."""

    trace: Trace
    source: Source
    force: bool = False  # it may replace another source's trace, or lose jobs


def read_sources(workspace: Workspace, sources: Sequence[Source], force: bool = False) -> dict[str, Reading]:
    """Read and check each source, so that bad input stops a command before anything is written."""
    manifest, readings = read_manifest(workspace), dict[str, Reading]()
    key = key_for_reading(workspace) if any(source.options.get("pseudonyms") for source in sources) else None
    for source in sources:
        trace = read_source(workspace, source, key)
        require_storable(workspace, manifest, trace, source, force)
        for other in readings.values():
            if other.trace.name.casefold() == trace.name.casefold() and other.source != source:
                raise WhywaitError(
                    f"{other.source.location} and {source.location} would both be named {trace.name!r}. "
                    "Give them one at a time, each with its own --name."
                )
        readings[trace.name] = Reading(trace, source, force)
    return readings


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
    trace = _read_whole(workspace, source, options_for(workspace, source, key))
    if not source.window:
        return trace
    since, until, warm = map(source.window.get, ("since", "until", "warm"))
    return replace(cut_window(trace, since, until, bool(warm), source.options.get("timezone")), name=name)


def options_for(workspace: Workspace, source: Source, key: bytes | None = None) -> ReadOptions:
    options = restored_options(workspace, source.options)
    return (
        replace(options, pseudonym_key=key or key_for_reading(workspace)) if options.pseudonyms else options
    )


def pseudonymous_copy(workspace: Workspace, stored: StoredTrace, key: bytes) -> Trace:
    files = [file.name for file in source_files(workspace, stored.source)]
    return pseudonymous(get_trace(workspace, stored), key, files)


def _is_stored_but_for_pseudonyms(stored: StoredTrace, source: Source) -> bool:
    unnamed = {"name": None}
    return source.options | unnamed == stored.source.options | unnamed | {"pseudonyms": True}


def _read_whole(workspace: Workspace, source: Source, options: ReadOptions) -> Trace:
    if source.kind == DEMO:
        return _demo(options)
    if source.kind == "public":
        return read_public(source.location, workspace.raw, options)
    log.info("Reading %s", source.location)
    return read_trace(workspace.root / source.location, options)


def _demo(options: ReadOptions) -> Trace:
    from whywait._systems.demo import demo_trace

    if options != ReadOptions(name=options.name):
        raise WhywaitError(
            "The demo is generated, so only --name applies to it. Name a file or folder to read."
        )
    return replace(demo_trace(), name=options.name or DEMO)
