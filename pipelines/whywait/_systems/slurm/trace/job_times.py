"""The times and durations in sacct's rows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import polars as pl

from whywait._files.numbers import Fail, if_all_parse, refuse
from whywait._files.options import ReadOptions
from whywait._files.times import Clock, parse_durations
from whywait._systems.slurm.trace.table import ungrouped
from whywait._systems.slurm.trace.tres import per_distinct

MOMENTS = ("submit", "eligible", "start", "end")
PARTITION_LIMIT = -1  # as a time limit: that of the job's partition
NO_TIME = ["Unknown", "unknown", "UNKNOWN", "NONE", "none", "0", "4294967294", "4294967295"]

_NO_SPAN = ["UNLIMITED", "INFINITE", "INVALID", "PARTITION_LIMIT", "4294967294", "4294967295"]


class JobTimes:
    """Reads the batches of one file. `fail_in(column)` builds the errors for a column."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        # Both readings of a repeated hour are needed, since a job's other times often rule one out.
        self.clock = Clock(replace(options, repeated_hour=None))

    def read(self, rows: pl.DataFrame, fail_in: Callable[[str], Fail]) -> pl.DataFrame:
        spans = self._spans(rows, fail_in)
        readings = {}
        for name in MOMENTS:
            relative = rows[name].str.contains(
                r"^(?:(?:Ystday|Tomorr|[A-Z][a-z]{2}|\d\d? [A-Z][a-z]{2}) )?[\d:]{2,3}:[\d:]+$"
            )
            problem = "is a relative time, which has lost its date. Export again with SLURM_TIME_FORMAT=%s."
            refuse(rows[name], relative, fail_in(name), problem)
            readings[name] = self.clock.both(rows[name].replace(NO_TIME, None), fail_in(name))
        early, late = (pl.DataFrame([both[side] for both in readings.values()]) for side in (0, 1))
        unclear = (early != late).select(pl.any_horizontal(pl.all())).to_series().arg_true()
        if len(unclear):
            lengths = spans["elapsed"] + spans["suspended"].fill_null(0)
            settled = [self._settle(early.row(i), late.row(i), lengths[i], i, rows, fail_in) for i in unclear]
            columns = zip(early, zip(*settled, strict=True), strict=True)
            early = pl.DataFrame(
                [times.scatter(unclear, pl.Series(new, dtype=pl.Int64)) for times, new in columns]
            )
        return early.hstack(spans)

    def _settle(
        self,
        early: tuple[int | None, ...],
        late: tuple[int | None, ...],
        length: int | None,
        row: int,
        rows: pl.DataFrame,
        fail_in: Callable[[str], Fail],
    ) -> tuple[int | None, ...]:
        """The reading whose times are in order and agree with the elapsed time."""
        every = list(dict.fromkeys(product(*zip(early, late, strict=True))))
        ordered = [times for times in every if _in_order(times)] or every
        fitting = [times for times in ordered if _length(times) == length] or ordered
        if len(fitting) > 1 and self._options.repeated_hour is None:
            name = next(name for name, a, b in zip(MOMENTS, fitting[0], fitting[-1], strict=True) if a != b)
            raise fail_in(name)(
                row,
                f"{rows[name][row]!r} occurs twice in {self.clock.zone}, as daylight saving ends. "
                "Export again with SLURM_TIME_FORMAT=%s, "
                "or choose with --repeated-hour first or --repeated-hour second.",
            )
        return fitting[-1 if self._options.repeated_hour == "second" else 0]

    def _spans(self, rows: pl.DataFrame, fail_in: Callable[[str], Fail]) -> pl.DataFrame:
        def seconds(name: str) -> pl.Series:
            return _span_seconds(rows[name], self._options, fail_in(name))

        limit = seconds("timelimit").fill_null(seconds("timelimitraw") * 60)
        word = rows["timelimit"].fill_null(rows["timelimitraw"]).str.to_uppercase()
        return pl.DataFrame(
            {
                "elapsed": seconds("elapsedraw").fill_null(seconds("elapsed")),
                "suspended": seconds("suspended"),
                "limit": limit.set((word == "PARTITION_LIMIT").fill_null(False), PARTITION_LIMIT),
            }
        )


def _span_seconds(values: pl.Series, options: ReadOptions, fail: Fail) -> pl.Series:
    counted = if_all_parse(values, lambda text: text.cast(pl.Int32, strict=False))
    if counted is not None:
        return counted.cast(pl.Int64)

    def read(distinct: pl.Series) -> pl.DataFrame:
        text = (
            ungrouped(distinct)
            .str.to_uppercase()
            .replace(_NO_SPAN, None)
            .str.replace(r"^(\d+:[\d.]+)$", "0:$1")
        )
        return parse_durations(
            text, options, lambda i, why: fail(values.index_of(distinct[i]) or 0, why)
        ).to_frame()

    return per_distinct(values.alias("span"), read).to_series()


def _in_order(times: tuple[int | None, ...]) -> bool:
    known = [time for time in times if time is not None]
    return known == sorted(known)


def _length(times: tuple[int | None, ...]) -> int | None:
    *_, start, end = times
    return None if start is None or end is None else end - start
