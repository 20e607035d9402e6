"""When holds ended. No ad keeps that, but the event log does."""

from collections.abc import Sequence

import polars as pl

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import line_batches
from whywait._systems.common.batch.runs import END, START

EVENT = (
    r"^([0-9]{3}) \(([0-9]{1,12})\.([0-9]{1,9})\.[0-9]+\) "
    r"(?:([0-9]{4})-)?([0-9]{2})[/-]([0-9]{2})[ T]([0-9:]{8})"
)
_SUBMITTED, _RELEASED = "000", "013"
_YEAR_S = 365 * 86_400
_KEY = pl.col("job_id").str.extract(r"^([0-9]+\.[0-9]+)")


def with_releases(rows: pl.DataFrame, logs: Sequence[SourceFile]) -> pl.DataFrame:
    """A wait that is `after_hold` begins at the last release before its end. Without one it stays held."""
    found = [_releases(file, rows) for file in logs]
    if not found or not rows["after_hold"].any():
        return rows.with_columns(held=pl.col("held") | pl.col("after_hold"))
    rows = rows.with_row_index("row")
    waits = rows.filter("after_hold").select("row", "submit", until=pl.coalesce(START, END), key=_KEY)
    last = (
        waits.join(pl.concat(found), "key")
        .filter(pl.col("released").is_between(pl.col("submit"), pl.col("until").fill_null(2**62)))
        .group_by("row")
        .agg(pl.col("released").max())
    )
    return rows.join(last, "row", "left", maintain_order="left").with_columns(
        eligible=pl.max_horizontal("eligible", "released"),
        held=pl.col("held") | (pl.col("after_hold") & pl.col("released").is_null()),
    )


def _releases(file: SourceFile, rows: pl.DataFrame) -> pl.DataFrame:
    """Events bear local times, often without a year. The submission before each shows how to read it."""
    text = pl.col("text")
    wanted = (lines.filter(text.str.head(3).is_in([_SUBMITTED, _RELEASED])) for lines in line_batches(file))
    parts = pl.concat(lines["text"].str.extract_groups(EVENT).struct.unnest() for lines in wanted)
    parts.columns = ["event", "cluster", "proc", "year", "month", "day", "time"]
    key = pl.format("{}.{}", pl.col("cluster").cast(pl.Int64), pl.col("proc").cast(pl.Int64))
    submitted = rows.select("submit", key=_KEY).unique().unique("key", keep="none")
    events = parts.with_columns(key=key).join(submitted, "key", "left", maintain_order="left")
    is_anchor = (pl.col("event") == _SUBMITTED) & pl.col("submit").is_not_null()
    events = events.with_columns(
        is_anchor=is_anchor, anchor=pl.when(is_anchor).then("submit").forward_fill().backward_fill()
    )
    year = pl.coalesce("year", pl.from_epoch("anchor").dt.year().cast(pl.String))
    wall = (
        pl.format("{}-{}-{} {}", year, "month", "day", "time")
        .str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        .dt.epoch("s")
    )
    passed = wall - pl.when("is_anchor").then(wall).forward_fill().backward_fill()
    events = events.with_columns(released=pl.col("anchor") + passed + _YEAR_S * (passed < -_YEAR_S // 2))
    return events.filter(event=_RELEASED).select("key", "released")
