"""Repeated jobs, and what holds in every format when several exports of one cluster lie together."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from whywait._readers.file import SourceFile

MERGED = "Rows that repeat a job, merged into its latest state"
VANISHED = "Jobs still waiting or running in one export and absent from later ones, ended when last seen"


def repeats(values: pl.Series) -> pl.Series:
    """Which values came before. Sorted hashes show that none did faster than a set of texts."""
    hashes = np.sort(values.hash().to_numpy())
    if (hashes[1:] == hashes[:-1]).any():
        return ~values.is_first_distinct()
    return pl.repeat(False, len(values), eager=True)


def last_moments(rows: pl.DataFrame) -> pl.DataFrame:
    """For each export: `until`, its last moment, and `superseded`, whether a later one takes over from it.

    `rows` has `export`, `id`, `submit` and `seen`. A later export takes over if it repeats a job, or begins
    afterwards. Exports that do neither are parts of one, cut by partition or by size.
    """
    exports = rows.group_by("export").agg(since=pl.col("submit").min(), until=pl.col("seen").max())
    until = pl.col("until")
    dated = rows.join(exports, on="export")
    repeated = dated.filter(until < until.max().over("id", "submit"))["export"].unique()
    superseded = pl.col("export").is_in(repeated.implode()) | (until < pl.col("since").max())
    return exports.select("export", "until", superseded=superseded.fill_null(False))


def listings_note(what: str, files: Sequence[SourceFile]) -> str:
    return (
        f"{len(files):,} listings of {what} were merged. "
        f"Where they disagree, the last by name holds ({files[-1].name})."
    )
