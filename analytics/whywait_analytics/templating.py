"""The environment in which the templates are rendered."""

import re
from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from whywait_analytics import findings, losers, remedy, words
from whywait_analytics.queries import Row

# Only what stands apart like a command or a key counts as code, so a backtick within a user's name stays.
COMMAND = re.compile(r"(?<![^\s(])`([A-Za-z0-9-][\w .,=:/+-]*)`(?![^\s.,;:)])")
DURATION = re.compile(r"\b[\d,]+ (?:s|min|h|d)\b(?: \d+ (?:s|min|h)\b)?")
MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&#$@]|(?<=\w):(?=\S\D)|(?<=www)\.")


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("whywait_analytics"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    for word in (
        words.change,
        words.clip,
        words.count,
        words.day,
        words.duration,
        words.listing,
        words.moment,
        words.number,
        words.percent,
        words.span,
        words.owner_of,
        largest,
        prose,
        markdown,
    ):
        environment.filters[word.__name__] = word
    environment.globals.update(
        findings=findings,
        remedies=remedy,
        losers=losers,
        vocabulary=words.VOCABULARY,
        gpu_uses=words.GPU_USES,
    )
    return environment


def largest(row: Row, columns: Iterable[str]) -> str:
    return max(columns, key=lambda column: row[column] or 0)


def prose(text: str) -> Markup:
    """A sentence as HTML, with its commands set as code and its durations kept on one line."""
    coded = COMMAND.sub(r"<code>\1</code>", str(escape(text)))
    return Markup(DURATION.sub(r'<span class="amount">\g<0></span>', coded))


def markdown(text: object) -> str:
    """A sentence as one line of Markdown in which nothing but its commands is markup, and nothing a link."""
    parts = COMMAND.split(words.clip(text, 2000))
    return "".join(
        f"`{part}`" if place % 2 else MARKDOWN.sub(r"\\\g<0>", part) for place, part in enumerate(parts)
    )
