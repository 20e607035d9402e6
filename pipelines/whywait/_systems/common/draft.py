"""What a reader returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import SupportsInt

import polars as pl

from whywait._files.file import IF_CUT_OFF, SourceFile
from whywait._files.ids import repeats
from whywait._model.trace import EXCLUDED

ASSUMED_UTC = "Times without an offset are read as UTC. Name another zone with --timezone."


def listed(names: Iterable[str], most: int) -> str:
    """`a, b, c`, or `a, b and 5 more`. Pseudonyms find the names in a note by these commas."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


@dataclass
class Draft:
    """A trace before finishing: each frame has any subset of the stored model's columns.

    Jobs need `job_id`, `submit_s` and `gpus`. History is either `jobs.start_s` with `duration_s`,
    or `attempts`, which then decide the job's start and end, and a missing `duration_s`.
    A job with a start and a duration but a null in its `end_s` column is still running.
    Jobs without `attempts` may carry their one attempt's `node_count`.
    An attempt's null `eligible_s` follows the job, or the attempt before.
    """

    jobs: pl.DataFrame = field(default_factory=pl.DataFrame)
    groups: pl.DataFrame = field(default_factory=pl.DataFrame)
    attempts: pl.DataFrame = field(default_factory=pl.DataFrame)
    placements: pl.DataFrame = field(default_factory=pl.DataFrame)  # a null `gpus` is an even share
    nodes: pl.DataFrame = field(default_factory=pl.DataFrame)
    quotas: pl.DataFrame = field(default_factory=pl.DataFrame)
    dependencies: pl.DataFrame = field(default_factory=pl.DataFrame)
    reservations: pl.DataFrame = field(default_factory=pl.DataFrame)
    qos: pl.DataFrame = field(default_factory=pl.DataFrame)
    statements: pl.DataFrame = field(default_factory=pl.DataFrame)
    pending_jobs: pl.DataFrame = field(default_factory=pl.DataFrame)
    excluded: pl.DataFrame = field(default_factory=EXCLUDED.to_frame)
    site: dict[str, str] | None = None  # from `site_row`
    calendar: bool = True  # times are Unix time
    observed_until_s: int | None = None  # default, and at least: the latest time in jobs and attempts
    credit: str = ""
    notes: dict[tuple[str, str], int | None] = field(default_factory=dict)  # subject and text; any count
    warnings: list[str] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)  # of files that were read besides the source's own

    def assume(self, subject: str, text: str) -> None:
        """Record something estimated or corrected. Put a job's name in quotes, so pseudonyms find it."""
        self.notes[subject, text] = None

    def warn(self, subject: str, text: str) -> None:
        """Record something that the user should act on. It is said aloud unless the source is refused."""
        self.warnings.append(text)
        self.assume(subject, text)

    def assume_for(self, count: SupportsInt, subject: str, text: str) -> None:
        """Record a correction that touched `count` rows, if any. Counts with the same text add up."""
        self.notes[subject, text] = (self.notes.get((subject, text)) or 0) + int(count)

    def assume_where(self, condition: pl.Expr, subject: str, text: str) -> None:
        self.assume_for(self.count(condition), subject, text)

    def note_cuts(self, files: Iterable[SourceFile]) -> None:
        """Text that stops within a line may be cut off, or saved by a program that ends no last line."""
        for file in files:
            if file.used and file.ends_mid_line():
                lost = "Its last row is left out, and later ones" if file.last_row_left_out else "Rows"
                text = f"does not end with a line break, so it may be cut off. {lost} may be missing."
                self.warn("files", f"{file.name} {text} {IF_CUT_OFF}")
                if file.last_row_left_out:
                    self.add_excluded([f"{file.name}, last line"], "it may be cut off")

    def exclude(self, condition: pl.Expr, reason: str) -> None:
        """Move the jobs that meet a condition to `excluded`."""
        hit = self.jobs.select(condition.fill_null(False)).to_series()
        if hit.any():
            self.add_excluded(self.jobs["job_id"].filter(hit), reason)
            self.jobs = self.jobs.filter(~hit)

    def add_excluded(self, job_ids: Sequence[str] | pl.Series, reason: str) -> None:
        if len(job_ids):
            rows = pl.DataFrame({"job_id": job_ids, "reason": reason})
            self.excluded = self.excluded.vstack(rows.cast(EXCLUDED))

    def exclude_repeated_ids(self) -> None:
        self.exclude(pl.lit(repeats(self.jobs["job_id"])), "its id repeats that of an earlier row")

    def count(self, condition: pl.Expr) -> int:
        """How many jobs meet a condition."""
        return int(self.jobs.select(condition.sum()).item())
