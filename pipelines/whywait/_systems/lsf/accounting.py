"""lsb.acct: a JOB_FINISH record for each run, with its fields between blanks and its texts in quotes."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import Damage, line_batches
from whywait._systems.common.batch.values import moment, whole
from whywait._systems.common.draft import Draft
from whywait._systems.lsf.requests import with_requests

RECORD = '"JOB_FINISH" "'
# Places from the record's start. Two lists of hosts follow, each after its length.
_HEAD = {
    "end": 2, "number": 3, "options": 5, "tasks": 6, "submit": 7, "begin": 8, "start": 10, "user": 11,
    "qos": 12, "asked": 13, "dependency": 14,
}  # fmt: skip
_ASKED_HOSTS = 22
_AFTER_HOSTS = {"status": 0, "name": 2, "project": 24, "index": 29}
_DONE, _EXCLUSIVE = 0x40, 0x40  # bits of jStatus and of options
_MARK = "\x1f"
# Later fields differ between versions, so these are found by their neighbours.
_EFFECTIVE = r' -?[0-9]+ -?[0-9]+ -?[0-9]+ "(?:select\[|[0-9]+\*\{|\{)'
_TO_INELIGIBLE = r'(?:[0-9]+\.[0-9]+ ){5}[0-9]+ (?:"[^"]*" )*-?[0-9]+(?: |$)'


def _fields(text: pl.Series) -> pl.Series:
    """Each line's fields. A quote within a text is doubled, so blanks outside come after an even number."""
    data = np.frombuffer(bytearray(text.str.join("\n").item().encode()), np.uint8)
    inside = np.logical_xor.accumulate(data == ord('"'))
    data -= (data == ord(" ")) > inside  # The mark comes just before the blank in ASCII.
    return pl.Series([data.tobytes().decode()]).str.split("\n").explode().str.split(_MARK).head(len(text))


def _field(place: int | pl.Expr) -> pl.Expr:
    text = pl.col("fields").list.get(place, null_on_oob=True).str.strip_prefix('"').str.strip_suffix('"')
    return pl.when(text != "").then(text)


def _count(place: int | pl.Expr) -> pl.Expr:
    return whole(_field(place)).clip(0, 10**6)


def _split(lines: pl.DataFrame) -> pl.DataFrame:
    text, at, count, cut = (pl.col(name) for name in ("text", "at", "count", "cut"))
    rows = lines.with_columns(cut=text.str.find(_EFFECTIVE))
    rows = rows.with_columns(tail=text.str.slice(cut + 1), text=pl.coalesce(text.str.head(cut), text))
    # Within a text, what looks like the cut would leave a quote open.
    is_closed = rows["text"].str.count_matches('"', literal=True) % 2 == 0
    rows = rows.with_columns(fields=_fields(rows["text"].zip_with(is_closed, lines["text"])))
    rows = rows.with_columns(at=_ASKED_HOSTS + 1 + _count(_ASKED_HOSTS)).with_columns(count=_count(at))
    tail = pl.col("tail").str.splitn('"', 3).struct
    ineligible = tail[2].str.extract(_TO_INELIGIBLE, 0).str.strip_chars().str.split(" ").list.last()
    return rows.select(
        "line",
        *(_field(place).alias(name) for name, place in _HEAD.items()),
        *(_field(at + count + 1 + place).alias(name) for name, place in _AFTER_HOSTS.items()),
        hosts=pl.col("fields")
        .list.slice(at.fill_null(0) + 1, count.fill_null(0))
        .list.join(" ")
        .str.replace_all('"', "", literal=True),
        limit=whole(tail[0].str.splitn(" ", 2).struct[0]).replace(0, None),
        effective=tail[1],
        ineligible=whole(ineligible),
    )


def records(file: SourceFile, draft: Draft) -> Iterator[pl.DataFrame]:
    damage, text, short = Damage(file, "LSF's lsb.acct", draft), pl.col("text"), 0
    for lines in line_batches(file):
        # Other records are of reservations, resizing and the like.
        lines = lines.filter(
            text != "",
            ~text.str.starts_with("#"),
            text.str.starts_with(RECORD) | ~text.str.contains(r'^"[A-Z_0-9]+" "'),
        )
        is_whole = text.str.starts_with(RECORD) & (text.str.count_matches('"', literal=True) % 2 == 0)
        damage.sound(lines.filter(~is_whole), {"event type or closing quote": pl.lit(None) + pl.col("line")})
        rows = damage.sound(
            _split(lines.filter(is_whole)),
            {
                "jobId": whole(pl.col("number")),
                "submitTime": moment(pl.col("submit")),
                "startTime": whole(pl.col("start")),
                "Event Time": moment(pl.col("end")),
                "jStatus": whole(pl.col("status")),
            },
        )
        short += rows["index"].null_count()
        unstated = rows.select((pl.col("effective").is_null() & (pl.col("start") != "0")).sum()).item()
        draft.assume_for(
            unstated, "gpus", "Runs without an effectiveResReq, whose GPUs count only if -R asked for them"
        )
        yield with_requests(_typed(rows))
    damage.report()
    if short:
        lack = "stop before LSF's fields projectName, idx and effectiveResReq, so GPUs may be missed"
        draft.warn("rows", f"In {file.name}, {short:,} records {lack}. Give lsb.acct as LSF wrote it.")


def _typed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        *(moment(pl.col(name)).alias(name) for name in ("submit", "begin", "start", "end")),
        *(whole(pl.col(name)).alias(name) for name in ("tasks", "index")),
        pl.col("name").str.replace_all('""', '"', literal=True),
        requirement=pl.coalesce("effective", "asked"),
        exclusive=(whole(pl.col("options")) & _EXCLUSIVE) != 0,
        state=pl.when((whole(pl.col("status")) & _DONE) != 0).then(pl.lit("DONE")).otherwise(pl.lit("EXIT")),
        held=False,
    )
