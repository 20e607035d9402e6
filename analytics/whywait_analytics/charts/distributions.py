"""How a figure is spread over the jobs, under each policy."""

import json
from typing import Any

import altair as alt

from whywait_analytics.charts.curves import LINE_COLOURS
from whywait_analytics.charts.figures import FIGURES, plotted
from whywait_analytics.charts.style import NARROW, Spec, styled
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table
from whywait_analytics.words import clip

DASHES = ([1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 4], [12, 3])


def distribution(table: Table, facts: Facts, name: str) -> Spec:
    """The cumulative distribution of one of FIGURES."""
    figure = FIGURES[name]
    column = name + figure.unit
    names = [clip(facts.label(row["policy"]), 200) for row in table.where(share=0)]
    scale = figure.scale((plotted(row[column]) for row in table.rows), sparse=True)
    chart = (
        alt.Chart(height=240)
        .mark_line(strokeWidth=1.6, interpolate="step-after")
        .transform_calculate(x=f"max(datum.{column}, 1)", series=f"{json.dumps(names)}[datum.place - 1]")
        .encode(
            x=alt.X("x:Q", title=figure.title, **scale),
            y=alt.Y("share:Q", title="share of jobs at or below", axis=alt.Axis(format="%", tickCount=5)),
            order=alt.Order("share:Q"),
            **_line_styles(names),
        )
    )
    return styled(chart)


def _line_styles(names: list[str]) -> dict[str, Any]:
    """Lines also differ in their dashes, which tell them apart in print, and once the colours run out."""
    columns = alt.expr(f"{NARROW} ? 2 : 4")
    legend = alt.Legend(orient="top", columns=columns, labelLimit=280, symbolType="stroke", symbolSize=500)
    return {
        "color": alt.Color(
            "series:N", title=None, scale=alt.Scale(domain=names, range=LINE_COLOURS), legend=legend
        ),
        "strokeDash": alt.StrokeDash(
            "series:N", title=None, scale=alt.Scale(domain=names, range=DASHES), legend=legend
        ),
    }
