"""What all charts share: the look, the legend, and the axis of time."""

from typing import Any

import altair as alt

from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, Table
from whywait_analytics.words import DAY, HOUR, MINUTE

Spec = dict[str, Any]
Palette = dict[str, dict[str, str]]

INK, GRID = "#39424e", "#e6e8eb"
NARROW = "containerSize()[0] < 520"
TIME_UNITS = (("days", DAY), ("hours", HOUR), ("minutes", MINUTE), ("seconds", 1))
DATE_FORMATS = {
    "seconds": "%H:%M:%S",
    "minutes": "%H:%M",
    "hours": "%H:%M",
    "date": "%-d %b",
    "week": "%-d %b",
    "month": "%-d %b",
    "quarter": "%-d %b",
}


def styled(chart: alt.Chart | alt.LayerChart | alt.FacetChart, rows: list[Row] | None = None) -> Spec:
    """The finished specification. Without `rows`, it draws those of its table."""
    axis = {"labelFontSize": 12, "labelColor": INK, "gridColor": GRID, "domainColor": "#aab1ba"}
    chart.data, chart.width = alt.NamedData("rows"), "container"
    spec = chart.to_dict(validate=False)
    spec["autosize"] = {"type": "fit-x", "contains": "padding"}
    spec["config"] = {
        "font": "Helvetica, Arial, Liberation Sans, sans-serif",
        "view": {"stroke": None},
        "axis": axis | {"titleFontSize": 12, "titleFontWeight": "normal", "titleColor": INK},
        "legend": {"labelFontSize": 12, "labelColor": INK},
        "text": {"fontSize": 12, "color": INK},
        "title": {"anchor": "start", "fontSize": 14, "subtitleColor": INK, "offset": 12},
    }
    return spec if rows is None else spec | {"datasets": {"rows": rows}}


def growing(spec: Spec, table: Table, row_height: float) -> Spec:
    """A chart whose height follows its rows, also when the page narrows them."""
    return spec | {"height": round(row_height * len(table.rows)), "usermeta": {"rowHeight": row_height}}


def with_rows(spec: Spec, table: Table) -> Spec:
    """A chart that stands alone, outside a page."""
    return {"datasets": {"rows": table.rows}} | spec | {"width": 720}


def present(palette: Palette, table: Table, suffix: str) -> Palette:
    return {key: series for key, series in palette.items() if any(row[key + suffix] for row in table.rows)}


def causes_in(facts: Facts) -> Palette:
    """Every job has a size, so these are all the causes that a narrowed chart can need."""
    return present(facts.causes, facts.table("sizes"), "_s")


def stacked(chart: alt.Chart, palette: Palette, suffix: str) -> alt.Chart:
    """Make a row of `series`, `layer` and `value` from each of the palette's columns, and colour it."""
    columns, labels = [key + suffix for key in palette], [series["label"] for series in palette.values()]
    colours = alt.Scale(domain=labels, range=[series["colour"] for series in palette.values()])
    legend = alt.Legend(orient="top", columns=alt.expr(f"{NARROW} ? 2 : 7"), symbolType="square")
    return (
        chart.transform_fold([*columns], as_=["column", "value"])
        .transform_filter("datum.value > 0")
        .transform_calculate(layer=f"indexof({columns}, datum.column)", series=f"{labels}[datum.layer]")
        .encode(color=alt.Color("series:N", title=None, scale=colours, legend=legend))
    )


def along_time(chart: alt.Chart, calendar: bool, from_s: int, until_s: int) -> alt.Chart:
    """Place each row from its `from_s` to its `until_s`, and give it a `when` for the tooltip."""
    axis = alt.Axis(
        grid=False, tickCount=alt.expr(f"{NARROW} ? 4 : 8"), labelSeparation=10, labelOverlap=True
    )
    if calendar:
        factor: float = 1000
        when = "utcFormat(datum.x, '%Y-%m-%d %H:%M:%S') + ' UTC'"
        axis["format"] = DATE_FORMATS
        scale = alt.Scale(type="utc", domainMin=from_s * factor, domainMax=until_s * factor)
        x = alt.X("x:T", title="time (UTC)", scale=scale, axis=axis)
    else:
        unit, seconds = next((unit for unit in TIME_UNITS if until_s - from_s >= 3 * unit[1]), TIME_UNITS[-1])
        factor = 1 / seconds
        when = f"'day ' + floor(datum.from_s / {DAY}) + utcFormat(datum.from_s * 1000, ' %H:%M:%S')"
        scale = alt.Scale(domain=[from_s * factor, until_s * factor], nice=False, zero=False)
        x = alt.X("x:Q", title=f"time ({unit})", scale=scale, axis=axis)
    placed = chart.transform_calculate(
        x=f"datum.from_s * {factor}", x2=f"datum.until_s * {factor}", when=when
    )
    return placed.encode(x=x, x2=alt.X2("x2"))


def number_text(value: str) -> str:
    """A Vega expression that reads as `words.number` does."""
    return f"format({value}, {value} >= 100 ? ',.0f' : {value} >= 1 ? '.3~r' : '.2~r')"


def duration_text(seconds: str) -> str:
    """A Vega expression that reads as `words.duration` does."""

    def in_units(small: int, per_large: int, large_name: str, small_name: str) -> str:
        steps = f"round({seconds} / {small})"
        large, rest = f"floor({steps} / {per_large})", f"({steps} % {per_large})"
        return (
            f"trim(({large} ? {large} + ' {large_name} ' : "
            f"'') + ({rest} || !{large} ? {rest} + ' {small_name}' : ''))"
        )

    return (
        f"({seconds} > 0 && {seconds} < 0.5 ? 'under 1 s' "
        f": round({seconds}) < {HOUR} ? {in_units(1, 60, 'min', 's')} "
        f": round({seconds} / {MINUTE}) < {2 * DAY // MINUTE} ? {in_units(MINUTE, 60, 'h', 'min')} "
        f": {in_units(HOUR, 24, 'd', 'h')})"
    )
