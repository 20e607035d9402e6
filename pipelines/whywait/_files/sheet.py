"""A table from a CSV file, a Parquet file or a frame, whose errors name the line and the column."""

from collections.abc import Collection, Mapping

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from whywait._errors import WhywaitError
from whywait._files import ids, limits, parquet
from whywait._files.delimited import Layout, column_key, find_layout, line_of, read_rows
from whywait._files.file import SourceFile
from whywait._files.ids import repeats
from whywait._files.numbers import Fail, parse_numbers, refuse
from whywait._files.options import ReadOptions
from whywait._files.parquet import is_parquet
from whywait._files.times import Clock, parse_durations

_UNTIDY = r"^$|^ | $|[^ -~]"  # empty, padded, or more than printable ASCII


def has_columns(file: SourceFile, names: Collection[str]) -> bool:
    found = parquet.column_names(file) if is_parquet(file) else find_layout(file, names).names
    return set(map(column_key, names)) <= set(map(column_key, found))


class Sheet:
    """Columns are asked for by our names. One that is absent reads as all null."""

    def __init__(
        self,
        table: pa.Table,
        label: str,
        options: ReadOptions,
        origin: tuple[SourceFile, Layout] | None = None,
    ) -> None:
        self.label, self.options, self.height = label, options, table.num_rows
        self.names = list(filter(None, table.column_names))
        self.decimal_ids: Collection[str] = ()  # columns whose decimals matter in another table
        self.mapped: dict[str, str] = {}  # the file's names for our columns, from --map
        self._columns = list(zip(table.column_names, table.columns, strict=True))
        self._origin = origin
        # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        self._point_is_usual = origin is None or origin[1].separator != ";"

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, label: str, options: ReadOptions) -> "Sheet":
        frame = frame.with_columns(pl.col(pl.Int128, pl.UInt128).cast(pl.String))  # Arrow has no such type
        return cls(frame.to_arrow(), label, options)

    @classmethod
    def read(cls, file: SourceFile, known: Collection[str], options: ReadOptions) -> "Sheet":
        """Read a file whose header has some of the `known` names."""
        if is_parquet(file):
            return cls(parquet.read_table(file), file.label, options)
        return cls.read_text(file, find_layout(file, known), options)

    @classmethod
    def read_text(
        cls, file: SourceFile, layout: Layout, options: ReadOptions, unused: Collection[str] = ()
    ) -> "Sheet":
        return cls(read_rows(file, layout, unused), file.label, options, (file, layout))

    def release(self, *names: str) -> None:
        """Free columns that have been read and checked, so that not all text is held beside its values."""
        # --map may give one column two of our names.
        done = self._headers(names) - self._headers(self.mapped)
        self._columns = [(name, pa.nulls(0) if name in done else column) for name, column in self._columns]
        pa.default_memory_pool().release_unused()

    def _find(self, name: str) -> list[tuple[str, pa.ChunkedArray]]:
        theirs = self.mapped.get(name, name)
        exact = [column for column in self._columns if column[0] == theirs]
        return exact or [column for column in self._columns if column_key(column[0]) == column_key(theirs)]

    def _headers(self, names: Collection[str]) -> set[str]:
        return {theirs for name in names for theirs, _ in self._find(name)}

    def __contains__(self, name: str) -> bool:
        return bool(self._find(name))

    def unread(self, known: Collection[str]) -> list[str]:
        read = self._headers(known)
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
            return self._absent(name, pl.String)
        column = found[0][1]
        if not parquet.is_plain(column.type):
            raise WhywaitError(
                f"{self.label}, column {name}: holds {column.type}. Give one plain value a row."
            )
        if pa.types.is_timestamp(column.type) and column.type.tz:
            column = column.cast(pa.timestamp(column.type.unit, "UTC"))  # polars knows no zone like +05:30
        values = pl.Series(name, column)
        if values.dtype in (pl.Date, pl.Datetime):
            seconds = values.dt.epoch("s") if values.dtype == pl.Datetime else values.cast(pl.Int64) * 86_400
            refuse(seconds, seconds.abs() >= limits.LATEST_S, self.fail(name), "s is no date. Correct it.")
        return values

    def _absent(self, name: str, kind: type[pl.DataType]) -> pl.Series:
        return pl.Series(name, dtype=kind).clear(self.height)

    def as_written(self, name: str) -> pl.Series:
        values = self.raw(name)
        if values.dtype.is_float():
            values = values.fill_nan(None)
            whole = values.cast(pl.Int64, strict=False)  # a large float would be written with an exponent
            values = (whole.cast(pl.String) + ".0").zip_with(
                (whole == values).fill_null(False), values.cast(pl.String)
            )
        if values.dtype == pl.Duration:
            values = values.dt.to_string()
        values = values.cast(pl.String)
        if values.str.contains(_UNTIDY).any():
            values = values.str.strip_chars().replace("", None).str.normalize("NFC")
        return values

    def may_have_decimals(self, name: str) -> bool:
        """Whether an id could end in `.0`. Far quicker than reading the column."""
        return any(
            column.type != pa.string()
            or any(pc.any(pc.match_substring(column, end)).as_py() for end in (".0", ",0"))
            for _, column in self._find(name)
        )

    def text(self, name: str) -> pl.Series:
        """An id or a word. `12.0` is 12, unless decimals tell the ids apart."""
        values = self.as_written(name)
        if name in self.decimal_ids or not self.may_have_decimals(name) or ids.decimals_matter(values):
            return values
        return ids.without_decimals(values)

    def _figures(self, name: str) -> pl.Series:
        """A workbook's numbers come with a point, whatever --decimal says of those that are text."""
        values = self.raw(name)
        if self._origin and self._origin[0].sheet and self.options.decimal == "comma":
            return (
                values if values.str.contains(",").any() else values.str.replace(r"^(\d+)\.(\d+)$", "$1,$2")
            )
        return values

    def number(self, name: str) -> pl.Series:
        return parse_numbers(self._figures(name), self.options, self.fail(name), self._point_is_usual)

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
        if name not in self:
            return self._absent(name, pl.Int64)
        return clock.seconds(self._figures(name), self.fail(name), self._point_is_usual)

    def duration(self, name: str) -> pl.Series:
        if name not in self:
            return self._absent(name, pl.Int64)
        return parse_durations(self._figures(name), self.options, self.fail(name), self._point_is_usual)

    def word(self, name: str, meanings: Mapping[str, bool]) -> pl.Series:
        words = self.text(name).str.to_lowercase()
        self.refuse(name, ~words.is_in(list(meanings)), f"is none of {', '.join(meanings)}. Correct it.")
        return words.replace_strict(meanings, default=None, return_dtype=pl.Boolean)

    def refuse(self, name: str, bad: pl.Series, problem: str) -> None:
        if bad.any():
            refuse(self.raw(name), bad, self.fail(name), problem)

    def refuse_empty(self, name: str, empty: pl.Series) -> None:
        if empty.any():
            raise self.fail(name)(empty.arg_true()[0], "is empty. Fill it in, or remove the row.")

    def filled(self, values: pl.Series) -> pl.Series:
        """A column that was read from this sheet, and may not be empty."""
        self.refuse_empty(values.name, values.is_null())
        return values

    def distinct(self, values: pl.Series) -> pl.Series:
        """As `filled`, and no value may come twice."""
        self.refuse(values.name, repeats(self.filled(values)), "is listed twice. Remove one of the rows.")
        return values

    def fail(self, name: str) -> Fail:
        theirs = next((theirs for theirs, _ in self._find(name)), name)
        return lambda row, problem: WhywaitError(
            f"{self.label}, {self.place(row)}, column {theirs}: {problem}"
        )

    def place(self, row: int) -> str:
        if self._origin is None:
            return f"row {row + 1}"
        return f"{'row' if self._origin[0].sheet else 'line'} {line_of(*self._origin, row)}"
