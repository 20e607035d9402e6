"""Reading the axes of a sweep from `--vary`."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from whywait._errors import WhywaitError

MOST_POINTS = 10_000
# Commas part the values, except inside a list or a table such as ["reclaim", "priority"].
_VALUE = re.compile(r"(?:\[[^]]*\]|\{[^}]*\}|[^,])+")


def number_in(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def described(values: Mapping[str, str]) -> str:
    return ", ".join(f"{axis}={value}" for axis, value in values.items())


def parse_axes(texts: Iterable[str]) -> dict[str, list[str]]:
    """It stops at the axis that makes the grid too large, having listed little more than that."""
    axes: dict[str, list[str]] = {}
    for axis, values in map(_parse_axis, texts):
        if axes.setdefault(axis, values) is not values:
            raise WhywaitError(f"--vary {axis} is given twice. List its values once, with commas between.")
        require_few_enough(math.prod(map(len, axes.values())))
    return axes


def require_few_enough(points: int) -> None:
    if points > MOST_POINTS:
        raise WhywaitError(f"That grid has more than {MOST_POINTS:,} points. Use fewer values.")


def _parse_axis(text: str) -> tuple[str, list[str]]:
    """`AXIS=A,B,C`, where a value may be a range `FIRST:LAST:STEP`."""
    axis, _, listed = (part.strip() for part in text.partition("="))
    each = (one for value in _VALUE.findall(listed) if value.strip() for one in _expand(text, value.strip()))
    values = list(islice(each, MOST_POINTS + 1))
    require_few_enough(len(values))
    if not axis or not values:
        raise WhywaitError(
            f"--vary {text}: write it as AXIS=VALUES, such as size=1,1.5,2 or load=0.5:1.5:0.1."
        )
    return axis, list(dict.fromkeys(values))


def _expand(text: str, value: str) -> Iterator[str]:
    parts = [number_in(part) for part in value.split(":")]
    numbers = [part for part in parts if part is not None]
    if len(parts) == 1 or len(numbers) < len(parts):
        yield value
        return
    first, last, step = numbers if len(numbers) == 3 else (0, 0, 0)
    if step <= 0 or last < first:
        raise WhywaitError(f"--vary {text}: write a range as FIRST:LAST:STEP, rising.")
    for i in range(int(min((last - first) / step + 1e-9, MOST_POINTS)) + 1):
        yield f"{round(first + i * step, 9):.12g}"
