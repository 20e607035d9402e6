"""Quota rows that follow each other without gaps, in a tree without cycles."""

import polars as pl

from whywait._files.trees import check_tree
from whywait._model.tables import conform
from whywait._model.trace import LIMIT, QUOTAS
from whywait._systems.common.draft import Draft


def finish_quotas(draft: Draft, where: str) -> pl.DataFrame:
    quotas = conform(draft.quotas, QUOTAS)
    if quotas.is_empty():
        return quotas
    check_parents(quotas, where)
    distinct = quotas.unique([*LIMIT, "from_s"], keep="last", maintain_order=True)
    draft.assume_for(
        len(quotas) - len(distinct), "quotas", "Limits stated twice for one date, of which the later holds"
    )
    _note_unmatched(draft, distinct)
    from_s = pl.col("from_s")
    return (
        distinct.with_row_index("row")
        .sort(pl.col("row").min().over(LIMIT), from_s)
        .with_columns(
            from_s=pl.when(pl.int_range(pl.len()).over(LIMIT) > 0).then(from_s),
            until_s=pl.min_horizontal("until_s", from_s.shift(-1).over(LIMIT)),
        )
        .drop("row")
    )


def check_parents(quotas: pl.DataFrame, where: str) -> None:
    check_tree(quotas.select("tenant", "parent").drop_nulls().iter_rows(), f"{where}, column parent")


def _note_unmatched(draft: Draft, quotas: pl.DataFrame) -> None:
    named = pl.concat([quotas["tenant"], quotas["parent"]]).drop_nulls()
    if not named.is_empty():
        free = (pl.col("gpus") > 0) & ~pl.col("tenant").is_in(named.implode())
        draft.assume_where(free, "quotas", "GPU jobs whose tenant has no quota, and so no limit of its own")
