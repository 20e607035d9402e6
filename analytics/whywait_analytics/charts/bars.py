"""A bar for each row, stacked by cause, with its total at the end."""

from collections.abc import Callable

import altair as alt

from whywait_analytics.charts.style import (
    NARROW,
    Palette,
    Spec,
    causes_in,
    duration_text,
    growing,
    number_text,
    present,
    stacked,
    styled,
)
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table
from whywait_analytics.words import DAY, GPU_USES, HOUR, MINUTE

BAR_STEP = 28
TICKS = alt.expr(f"{NARROW} ? 3 : 6")

# Narrowing changes the rows, so the chart itself chooses between seconds, minutes, hours and days.
LONGEST = "extent(pluck(data('rows'), 'mean_wait_s'))[1]"
UNIT_S = " : ".join([*(f"{LONGEST} >= {3 * unit} ? {unit}" for unit in (DAY, HOUR, MINUTE)), "1"])
WITH_UNIT = (
    f"datum.label + (unit_s == {DAY} ? ' d' : unit_s == {HOUR} ? ' h' : unit_s == {MINUTE} ? ' min' : ' s')"
)


def wait_by_size(table: Table, facts: Facts) -> Spec:
    return mean_waits(table, "datum.job_size", facts.causes)


def mean_waits(table: Table, name: str, causes: Palette) -> Spec:
    x = alt.X("amount:Q", title="mean wait", axis=alt.Axis(tickCount=TICKS, labelExpr=WITH_UNIT))
    spec = _bars(
        table, name, present(causes, table, "_s"), "_s", "datum.mean_wait_s", x, duration_text, "unit_s"
    )
    return spec | {"params": [{"name": "unit_s", "expr": UNIT_S}]}


def wait_by_tenant(table: Table, facts: Facts) -> Spec:
    others = "format(datum.tenants, ',') + (datum.tenants > 1 ? ' other tenants' : ' other tenant')"
    name, palette = f"datum.tenant == null ? {others} : datum.tenant", causes_in(facts)
    x = alt.X("amount:Q", title="wait (job-hours)", axis=alt.Axis(tickCount=TICKS))
    return _bars(table, name, palette, "_job_h", "datum.wait_job_h", x, number_text, "1")


def wait_by_policy(table: Table, facts: Facts) -> Spec:
    return mean_waits(table, "datum.policy + (datum.oracle ? ' (oracle)' : '')", facts.causes)


def gpu_states(table: Table, name: str) -> Spec:
    x = alt.X(
        "amount:Q",
        title="share of GPU-hours",
        axis=alt.Axis(tickCount=TICKS, format="%"),
        scale=alt.Scale(domain=[0, 1]),
    )
    whole = "datum.cluster_gpu_h"
    palette = present(GPU_USES, table, "_gpu_h")
    return _bars(
        table, name, palette, "_gpu_h", None, x, lambda hours: f"format({hours} / {whole}, '.1%')", whole
    )


def bar_names() -> alt.Axis:
    """For a field that begins with four digits of position, which keep like names apart and in order."""
    name, letters = "slice(datum.value, 4)", f"({NARROW} ? 21 : 42)"
    # A long name takes two lines, and if need be loses its middle, since names often differ only at the end.
    parted = f"'^(.{{8,' + {letters} + '}}[ _/-]|.{{' + {letters} + '}})(.+)$'"
    first, rest = (f"replace({name}, regexp({parted}), '${part}')" for part in (1, 2))
    is_long = f"length({name}) > {letters} + 1"
    return alt.Axis(
        labelExpr=f"{is_long} ? [trim({first}), truncate({rest}, {letters} + 1, 'left')] : {name}",
        labelOffset=alt.expr(f"{is_long} ? -6 : 0"),
        labelLineHeight=12,
        labelLimit=0,
        labelPadding=6,
        ticks=False,
        domain=False,
    )


def _bars(
    table: Table,
    name: str,
    palette: Palette,
    suffix: str,
    total: str | None,
    x: alt.X,
    text: Callable[[str], str],
    unit: str,
) -> Spec:
    """`name`, `total` and `unit` are Vega expressions, and `text` makes one."""
    y = alt.Y("bar:N", title=None, axis=bar_names())
    tooltip = [
        alt.Tooltip("name:N"),
        alt.Tooltip("series:N", title="part"),
        alt.Tooltip("text:N", title=x["title"]),
    ]
    layers = [
        stacked(alt.Chart(), palette, suffix)
        .transform_calculate(amount=f"datum.value / {unit}", text=text("datum.value"))
        .mark_bar(height=BAR_STEP - 8)
        .encode(x=x, y=y, order=alt.Order("layer:Q"), tooltip=tooltip)
    ]
    if total:
        totals = alt.Chart().transform_calculate(amount=f"{total} / {unit}", text=text(total))
        layers.append(totals.mark_text(align="left", dx=5).encode(x=x, y=y, text=alt.Text("text:N")))
    named = (
        alt.Chart()
        .transform_window(position="row_number()")
        .transform_calculate(
            name=f"truncate({name}, 80, 'center')", bar="pad(datum.position, 4, '0', 'left') + datum.name"
        )
    )
    room = {"left": 5, "top": 5, "bottom": 5, "right": 24}  # for the longest bar's total
    return growing(styled(alt.layer(*layers, transform=named.transform, padding=room)), table, BAR_STEP)
