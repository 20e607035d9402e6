"""The report's charts, as Vega-Lite specifications made with Altair."""

from collections.abc import Callable
from typing import Any

import altair as alt

from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, Table
from whywait_analytics.words import CAUSES, DAY, GPU_USES, HOUR, MINUTE, clip, count, duration, moment, number

Spec = dict[str, Any]
Palette = dict[str, dict[str, str]]

USES: Palette = {key: CAUSES.get(use.get("cause"), {}) | use for key, use in GPU_USES.items()}
INK, GRID = "#39424e", "#e6e8eb"
BAR_STEP = 26
DATE_FORMATS = {
    "seconds": "%H:%M:%S",
    "minutes": "%H:%M",
    "hours": "%H:%M",
    "date": "%-d %b",
    "week": "%-d %b",
    "month": "%-d %b",
}
NARROW = "containerSize()[0] < 520"


def wait_by_size(table: Table) -> Spec:
    unit, seconds = _time_unit(max(row["mean_wait_s"] for row in table.rows))
    bars = [(row["job_size"], row) for row in table.rows]
    return _cause_bars(bars, "_s", f"mean wait ({unit})", duration, seconds)


def wait_by_tenant(table: Table) -> Spec:
    bars = [
        (count(row["tenants"], "other tenant") if row["tenant"] is None else row["tenant"], row)
        for row in table.rows
    ]
    return _cause_bars(bars, "_job_h", "wait (job-hours)", _job_hours)


def wait_by_policy(table: Table, facts: Facts) -> Spec:
    bars = [(facts.label(row["policy"]), row) for row in table.rows]
    return _cause_bars(bars, "_job_h", "wait (job-hours)", _job_hours)


def queue_over_time(table: Table, calendar: bool) -> Spec:
    return _areas(table, CAUSES, "GPU jobs waiting", calendar)


def gpus_over_time(table: Table, calendar: bool) -> Spec:
    return _areas(table, USES, "GPUs", calendar)


def _job_hours(hours: float) -> str:
    return count(hours, "job-hour")


def _cause_bars(
    bars: list[tuple[str, Row]], suffix: str, title: str, describe: Callable[[float], str], unit: int = 1
) -> Spec:
    """One bar per name, stacked by cause."""
    shown = {key: cause for key, cause in CAUSES.items() if any(row[key + suffix] for _, row in bars)}
    values = [
        {
            # The position keeps apart two names that are clipped to the same text.
            "bar": f"{position:04}{clip(name)}",
            "name": clip(name),
            "series": cause["label"],
            "layer": layer,
            "value": row[key + suffix] / unit,
            "amount": describe(row[key + suffix]),
        }
        for position, (name, row) in enumerate(bars)
        for layer, (key, cause) in enumerate(shown.items())
    ]
    chart = alt.Chart(height=BAR_STEP * len(bars)).mark_bar(height=BAR_STEP - 8)
    chart = chart.encode(
        x=alt.X("value:Q", title=title, axis=alt.Axis(tickCount=5)),
        y=alt.Y("bar:N", title=None, axis=bar_names()),
        tooltip=[
            "name:N",
            alt.Tooltip("series:N", title="root cause"),
            alt.Tooltip("amount:N", title="wait"),
        ],
    )
    return _finish(chart, shown, values)


def bar_names() -> alt.Axis:
    return alt.Axis(
        labelExpr="slice(datum.value, 4)",
        labelLimit=alt.expr(f"{NARROW} ? 110 : 220"),
        labelPadding=6,
        ticks=False,
        domain=False,
    )


def _areas(table: Table, palette: Palette, title: str, calendar: bool) -> Spec:
    """A stack of series over time, with one tooltip for each bucket."""
    rows = table.rows
    shown = {key: series for key, series in palette.items() if any(row[key] for row in rows)}
    unit, seconds = _time_unit(rows[-1]["until_s"] - rows[0]["from_s"])
    per_second = 1000 if calendar else 1 / seconds
    values = [
        {"x": row["from_s"] * per_second, "x2": row["until_s"] * per_second}
        | {"from": moment(row["from_s"], calendar)}
        | {series["label"]: row[key] for key, series in shown.items()}
        | {f"{key}_text": number(row[key]) for key in shown}
        for row in rows
    ]
    labels = [series["label"] for series in shown.values()]
    axis = alt.Axis(
        grid=False, tickCount=alt.expr(f"{NARROW} ? 4 : 8"), labelSeparation=10, labelOverlap=True
    )
    if calendar:
        axis["format"] = DATE_FORMATS
        x = alt.X("x:T", title="time (UTC)", scale=alt.Scale(type="utc"), axis=axis)
    else:
        x = alt.X("x:Q", title=f"time ({unit})", scale=alt.Scale(nice=False, zero=False), axis=axis)
    chart = (
        alt.Chart(height=220)
        .transform_fold([*labels], as_=["series", "value"])
        .transform_calculate(layer=f"indexof({labels}, datum.series)")
        .transform_stack(stack="value", groupby=["x"], sort=[alt.SortField("layer")], as_=["low", "high"])
        .mark_rect(aria=False)
        .encode(
            x=x,
            x2="x2",
            y=alt.Y("low:Q", title=title, axis=alt.Axis(tickCount=5)),
            y2="high",
            tooltip=["from:N", *(alt.Tooltip(f"{key}_text:N", title=shown[key]["label"]) for key in shown)],
        )
    )
    return _finish(chart, shown, values)


def _finish(chart: alt.Chart, palette: Palette, values: list[Row]) -> Spec:
    colours = alt.Scale(
        domain=[series["label"] for series in palette.values()],
        range=[series["colour"] for series in palette.values()],
    )
    legend = alt.Legend(orient="top", columns=alt.expr(f"{NARROW} ? 1 : 7"), symbolType="square")
    colour = alt.Color("series:N", title=None, scale=colours, legend=legend)
    return styled(chart.encode(color=colour, order="layer:Q"), values)


def styled(chart: alt.Chart | alt.LayerChart | alt.FacetChart, values: list[Row]) -> Spec:
    spec = (
        chart.properties(data=alt.NamedData("rows"), width="container")
        .configure(font="system-ui, sans-serif")
        .configure_view(stroke=None)
        .configure_axis(
            labelFontSize=12,
            titleFontSize=12,
            titleFontWeight="normal",
            labelColor=INK,
            titleColor=INK,
            gridColor=GRID,
        )
        .configure_legend(labelFontSize=12, labelColor=INK)
        .to_dict()
    )
    # Added last, because Altair is slow to validate rows.
    return spec | {"datasets": {"rows": values}}


def _time_unit(longest_s: float) -> tuple[str, int]:
    units = (("days", DAY), ("hours", HOUR), ("minutes", MINUTE))
    return next((unit for unit in units if longest_s >= 3 * unit[1]), ("seconds", 1))
