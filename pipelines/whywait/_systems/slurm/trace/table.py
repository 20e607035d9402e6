"""The rows of a table that a Slurm command printed, a batch at a time. Free text may span lines."""

import csv
import os
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TextIO

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.numbers import Fail
from whywait._progress import doing
from whywait._systems.slurm.trace.fields import FREE_TEXT, MARK, Splitter
from whywait._systems.slurm.trace.layout import Layout

_BATCH_CHARACTERS, _BATCH_ROWS = 12_000_000, 50_000
_LINES = pl.Schema({"line": pl.Int64(), "text": pl.String()})


class Table:
    """Batches have `line` and the wanted columns that the file has, as text; an empty field is null."""

    def __init__(
        self, file: SourceFile, layout: Layout, wanted: Collection[str], free: Collection[str] = FREE_TEXT
    ) -> None:
        self.damaged: list[int] = []  # lines that fit no row; known once the batches are read
        self.continuations = 0  # lines that carry on the free text at the edge of a whole row
        self._file, self._layout = file, layout
        self._separator = MARK if layout.quoted else layout.separator
        self._splitter = Splitter(layout.columns, self._separator, wanted, free)

    def batches(self) -> Iterator[pl.DataFrame]:
        pieces: list[tuple[int, str]] = []
        for lines in self._lines():
            rows = self._splitter.split(lines)
            if rows.height < lines.height:
                pieces += lines.join(rows.select("line"), on="line", how="anti", maintain_order="left").rows()
            yield _tidy(rows)
        yield _tidy(self._mend(pieces))

    def _lines(self) -> Iterator[pl.DataFrame]:
        layout, text = self._layout, pl.col("text")
        header = (layout.header or "").replace('"', "").replace(layout.separator, self._separator)
        # A row of empty cells is dropped here. An empty line may be a part of some free text.
        has_content = (text == "") | (text.str.strip_chars(f"{self._separator} \t\ufeff") != "")
        self._file.check_lines()
        with (
            self._file.path().open(encoding="utf-8-sig", errors=self._file.odd_bytes) as stream,
            doing(self._file.name) as step,
        ):
            size, read = max(1, self._file.path().stat().st_size), 0
            step.follow(lambda: read / size)
            if self._file.last_row_left_out:
                has_content &= pl.col("line") < sum(1 for _ in stream)
                stream.seek(0)
            for _ in range(layout.skip):
                stream.readline()
            for lines in self._unquoted(stream) if layout.quoted else self._plain(stream):
                yield lines.filter(
                    has_content, ~text.str.starts_with("```"), text.str.strip_prefix("\ufeff") != header
                )
                read = os.lseek(stream.fileno(), 0, os.SEEK_CUR)

    def _plain(self, stream: TextIO) -> Iterator[pl.DataFrame]:
        first = self._layout.skip + 1
        while lines := stream.readlines(_BATCH_CHARACTERS):
            text = pl.Series(lines).str.strip_suffix("\n")
            if self._separator == " ":
                text = text.str.strip_chars().str.replace_all(r"\s+", " ")
            yield pl.DataFrame({"line": range(first, first + len(text)), "text": text}, schema=_LINES)
            first += len(text)

    def _unquoted(self, stream: TextIO) -> Iterator[pl.DataFrame]:
        reader = csv.reader(stream, delimiter=self._layout.separator, skipinitialspace=True, strict=True)
        rows = ((self._layout.skip + reader.line_num, MARK.join(fields)) for fields in reader)
        try:
            while batch := list(islice(rows, _BATCH_ROWS)):
                yield pl.DataFrame(batch, schema=_LINES, orient="row")
        except csv.Error as error:
            raise WhywaitError(
                f"{self._file.label}, line {self._layout.skip + reader.line_num}: the quotes do not pair up "
                f"({error}). Correct them, or give the file as Slurm wrote it."
            ) from None

    def _mend(self, pieces: list[tuple[int, str]]) -> pl.DataFrame:
        joined = pl.DataFrame(list(self._join(pieces)), schema=_LINES, orient="row")
        rows = self._splitter.split(joined)
        for line, text in joined.join(rows, on="line", how="anti", maintain_order="left").iter_rows():
            if self._splitter.free_at_edge and not self._resembles_row(text):
                self.continuations += text.count("\n") + 1
            else:
                self.damaged.append(line)
        return rows

    def _join(self, pieces: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """Put together the lines of each row that line breaks took apart."""
        splitter = self._splitter
        row: list[str] = []
        first = separators = 0
        for line, text in pieces:
            if row:
                opens = splitter.opens_row(text) and self._separator in text
                is_stray = splitter.opens_with_id and not splitter.opens_row(row[0])
                if line > first + len(row) or (opens and (is_stray or splitter.is_long_enough(separators))):
                    yield first, "\n".join(row)
                    row, separators = [], 0
            if row or text:
                first = first if row else line
                row.append(text)
                separators += text.count(self._separator)
        if row:
            yield first, "\n".join(row)

    def _resembles_row(self, text: str) -> bool:
        separators = text.count(self._separator)
        opens = self._splitter.opens_with_id and self._splitter.opens_row(text) and separators > 0
        return opens or self._splitter.is_long_enough(2 * separators)


def read_listing(
    file: SourceFile, layout: Layout | None, columns: Collection[str], free: Collection[str] = FREE_TEXT
) -> pl.DataFrame:
    """A small table, of which every row is needed."""
    assert layout is not None  # The file was recognised by it.
    table = Table(file, layout, columns, free)
    rows = pl.concat(table.batches()).sort("line")
    if table.damaged:
        raise WhywaitError(
            f"{file.label}, line {table.damaged[0]}: the fields do not match the table's "
            f"{len(layout.columns)} columns. Correct the line, or export the file again if it is cut off."
        )
    return with_absent(rows, columns)


def with_absent(rows: pl.DataFrame, columns: Collection[str]) -> pl.DataFrame:
    """A column that the file lacks is null."""
    return rows.with_columns(pl.lit(None, pl.String).alias(name) for name in columns if name not in rows)


def failure(file: SourceFile, rows: pl.DataFrame, column: str) -> Fail:
    return lambda row, problem: WhywaitError(
        f"{file.label}, line {rows['line'][row]}, column {column}: {problem}"
    )


def ungrouped(values: pl.Series) -> pl.Series:
    """Slurm's counts are whole, so a mark before three digits can only be a spreadsheet's for thousands."""
    grouped = values.str.contains(r"^\d{1,3}([.,\s]\d{3})+$").fill_null(False)
    return values.str.replace_all(r"\D", "").zip_with(grouped, values) if grouped.any() else values


def _tidy(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
