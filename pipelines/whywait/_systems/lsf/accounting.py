"""lsb.acct: a JOB_FINISH record for each run, with its fields between blanks and its texts in quotes."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import Damage, line_batches
from whywait._systems.common.batch.values import moment, whole
from whywait._systems.common.draft import Draft
from whywait._systems.lsf.requests import with_requests

Places = int | NDArray[np.int64]

RECORD = '"JOB_FINISH" "'
# Places from the record's start. Two lists of hosts follow, each after its length.
_HEAD = {
    "end": 2, "number": 3, "options": 5, "tasks": 6, "submit": 7, "begin": 8, "start": 10, "user": 11,
    "qos": 12, "asked": 13, "dependency": 14,
}  # fmt: skip
_ASKED_HOSTS = 22
_AFTER_HOSTS = {"status": 0, "name": 2, "project": 24, "index": 29}
_DONE, _EXCLUSIVE = 0x40, 0x40  # bits of jStatus and of options
# Later fields differ between versions, so these are found by their neighbours.
_EFFECTIVE = r' -?[0-9]+ -?[0-9]+ -?[0-9]+ "(?:select\[|[0-9]+\*\{|\{)'
_TO_INELIGIBLE = r'(?:[0-9]+\.[0-9]+ ){5}[0-9]+ (?:"[^"]*" )*-?[0-9]+(?: |$)'


class _Fields:
    """Those of a batch of lines. Only the few that are asked for become text."""

    def __init__(self, lines: pl.Series) -> None:
        self._bytes = pa.py_buffer((lines + "\n").str.join("").item().encode())
        data = np.frombuffer(self._bytes, np.uint8)
        # A quote within a text is doubled, so the blanks between fields come after an even number.
        inside = np.logical_xor.accumulate(data == ord('"'))
        ends = np.flatnonzero(((data == ord(" ")) & ~inside) | (data == ord("\n")))
        self._offsets = np.append(0, ends + 1)
        bounds = np.append(0, np.flatnonzero(data[ends] == ord("\n")) + 1)
        self._first, self._beyond = bounds[:-1], bounds[1:]

    def at(self, place: Places, count: Places = 1) -> pl.Series:
        """Of each line, with the blanks between them and without the outermost quotes."""
        sides = [np.minimum(self._first + place + more, self._beyond) for more in (0, count)]
        offsets = np.append(self._offsets[np.column_stack(sides).ravel()], self._offsets[-1])
        pieces = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), self._bytes)
        texts = pl.Series(pieces.take(np.arange(0, len(pieces), 2))).str.strip_chars_end(" \n")
        return texts.str.strip_prefix('"').str.strip_suffix('"').replace("", None)

    def count(self, place: Places) -> Places:
        return self.at(place).cast(pl.UInt32, strict=False).fill_null(0).cast(pl.Int64).to_numpy()


def _split(lines: pl.DataFrame) -> pl.DataFrame:
    text, fields = lines["text"], _Fields(lines["text"])
    at = _ASKED_HOSTS + 1 + fields.count(_ASKED_HOSTS)
    count = fields.count(at)
    tail = text.str.slice(text.str.find(_EFFECTIVE) + 1).str.splitn('"', 3).struct
    return lines.select(
        "line",
        *(fields.at(place).alias(name) for name, place in _HEAD.items()),
        *(fields.at(at + count + 1 + place).alias(name) for name, place in _AFTER_HOSTS.items()),
        hosts=fields.at(at + 1, count).str.replace_all('"', "", literal=True),
        limit=whole(pl.lit(tail[0].str.splitn(" ", 2).struct[0])).replace(0, None),
        effective=tail[1],
        ineligible=whole(
            pl.lit(tail[2].str.extract(_TO_INELIGIBLE, 0).str.extract(r"-?[0-9]+ ?$", 0).str.strip_chars())
        ),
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
