"""A page, which keeps a list of its sections and figures as its templates declare them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple
from uuid import uuid4

import altair as alt
from markupsafe import Markup
from platformdirs import user_cache_path

from whywait_analytics import charts
from whywait_analytics.links import Links
from whywait_analytics.queries import Row, Table
from whywait_analytics.slices import Slice
from whywait_analytics.templating import templates
from whywait_analytics.words import clip

VEGA_LITE = "_".join(alt.SCHEMA_VERSION.split(".")[:2])
MOST_BYTES = 4_700_000  # With the styles, the scripts and the first screen, a page stays under 5 MB.
LONGEST_TEXT = 200  # in the rows that a page holds
# On a page about a slice, any other section is about the whole trace, and is marked so.
SLICED_SECTIONS = ("changes", "causes", "limits", "who", "groups", "longest", "rules", "quotas")


class Section(NamedTuple):
    name: str
    title: str
    body: Markup
    follows: bool  # it is about the page's own jobs, which may be a slice
    narrows: bool  # it follows the choice of tenant and job size, or says where it does not


class Figure(NamedTuple):
    title: str
    table: Table
    spec: charts.Spec | None


class Page:
    def __init__(
        self,
        template: str,
        subtitle: str,
        sections: Iterable[str] = (),
        links: Links | None = None,
        **context: Any,
    ) -> None:
        """`sections` are templates in the folder of that name, in their order on the page.

        With `links` it is a page of the web app. Without, it is a file that stands alone.
        """
        self.links, facts = links, context.get("facts")
        self.slice: Slice | None = facts if isinstance(facts, Slice) else None
        self.subtitle = subtitle  # of a chart that is saved apart from the page
        self.sections: list[Section] = []
        self.figures: list[Figure] = []
        environment = templates()
        parts = environment.get_template("parts.html").make_module({"page": self, "links": links})
        context |= {"page": self, "parts": parts, "charts": charts, "links": links}
        # Checking every part of every chart against Vega-Lite's schema is slow. The tests do it.
        with alt.utils.schemapi.debug_mode(False):
            for name in sections:
                section = partial(self._add_section, name)
                own = {"facts": self.slice.whole} if self.slice and name not in SLICED_SECTIONS else {}
                environment.get_template(f"sections/{name}.html").render(context | own, section=section)
            self.html = environment.get_template(template).render(context, vega=vega_script)

    @property
    def room(self) -> int:
        """The bytes that the sections have left."""
        return MOST_BYTES - sum(
            len(text.encode()) for text in (vega_script(), *(part.body for part in self.sections))
        )

    def add_figure(self, title: str, table: Table, spec: charts.Spec | None) -> Row:
        """Returns what the page's script needs: the rows as lists, with each distinct text held once."""
        self.figures.append(Figure(title, table, spec))
        texts: dict[str, int] = {}
        rows = [
            [
                value if isinstance(value, int | float | None) else [texts.setdefault(str(value), len(texts))]
                for value in row.values()
            ]
            for row in table.rows
        ]
        return {
            "name": table.name,
            "title": title,
            "spec": spec,
            "columns": list(table.rows[0]) if rows else [],
            "texts": [clip(text, LONGEST_TEXT) for text in texts],
            "rows": rows,
        }

    def _add_section(
        self, name: str, title: str, caller: Callable[[], Markup], shown: object = True, narrows: bool = False
    ) -> str:
        if shown:
            follows = name in SLICED_SECTIONS if self.slice else narrows
            self.sections.append(Section(name, title, caller(), follows, narrows))
        return ""


@cache
def vega_script() -> Markup:
    """The Vega libraries as one script, so that a page needs no network. Bundling takes seconds."""
    name = f"vega-{VEGA_LITE}-{version('vl-convert-python')}.js"
    unusable = OSError, RuntimeError  # A home that is read-only, or missing, only costs time.
    with suppress(*unusable):
        return Markup((user_cache_path("whywait") / name).read_bytes().decode())
    import vl_convert

    script = vl_convert.javascript_bundle(vl_version=VEGA_LITE)  # type: ignore[call-arg]
    with suppress(*unusable):
        draft = user_cache_path("whywait", ensure_exists=True) / uuid4().hex
        draft.write_bytes(script.encode())
        draft.replace(draft.with_name(name))
    return Markup(script)
