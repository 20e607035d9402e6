"""Numbers as people write them, and the way that a bad value is refused."""

from collections.abc import Callable

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions

# Builds the error for a problem in a row, counted from 0.
Fail = Callable[[int, str], WhywaitError]

_BLANKS = ["", "-", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NaT", "null", "NULL", "None", "\\N"]
_GROUP = r"(\d)[\s'\u2019](\d{3})"  # matches cannot overlap, so it takes two passes
_SHAPES = {
    "point": r"^[+-]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?$",
    "comma": r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?$",
}


def refuse(values: pl.Series, bad: pl.Series, fail: Fail, problem: str) -> None:
    """Raise for the first bad value; `problem` continues a sentence that starts with it."""
    if bad.any():
        row = bad.arg_true()[0]
        raise fail(row, f"{str(values[row])[:60]!r} {problem}")


def if_all_parse(values: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series | None:
    """A short cut for columns that a program wrote. `parse` gives null for what it cannot read."""
    for part in (values.head(100), values):
        if (parsed := parse(part)).null_count() > part.null_count():
            return None
    return parsed


def tidied(values: pl.Series) -> pl.Series:
    """For numbers and times: words such as NA become null, and a column of bare digits becomes numbers."""
    if values.dtype.is_float():
        return values.fill_nan(None)
    if values.dtype in (pl.Categorical, pl.Enum):
        values = values.cast(pl.String)
    if values.dtype != pl.String:
        return values
    if (whole := if_all_parse(values, lambda text: text.cast(pl.Int64, strict=False))) is not None:
        return whole
    stripped = values.str.strip_chars()
    blank = stripped.is_in(_BLANKS).fill_null(False)
    return stripped.set(blank, None) if blank.any() else stripped


def parse_numbers(
    values: pl.Series, options: ReadOptions, fail: Fail, point_is_usual: bool = True
) -> pl.Series:
    """Floats for numbers or text; blanks become null.

    The whole column shows which mark is the decimal one. Where it does not, `1,234` is refused,
    and so is `1.234` unless a point is usual in this kind of file.
    """
    values = tidied(values)
    if values.dtype.is_integer():
        return values.cast(pl.Float64)
    if values.dtype == pl.Duration:
        values = values.dt.to_string()
    if not values.dtype.is_numeric():
        values = values.cast(pl.String)
    numbers = values.cast(pl.Float64, strict=False)
    plain = point_is_usual and options.decimal != "comma" and numbers.null_count() == values.null_count()
    if values.dtype == pl.String and not plain:
        bare = (
            values.str.replace_all(_GROUP, "$1$2").str.replace_all(_GROUP, "$1$2").str.replace("\u2212", "-")
        )
        mark = options.decimal or _decimal_mark(bare, fail)
        digits = bare.str.replace_all("," if mark == "point" else ".", "", literal=True).str.replace(",", ".")
        numbers = digits.cast(pl.Float64, strict=False).set(
            ~bare.str.contains(_SHAPES[mark]).fill_null(True), None
        )
    bad = values.is_not_null() & ~numbers.is_finite().fill_null(False)
    refuse(values, bad, fail, "is not a number. Correct it, without a unit.")
    return numbers


def _decimal_mark(values: pl.Series, fail: Fail) -> str:
    point, comma = (values.str.contains(_SHAPES[mark]) for mark in ("point", "comma"))
    if (point & ~comma).any():
        return "point"
    if not (comma & ~point).any():
        problem = "has a mark that could be decimal or for thousands. Add --decimal point or --decimal comma."
        refuse(values, point & values.str.contains("[.,]"), fail, problem)
    return "comma"
