"""Timestamps and durations as people write them, to whole seconds."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Literal
from zoneinfo import available_timezones

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.limits import LATEST_S
from whywait._files.numbers import Fail, if_all_parse, parse_numbers, refuse, tidied
from whywait._files.options import ReadOptions

# Plain numbers from 1990 on are taken for Unix time.
EARLIEST_UNIX_S = 631_152_000
SPREADSHEET_DAYS = (36_526, 54_789)  # the years 2000 to 2049

_NUMBER = r"^[+-]?(\d{1,3}([ ,.'\u00a0\u202f]\d{3})+|\d*)([.,]\d*)?([eE][+-]?\d+)?$"
_STAMP = (
    r"(?i)^(?<day>.+?)(?:(?:T|_|,?\s+(?:at\s+)?)(?<h>[0-9]{1,2}):(?<m>[0-5][0-9])"
    r"(?::(?<s>[0-5][0-9])(?:[.,][0-9]+)?)?\s*(?:(?<half>[AP])\.?M\.?)?"
    r"\s*(?<zone>(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zh>[0-9][0-9]?):?(?<zm>[0-9][0-9])?)?)(?: UTC)?)?$"
)
_SPAN = r"^(?:(?<d>[0-9]+)(?:-| days?,? ))?(?<h>[0-9]+):(?<m>[0-5][0-9]):(?<s>[0-5][0-9](?:\.[0-9]+)?)$"
_ISO = re.compile(r"[0-9]{4}-[0-9-]{5}[ T][0-9:]{8}")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)", re.ASCII)
_DAY_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")


class Clock:
    """Reads the time columns of one source, which share a zone and an order of day and month.

    `fail(row, problem)` builds the error for a value, so that the caller can name its file and line.
    """

    def __init__(self, options: ReadOptions, default_zone: str = "UTC") -> None:
        self.zone = options.timezone or default_zone
        if options.timezone and options.timezone not in available_timezones():
            raise WhywaitError(
                f"--timezone {self.zone} is unknown. Give an IANA name, such as Europe/Berlin."
            )
        self.calendar: bool | None = None  # whether the times so far were Unix time
        self.assumed_zone = False  # whether any of them lacked an offset, and no zone was given
        self._options = options
        self._date_order = options.date_order

    def seconds(self, values: pl.Series, fail: Fail, point_is_usual: bool = True) -> pl.Series:
        """Seconds for text, numbers or datetimes; blanks become null."""
        first, second = self.both(values, fail, point_is_usual)
        if self._options.repeated_hour is None:
            problem = (
                f"occurs twice in {self.zone}, as daylight saving ends. "
                "Say which is meant with --repeated-hour first or --repeated-hour second."
            )
            refuse(values, first != second, fail, problem)
        return first

    def both(self, values: pl.Series, fail: Fail, point_is_usual: bool = True) -> tuple[pl.Series, pl.Series]:
        """The earliest and the latest reading of each value. They differ only in a repeated hour."""
        if (wall := _iso_times(values)) is not None:
            return self._place(values, wall, None, fail)
        values = tidied(values)
        if values.null_count() == len(values):
            nothing = pl.repeat(None, len(values), dtype=pl.Int64, eager=True).alias(values.name)
            return nothing, nothing
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            self._agree(True, values, fail)
            return values.dt.epoch("s"), values.dt.epoch("s")
        if values.dtype in (pl.Datetime, pl.Date):
            return self._place(values, values.cast(pl.Datetime("ms")), None, fail)
        if values.dtype != pl.String or re.match(_NUMBER, values[int(values.is_not_null().arg_max() or 0)]):
            counted = self._counted(values, fail, point_is_usual)
            return counted, counted
        return self._place(values, *self._wall_times(values, fail), fail)

    def _counted(self, values: pl.Series, fail: Fail, point_is_usual: bool) -> pl.Series:
        numbers = parse_numbers(values, self._options, fail, point_is_usual)
        seconds = _whole_seconds(values, numbers, fail)
        if self.calendar is None and numbers.is_between(*SPREADSHEET_DAYS).all() and (numbers % 1 != 0).any():
            problem = (
                "looks like a spreadsheet's count of days. Format the column as dates, "
                "or write whole seconds."
            )
            refuse(values, numbers % 1 != 0, fail, problem)
        if self.calendar is not False:
            self._agree(bool((numbers >= EARLIEST_UNIX_S).all()), values, fail)
        return seconds

    def _agree(self, calendar: bool, values: pl.Series, fail: Fail) -> None:
        if self.calendar not in (None, calendar):
            odd = (
                values.is_not_null()
                if calendar
                else values.cast(pl.Float64, strict=False).fill_null(0) < EARLIEST_UNIX_S
            )
            problem = "mixes dates with seconds from an arbitrary start. Write all times the same way."
            refuse(values, odd & values.is_not_null(), fail, problem)
        self.calendar = calendar

    def _wall_times(self, values: pl.Series, fail: Fail) -> tuple[pl.Series, pl.Series | None]:
        """What the clock on the wall showed, and its offset from UTC where the text gives one."""
        if (wall := _iso_times(values)) is not None:
            return wall, None
        parts = values.str.extract_groups(_STAMP).struct.unnest()
        days = parts["day"]
        self._date_order = self._date_order or _date_order(days, fail)
        known = {text: _read_day(text, self._date_order == "mdy") for text in days.drop_nulls().unique()}
        hour, minute, second, zone_h, zone_m = (
            pl.col(name).cast(pl.Int64).fill_null(0) for name in ("h", "m", "s", "zh", "zm")
        )
        afternoon = pl.col("half").str.to_uppercase() == "P"
        hour = pl.when(afternoon.is_null()).then(hour).otherwise(hour % 12 + 12 * afternoon.cast(pl.Int64))
        midnight = pl.col("day").replace_strict(known, return_dtype=pl.Date).cast(pl.Datetime("ms"))
        since_midnight = pl.duration(hours=hour, minutes=minute, seconds=second, time_unit="ms")
        sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        parsed = parts.select(
            wall=pl.when(hour < 24).then(midnight + since_midnight),
            offset=pl.when(pl.col("zone") != "").then(sign * (zone_h * 3600 + zone_m * 60)),
        )
        problem = (
            "is not a time. Write it like 2024-03-31 14:05:00, with an offset such as +02:00 if it has one."
        )
        refuse(values, parsed["wall"].is_null() & values.is_not_null(), fail, problem)
        return parsed["wall"], parsed["offset"]

    def _place(
        self, values: pl.Series, wall: pl.Series, offset: pl.Series | None, fail: Fail
    ) -> tuple[pl.Series, pl.Series]:
        self._agree(True, values, fail)
        if not self._options.timezone:
            self.assumed_zone |= offset is None or offset.null_count() > values.null_count()

        def unix(side: Literal["earliest", "latest"]) -> pl.Series:
            placed = wall.dt.replace_time_zone(self.zone, ambiguous=side, non_existent="null").dt.epoch("s")
            return placed if offset is None else (wall.dt.epoch("s") - offset).fill_null(placed)

        first = unix("earliest").alias(values.name)
        second = first if self.zone == "UTC" else unix("latest").alias(values.name)
        problem = f"never happened in {self.zone}, as daylight saving skipped that hour. Check --timezone."
        refuse(values, first.is_null() & values.is_not_null(), fail, problem)
        sides = {"first": (first, first), "second": (second, second), None: (first, second)}
        return sides[self._options.repeated_hour]


def _iso_times(values: pl.Series) -> pl.Series | None:
    """None unless the column has times, all written like 2024-03-31 14:05:00."""
    if values.dtype != pl.String or values.null_count() == len(values):
        return None
    first = values[int(values.is_not_null().arg_max() or 0)]
    if not _ISO.fullmatch(first) or not (values.str.len_bytes() == len(first)).all():
        return None
    spelling = f"%Y-%m-%d{first[10]}%H:%M:%S"
    return if_all_parse(
        values, lambda text: text.str.to_datetime(spelling, time_unit="ms", strict=False, cache=False)
    )


def _date_order(days: pl.Series, fail: Fail) -> Literal["dmy", "mdy"] | None:
    """Settle the order of day and month from the whole column, never value by value."""
    matches = list(filter(None, map(_YEAR_LAST.fullmatch, days.drop_nulls().unique(maintain_order=True))))
    if any(int(m[1]) > 12 for m in matches):
        return "dmy"
    if any(int(m[3]) > 12 for m in matches):
        return "mdy"
    unclear = [m[0] for m in matches if m[2] != "." and int(m[1]) != int(m[3])]
    problem = "could have the day or the month first. Say which with --date-order dmy or --date-order mdy."
    refuse(days, days.is_in(unclear), fail, problem)
    return None


def _read_day(text: str, month_first: bool) -> date | None:
    formats: tuple[str, ...] = _DAY_FORMATS
    if _YEAR_LAST.fullmatch(text):
        formats = ("%m %d %Y", "%m %d %y") if month_first else ("%d %m %Y", "%d %m %y")
    words = re.sub(r"[\s/.,-]+", " ", _WEEKDAY.sub("", text)).strip()
    for spelling in formats:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date()
    return None


def parse_durations(
    values: pl.Series, options: ReadOptions, fail: Fail, point_is_usual: bool = True
) -> pl.Series:
    """Whole seconds for numbers, `HH:MM:SS` or `D-HH:MM:SS`; blanks become null."""
    values = tidied(values)
    if values.dtype == pl.Duration:
        values = values.dt.total_seconds()
    if values.dtype != pl.String or not (has_colon := values.str.contains(":", literal=True)).any():
        return _whole_seconds(values, parse_numbers(values, options, fail, point_is_usual), fail)
    parts = values.str.extract_groups(_SPAN).struct.unnest().cast(pl.Float64)
    spans = parts["d"].fill_null(0) * 86400 + parts["h"] * 3600 + parts["m"] * 60 + parts["s"]
    problem = "is not a duration. Write seconds, or hours, minutes and seconds like 01:30:00."
    refuse(values, spans.is_null() & has_colon, fail, problem)
    numbers = parse_numbers(values.set(spans.is_not_null(), None), options, fail, point_is_usual)
    return _whole_seconds(values, numbers.fill_null(spans), fail)


def _whole_seconds(values: pl.Series, numbers: pl.Series, fail: Fail) -> pl.Series:
    problem = "is too large for seconds. Convert the column to seconds."
    refuse(values, numbers.abs() >= LATEST_S, fail, problem)
    return numbers.round(mode="half_away_from_zero").cast(pl.Int64)
