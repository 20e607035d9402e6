"""What SOURCE means on the command line, and reading it. Nothing here writes a trace."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._readers import PUBLIC_TRACES, read_public, read_trace
from whywait._readers.options import ReadOptions
from whywait._readers.public.catalog import CATALOG
from whywait._studies.window import cut_window, window_name
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import Manifest, Source, read_manifest
from whywait._workspace.store import require_free_name

log = logging.getLogger("whywait")

DEMO = "demo"
PATH_OPTIONS = ("nodes", "quotas")


@dataclass(frozen=True)
class Reading:
    """A trace that has been read and may be stored."""

    trace: Trace
    source: Source
    force: bool = False  # it may replace another source's trace


def read_sources(workspace: Workspace, sources: Sequence[Source], force: bool = False) -> dict[str, Reading]:
    """Read each source and check its name, so that bad input stops a command before anything is written."""
    manifest, readings = read_manifest(workspace), dict[str, Reading]()
    for source in sources:
        trace = read_source(workspace, source)
        require_free_name(workspace, manifest, trace, source, force)
        for other in readings.values():
            if other.trace.name.casefold() == trace.name.casefold() and other.source != source:
                raise WhywaitError(
                    f"{other.source.location} and {source.location} would both be named {trace.name!r}. "
                    "Give them one at a time, each with its own --name."
                )
        readings[trace.name] = Reading(trace, source, force)
    return readings


def is_used_as_stored(workspace: Workspace, manifest: Manifest, spec: str, options: ReadOptions) -> bool:
    """Whether SOURCE is just an ingested trace's name, and not also the path that it was read from."""
    if spec not in manifest.traces or options != ReadOptions():
        return False
    source = manifest.traces[spec].source
    if not os.path.lexists(spec):
        return source.kind != DEMO
    if source.kind == "path" and source.location == _portable(workspace, Path(spec)):
        return False
    log.warning("Using the stored trace %r. For the file or folder of that name, write ./%s", spec, spec)
    return True


def locate(workspace: Workspace, spec: str, options: ReadOptions | None = None) -> Source:
    """SOURCE is an ingested trace, else a path, else the demo or a public trace."""
    given, stored = _saved(workspace, options or ReadOptions()), read_manifest(workspace).traces
    if spec in stored and stored[spec].source.window:
        source = stored[spec].source
        window = source.window | {"name": given.get("name", spec)}
        return replace(source, options=source.options | given, window=window)
    if spec in stored:
        return replace(stored[spec].source, options=stored[spec].source.options | {"name": spec} | given)
    if os.path.lexists(spec):
        return Source("path", _portable(workspace, Path(spec)), given)
    if spec == DEMO:
        return Source(DEMO, DEMO, given)
    if spec in PUBLIC_TRACES:
        return Source("public", spec, given)
    raise WhywaitError(
        f"{spec!r} is not a file, a folder or a known trace. "
        f"Give a path, or one of: {', '.join(trace_names(workspace))}."
    )


def demo_source(workspace: Workspace, options: ReadOptions) -> Source:
    return Source(DEMO, DEMO, _saved(workspace, options))


def trace_names(workspace: Workspace) -> list[str]:
    return list(dict.fromkeys([DEMO, *read_manifest(workspace).traces, *PUBLIC_TRACES]))


def windowed(source: Source, window: Mapping[str, Any] | None, options: ReadOptions) -> Source:
    """A window has a name of its own: --name, or else one derived from its source's."""
    if not window:
        return source
    if source.window:
        raise WhywaitError("That trace is a window already. Take the new window from the whole trace.")
    return replace(source, window={**window, "name": options.name})


def read_source(workspace: Workspace, source: Source) -> Trace:
    trace = _read_whole(workspace, source)
    if not source.window:
        return trace
    since, until, warm, name = map(source.window.get, ("since", "until", "warm", "name"))
    part = cut_window(trace, since, until, bool(warm), source.options.get("timezone"))
    return replace(part, name=name or window_name(trace.name, since, until, bool(warm)))


def _read_whole(workspace: Workspace, source: Source) -> Trace:
    options = restored_options(workspace, source.options)
    if source.kind == DEMO:
        return _demo(options)
    if source.kind == "public":
        return read_public(source.location, workspace.raw, options)
    if is_gone(workspace, source):
        raise WhywaitError(
            f"{workspace.root / source.location} is not there to be read. "
            "Put it back, or ingest it from its new place with --name and --replace."
        )
    log.info("Reading %s", source.location)
    return read_trace(workspace.root / source.location, options)


def is_gone(workspace: Workspace, source: Source) -> bool:
    return source.kind == "path" and not (workspace.root / source.location).exists()


def download(workspace: Workspace, source: Source) -> None:
    from whywait._readers.public.fetch import fetch

    for file in CATALOG[source.location].downloads if source.kind == "public" else ():
        fetch(file, workspace.raw)


def source_files(workspace: Workspace, source: Source) -> list[Path]:
    """The raw files that are at hand."""
    if source.kind == "public":
        expected = [workspace.raw / file.file_name for file in CATALOG[source.location].downloads]
        return [file for file in expected if file.exists()]
    if source.kind == DEMO:
        return []
    path = workspace.root / source.location
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _demo(options: ReadOptions) -> Trace:
    from whywait._demo import demo_trace

    if options != ReadOptions(name=options.name):
        raise WhywaitError(
            "The demo is generated, so only --name applies to it. Name a file or folder to read."
        )
    return replace(demo_trace(), name=options.name or DEMO)


def _portable(workspace: Workspace, path: Path) -> str:
    """Relative if inside the workspace, so that it moves along. A link keeps its own name."""
    full = path.parent.resolve() / path.name if path.is_symlink() else path.resolve()
    return (full.relative_to(workspace.root) if full.is_relative_to(workspace.root) else full).as_posix()


def _saved(workspace: Workspace, options: ReadOptions) -> dict[str, Any]:
    unset = vars(ReadOptions())
    given = {name: value for name, value in vars(options).items() if value != unset[name]}
    return given | {name: _portable(workspace, given[name]) for name in PATH_OPTIONS if name in given}


def restored_options(workspace: Workspace, saved: dict[str, Any]) -> ReadOptions:
    if unknown := saved.keys() - {option.name for option in fields(ReadOptions)}:
        raise WhywaitError(
            f"This trace was read with {', '.join(sorted(unknown))}. Upgrade whywait to read it again."
        )
    options: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()
    }
    return ReadOptions(
        **options | {name: workspace.root / saved[name] for name in PATH_OPTIONS if name in saved}
    )
