"""Charts as PDF, a column wide, and tables and captions as LaTeX."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from whywait_analytics import charts
from whywait_analytics.charts.figures import FIGURES
from whywait_analytics.facts import Facts
from whywait_analytics.paper.latex import Raw, rendered
from whywait_analytics.paper.seal import sealed
from whywait_analytics.queries import Row, Table
from whywait_analytics.report.export import Files, pdf_of, svg_of

WIDTH, HEIGHT = 340, 190  # Across a column of 8.5 cm, the labels are of 8 points.
MOST_POINTS = 40  # in a table, which cannot break across pages


class Figure(NamedTuple):
    stem: Raw
    figure: str
    spec: charts.Spec
    table: Table
    sweep: Row | None = None
    axis: str = ""


def paper_files(facts: Facts) -> Files:
    sweeps = facts.table("sweeps").rows
    figures = [*_distributions(facts), *(figure for sweep in sweeps for figure in _curves(facts, sweep))]
    for figure in figures:
        yield f"{figure.stem}.pdf", sealed(pdf_of(svg_of(_for_a_column(figure))))
    if figures:
        yield "figures.tex", sealed(rendered("figures", facts=facts, figures=figures, about=FIGURES))
    if rows := facts.table("paper_policies").rows:
        yield "policies.tex", sealed(rendered("policies", facts=facts, rows=rows))
    for sweep in sweeps:
        stem, rows = (
            _stem("sweep", sweep["sweep"]),
            facts.table("paper_sweep", sweep=sweep["sweep"], most=MOST_POINTS).rows,
        )
        if rows:
            yield f"{stem}.tex", sealed(rendered("sweep", facts=facts, sweep=sweep, stem=stem, rows=rows))


def _distributions(facts: Facts) -> Iterator[Figure]:
    table = facts.table("distributions", most=len(facts.runs))
    for name in FIGURES if table.rows else ():
        yield Figure(Raw(name), name, charts.distribution(table, facts, name), table)


def _curves(facts: Facts, sweep: Row) -> Iterator[Figure]:
    known = [
        facts.label(row["policy"])
        for row in facts.table("distributions", most=len(facts.runs)).where(share=0)
    ]
    for axis in sweep["axes"]:
        table = facts.table("sweep_curve", sweep=sweep["sweep"], axis=axis)
        for name, figure in FIGURES.items():
            if any(row[figure.mean()] is not None for row in table.rows):  # An older sweep has only waits.
                stem = _stem("sweep", sweep["sweep"], axis, name)
                yield Figure(stem, name, charts.mean_against(table, axis, name, known), table, sweep, axis)


def _stem(*names: str) -> Raw:
    """Safe in a path and in LaTeX, and the same whichever other sweeps there are."""

    def plain(name: str) -> str:
        letters = re.sub(r"[^a-z0-9-]+", "-", name.lower())[:40]
        return name if letters == name else f"{letters}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"

    return Raw("_".join(map(plain, names)))


def _for_a_column(figure: Figure) -> charts.Spec:
    spec = charts.with_rows(figure.spec, figure.table)
    return spec | {"width": WIDTH, "height": HEIGHT, "autosize": "pad", "padding": 2}
