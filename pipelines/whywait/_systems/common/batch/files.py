"""Telling a scheduler's files apart, and reading large ones a batch at a time."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TextIO

import polars as pl

from whywait._errors import WhywaitError
from whywait._files import limits
from whywait._files.file import ESCAPED, IF_CUT_OFF, SourceFile
from whywait._files.source import Source
from whywait._progress import doing
from whywait._systems.common.draft import Draft

Files = dict[str, list[SourceFile]]
Kinds = Mapping[str, str]  # a pattern that a file's first lines hold. The first that fits names its kind.

BATCH_CHARACTERS, BATCH_OBJECTS = 24_000_000, 10_000
_BETWEEN_OBJECTS = re.compile(r"(?:[\s\[\],\ufeff\x1a]|#.*\n)*+")
# PBS leaves users' values as they are, such as 005 or a text with quotes. It gives each a line.
_TEXT = r'"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_VALUE = rf"(?:{_TEXT}|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|true|false|null)"
_NO_VALUE = re.compile(rf'(?m)^([ \t]+"[^"\n]*":[ \t]*+)(?![{{\[]|{_VALUE},?[ \t]*$)(.+?)(,?)$')
_DEEP = "is nested too deeply, or has too long a number"


def kind_of(file: SourceFile, kinds: Kinds) -> str:
    head = re.sub(r"\r\n?", "\n", file.head)
    return next((kind for kind, pattern in kinds.items() if re.search(pattern, head, re.MULTILINE)), "other")


def recogniser(kinds: Kinds, of_jobs: Collection[str]) -> Callable[[Source], bool]:
    """Also for a source that has only the other files, so that `sort_files` can say what is missing."""

    def recognises(source: Source) -> bool:
        found = {kind_of(file, kinds) for file in source}
        return not found.isdisjoint(of_jobs) or "other" not in found

    return recognises


def sort_files(source: Source, kinds: Kinds, of_jobs: Collection[str], wanted: str) -> Files:
    files: Files = defaultdict(list)
    for file in source:
        file.odd_bytes = ESCAPED  # Names are whatever bytes their users gave.
        files[kind_of(file, kinds)].append(file)
        if file.head.strip():
            file.check()
        else:
            file.problem = f"{file.name} is empty. If its export failed, run that again."
    if not any(files[kind] for kind in of_jobs):
        raise WhywaitError(f"{source.path} holds no jobs. Add {wanted}.")
    return files


def _pieces(file: SourceFile, read: Callable[[TextIO], str]) -> Iterator[str]:
    with file.path().open(encoding="utf-8-sig", errors=file.odd_bytes) as stream, doing(file.name) as step:
        size, done = max(1, file.path().stat().st_size), 0
        step.follow(lambda: done / size)
        while text := read(stream):
            yield text
            done += len(text)


def line_batches(file: SourceFile) -> Iterator[pl.DataFrame]:
    """`line` and `text`, without blanks at either end. A last line that may be cut off is left out."""
    file.check_lines()
    file.last_row_left_out, first = file.ends_mid_line(), 1
    for text in _pieces(file, lambda stream: stream.read(BATCH_CHARACTERS) + stream.readline()):
        lines = pl.Series("text", [text]).str.split("\n").explode().head(-1).str.strip_chars(" \t\ufeff\x1a")
        yield lines.to_frame().with_row_index("line", first)
        first += len(lines)


def json_objects(file: SourceFile) -> Iterator[dict[str, Any]]:
    """Those of a list, of several lists, or of a file with one on each line."""
    decode, rest, count = json.JSONDecoder(strict=False).raw_decode, "", 0
    for piece in _pieces(file, lambda stream: stream.read(BATCH_CHARACTERS)):
        text, at = rest + piece, 0
        while (at := _BETWEEN_OBJECTS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            try:
                found, at = decode(text, at)
            except json.JSONDecodeError:
                break  # It may go on in the next piece.
            except (RecursionError, ValueError):
                raise WhywaitError(f"{file.label}, record {count + 1}: it {_DEEP}. Correct it.") from None
            count += 1
            if isinstance(found, dict):
                yield found
        if len(rest := text[at:]) > limits.LONGEST_LINE_BYTES:
            break
    if rest:
        raise WhywaitError(f"{file.label}, record {count + 1}: it is cut off, or not JSON. Export it again.")


def json_document(file: SourceFile, key: str) -> tuple[dict[str, Any], Any]:
    """The whole, and what it has under the key. A command may have printed notices above it."""
    text = _NO_VALUE.sub(lambda line: line[1] + json.dumps(line[2].strip('"')) + line[3], file.text())
    try:
        whole = json.loads(text[max(0, text.find("{")) :].rstrip("\x1a"), strict=False)
    except json.JSONDecodeError as error:
        raise WhywaitError(
            f"{file.label}, line {error.lineno}: it is cut off, or not JSON ({error.msg}). Export it again."
        ) from None
    except (RecursionError, ValueError):
        raise WhywaitError(f"{file.label} {_DEEP}. Export it again.") from None
    return (whole, whole.get(key)) if isinstance(whole, dict) else ({}, None)


def as_text(value: object) -> str | None:
    if value is None or isinstance(value, dict | list):
        return None
    text = str(value)
    return (text if text.isascii() else text.encode(errors=ESCAPED).decode()) or None


def _texts(name: str, values: list[Any]) -> pl.Series:
    """Most columns are of one plain type, and need no look at each value."""
    kinds = set(map(type, values))
    if kinds == {int}:
        values = list(map(str, values))
    elif kinds != {type(None)} and (kinds != {str} or not "".join(values).isascii()):
        values = list(map(as_text, values))
    return pl.Series(name, values, pl.String).replace("", None)


def text_frames(records: Iterable[Mapping[str, Any]], names: Collection[str]) -> Iterator[pl.DataFrame]:
    """The named values as text, with each record's number as its `line`."""
    records, first = iter(records), 1
    while rows := list(islice(records, BATCH_OBJECTS)):
        frame = pl.DataFrame([_texts(name, [each.get(name) for each in rows]) for name in names])
        yield frame.with_row_index("line", first)
        first += len(rows)


def blocks(
    file: SourceFile, pair: Callable[[pl.Expr], pl.Expr], ends: pl.Expr, names: Collection[str]
) -> Iterator[pl.DataFrame]:
    """Records with a line for each value. `pair` splits a line in two, and lines that `ends` part them."""
    wanted, rest = pl.Enum(list(names)), None

    def records(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(record=pl.col("ends").cum_sum()).drop_nulls("key")
        found = rows.group_by("record", maintain_order=True).agg(pl.col("line").first())
        slots = rows["record"].rle_id()
        for (name,), given in rows.with_columns(slot=slots).partition_by("key", as_dict=True).items():
            given = given.filter(pl.col("slot").ne_missing(pl.col("slot").shift(-1)))
            column = given["value"].gather(
                pl.repeat(None, len(found), dtype=pl.UInt32, eager=True).scatter(
                    given["slot"], range(len(given))
                )
            )
            found = found.with_columns(column.alias(str(name)))
        return found.drop("record").with_columns(
            pl.lit(None, pl.String).alias(name) for name in names if name not in found
        )

    for lines in line_batches(file):
        parts = lines.select(
            "line", pair(pl.col("text")).struct.rename_fields(["key", "value"]).struct.unnest(), ends=ends
        )
        rows = parts.with_columns(pl.col("key").str.to_lowercase().cast(wanted, strict=False))
        rows = rows.filter(pl.col("key").is_not_null() | pl.col("ends"))
        rows = rows if rest is None else pl.concat([rest, rows])
        whole = rows["ends"].arg_true().max() or 0
        rest = rows[whole:]
        yield records(rows[:whole])
    if rest is not None and not file.last_row_left_out:
        yield records(rest)


class Damage:
    """The records of one file that lack a field which all have. They are listed in `excluded`."""

    def __init__(self, file: SourceFile, kind: str, draft: Draft, counts: str = "line") -> None:
        self._file, self._kind, self._draft, self._counts = file, kind, draft, counts
        self._sound, self._damaged, self._first = 0, 0, ""

    def sound(self, rows: pl.DataFrame, needed: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """`needed` has each field by the scheduler's name, and is null where it cannot be read."""
        lacking = rows.select(
            "line",
            field=pl.coalesce(pl.when(value.is_null()).then(pl.lit(name)) for name, value in needed.items()),
        )
        damaged = lacking.drop_nulls("field")
        for line, field in damaged.head(not self._first).iter_rows():
            self._first = f"{self._counts} {line}: this record of {self._kind} has no readable {field}."
        places = [f"{self._file.name}, {self._counts} {line}" for line in damaged["line"]]
        self._draft.add_excluded(places, f"it is no whole record of {self._kind}")
        self._sound, self._damaged = self._sound + len(rows) - len(damaged), self._damaged + len(damaged)
        return rows.filter(lacking["field"].is_null()) if places else rows

    def report(self) -> None:
        if self._damaged and not self._sound:
            raise WhywaitError(f"{self._file.label}, {self._first} Give the file as the scheduler wrote it.")
        if self._file.last_row_left_out and not self._sound:
            raise WhywaitError(f"{self._file.label} stops within its first record. {IF_CUT_OFF}")
        if self._damaged:
            text = f"Such records are listed in `excluded`: {self._damaged:,}."
            self._draft.warn("rows", f"{self._file.name}, {self._first} {text}")
