"""Numbers, sizes and times as schedulers write them. What cannot be read is null."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files import limits
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.times import Clock
from whywait._systems.common.draft import ASSUMED_UTC, Draft

DISTINCT = 20_000  # requests worth remembering from one batch to the next
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{0,18})?"
_CTIME = r"^(?:[A-Z][a-z]{2} +)?([A-Z][a-z]{2}) +([0-9]{1,2}) +([0-9:]+) +([0-9]{4})$"


def amount(text: pl.Expr) -> pl.Expr:
    value = text.cast(pl.Float64, strict=False)
    return pl.when(value.is_between(0, limits.LARGEST_AMOUNT)).then(value)


def whole(text: pl.Expr) -> pl.Expr:
    return amount(text).cast(pl.Int64)


def moment(text: pl.Expr) -> pl.Expr:
    """Unix time, in which 0 means never."""
    value = text.cast(pl.Int64, strict=False)
    return pl.when(value.is_between(1, limits.LATEST_S)).then(value)


def number_of(text: object) -> float | None:
    value = float(str(text)) if re.fullmatch(_NUMBER, str(text)) else None
    return value if value is not None and value <= limits.LARGEST_AMOUNT else None


def gigabytes(text: object, plain: str = "") -> float | None:
    """From `4G`, `512mb` and the like. `plain` is the unit of a bare number, by default bytes."""
    found = re.fullmatch(rf"({_NUMBER}) ?([kmgtp]?)(b?)", str(text).lower())
    unit = found and (found[2] or ("" if found[3] else plain))
    return float(found[1]) * 1024.0 ** ("_kmgtp".index(unit or "_") - 3) if found else None


def seconds_of(text: object) -> int | None:
    """From `[[hours:]minutes:]seconds`, in which any part may be empty."""
    if not re.fullmatch(r"([0-9]{0,6}:){0,2}[0-9]{0,9}(\.[0-9]*)?", str(text)):
        return None
    parts = reversed(str(text).partition(".")[0].split(":"))
    return sum(int(part or 0) * 60**place for place, part in enumerate(parts)) or None


def per_distinct(
    rows: pl.DataFrame, read: Callable[..., Mapping[str, Any]], schema: Mapping[str, Any]
) -> pl.DataFrame:
    """`read` is called once for each distinct row, of which a log has few."""
    distinct = rows.unique(maintain_order=True)
    found = pl.DataFrame([read(*row) for row in distinct.iter_rows()], schema)
    places = rows.join(
        distinct.with_row_index("_at"), rows.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return found[places["_at"]]


def local_times(values: pl.Series, file: SourceFile, options: ReadOptions, draft: Draft) -> pl.Series:
    """Times on the clock of whoever made the export, as in `Sat Mar  1 00:10:00 2025` or in ISO form."""
    clock = Clock(options)
    seconds = clock.seconds(
        values.str.replace(_CTIME, "$2 $1 $4 $3"),
        lambda _, problem: WhywaitError(f"{file.label}, {values.name}: {problem}"),
    )
    if clock.assumed_zone:
        draft.assume("times", ASSUMED_UTC)
    return seconds
