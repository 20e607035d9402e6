"""Charts of points and lines, which compare policies rather than causes."""

from collections.abc import Sequence

import altair as alt

from whywait_analytics.charts.bars import BAR_STEP, bar_names
from whywait_analytics.charts.figures import FIGURES, WAIT, plotted
from whywait_analytics.charts.style import NARROW, Spec, styled
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, Table
from whywait_analytics.words import clip, duration, number

# A column of `measures`, with its label and a shade that darkens towards the worst job.
QUANTILES = {
    "p10": ("10th pct", "#b4cbdc"),
    "p50": ("median", "#7fa3bf"),
    "p90": ("90th pct", "#4f7a9c"),
    "p99": ("99th pct", "#2a4f6e"),
    "max": ("worst", "#111b24"),
}

# Okabe and Ito's palette.
LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b")


def fairness(table: Table, facts: Facts) -> Spec:
    values = [
        {
            "bar": f"{position:04}{clip(facts.label(row['policy']))}",
            "jobs": label,
            "value": row[f"{key}_fairness"],
            "fairness": number(row[f"{key}_fairness"]),
        }
        for position, row in enumerate(table.rows)
        for key, (label, _) in QUANTILES.items()
        if row[f"{key}_fairness"]
    ]
    labels, shades = zip(*QUANTILES.values(), strict=True)
    legend = alt.Legend(orient="top", columns=alt.expr(f"{NARROW} ? 2 : 5"))
    axis = alt.Axis(tickCount=5, format=",~g")
    placed = alt.Chart().encode(
        x=alt.X(
            "value:Q",
            title="finish-time fairness",
            scale=alt.Scale(type="log", nice=False, padding=20),
            axis=axis,
        ),
        y=alt.Y("bar:N", title=None, axis=bar_names()),
    )
    points = placed.mark_circle(size=110, opacity=1).encode(
        color=alt.Color("jobs:N", title=None, scale=alt.Scale(domain=labels, range=shades), legend=legend),
        tooltip=[alt.Tooltip("jobs:N"), alt.Tooltip("fairness:N")],
    )
    lines = placed.mark_line(color=shades[0]).encode(detail=alt.Detail("bar:N"))
    return styled(alt.layer(lines, points, height=BAR_STEP * len(table.rows)), values)


def axis_title(axis: str) -> str:
    if axis == "size" or axis.startswith("add_nodes"):
        return "GPUs in the cluster"
    return "load, as a multiple of the trace's" if axis == "load" else clip(axis)


def wait_against(table: Table, axis: str) -> Spec:
    return mean_against(table, axis, "wait")


def mean_against(table: Table, axis: str, name: str, known: Sequence[str] = ()) -> Spec:
    """A line for each series of a sweep, in a band that shows its range. `name` is one of FIGURES."""
    figure = FIGURES[name]
    columns = {"value": figure.mean(), "low": figure.mean("_low"), "high": figure.mean("_high")}
    values: list[Row] = [
        {key: plotted(row[column]) for key, column in columns.items()}
        | {"series": clip(row["series"], 200), "x": row["x"], name: figure.worded(row[figure.mean()])}
        | {"shape": _shape(row)}
        for row in table.rows
    ]
    x = alt.X("x:Q", title=axis_title(axis), scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=6))
    placed, title = alt.Chart().encode(x=x, color=_series(values, known)), f"mean {figure.title}"
    scale = figure.scale(value[key] for value in values for key in columns)
    y = alt.Y("value:Q", title=title, **scale)
    band = placed.mark_area(opacity=0.18).encode(y=alt.Y("low:Q", title=title, **scale), y2=alt.Y2("high:Q"))
    points = placed.mark_point(filled=True, size=60, opacity=1).encode(
        y=y,
        shape=alt.Shape("shape:N", scale=None),
        tooltip=[
            alt.Tooltip("series:N"),
            alt.Tooltip("x:Q", title=axis_title(axis), format=",.4~g"),
            alt.Tooltip(f"{name}:N"),
        ],
    )
    return styled(alt.layer(band, placed.mark_line().encode(y=y), points, height=280), values)


def tradeoff(table: Table) -> Spec:
    values: list[Row] = [
        {
            "series": clip(row["policy"] + " (oracle)" * row["oracle"]),
            "varied": clip(row["varied"]),
            "x": plotted(row["mean_wait_s"]),
            "y": plotted(row["worst_tenant_wait_s"]),
            "wait": duration(row["mean_wait_s"]),
            "worst": f"{clip(row['worst_tenant'])}, {duration(row['worst_tenant_wait_s'])}",
            "shape": _shape(row),
        }
        for row in table.rows
    ]
    chart = alt.Chart(height=280).mark_point(filled=True, size=80, opacity=0.85)
    chart = chart.encode(
        x=alt.X("x:Q", title="mean wait", **WAIT.scale([value["x"] for value in values])),
        y=alt.Y(
            "y:Q",
            title="mean wait of the worst-served tenant",
            **WAIT.scale([value["y"] for value in values]),
        ),
        color=_series(values),
        shape=alt.Shape("shape:N", scale=None),
        tooltip=[
            alt.Tooltip("series:N"),
            alt.Tooltip("varied:N"),
            alt.Tooltip("wait:N"),
            alt.Tooltip("worst:N"),
        ],
    )
    return styled(chart, values)


def _shape(row: Row) -> str:
    return "cross" if row["verdict"] == "strands_jobs" else "circle"


def _series(values: list[Row], known: Sequence[str] = ()) -> alt.Color:
    """Those that are `known` from another chart keep their colours, if there are enough."""
    names = list(dict.fromkeys(value["series"] for value in values))
    places = list(dict.fromkeys([*known, *names]))
    colours = (
        [LINE_COLOURS[places.index(name)] for name in names]
        if len(places) <= len(LINE_COLOURS)
        else LINE_COLOURS
    )
    scale = alt.Scale(domain=names, range=colours)
    legend = alt.Legend(orient="top", columns=alt.expr(f"{NARROW} ? 1 : 3"), labelLimit=280, symbolOpacity=1)
    return alt.Color("series:N", title=None, scale=scale, legend=legend)
