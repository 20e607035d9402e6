"""A trace with pseudonyms in place of every name that a site chose."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from whywait._model.trace import TRACE_TABLES, Trace
from whywait._pseudonyms.names import COLUMNS, Pseudonyms, with_words_replaced

NOTE = "Users, tenants, jobs, pools, QOS, nodes, files and the like have pseudonyms in place of their names."

_PLACE_IN_FILE = re.compile(r"(.+)(, [a-z]+ \d+|, last line)")  # stands for an id that a row lacks
_LISTED_FILES = re.compile(
    r"((?:files were not read|files that are missing): )(.*?)((?: and [\d,]+ more)?\.)\Z"
)
_QUOTED = re.compile(r"""(?<!\w)(['"`])(.+?)\1(?!\w)""")
_BRACKETED = re.compile(r"(?<=\().+(?=\))")
_RESOURCE = re.compile(
    r"\b[a-z0-9.-]+\.[a-z]{2,}/[\w.-]*\w|(?<=Objects of kind )\w+"
)  # a site may name its own
_SHORTEST_TELLING = 4  # letters. A shorter name would more often be a word of the note itself.


@dataclass(frozen=True, eq=False)
class PseudonymousTrace(Trace):
    """It keeps its pseudonyms at hand, for the policies that it is replayed under."""

    pseudonyms: Pseudonyms = field(repr=False)


def pseudonyms_in(trace: Trace) -> Pseudonyms | None:
    return trace.pseudonyms if isinstance(trace, PseudonymousTrace) else None


def with_pseudonyms(trace: Trace, key: bytes, files: Collection[str] = ()) -> PseudonymousTrace:
    """`files` are the names of the source's files, which notes may mention."""
    names = Pseudonyms(partial(bytes, key))
    changes = {column: _changes(names, trace, column) for column in COLUMNS}
    for job_id in trace.excluded["job_id"].drop_nulls():
        if place := _PLACE_IN_FILE.fullmatch(job_id):
            changes["job_id"][job_id] = names.of("file", place[1]) + place[2]
    hide = _Notes(names, changes, files)
    changes["state"] = {state: hide(_first_word(state)) for state in distinct(trace, "state")}
    changes |= {
        column: {text: hide(text) for text in distinct(trace, column)} for column in ("reason", "text")
    }
    tables = {
        table: getattr(trace, table).with_columns(
            pl.col(column).replace(change)
            for column, change in changes.items()
            if change and column in schema
        )
        for table, schema in TRACE_TABLES.items()
    }
    tables["site"] = trace.site.clear()  # Only its system knows where a configuration has names.
    tables["statements"] = tables["statements"].with_columns(message=pl.lit(None, pl.String))  # free text
    tables["assumptions"] = tables["assumptions"].vstack(pl.DataFrame({"subject": ["names"], "text": [NOTE]}))
    parts: dict[str, Any] = {**vars(trace), **tables, "pseudonyms": names}
    return PseudonymousTrace(**parts)


def distinct(trace: Trace, column: str) -> pl.Series:
    """A column's values in every table that has it."""
    parts = [getattr(trace, table)[column] for table, schema in TRACE_TABLES.items() if column in schema]
    return pl.concat(part.drop_nulls().unique() for part in parts).unique()


def _changes(names: Pseudonyms, trace: Trace, column: str) -> dict[str, str]:
    pairs = ((name, names.of(column, name)) for name in distinct(trace, column).to_list())
    return {name: pseudonym for name, pseudonym in pairs if pseudonym != name}


def _first_word(state: str) -> str:
    """`CANCELLED by ann` is `CANCELLED`."""
    return re.findall(r"\w*", state)[0]


class _Notes:
    """Replaces any name that a note quotes or lists in brackets, and users, tenants and files anywhere."""

    def __init__(self, names: Pseudonyms, changes: dict[str, dict[str, str]], files: Collection[str]) -> None:
        self._names, self._changes = names, changes
        self._words = {file: names.of("file", file) for file in files} | {
            name: pseudonym
            for column in ("tenant", "parent", "user")
            for name, pseudonym in changes[column].items()
            if len(name) >= _SHORTEST_TELLING and not name.isdigit()
        }

    def __call__(self, text: str) -> str:
        text = _LISTED_FILES.sub(lambda found: found[1] + self._files(found[2]) + found[3], text)
        text = _QUOTED.sub(lambda found: found[1] + self._whole(found[2]) + found[1], text)
        text = _BRACKETED.sub(lambda found: ", ".join(map(self._whole, found[0].split(", "))), text)
        text = _RESOURCE.sub(lambda found: self._names.of("name", found[0]), text)
        return with_words_replaced(text, {word: new for word, new in self._words.items() if word in text})

    def _whole(self, name: str) -> str:
        return next((change[name] for change in self._changes.values() if name in change), name)

    def _files(self, listed: str) -> str:
        return ", ".join(self._names.of("file", file) for file in listed.split(", "))
