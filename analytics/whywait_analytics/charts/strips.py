"""A strip of time for each node or tenant, filled from its bottom edge."""

import altair as alt

from whywait_analytics.charts.style import (
    INK,
    NARROW,
    Spec,
    along_time,
    growing,
    number_text,
    present,
    stacked,
    styled,
)
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table
from whywait_analytics.words import CAUSES, GPU_USES, NODE_STATES

TENANT_STEP = 76


def nodes_over_time(table: Table, facts: Facts) -> Spec:
    """A band of many nodes shows its GPUs' states in proportion, so grouping hides no fragment."""
    moments = [row["at_s"] for row in table.where(band=0)]
    step_s = moments[1] - moments[0] if len(moments) > 1 else 1
    bands, palette = table.rows[-1]["band"] + 1, present(NODE_STATES, table, "_gpus")
    y = alt.Y("top:Q", axis=None, scale=alt.Scale(domain=[0, bands], reverse=True, nice=False))
    timed = alt.Chart().transform_calculate(from_s="datum.at_s", until_s=f"datum.at_s + {step_s}")
    cells = (
        stacked(
            along_time(timed, facts.trace["calendar"], moments[0], moments[-1] + step_s), palette, "_gpus"
        )
        .transform_stack(
            stack="value",
            groupby=["band", "at_s"],
            sort=[alt.SortField("layer")],
            as_=["low", "high"],
            offset="normalize",
        )
        .transform_calculate(
            top="datum.band + 1 - 0.88 * datum.high",
            bottom="datum.band + 1 - 0.88 * datum.low",
            which="datum.nodes > 1 ? datum.nodes + ' nodes, "
            "' + datum.first_node + ' to ' + datum.last_node : datum.first_node",
        )
        .mark_rect(aria=False, x2Offset=0.5)
        .encode(
            y=y,
            y2=alt.Y2("bottom"),
            tooltip=[
                alt.Tooltip("which:N", title="where"),
                alt.Tooltip("when:N"),
                *(
                    alt.Tooltip(f"{key}_gpus:Q", title=f"GPUs {state['label']}", format=",~r")
                    for key, state in palette.items()
                ),
            ],
        )
    )
    names = (
        alt.Chart()
        .transform_filter(f"datum.at_s == {moments[0]}")
        .transform_calculate(
            top="datum.band + 0.6",
            name="datum.first_node + (datum.nodes > 1 ? ' +' + (datum.nodes - 1) : '')",
        )
        .mark_text(align="right", dx=-5, fontSize=10, limit=alt.expr(f"{NARROW} ? 70 : 160"))
        .encode(x=alt.XValue(0), y=y, text=alt.Text("name:N"))
    )
    return styled(alt.layer(cells, names, height=bands * min(max(480 // bands, 12), 40)))


def tenants_over_time(table: Table, facts: Facts) -> Spec:
    """Each tenant has a scale of its own, up to its quota or its peak, and its figures in words above."""
    grid = facts.quota_grid
    last_s = max(facts.trace["last_submit_s"], grid.origin_s)
    y = alt.Y("bottom:Q", axis=None, scale=alt.Scale(reverse=True, nice=False, zero=True))
    placed = along_time(alt.Chart(), facts.trace["calendar"], grid.origin_s, grid.until_s)
    tooltip = [
        alt.Tooltip("tenant:N"),
        alt.Tooltip("when:N", title="from"),
        alt.Tooltip("allocated_gpus:Q", title="GPUs allocated", format=",~r"),
        alt.Tooltip("quota:N", title="quota in GPUs"),
    ]
    colours = alt.Scale(
        domain=["allocated", "quota"], range=[GPU_USES["allocated"]["colour"], CAUSES["fair_share"]["colour"]]
    )
    legend = alt.Legend(orient="top", symbolType="square", offset=2) if facts.trace["has_quotas"] else None
    colour = alt.Color("part:N", title=None, scale=colours, legend=legend)
    allocated = (
        placed.transform_calculate(part="'allocated'")
        .mark_rect(aria=False, x2Offset=0.5)
        .encode(y=y, y2=alt.Y2("top"), color=colour, tooltip=tooltip)
    )
    quota = (
        placed.transform_calculate(
            part="'quota'",
            bottom="datum.strip - 0.62 * datum.quota_gpus / datum.full",
            top="datum.bottom - (datum.quota_gpus == null ? 0 : 0.025)",
        )
        .mark_rect(aria=False, x2Offset=0.5)
        .encode(y=y, y2=alt.Y2("top"), color=colour, tooltip=tooltip)
    )
    limits = "datum.least == datum.most ? datum.most : datum.least + ' to ' + datum.most"
    figures = (
        f"'mean ' + {number_text('datum.mean')} + ' GPUs, ' "
        f"+ (isValid(datum.most) ? 'quota ' + ({limits}) : 'no quota')"
    )
    first = alt.Chart().transform_filter(f"datum.from_s == {grid.origin_s}")
    heading = first.transform_calculate(bottom="datum.strip - 0.76", figures=figures).encode(y=y)
    name = heading.mark_text(align="left", fontWeight="bold")
    scaled = (
        alt.Chart()
        .transform_window(position="row_number()")
        .transform_calculate(
            strip=f"ceil(datum.position / {grid.steps})",
            # The last jobs draining away would dilute the mean.
            counted=f"datum.from_s <= {last_s} ? datum.allocated_gpus : null",
        )
        .transform_joinaggregate(
            mean="mean(counted)",
            peak="max(allocated_gpus)",
            least="min(quota_gpus)",
            most="max(quota_gpus)",
            groupby=["strip"],
        )
        .transform_calculate(
            full="max(datum.peak, datum.most || 0) || 1",
            bottom="datum.strip",
            top="datum.strip - 0.62 * datum.allocated_gpus / datum.full",
            quota="datum.quota_gpus == null ? 'none' : datum.quota_gpus",
        )
    )
    layers = (
        allocated,
        quota,
        first.mark_rule(color=INK, opacity=0.25).encode(y=y),
        name.encode(
            x=alt.XValue(0),
            text=alt.TextValue(
                alt.expr(
                    "truncate(datum.tenant, max(width - 6 * length(datum.figures) - 10, 60) / 7, 'center')"
                )
            ),
        ),
        heading.mark_text(align="right").encode(x=alt.XValue("width"), text=alt.Text("figures:N")),
    )
    return growing(styled(alt.layer(*layers, transform=scaled.transform)), table, TENANT_STEP / grid.steps)
