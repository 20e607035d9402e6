"""ClassAds as `-long`, `-json` or `-jsonl` print them, or as the history file holds them."""

from collections.abc import Collection, Iterator

import polars as pl

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import blocks, json_objects, text_frames


def is_json(file: SourceFile) -> bool:
    return file.head.lstrip().startswith(("[", "{"))


def ads(file: SourceFile, names: Collection[str]) -> Iterator[pl.DataFrame]:
    """The attributes as text. Their names are in lower case, as HTCondor does not tell cases apart."""
    if is_json(file):
        file.is_whole = True  # or it is refused
        lowered = ({name.lower(): value for name, value in ad.items()} for ad in json_objects(file))
        yield from text_frames(lowered, names)
        return
    text, value = pl.col("text"), pl.col(names)
    for rows in blocks(
        file, lambda line: line.str.splitn(" = ", 2), (text == "") | text.str.starts_with("***"), names
    ):
        yield rows.with_columns(
            pl.when(value != "undefined").then(value.str.strip_prefix('"').str.strip_suffix('"')).name.keep()
        )


def machine_of(slot: pl.Expr) -> pl.Expr:
    """`slot1_2@host` is on `host`."""
    return slot.str.replace(r"^slot[^@]*@", "")
