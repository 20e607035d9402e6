"""Philly's cluster_gpu_util: a row for each machine and minute, with a percentage for each of its GPUs."""

from collections.abc import Iterator
from itertools import islice

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.delimited import column_key, find_layout
from whywait._files.file import SourceFile
from whywait._files.numbers import Fail, parse_numbers
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._services.monitoring.readers.importing import Importer

ZONE, OFFSETS = "America/Los_Angeles", {" PDT": " -07:00", " PST": " -08:00"}
GPU_COLUMNS = [f"gpu{number}_util" for number in range(8)]
COLUMNS = ("time", "machineId", *GPU_COLUMNS)
LINES_AT_ONCE = 250_000


def recognises(file: SourceFile) -> bool:
    return file.stem == "cluster_gpu_util" or {"machineid", "gpu0util"} <= set(_header(file))


def readings(file: SourceFile, _: Source, importer: Importer) -> Iterator[pl.DataFrame]:
    importer.require_calendar()
    if importer.trace.source.options.get("timezone", ZONE) != ZONE:
        raise WhywaitError(
            f"{file.label} is in US Pacific time, and the trace was not read so. "
            f"Ingest it with --timezone {ZONE}."
        )
    for block in _blocks(file):
        starts = _seconds(block["time"], _failure(file, block, "time"))
        for number, name in enumerate(GPU_COLUMNS):
            percent = parse_numbers(block[name], ReadOptions(), _failure(file, block, name), True)
            yield block.select(
                node=pl.col("machineId").fill_null(""),
                device=pl.lit(str(number)),
                from_s=starts,
                until_s=starts + 60,
                gpus=1.0,
                utilisation=percent / 100,
            ).drop_nulls("utilisation")


def _header(file: SourceFile) -> list[str]:
    return [column_key(name) for name in find_layout(file, COLUMNS).names]


def _places(header: list[str]) -> dict[str, int]:
    """By name where the header names a GPU, and else in the published order."""
    named = {name: header.index(column_key(name)) for name in COLUMNS if column_key(name) in header}
    return named if named.keys() & GPU_COLUMNS else {name: place for place, name in enumerate(COLUMNS)}


def _blocks(file: SourceFile) -> Iterator[pl.DataFrame]:
    """Gigabytes of rows that end in a spare comma and may be short, so lines are split here."""
    layout, header = find_layout(file, COLUMNS), _header(file)
    read, places = layout.skip if "machineid" in header else 0, _places(header)
    fields = pl.col("text").str.split(layout.separator)
    with file.path().open(encoding="utf-8-sig", errors="replace") as stream:
        rows = islice(stream, read, None)
        while lines := list(islice(rows, LINES_AT_ONCE)):
            block = pl.DataFrame({"text": lines}).with_row_index("line", read + 1).with_columns(text=fields)
            block = block.select("line", *(_field(name, places.get(name)) for name in COLUMNS))
            read += len(lines)
            is_header = pl.col("machineId").str.contains("(?i)^machine").fill_null(False)
            yield block.filter(pl.any_horizontal(pl.col(COLUMNS).is_not_null()), ~is_header)


def _field(name: str, place: int | None) -> pl.Expr:
    text = pl.lit(None, pl.String) if place is None else pl.col("text").list.get(place, null_on_oob=True)
    return text.str.strip_chars(' \t\n"\x1a').replace(["", "NA"], None).alias(name)


def _failure(file: SourceFile, block: pl.DataFrame, column: str) -> Fail:
    return lambda row, problem: WhywaitError(
        f"{file.label}, line {block['line'][row]}, column {column}: {problem}"
    )


def _seconds(times: pl.Series, fail: Fail) -> pl.Series:
    """The zone's abbreviation tells the two hours of 5 November apart."""
    if times.has_nulls():
        raise fail(times.is_null().arg_true()[0], "is empty. Fill it in, or remove the row.")
    firsts = times.arg_unique()
    distinct = times[firsts]
    clock = Clock(ReadOptions(), ZONE)
    seconds = clock.seconds(
        distinct.str.replace_many(OFFSETS), lambda row, problem: fail(firsts[row], problem)
    )
    if clock.calendar is False:
        raise fail(0, "is not a date. Use the file as it was published.")
    return times.replace_strict(distinct, seconds, return_dtype=pl.Int64)
