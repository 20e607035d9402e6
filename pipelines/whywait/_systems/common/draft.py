"""What a reader returns."""

import logging
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from whywait._files.ids import repeats

log = logging.getLogger("whywait")


@dataclass
class Draft:
    """A trace before finishing: each frame has any subset of the stored model's columns.

    Jobs need `job_id`, `submit_s` and `gpus`. History is either `jobs.start_s` with `duration_s`,
    or `attempts`, which then decide the job's start and end, and a missing `duration_s`.
    A job with a start and a duration but a null in its `end_s` column is still running.
    Jobs without `attempts` may carry their one attempt's `node_count`.
    """

    jobs: pl.DataFrame
    groups: pl.DataFrame | None = None
    attempts: pl.DataFrame | None = None  # a null `eligible_s` follows the job, or the attempt before
    placements: pl.DataFrame | None = None  # a null `gpus` is an even share of the job's
    nodes: pl.DataFrame | None = None
    quotas: pl.DataFrame | None = None
    excluded: pl.DataFrame | None = None
    site: dict[str, str] | None = None  # from `site_row`
    calendar: bool = True  # times are Unix time
    observed_until_s: int | None = None  # default, and at least: the latest time in jobs and attempts
    credit: str = ""
    origin: Literal["recorded", "synthetic"] = "recorded"
    assumptions: list[tuple[str, str]] = field(default_factory=list)

    def assume(self, subject: str, text: str) -> None:
        """Record something estimated or corrected. Put a job's name in quotes, so pseudonyms find it."""
        if (subject, text) not in self.assumptions:
            self.assumptions.append((subject, text))

    def warn(self, subject: str, text: str) -> None:
        """Record something that the user should act on, and say it at once."""
        log.warning("%s", text)
        self.assume(subject, text)

    def assume_for(self, count: float, subject: str, text: str) -> None:
        """Record a correction that touched `count` rows, if any."""
        if count:
            self.assume(subject, f"{text}: {int(count):,}.")

    def exclude(self, condition: pl.Expr, reason: str) -> None:
        """Move the jobs that meet a condition to `excluded`."""
        hit = self.jobs.select(condition.fill_null(False)).to_series()
        if not hit.any():
            return
        self.add_excluded(self.jobs["job_id"].filter(hit), reason)
        self.jobs = self.jobs.filter(~hit)

    def add_excluded(self, job_ids: pl.Series, reason: str) -> None:
        rows = job_ids.cast(pl.String).to_frame("job_id").with_columns(reason=pl.lit(reason))
        self.excluded = (
            rows if self.excluded is None else pl.concat([self.excluded, rows], how="diagonal_relaxed")
        )

    def exclude_repeated_ids(self) -> None:
        self.exclude(pl.lit(repeats(self.jobs["job_id"])), "its id repeats that of an earlier row")

    def count(self, condition: pl.Expr) -> int:
        """How many jobs meet a condition."""
        return int(self.jobs.select(condition.sum()).item())
