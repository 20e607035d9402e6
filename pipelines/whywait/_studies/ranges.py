"""A figure with its range over the draws."""

from collections.abc import Iterable
from typing import NamedTuple


class Range(NamedTuple):
    value: float  # on the trace itself
    low: float
    high: float

    @classmethod
    def of(cls, by_draw: Iterable[float]) -> "Range":
        values = [float(value) for value in by_draw]
        return cls(values[0], min(values), max(values))

    @property
    def as_change(self) -> str:
        """The verdict on a change in wait."""
        return "better" if self.high < 0 else "worse" if self.low > 0 else "unclear"

    @property
    def as_gain(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "unclear"

    def columns(self, name: str, unit: str = "_s") -> dict[str, float]:
        return {f"{name}{unit}": self.value, f"{name}_low{unit}": self.low, f"{name}_high{unit}": self.high}
