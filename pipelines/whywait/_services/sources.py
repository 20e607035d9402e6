"""What SOURCE means on the command line: which source it is, and with which options it is read."""

import logging
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions, flag_of
from whywait._files.source import trace_name
from whywait._model.window import window_name
from whywait._store.keys import key_for_reading
from whywait._store.layout import Workspace
from whywait._store.manifest import Manifest, Source, StoredTrace, read_manifest
from whywait._systems.public.catalog import CATALOG, PUBLIC_TRACES

log = logging.getLogger("whywait")

DEMO = "demo"
PATH_OPTIONS = ("nodes", "quotas")


@dataclass(frozen=True)
class Request:
    """What a command says about its sources."""

    options: ReadOptions = field(default_factory=ReadOptions)
    window: Mapping[str, Any] = field(default_factory=dict)  # since, until, warm
    forget: Collection[str] = ()  # stored options to drop
    force: bool = False  # it may replace another source's trace, or lose jobs


def is_used_as_stored(workspace: Workspace, manifest: Manifest, spec: str, request: Request) -> bool:
    """Whether SOURCE is just an ingested trace's name, and not also the path that it was read from."""
    stored = manifest.traces.get(spec)
    if not stored or request != Request(force=request.force) or stored.has_unkeyed_pseudonyms:
        return False
    if not os.path.lexists(spec):
        return stored.source.kind != DEMO
    if stored.source.kind == "path" and _is_same_file(
        workspace, stored.source.location, Path(spec).absolute()
    ):
        return False
    log.warning("Using the stored trace %r. For the file or folder of that name, write ./%s", spec, spec)
    return True


def locate(workspace: Workspace, spec: str | None, request: Request | None = None) -> Source:
    """SOURCE is an ingested trace, else a path, else a public trace or the demo, which None always is.

    However it is spelt, it keeps the options that it was read with, under those of the request.
    """
    request, manifest = request or Request(), read_manifest(workspace)
    named, given = manifest.traces.get(spec or ""), _saved(workspace, request.options)
    if named and named.source.window and request.window:
        raise WhywaitError("That trace is a window already. Take the new window from the whole trace.")
    source = named.source if named else place_of(spec, workspace.root, trace_names(workspace))
    related, name = relatives(workspace, manifest, source), given.pop("name", None)
    if named:
        source = source if source.window else _named(source, named.trace)
    elif related:
        source = _as_read_before(workspace, related, source, given, None if request.window else name)
    if window := request.window or source.window:
        source = replace(source, window={**window, "name": name or (spec if source.window else None)})
    elif name:
        source = _named(source, name)
    own = manifest.traces.get(name_of(workspace, source))  # the trace that it will replace
    if own and own in related and _is_same_place(workspace, own.source, source):
        options = source.options | _reading_options(own.source)
        source = replace(own.source, options=options, window=source.window)
    if any(each and each.has_pseudonyms for each in ([own] if own in related else [own, *related])):
        source = replace(source, options=source.options | {"pseudonyms": True})
    if "pseudonyms" in request.forget and own and own.has_pseudonyms:
        raise WhywaitError(
            f"The trace {own.trace!r} has pseudonyms, and keeps them. For real names, add a new --name."
        )
    kept = {key: value for key, value in source.options.items() if key not in request.forget}
    if not named and (flags := [flag_of(key) for key in kept if key not in {"name", *given}]):
        log.info("%s keeps the options that it was read with: %s", source.location, ", ".join(flags))
    return replace(source, options=kept | given)


def place_of(spec: str | None, root: Path, known: Collection[str]) -> Source:
    """A path, a public trace or the demo, without options. `known` are the names to offer in its place."""
    if spec is not None and os.path.lexists(spec):
        return Source("path", _portable(root, Path(spec)))
    if spec in (None, DEMO):
        return Source(DEMO, DEMO)
    if spec in PUBLIC_TRACES:
        return Source("public", spec)
    raise WhywaitError(
        f"{spec!r} is not a file, a folder or a known trace. Give a path, or one of: {', '.join(known)}."
    )


def source_of(workspace: Workspace, trace: str) -> Source:
    """For callers that know only names, and never paths."""
    if trace not in trace_names(workspace):
        raise WhywaitError(f"There is no trace named {trace!r}. Add it with `whywait ingest PATH`.")
    return locate(workspace, trace)


def name_of(workspace: Workspace, source: Source) -> str:
    """Of the trace that it reads as."""
    usual = trace_name(workspace.root / source.location) if source.kind == "path" else source.location
    whole = source.options.get("name") or usual
    if not source.window:
        return whole
    since, until, warm, name = map(source.window.get, ("since", "until", "warm", "name"))
    return name or window_name(whole, since, until, bool(warm))


def relatives(workspace: Workspace, manifest: Manifest, source: Source) -> list[StoredTrace]:
    """The traces that are read from the same files, or were before a history took over. Windows come last."""

    def is_related(other: Source) -> bool:
        pairs = product(*(filter(None, (each.location, each.copied_from)) for each in (source, other)))
        if source.kind == other.kind == "path":
            return any(_is_same_file(workspace, *pair) or _one_holds(workspace, *pair) for pair in pairs)
        return (source.kind, source.location) == (other.kind, other.location)

    found = (stored for stored in manifest.traces.values() if is_related(stored.source))
    return sorted(found, key=lambda stored: bool(stored.source.window))


def trace_names(workspace: Workspace) -> list[str]:
    return list(dict.fromkeys([DEMO, *read_manifest(workspace).traces, *PUBLIC_TRACES]))


def restored_options(workspace: Workspace, source: Source, key: bytes | None = None) -> ReadOptions:
    if unknown := source.options.keys() - {option.name for option in fields(ReadOptions)}:
        raise WhywaitError(
            f"This trace was read with {', '.join(sorted(unknown))}. Upgrade whywait to read it again."
        )
    options: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in source.options.items()
    }
    options |= {name: workspace.root / options[name] for name in PATH_OPTIONS if name in options}
    if options.get("pseudonyms"):
        options["pseudonym_key"] = key or key_for_reading(workspace)
    return ReadOptions(**options)


def is_gone(workspace: Workspace, source: Source) -> bool:
    return source.kind == "path" and not (workspace.root / source.location).exists()


def download(workspace: Workspace, source: Source) -> None:
    from whywait._systems.public.fetch import fetch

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


def _as_read_before(
    workspace: Workspace, related: list[StoredTrace], place: Source, given: dict[str, Any], name: str | None
) -> Source:
    """The place with the options of the closest trace, and with its name too if it is that very trace.

    The closest has the given name, or else the same files and cluster, or else is named after its files.
    """

    def distance(stored: StoredTrace) -> tuple[bool, ...]:
        usual = name_of(workspace, Source(stored.source.kind, stored.source.location))
        is_elsewhere = not _is_same_place(workspace, stored.source, place)
        clusters = {options.get("cluster", "").lower() for options in (stored.source.options, given)} - {""}
        return stored.trace != name, is_elsewhere, len(clusters) > 1, stored.trace != usual

    closest = min([stored for stored in related if not stored.source.window] or related, key=distance)
    _, is_elsewhere, is_other_cluster, _ = distance(closest)
    if place.kind != "path" or is_elsewhere or is_other_cluster or closest.source.window:
        return replace(place, options=_reading_options(closest.source))
    return _named(closest.source, closest.trace)


def _named(source: Source, name: str) -> Source:
    return replace(source, options=source.options | {"name": name})


def _reading_options(source: Source) -> dict[str, Any]:
    return {key: value for key, value in source.options.items() if key != "name"}


def _is_same_place(workspace: Workspace, one: Source, other: Source) -> bool:
    is_same = one.kind == "path" and _is_same_file(workspace, one.location, other.location)
    return one.kind == other.kind and (is_same or one.location == other.location)


def _is_same_file(workspace: Workspace, one: str | Path, other: str | Path) -> bool:
    with suppress(OSError):
        return (workspace.root / one).samefile(workspace.root / other)
    return workspace.root / one == workspace.root / other


def _one_holds(workspace: Workspace, *locations: str) -> bool:
    inner, outer = sorted(
        ((workspace.root / each).resolve() for each in locations), key=lambda p: -len(p.parts)
    )
    return inner.is_relative_to(outer)


def _portable(root: Path, path: Path) -> str:
    """Relative if inside the workspace, so that it moves along. A link keeps its own name."""
    full = path.parent.resolve() / path.name if path.is_symlink() else path.resolve()
    return (full.relative_to(root) if full.is_relative_to(root) else full).as_posix()


def _saved(workspace: Workspace, options: ReadOptions) -> dict[str, Any]:
    unset = vars(ReadOptions())
    given = {name: value for name, value in vars(options).items() if value != unset[name]}
    return given | {name: _portable(workspace.root, given[name]) for name in PATH_OPTIONS if name in given}
