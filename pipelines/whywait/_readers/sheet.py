"""A table from a CSV file, a Parquet file or a frame, whose errors name the line and the column."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from whywait._errors import WhywaitError
from whywait._readers import limits
from whywait._readers.numbers import Fail, parse_numbers, refuse
from whywait._readers.options import ReadOptions
from whywait._readers.source import SourceFile
from whywait._readers.times import Clock, parse_durations

SEPARATORS = ",;\t|"
LINES_TO_SEARCH = 30
TOTALS = ("total", "totals", "grandtotal", "sum")


def column_key(name: str) -> str:
    """What is left of a header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Sequence[str]
    skip: int  # lines before the data


def layouts(file: SourceFile) -> list[Layout]:
    """Each of the first lines, split by each separator."""
    lines = re.split(r"\r\n|\r|\n", file.head.replace("\0", ""), maxsplit=LINES_TO_SEARCH)[:LINES_TO_SEARCH]
    return [
        Layout(separator, [name.strip() for name in _split(line, separator)], number)
        for number, line in enumerate(lines, start=1)
        for separator in SEPARATORS
    ]


def find_layout(file: SourceFile, known: Collection[str]) -> Layout:
    """Find the header: the line and separator that give the most known names, or else the most fields."""
    keys = {column_key(name) for name in known}
    return max(
        layouts(file), key=lambda c: (len(keys & set(map(column_key, c.names))), sum(map(bool, c.names)))
    )


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def is_parquet(file: SourceFile) -> bool:
    return file.first_bytes.startswith(b"PAR1")


def has_columns(file: SourceFile, names: Collection[str]) -> bool:
    found = _parquet_names(file) if is_parquet(file) else find_layout(file, names).names
    return set(map(column_key, names)) <= set(map(column_key, found))


def _parquet_names(file: SourceFile) -> list[str]:
    was_used = file.used
    with _reading_parquet(file):
        names = pyarrow.parquet.read_schema(file.path()).names
    file.used = was_used
    return list(names)


@contextmanager
def _reading_parquet(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, pl.exceptions.PolarsError):
        raise WhywaitError(f"{file.label} is cut off or damaged. Write or copy it again.") from None


class Sheet:
    """Columns are asked for by our names. One that is absent reads as all null."""

    def __init__(
        self, label: str, columns: Sequence[tuple[str, pa.ChunkedArray]], options: ReadOptions
    ) -> None:
        self.label, self.options = label, options
        self.names = [name for name, _ in columns if name]
        self.height = len(columns[0][1]) if columns else 0
        self._columns = columns
        self._theirs: dict[str, str] = {}
        self._origin: tuple[SourceFile, Layout] | None = None

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, label: str, options: ReadOptions) -> "Sheet":
        return cls(label, [(column.name, column.to_arrow()) for column in frame], options)

    @classmethod
    def read(cls, file: SourceFile, known: Collection[str], options: ReadOptions) -> "Sheet":
        """Read a file whose header has some of the `known` names."""
        if not is_parquet(file):
            return cls.read_text(file, find_layout(file, known), options)
        with _reading_parquet(file):
            return cls.from_frame(pl.read_parquet(file.path(), glob=False), file.label, options)

    @classmethod
    def read_text(
        cls, file: SourceFile, layout: Layout, options: ReadOptions, unused: Collection[str] = ()
    ) -> "Sheet":
        table = _without_fillers(_read_rows(file, layout, unused))
        sheet = cls(file.label, list(zip(table.column_names, table.columns, strict=True)), options)
        sheet._origin = (file, layout)
        if sheet.height > 1 and column_key(table[0][-1].as_py()) in TOTALS:
            raise WhywaitError(
                f"{file.label}, {sheet.place(sheet.height - 1)}: is a row of totals. Remove it."
            )
        return sheet

    def map(self, ours: str, theirs: str) -> None:
        self._theirs[ours] = theirs

    def _find(self, name: str) -> list[tuple[str, pa.ChunkedArray]]:
        theirs = self._theirs.get(name, name)
        exact = [column for column in self._columns if column[0] == theirs]
        return exact or [column for column in self._columns if column_key(column[0]) == column_key(theirs)]

    def __contains__(self, name: str) -> bool:
        return bool(self._find(name))

    def unread(self, known: Collection[str]) -> list[str]:
        read = {theirs for name in known for theirs, _ in self._find(name)}
        return [name for name in self.names if name not in read]

    def require(self, *names: str, remedy: str = "Use the file as it was published.") -> None:
        if missing := [name for name in names if name not in self]:
            raise WhywaitError(
                f"{self.label} has no column {', '.join(missing)}. Its columns are: "
                f"{', '.join(self.names)[:400]}. {remedy.replace('COLUMN', missing[0])}"
            )

    def raw(self, name: str) -> pl.Series:
        found = self._find(name)
        if len(found) > 1:
            raise WhywaitError(
                f"{self.label} has {len(found)} columns named {name}. Remove or rename all but one."
            )
        if not found:
            return pl.repeat(None, self.height, dtype=pl.String, eager=True).alias(name)
        values = pl.Series(name, found[0][1])
        if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
            raise WhywaitError(
                f"{self.label}, column {name}: holds {values.dtype}. Give one plain value a row."
            )
        return values

    def text(self, name: str) -> pl.Series:
        values = self.raw(name)
        if values.dtype.is_float() and (values.fill_nan(None) % 1 == 0).all():
            values = values.cast(pl.Int64, strict=False)
        values = values.cast(pl.String).str.strip_chars().replace("", None)
        if (values.str.len_bytes() != values.str.len_chars()).any():
            values = values.str.normalize("NFC")
        # Ids that went through a column of floats.
        if values.str.ends_with(".0").all() and values.str.contains(r"^\d+\.0$").all():
            values = values.str.strip_suffix(".0")
        return values

    def number(self, name: str) -> pl.Series:
        return parse_numbers(self.raw(name), self.options, self.fail(name), self._point_is_usual)

    def amount(self, name: str, most: int = limits.LARGEST_AMOUNT) -> pl.Series:
        numbers = self.number(name)
        self.refuse(name, numbers < 0, "is negative. Correct it, or leave it empty if it is unknown.")
        self.refuse(name, numbers > most, f"is impossibly large: the limit is {most:,}. Correct it.")
        return numbers

    def whole(self, name: str, most: int = limits.LARGEST_AMOUNT, signed: bool = False) -> pl.Series:
        numbers = self.number(name) if signed else self.amount(name, most)
        self.refuse(name, (numbers % 1 != 0) | (numbers.abs() >= 2**63), "is not a whole number. Correct it.")
        return numbers.cast(pl.Int64)

    def time(self, name: str, clock: Clock) -> pl.Series:
        return clock.seconds(self.raw(name), self.fail(name), self._point_is_usual)

    def duration(self, name: str) -> pl.Series:
        return parse_durations(self.raw(name), self.options, self.fail(name), self._point_is_usual)

    def word(self, name: str, meanings: Mapping[str, bool]) -> pl.Series:
        words = self.text(name).str.to_lowercase()
        self.refuse(name, ~words.is_in(list(meanings)), f"is none of {', '.join(meanings)}. Correct it.")
        return words.replace_strict(meanings, default=None, return_dtype=pl.Boolean)

    @property
    def _point_is_usual(self) -> bool:
        # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        return self._origin is None or self._origin[1].separator != ";"

    def refuse(self, name: str, bad: pl.Series, problem: str) -> None:
        if bad.any():
            refuse(self.raw(name), bad, self.fail(name), problem)

    def refuse_empty(self, name: str, empty: pl.Series) -> None:
        if empty.any():
            raise self.fail(name)(empty.arg_true()[0], "is empty. Fill it in, or remove the row.")

    def fail(self, name: str) -> Fail:
        theirs = next((theirs for theirs, _ in self._find(name)), name)
        return lambda row, problem: WhywaitError(
            f"{self.label}, {self.place(row)}, column {theirs}: {problem}"
        )

    def place(self, row: int) -> str:
        if self._origin is None:
            return f"row {row + 1}"
        return f"line {next(islice(_records(*self._origin), row, None))[0]}"


def _read_rows(file: SourceFile, layout: Layout, unused: Collection[str]) -> pa.Table:
    """All fields as text."""
    has_quotes = sum(b'"' in block for block in file.blocks())
    first = next(_records(file, layout), None)
    if first is None:
        return pa.table([pa.array([], pa.string()) for _ in layout.names], list(layout.names))
    if len(first[1]) > limits.MOST_COLUMNS:
        raise WhywaitError(
            f"{file.label}, line {first[0]}: more than {limits.MOST_COLUMNS:,} columns. Remove some."
        )
    # Some programs end only the header, or only the rows, with a separator.
    names = [str(index) for index in range(len(first[1]))]
    kept = {index: name for index, name in zip(names, layout.names, strict=False) if name not in unused}
    try:
        table = pyarrow.csv.read_csv(
            pa.input_stream(file.path(), compression=None),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=layout.skip),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(SEPARATORS + ' "\x1a') else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=list(kept)
            ),
        )
    except pa.ArrowInvalid as error:
        _check_records(file, layout, len(names))
        raise WhywaitError(
            f"{file.label} cannot be read as CSV ({error}). Save it again as UTF-8 CSV."
        ) from None
    if len(names) != len(layout.names) or has_quotes:
        _check_records(file, layout, len(names))
    return table.rename_columns(list(kept.values()))


def _without_fillers(table: pa.Table) -> pa.Table:
    """Drop empty rows, and repeats of the header from files that were joined."""
    blank = header = pl.repeat(True, table.num_rows, eager=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = pl.Series(column).str.strip_chars(" \t\ufeff")
        blank, header = blank & (values == ""), header & (values == name)
        if not (blank | header).any():
            return table
    return table.filter((~(blank | header)).to_arrow())


def _records(file: SourceFile, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line number. Slow: for checks and messages only."""
    with file.path().open(encoding="utf-8-sig", newline="") as stream:
        reader = csv.reader(islice(stream, layout.skip, None), delimiter=layout.separator, strict=True)
        line = layout.skip + 1
        try:
            for fields in reader:
                filled = [value for field in fields if (value := field.strip(" \t\ufeff\x1a"))]
                if filled and filled != [name for name in layout.names if name]:
                    yield line, fields
                line = layout.skip + reader.line_num + 1
        except csv.Error as error:
            raise WhywaitError(
                f"{file.label}, line {line}: a quote is out of place ({error}). Close or remove it."
            ) from None
        except UnicodeDecodeError:
            raise file.not_utf8() from None


def _check_records(file: SourceFile, layout: Layout, width: int) -> None:
    named = max((index + 1 for index, name in enumerate(layout.names) if name), default=0)
    for line, fields in _records(file, layout):
        if len(fields) != width or len(fields) < named or any(map(str.strip, fields[len(layout.names) :])):
            raise WhywaitError(
                f"{file.label}, line {line}: "
                f"{len(fields)} fields where {max(named, min(width, len(layout.names)))} "
                f"are expected. Quote values that contain {layout.separator!r}, complete or remove the line, "
                "or copy the file again if it was cut off."
            )
