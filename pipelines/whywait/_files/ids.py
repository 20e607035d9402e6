"""Ids that repeat, and ids that went through a column of floats, which writes 12 as `12.0`."""

import numpy as np
import polars as pl

# Columns that name the same things, in whichever table they are.
KINDS = (("job_id",), ("node",), ("tenant", "parent"), ("user",), ("qos",), ("pool",), ("gpu_type",))

_DECIMAL = r"^-?[0-9]+[.,][0-9]+$"
_WHOLE = r"^(0|-?[1-9][0-9]*)[.,]00?$"  # three zeros may be a thousand


def without_decimals(ids: pl.Series) -> pl.Series:
    return ids.str.replace(_WHOLE, "$1")


def with_decimals(ids: pl.Series) -> pl.Series:
    return ids.filter(ids.str.contains(_DECIMAL))


def decimals_matter(ids: pl.Series) -> bool:
    """Whether they tell a column's ids apart, as in `1.0` beside `1` or `1.1`."""
    decimal = with_decimals(ids)
    if decimal.is_empty():
        return False
    return not decimal.str.contains(_WHOLE).all() or without_decimals(ids).n_unique() < ids.n_unique()


def kinds_with_decimals(*frames: pl.DataFrame) -> set[str]:
    """The columns whose ids have kept their decimals."""

    def has_any(kind: tuple[str, ...]) -> bool:
        columns = (frame[name] for frame in frames for name in kind if name in frame)
        return any(len(with_decimals(column.cast(pl.String))) for column in columns)

    return {name for kind in filter(has_any, KINDS[1:]) for name in kind}


def repeats(values: pl.Series) -> pl.Series:
    """Which values came before. Sorted hashes show that none did faster than a set of texts."""
    hashes = np.sort(values.hash().to_numpy())
    if (hashes[1:] == hashes[:-1]).any():
        return ~values.is_first_distinct()
    return pl.repeat(False, len(values), eager=True)
