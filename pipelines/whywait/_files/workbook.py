"""An Excel workbook as an archive of CSV files, one for each sheet, with a line for each row."""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from whywait._errors import WhywaitError
from whywait._files.archives import Allowance

ERROR_CELL = "#ERROR!"
_CELL_BYTES = 32  # what the library takes for each cell of a sheet's rectangle, filled or not
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,4})([0-9]{1,10})"[^<>]*(?<!/)>')
# A program that writes a formula need not work it out. Only a formula for text can rightly give nothing.
_UNWORKED = re.compile(rb'<c r="(\w+)"(?:(?!t="str")[^<>])*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
# A length of time is stored as a date, that long after the calendar's start in 1900 or 1904.
_SPAN = r"^(1899|190[0-9])-[0-9]{2}-[0-9]{2} [0-9:.]+$"


def is_workbook(first_bytes: bytes, name: str) -> bool:
    return first_bytes.startswith(b"PK\x03\x04") and name.lower().endswith((".xlsx", ".xlsm"))


def sheets(path: Path, label: str, scratch: Path, allowance: Allowance) -> Iterator[tuple[str, Path]]:
    """The title and the content of each sheet that is not empty."""
    _check_parts(path, label, allowance)
    try:
        book = fastexcel.read_excel(path.read_bytes())
        for title in book.sheet_names:
            if not (cells := _cells(book, title)).is_empty():
                with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
                    cells.write_csv(file.file, include_header=False)
                yield title, Path(file.name)
    except fastexcel.FastExcelError as error:
        problem = str(error).splitlines()[0]
        raise WhywaitError(
            f"{label} cannot be read as a workbook ({problem}). Save it again, or as CSV."
        ) from None


def _cells(book: fastexcel.ExcelReader, title: str) -> pl.DataFrame:
    """As text, since a column's title and header are of another type than its values."""
    values, errors = book.load_sheet(
        title, header_row=None, skip_rows=0, dtypes="string"
    ).to_arrow_with_errors()
    cells = pl.DataFrame(values)
    if cells.is_empty():
        return cells
    # The library leaves a cell such as #REF! empty, which would mean something else.
    positions = pl.DataFrame(
        [error.offset_position for error in errors.errors] if errors else [], ["row", "column"], orient="row"
    )
    for (column,), bad in positions.group_by("column"):
        cells.replace_column(column, cells.to_series(column).scatter(bad["row"], ERROR_CELL))
    if timed := [column.name for column in cells if column.str.contains(_SPAN).any()]:
        spans = pl.DataFrame(
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes="duration").to_arrow()
        )
        cells = cells.with_columns(
            pl.when(pl.col(name).str.contains(_SPAN))
            .then(_clock(spans[name]))
            .fill_null(pl.col(name))
            .alias(name)
            for name in timed
        )
    return cells


def _clock(spans: pl.Series) -> pl.Expr:
    """Such as 30:00:05. A bare number would pass for a time, in a column of times of day."""
    seconds = (pl.lit(spans).dt.total_milliseconds() / 1000).round().cast(pl.Int64)
    minute, second = (part.cast(pl.String).str.zfill(2) for part in (seconds // 60 % 60, seconds % 60))
    return pl.format("{}:{}:{}", seconds // 3600, minute, second)


def _check_parts(path: Path, label: str, allowance: Allowance) -> None:
    """The library sets memory aside for a sheet's whole rectangle, and ends the process if there is none."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        allowance.spend(sum(part.file_size for part in parts), "Save its sheets as CSV.")
        for part in parts:
            if "worksheets/" not in part.filename:
                continue
            content = archive.read(part)
            if unworked := _UNWORKED.search(content):
                raise WhywaitError(
                    f"{label}, cell {unworked[1].decode()}: holds a formula without its result. "
                    "Open the file in a spreadsheet program, and save it."
                )
            allowance.spend(
                _CELL_BYTES * _rectangle(content),
                "Delete the cells that lie far outside its tables, or save its sheets as CSV.",
            )


def _rectangle(sheet: bytes) -> int:
    """How many cells lie between A1 and the last row and column that have a value."""
    columns, row = {b""}, b"0"
    for cell in _FILLED_CELL.finditer(sheet):
        column, row = cell.groups()
        columns.add(column)
    widths = (sum((letter - 64) * 26**place for place, letter in enumerate(name[::-1])) for name in columns)
    return max(widths) * int(row)
