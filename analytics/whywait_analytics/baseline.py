"""The replay that others are measured against, by one rule for the report and for advice.

It is never history itself, since a replay's own error would then pass for a gain.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from whywait_analytics.resources import read_text


class Fit(NamedTuple):
    """A replay beside history, as in the view `fidelity`."""

    mean_wait_s: float
    recorded_mean_wait_s: float
    correlation: float | None
    is_close: bool

    @property
    def mean_ratio(self) -> float | None:
        return self.mean_wait_s / self.recorded_mean_wait_s if self.recorded_mean_wait_s else None

    @property
    def distance(self) -> float:
        ratio = (1 + self.mean_wait_s) / (1 + self.recorded_mean_wait_s)
        return abs(math.log(ratio)) + 1 - (self.correlation or 0)


class Candidate(NamedTuple):
    """A replay that did not fail."""

    name: str
    is_site: bool = False  # it is the site's own configuration
    oracle: bool = False
    fit: Fit | None = None


def is_close(pairs: object) -> bool:
    """The rule of the view `fidelity`, for a table of one replay's waits as `rules.sql` describes it."""
    with duckdb.connect() as con:
        con.execute(read_text("sql/views/rules.sql"))
        return con.register("pairs", pairs).execute(read_text("sql/closeness.sql")).fetchall() == [(True,)]


def choose_baseline(candidates: Sequence[Candidate]) -> Candidate | None:
    """The site's own, else the closest to history, else the first. An oracle only if all are."""

    def rank(each: Candidate) -> tuple[bool, bool, bool, float]:
        is_far, distance = (not each.fit.is_close, each.fit.distance) if each.fit else (True, math.inf)
        return each.oracle, not each.is_site, is_far, distance

    return min(candidates, key=rank, default=None)
