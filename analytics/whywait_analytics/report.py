"""Self-contained HTML pages: one report per trace, and their index."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version as package_version
from uuid import uuid4

import altair as alt
import vl_convert
from duckdb import DuckDBPyConnection
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from platformdirs import user_cache_path

from whywait_analytics import charts, curves, findings, words
from whywait_analytics.explain import tell
from whywait_analytics.facts import Facts


def render_report(con: DuckDBPyConnection, trace: str) -> str:
    """One trace's report. The connection must hold the views."""
    return report_of(Facts(con, trace))


def report_of(facts: Facts) -> str:
    templates = _templates()
    schedule = (
        "history" if facts.has_history else facts.policy and f"replay under {facts.label(facts.policy)}"
    )
    context = {"facts": facts, "schedule": schedule, "parts": templates.get_template("parts.html").module}
    sections = []
    for path in templates.list_templates(filter_func=lambda path: path.startswith("sections/")):

        def section(title, caller, shown=True, path=path):  # type: ignore[no-untyped-def]
            if shown:
                sections.append({"name": path.partition("_")[2][:-5], "title": title, "body": caller()})
            return ""

        templates.get_template(path).render(context, section=section)
    return templates.get_template("report.html").render(context, sections=sections)


def render_index(con: DuckDBPyConnection, links: Mapping[str, str]) -> str:
    """A page that gives each trace's answer. `links` maps a trace's name to its report's relative URL."""
    entries = [(Facts(con, trace), link) for trace, link in sorted(links.items())]
    return _templates().get_template("index.html").render(entries=entries)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("whywait_analytics"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for word in (
        words.change,
        words.clip,
        words.count,
        words.duration,
        words.listing,
        words.moment,
        words.number,
        words.percent,
        words.span,
    ):
        templates.filters[word.__name__] = word
    templates.globals.update(
        charts=charts, curves=curves, findings=findings, explain=tell, vocabulary=words.VOCABULARY, vega=_vega
    )
    return templates


@cache
def _vega() -> Markup:
    """The Vega libraries as one script, so that a page needs no network. Bundling takes seconds."""
    version = "_".join(alt.SCHEMA_VERSION.split(".")[:2])
    kept = user_cache_path("whywait") / f"vega-{version}-{package_version('vl-convert-python')}.js"
    with suppress(OSError):
        return Markup(kept.read_bytes().decode())
    script = vl_convert.javascript_bundle(vl_version=version)  # type: ignore[call-arg]
    with suppress(OSError):  # a read-only home only costs time
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_name(uuid4().hex)
        draft.write_bytes(script.encode())
        draft.replace(kept)
    return Markup(script)
