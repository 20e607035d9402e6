"""The report on one trace."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from whywait_analytics.explain import tell
from whywait_analytics.facts import Facts
from whywait_analytics.report.index import card_of
from whywait_analytics.report.narrowing import narrowing_of
from whywait_analytics.report.page import Page
from whywait_analytics.report.series import Series
from whywait_analytics.slices import Slice
from whywait_analytics.summary.changes import Changes
from whywait_analytics.words import clip

SECTIONS = (
    "changes",
    "objectives",
    "advice",
    "causes",
    "limits",
    "who",
    "groups",
    "longest",
    "quotas",
    "idle",
    "measured_use",
    "policies",
    "counterfactuals",
    "sweeps",
    "distributions",
    "measures",
    "checks",
    "philly",
    "trust",
)
STRETCHES_TOLD = 2  # of each of the longest waits; each takes several queries


def report_page(
    facts: Facts,
    changes: Changes | None = None,
    sections: Iterable[str] = SECTIONS,
    series: Series | None = None,
) -> Page:
    """A dated report has `changes` since the one before, and a `series` of periods that ends with its own."""
    narrowing_in = partial(narrowing_of, facts)
    return trace_page(
        "report.html",
        facts,
        sections,
        changes=changes,
        series=series,
        card=card_of(facts.whole),
        narrowing_in=narrowing_in,
    )


def trace_page(template: str, facts: Facts, sections: Iterable[str], **context: Any) -> Page:
    origin = " (synthetic)" if facts.trace["origin"] == "synthetic" else ""
    which = f": {facts.title}" if isinstance(facts, Slice) else ""
    context = {
        "changes": None,
        "series": None,
        "explain": partial(tell, facts.whole, most=STRETCHES_TOLD),
    } | context
    subtitle, schedule = clip(facts.trace["trace"]) + origin + which, facts.policy and facts.schedule
    return Page(template, subtitle, sections, facts=facts, schedule=schedule, **context)


def query_all(facts: Facts) -> None:
    """Ask for every figure that a page of all the jobs shows, so that the facts have them at hand."""
    trace_page("overview.html", facts, SECTIONS, card=card_of(facts))


def report_of(facts: Facts) -> str:
    return report_page(facts).html
