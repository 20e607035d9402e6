"""The owner's way between names and pseudonyms. No table of them is stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._pseudonyms.names import COLUMNS, PSEUDONYM, Pseudonyms
from whywait._pseudonyms.traces import distinct
from whywait._services.ingest.reading import read_source
from whywait._store.entries import get_trace
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest

LISTED = ("user", "tenant", "parent", "pool", "qos")


class Pair(NamedTuple):
    column: str
    name: str
    pseudonym: str


def look_up(workspace: Workspace, trace: str, words: Sequence[str]) -> list[Pair]:
    """Each word is a name or a pseudonym. Without any, all but those of jobs and nodes are listed."""
    stored = read_manifest(workspace).trace(trace)
    if not (names := pseudonyms_of(workspace, stored)):
        raise WhywaitError(
            f"The trace {trace!r} has no pseudonyms to look up. Give it some with: "
            f"{stored.rebuild_command} --pseudonyms"
        )
    pseudonyms, pairs = [word for word in words if PSEUDONYM.search(word)], set[Pair]()
    found: dict[str, set[Pair]] = {}
    if pseudonyms or not words:  # A hash cannot be undone, so the source's names are tried.
        plain = read_source(
            workspace, replace(stored.source, options=stored.source.options | {"pseudonyms": False})
        )
        pairs = {pair for column in (COLUMNS if words else LISTED) for pair in _pairs(names, plain, column)}
        found = {word: {pair for pair in pairs if word in pair.pseudonym} for word in pseudonyms}
    if others := [word for word in words if word not in pseudonyms]:
        hidden = get_trace(workspace, stored)
        found |= {word: _of_name(names, hidden, word) for word in others}
    if unknown := [word for word in words if not found[word]]:
        raise WhywaitError(
            f"The trace {trace!r} has no name or pseudonym {unknown[0]!r}. Check its spelling and its case."
        )
    return [pair for word in words for pair in sorted(found[word])] if words else sorted(pairs)


def _pairs(names: Pseudonyms, plain: Trace, column: str) -> list[Pair]:
    values = distinct(plain, column)
    parts = values.str.split("|").explode().drop_nulls() if column in ("pool", "gpu_type") else values
    return [Pair(_shown(column), name, names.of(column, name)) for name in parts]


def _of_name(names: Pseudonyms, hidden: Trace, name: str) -> set[Pair]:
    return {
        Pair(_shown(column), name, pseudonym)
        for column in COLUMNS
        if (pseudonym := names.of(column, name)) != name
        and distinct(hidden, column).str.contains(pseudonym, literal=True).any()
    }


def _shown(column: str) -> str:
    return "tenant" if column == "parent" else column
