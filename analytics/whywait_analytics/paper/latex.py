"""Rendering the LaTeX templates, in which every value is text and nothing more."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from whywait_analytics import words

LONGEST_TEXT = 200
SPECIAL = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[*"}  # These would join the `\\` before them.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        words.MISSING: r"\textendash{}",
        "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    }
)


class Raw(str):
    """LaTeX that is whywait's own."""


def escaped(value: object) -> str:
    if isinstance(value, Raw):
        return value
    return re.sub("-(?=-)", "-{}", words.clip(value, LONGEST_TEXT).translate(SPECIAL))


def rendered(template: str, **context: object) -> bytes:
    return _environment().get_template(f"paper/{template}.tex").render(context).encode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("whywait_analytics"),
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        finalize=escaped,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(clip=words.clip, count=words.count, number=words.number, raw=Raw)
    return environment
