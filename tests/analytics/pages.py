"""Reading pages as a reader would."""

import html
import re

from whywait_analytics.facts import Facts
from whywait_analytics.report import report_of
from whywait_analytics.report.index import Entry, card_in, render_index
from whywait_analytics.summary import summary_of

HOSTILE = """=</script><!--<script><img src=x onerror="console.error(1)">'{{7*7}}$trace/..\\|`[a](b)"""


def render_report(con, trace="t"):
    return report_of(Facts(con, trace))


def short_summary(con, trace):
    return summary_of(Facts(con, trace))


def index_of(page):
    return text_of(render_index([Entry("t", "t.html", card_in(page))]))


def text_of(page):
    """What a reader sees, with the sections unfolded and nothing within them."""
    page = re.sub(r'<details class="fold"[^>]*>|</details>(?=</section>)', "", page)
    visible = re.sub(r"<(script|style|details)\b.*?</\1>", "", page, flags=re.DOTALL)
    inline = re.sub(r"</?(b|code|span|a|strong)\b[^>]*>", "", visible)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", inline)).split())


def report(con):
    text = text_of(render_report(con))
    assert not re.search(r"\b(nan|inf)\b|\bNone\b(?! ?[A-Z])|<code>", text)
    return text


def queries_in(page):
    return [
        html.unescape(sql) for sql in re.findall(r"Data and SQL</summary><pre>(.*?)</pre>", page, re.DOTALL)
    ]


def violations(page):
    """Of the rules of accessibility, in a browser's page."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    return [(rule["id"], rule["nodes"][0]["html"][:200]) for rule in found]
