"""Cutting a span of time into equal buckets."""

from typing import NamedTuple

from whywait_analytics.words import DAY, HOUR, MINUTE

ROUND_S = [
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 4, 6, 8, 12)),
    *(DAY * days for days in (1, 2, 3, 4, 7)),
]


class TimeGrid(NamedTuple):
    """Its fields are the parameters that the queries over time take."""

    origin_s: int
    step_s: int
    steps: int

    @classmethod
    def exact(cls, from_s: int, until_s: int, most: int) -> "TimeGrid":
        step = -(-(until_s - from_s) // most)
        return cls(from_s, step, -(-(until_s - from_s) // step))

    @classmethod
    def rounded(cls, first_s: int, last_s: int, most: int) -> "TimeGrid":
        """At most `most` buckets of a round length that hold both moments, such as whole days."""
        least = (last_s - first_s) // (most - 1) + 1
        step = next((step for step in ROUND_S if step >= least), -(-least // ROUND_S[-1]) * ROUND_S[-1])
        origin = first_s // step * step
        return cls(origin, step, (last_s - origin) // step + 1)

    @property
    def until_s(self) -> int:
        return self.origin_s + self.steps * self.step_s
