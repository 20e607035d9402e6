"""A trace's history as arrays, and what was known of it at any moment."""

from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._engine.encode import encode, ints, numbered, units
from whywait._engine.history import all_attempts, recorded_placements
from whywait._model.trace import Trace
from whywait_replay.compiled.records import NEVER, NONE, Flags, Ints
from whywait_replay.workload import Held


class Moment(NamedTuple):
    """Rows of `Past`, by what had become of them."""

    time: int
    known: int  # the rows before this had become eligible
    started_by: int
    running: Ints
    waiting: Ints


class Past:
    """A row for each attempt, in order of eligibility. Jobs that are not eligible yet come last."""

    def __init__(self, trace: Trace, unready: pl.DataFrame | None = None) -> None:
        encoded, rows = encode(trace), all_attempts(trace)
        self.trace, self.workload = trace, encoded.workload
        if unready is not None:
            is_unready = pl.col("job_id").is_in(unready["job_id"].implode()) & pl.col("start_s").is_null()
            rows = rows.filter(~is_unready).vstack(_unready_rows(trace, rows, unready))
        rows = rows.sort("eligible_s", "job", "attempt")
        placed = recorded_placements(trace, encoded, rows)
        self.job, self.eligible = ints(rows["job"]), ints(rows["eligible_s"])
        self.start = ints(rows["start_s"], NEVER)
        self.end = np.where(rows["is_open"].to_numpy(), NEVER, ints(rows["end_s"], NEVER))
        self.is_first = ints(rows["attempt"], 0) == 0
        self.was_cut = rows["preempted"].fill_null(False).to_numpy()
        jobs = trace.jobs[self.job]
        self.job_id = jobs["job_id"]
        self.limit = self.workload.jobs.time_limit[self.job]
        self.gpus, self.cpus = (ints(jobs.select(units(name)).to_series()) for name in ("gpus", "cpus"))
        self._jobs = jobs.with_columns(who=pl.coalesce("user", "tenant"), size=pl.col("gpus").log(2).ceil())
        self.user = self.groups("who")
        self._placed, self._placements = np.searchsorted(placed.attempt, np.arange(len(rows) + 1)), placed
        self._latest_end = np.maximum.accumulate(self.end)

    def groups(self, *columns: str) -> Ints:
        """Each row's number among the distinct values of these columns of `jobs`."""
        return (
            numbered(self._jobs.select(columns))[1].astype(np.int64) if columns else np.zeros_like(self.job)
        )

    def at(self, time: int, is_over: bool) -> Moment:
        """Unless that second is over, none of its starts is known yet."""
        known, started_by = int(np.searchsorted(self.eligible, time, "right")), time - (not is_over)
        rows = np.arange(np.searchsorted(self._latest_end, time), known)
        has_started, ends_later = self.start[rows] <= started_by, self.end[rows] > time
        is_waiting = ~has_started & (ends_later | (self.start[rows] < NEVER))
        return Moment(time, known, started_by, rows[has_started & ends_later], rows[is_waiting])

    def has_ended(self, rows: Ints, moment: Moment) -> Flags:
        """After a run."""
        return (self.start[rows] <= moment.started_by) & (self.end[rows] <= moment.time)

    def held(self, rows: Ints, is_running: Flags, time: int) -> Held:
        counts = np.where(is_running, self._placed[rows + 1] - self._placed[rows], 0)
        owner = np.repeat(np.arange(len(rows)), counts)
        at = np.arange(counts.sum()) + (self._placed[rows] - (np.cumsum(counts) - counts))[owner]
        placed = self._placements
        is_there = (placed.start[at] == NEVER) | ((placed.start[at] <= time) & (placed.end[at] > time))
        first = np.searchsorted(owner[is_there], np.arange(len(rows) + 1))
        return Held(first, placed.node[at[is_there]], placed.gpus[at[is_there]])


def _unready_rows(trace: Trace, rows: pl.DataFrame, unready: pl.DataFrame) -> pl.DataFrame:
    jobs = trace.jobs.select("job_id").with_row_index("job").join(unready.select("job_id"), "job_id")
    added = jobs.with_columns(eligible_s=pl.lit(NEVER, pl.Int64), is_open=True)
    return pl.concat([rows.clear(), added], how="diagonal").select(rows.columns)


class Recent:
    """The last few rows of each group to have started."""

    def __init__(self, past: Past, groups: Ints, most: int) -> None:
        started = np.flatnonzero(past.start < NEVER)
        by_start = started[np.argsort(past.start[started], kind="stable")]
        order = np.argsort(groups[by_start], kind="stable")
        self._starts, self._groups, self._back = past.start[by_start], groups, np.arange(1, most + 1)
        self._rows = np.append(by_start[order], NONE)
        self._keys = groups[by_start][order] * (len(started) + 1) + order

    def before(self, moment: Moment, rows: Ints) -> Ints:
        """[row, latest first], filled out with NONE."""
        base = self._groups[rows] * (len(self._starts) + 1)
        count = np.searchsorted(self._starts, moment.started_by, "right")
        at = np.searchsorted(self._keys, base + count)[:, None] - self._back
        return self._rows[np.where(at >= np.searchsorted(self._keys, base)[:, None], at, NONE)]
