"""The index of reports. Each report carries its own card, so the index needs no query."""

import html
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from whywait_analytics import findings
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row
from whywait_analytics.remedy import remedy
from whywait_analytics.templating import templates

CARD = re.compile(r'<script type="application/json" id="card">(\{.*?\})</script>')
TITLE = re.compile("<title>(.*?) \N{MIDDLE DOT} whywait</title>")
OUTDATED = '<main>\n<p class="notice" id="outdated">'


class Link(NamedTuple):
    title: str
    address: str


class Entry(NamedTuple):
    title: str
    link: str
    card: Row | None
    outdated: bool = False
    dated: Sequence[Link] = ()


def card_of(facts: Facts) -> Row:
    return {
        "origin": facts.trace["origin"],
        "basis": facts.policy and facts.basis,
        "extent": findings.extent(facts),
        "answer": findings.answer(facts),
        "objectives": findings.objectives_verdict(facts),
        "doubt": findings.doubt(facts),
        "remedy": facts.policy and remedy(facts).text,
        "advice": findings.advice(facts, 400),
    }


def card_in(page: str) -> Row | None:
    found = CARD.search(page)
    return json.loads(found[1]) if found else None


def title_in(page: str) -> str | None:
    found = TITLE.search(page)
    return html.unescape(found[1]) if found else None


def is_outdated(page: str) -> bool:
    return OUTDATED in page


def marked_outdated(page: str, command: str) -> str:
    """The page under a notice, which says that `whywait COMMAND` writes it again."""
    notice = templates().get_template("outdated.html").render(command=command)
    return page.replace("<main>\n", f"<main>\n{notice}", 1)


def render_index(entries: Sequence[Entry], comparisons: Sequence[Entry] = ()) -> str:
    return templates().get_template("index.html").render(entries=entries, comparisons=comparisons)
