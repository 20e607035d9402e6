"""CSV and its relatives: finding the header, and splitting the rows into text fields."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from whywait._errors import WhywaitError
from whywait._files import limits
from whywait._files.file import SourceFile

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


def read_rows(file: SourceFile, layout: Layout, unused: Collection[str]) -> pa.Table:
    """All fields as text; an empty one is null."""
    table = _without_fillers(_split_rows(file, layout, unused))
    if table.num_rows > 1 and table.num_columns and column_key(table[0][-1].as_py() or "") in TOTALS:
        line = line_of(file, layout, table.num_rows - 1)
        raise WhywaitError(f"{file.label}, line {line}: is a row of totals. Remove it.")
    return table


def line_of(file: SourceFile, layout: Layout, row: int) -> int:
    return max(line for line, _ in islice(_records(file, layout), row + 1))


def _split_rows(file: SourceFile, layout: Layout, unused: Collection[str]) -> pa.Table:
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
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=layout.skip, block_size=4 * limits.LONGEST_LINE_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=bool(has_quotes),
                invalid_row_handler=lambda row: "error" if row.text.strip(SEPARATORS + ' "\x1a') else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list(kept),
                strings_can_be_null=True,
                null_values=[""],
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
    blank = header = pa.scalar(True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = pc.utf8_trim(column, " \t\ufeff").fill_null("")
        blank, header = pc.and_(blank, pc.equal(values, "")), pc.and_(header, pc.equal(values, name))
        if not pc.any(pc.or_(blank, header)).as_py():
            return table
    return table.filter(pc.invert(pc.or_(blank, header)))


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
                f"{file.label}, line {line}: a quote is out of place ({error}). Close or remove it, "
                "or copy the file again if it was cut off."
            ) from None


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
