"""Ids that went through a column of floats, which writes 12 as `12.0`."""

from collections.abc import Iterable

import polars as pl

from whywait._readers.draft import Draft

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


def kinds_with_decimals(draft: Draft) -> set[str]:
    """The columns whose ids have kept their decimals."""
    frames: Iterable[pl.DataFrame | None] = (draft.jobs, draft.placements, draft.nodes, draft.quotas)
    found = {
        name
        for frame in frames
        for kind in KINDS[1:]
        for name in kind
        if frame is not None and name in frame and len(with_decimals(frame[name].cast(pl.String)))
    }
    return {name for kind in KINDS if found.intersection(kind) for name in kind}
