"""The rows that the benchmarks give, and how they are written in Markdown."""

from typing import NamedTuple


def figure(number: float) -> str:
    """To three digits."""
    return f"{float(f'{number:.3g}'):,.10g}"


class Target(NamedTuple):
    must: float
    aim: float

    def cells(self, measured: float) -> list[str]:
        sign = 1 if self.aim <= self.must else -1  # Where the aim is the higher, more is better.
        reached = [name for name in ("aim", "must") if sign * measured <= sign * getattr(self, name)]
        return [f"{self.must:,g}", f"{self.aim:,g}", reached[0] if reached else "**missed**"]


def judged(measured: float, target: Target | None) -> list[str]:
    return target.cells(measured) if target else ["", "", ""]


ROW_HEADINGS = ["Work", "Measured", "Must reach", "Aim", "Reached"]


def row(work: str, measured: float, unit: str, target: Target | None = None) -> list[str]:
    return [work, f"{figure(measured)} {unit}", *judged(measured, target)]


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def head(headings: list[str]) -> str:
    """All but the first and last columns hold numbers."""
    return f"{line(headings)}\n|---|{'--:|' * (len(headings) - 2)}---|"
