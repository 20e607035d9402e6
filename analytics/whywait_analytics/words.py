"""Numbers, durations and names as people read them."""

import re
import textwrap
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from whywait_analytics.resources import read_toml

VOCABULARY = read_toml("vocabulary.toml")
CAUSES = VOCABULARY["causes"]
GPU_USES = {key: CAUSES.get(use.get("cause"), {}) | use for key, use in VOCABULARY["gpu_uses"].items()}
NODE_STATES = {key: GPU_USES[state["use"]] | state for key, state in VOCABULARY["node_states"].items()}

WIDTH = 100
MISSING = "\N{EN DASH}"
MINUTE, HOUR, DAY = 60, 3600, 86400


def duration(seconds: float | None) -> str:
    """`45 s`, `3 h 20 min` or `4 d 2 h`: the two largest units, rounded."""
    if seconds is None:
        return MISSING
    if 0 < seconds < 0.5:
        return "under 1 s"
    for limit, small, per_large, units in (
        (HOUR, 1, 60, ("min", "s")),
        (2 * DAY, MINUTE, 60, ("h", "min")),
        (float("inf"), HOUR, 24, ("d", "h")),
    ):
        steps = round(seconds / small)
        if steps * small < limit:
            parts = zip(divmod(steps, per_large), units, strict=True)
            return " ".join(f"{amount:,} {unit}" for amount, unit in parts if amount) or "0 s"
    return MISSING


def change(seconds: float) -> str:
    return f"{duration(abs(seconds))} {'longer' if seconds > 0 else 'shorter'}" if seconds else "no change"


def span(low_s: float, high_s: float) -> str:
    """The range of a change: `2 h to 3 h shorter`, or `5 min shorter to 2 min longer`."""
    if low_s * high_s <= 0:
        return f"{change(low_s)} to {change(high_s)}"
    least, most = sorted((low_s, high_s), key=abs)
    return f"{duration(abs(least))} to {change(most)}"


def interval(low: float, high: float, worded: Callable[[float], str]) -> str:
    return f"{worded(low)} or more" if high == float("inf") else f"{worded(low)} to {worded(high)}"


def number(value: float | None) -> str:
    """Whole above a hundred, else three significant figures, so that a small amount never reads as zero."""
    if value is None:
        return MISSING
    if 0 < abs(value) < 0.001:
        return "<0.001"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{3 if abs(value) >= 1 else 2}g}"


def percent(fraction: float | None) -> str:
    """A whole percentage that says `0%` or `100%` only when it is so."""
    if fraction is None:
        return MISSING
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 - 1e-9 else f"{fraction:.0%}"


def count(amount: float, noun: str) -> str:
    shown = number(amount)
    return f"{shown} {noun}" if shown == "1" or noun == "GB" else f"{shown} {noun}s"


def moment(at_s: int, calendar: bool) -> str:
    if calendar:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=at_s):%Y-%m-%d %H:%M:%S} UTC"
    days, rest = divmod(at_s, DAY)
    return f"day {days} {rest // HOUR:02}:{rest % HOUR // MINUTE:02}:{rest % MINUTE:02}"


def day(at_s: int, calendar: bool) -> str:
    return moment(at_s, calendar).removesuffix(" UTC").rpartition(" ")[0]


def clip(text: object, length: int = 80) -> str:
    """A user's text on one line, of bounded length, with nothing in it that a terminal would obey."""
    whole = str(text)
    shown = whole[:length]
    if not shown.isprintable():
        shown = "".join(letter if letter.isprintable() else " " for letter in shown)
    return shown if len(whole) <= length else shown[:-1] + "\N{HORIZONTAL ELLIPSIS}"


def wrap(text: str, first: str = "", rest: str = "") -> str:
    """Text for a terminal, indented by `first` and `rest`, with names and durations kept whole."""
    glued = re.sub(r"(?<=\d) (?=(s|min|h|d)\b)", "\0", text)
    lines = textwrap.fill(
        glued,
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )
    return lines.replace("\0", " ")


def table_text(rows: list[list[str]], names: int = 1) -> str:
    """Indented columns: the first `names` set to the left, and the figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<"] * names + [">"] * len(widths)
    lines = ("   ".join(map("{:{}{}}".format, row, sides, widths)) for row in rows)
    return "\n".join(f"  {line.rstrip()}" for line in lines)


def listing(items: list[str], most: int = 4, last: str = "and") -> str:
    """`a, b and c`, or `a, b, c, d and 5 more`."""
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def term(word: str, format_name: str) -> str:
    """In a scheduler's own language."""
    return str(VOCABULARY["terms"].get(format_name, {}).get(word, word))


def owner_of(limit: Mapping[str, Any], format_name: str = "") -> str:
    """Whose limit it is, from the columns `limit_tenant` and the like."""
    words = {"tenant": term("tenant", format_name), "qos": "QOS", "gpu_type": "GPU type"}
    owners = [
        f"{words.get(kind, kind)} {clip(name)}".replace(
            f"{words['tenant']} cohort:", "cohort ", kind == "tenant"
        )
        for kind in ("tenant", "user", "qos", "pool", "gpu_type", "flavor")
        if (name := limit.get(f"limit_{kind}"))
    ]
    return ", ".join(owners) or "the cluster"


def causes_for(*formats: str) -> dict[str, dict[str, str]]:
    """The causes in the words of these traces' scheduler, if they have one and it has its own."""
    own = VOCABULARY["formats"].get(formats[0], {}) if len(set(formats)) == 1 else {}
    return {key: cause | own.get(key, {}) for key, cause in CAUSES.items()}
