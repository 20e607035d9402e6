"""The report on one trace."""

from collections.abc import Iterable
from functools import partial

from whywait_analytics.explain import tell
from whywait_analytics.facts import Facts
from whywait_analytics.report.index import card_of
from whywait_analytics.report.narrowing import narrowing_of
from whywait_analytics.report.page import Page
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


def report_page(facts: Facts, changes: Changes | None = None, sections: Iterable[str] = SECTIONS) -> Page:
    origin = " (synthetic)" if facts.trace["origin"] == "synthetic" else ""
    return Page(
        "report.html",
        subtitle=clip(facts.trace["trace"]) + origin,
        sections=sections,
        facts=facts,
        changes=changes,
        schedule=facts.policy and facts.schedule,
        card=card_of(facts),
        narrowing_in=partial(narrowing_of, facts),
        explain=partial(tell, facts, most=STRETCHES_TOLD),
    )


def report_of(facts: Facts) -> str:
    return report_page(facts).html
