"""The three figures by which papers compare policies, and their axes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import altair as alt

from whywait_analytics.words import DAY, HOUR, MINUTE, duration, number

STEPS = {1: (1, 3, 10, 30), MINUTE: (1, 3, 10, 30), HOUR: (1, 3, 8), DAY: (1, 3, 10, 30, 100)}
TICKS = [unit * step for unit, steps in STEPS.items() for step in steps]
RATIOS = [step * 10**power for power in range(12) for step in (1, 3)]
MOST_TICKS = 7  # along the bottom of a chart


class Figure(NamedTuple):
    name: str
    title: str
    unit: str  # the ending of its columns

    def mean(self, end: str = "") -> str:
        return f"mean_{self.name}{end}{self.unit}"

    def worded(self, value: float | None) -> str:
        return duration(value) if self.unit else number(value)

    def scale(self, values: Iterable[float | None], sparse: bool = False) -> dict[str, Any]:
        """They span orders of magnitude, so the axis is logarithmic, between round values."""
        known, rounds = (
            [value for value in values if value is not None] or [1],
            TICKS if self.unit else RATIOS,
        )
        low = max(tick for tick in rounds if tick <= min(known))
        high = min((tick for tick in rounds if tick >= max(known) and tick > low), default=max(known))
        ticks = [tick for tick in rounds if low <= tick <= high]
        ticks = ticks[:: -(-len(ticks) // MOST_TICKS)] if sparse else ticks
        labels = ["≤ 1 s" if tick == 1 and self.unit else self.worded(tick) for tick in ticks]
        return {
            "scale": alt.Scale(type="log", domain=[low, high], nice=False),
            "axis": alt.Axis(
                values=ticks, labelExpr=f"{labels}[indexof({ticks}, datum.value)]", labelOverlap="greedy"
            ),
        }


WAIT = Figure("wait", "wait", "_s")
FIGURES = {
    "completion": Figure("completion", "completion time", "_s"),
    "wait": WAIT,
    "slowdown": Figure("slowdown", "bounded slowdown", ""),
}


def plotted(value: float | None) -> float | None:
    """A logarithmic axis has no zero."""
    return None if value is None else max(value, 1)
