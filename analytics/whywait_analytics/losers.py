"""Who pays for a gain, in the same words wherever a gain is stated."""

from collections.abc import Iterable

from whywait_analytics.queries import Row
from whywait_analytics.words import clip, duration, listing, percent

LEAST_LOSS_S = 0.5  # what would read as a second


def losers_among(effects: Iterable[Row]) -> list[Row]:
    """The rows of `comparison_effects`, or its like, that wait longer: clear and large losses first."""
    losers = [row for row in effects if row["change_s"] >= LEAST_LOSS_S]
    return sorted(losers, key=lambda row: (row["verdict"] == "unclear", -row["change_s"], row["part"]))


def name_of(effect: Row) -> str:
    part = clip(effect["part"], 60)
    if effect["dimension"] == "tenant":
        return f"tenant {part}"
    return "jobs without a GPU" if part == "no GPU" else f"jobs of {part}"


def losers_listed(effects: Iterable[Row], most: int = 2) -> str:
    """The largest losses by tenant and by size. Empty if there are none."""
    losers, parts = losers_among(effects), []
    for dimension in ("size", "tenant"):
        own = [row for row in losers if row["dimension"] == dimension]
        parts += [f"{name_of(row)} ({_loss(row)})" for row in own[:most]]
        if more := len(own[most:]):
            parts.append(f"{more:,} more {dimension}{'s' * (more > 1)}")
    return listing(parts, len(parts))


def who_pays(effects: Iterable[Row], most: int = 2) -> str:
    listed = losers_listed(effects, most)
    return f"Who pays: {listed}." if listed else "No tenant and no size of job waits longer."


def _loss(row: Row) -> str:
    before = row["baseline_wait_s"]
    share = f", or {percent(row['change_s'] / before)}," if before > row["change_s"] / 10 else ""
    doubt = ", but not in every draw" * (row["verdict"] == "unclear")
    return f"{duration(row['change_s'])}{share} longer{doubt}"
