"""The index of reports. Each report carries its own card, so the index needs no query."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from whywait_analytics import findings
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row
from whywait_analytics.templating import templates
from whywait_analytics.words import clip

CARD = re.compile(r'<script type="application/json" id="card">(\{.*?\})</script>')


class Entry(NamedTuple):
    trace: str
    link: str
    card: Row | None
    dated: Sequence[tuple[str, str]] = ()  # the dates and links of earlier reports


def card_of(facts: Facts) -> Row:
    return {
        "origin": facts.trace["origin"],
        "basis": facts.policy and facts.basis,
        "extent": findings.extent(facts),
        "answer": findings.answer(facts),
        "objectives": findings.objectives_verdict(facts),
        "advice": facts.advice and clip(facts.advice["text"], 400),
    }


def card_in(page: str) -> Row | None:
    found = CARD.search(page)
    return json.loads(found[1]) if found else None


def render_index(entries: Sequence[Entry], comparisons: Sequence[tuple[str, str]] = ()) -> str:
    return templates().get_template("index.html").render(entries=entries, comparisons=comparisons)
