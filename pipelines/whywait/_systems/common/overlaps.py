"""What holds in every format when several exports of one cluster lie together."""

from collections.abc import Sequence

import polars as pl

from whywait._files.file import SourceFile

MERGED = "Rows that repeat a job, merged into its latest state"
VANISHED = "Jobs still waiting or running in one export and absent from later ones, ended when last seen"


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
