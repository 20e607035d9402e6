"""Charts of points and lines, which compare policies rather than causes."""

import altair as alt

from whywait_analytics.charts import BAR_STEP, NARROW, Spec, bar_names, styled
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table
from whywait_analytics.words import clip, number

# A column of `measures`, with its label and a shade that darkens towards the worst job.
QUANTILES = {
    "p10": ("10th pct", "#b4cbdc"),
    "p50": ("median", "#7fa3bf"),
    "p90": ("90th pct", "#4f7a9c"),
    "p99": ("99th pct", "#2a4f6e"),
    "max": ("worst", "#111b24"),
}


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
        x=alt.X("value:Q", title="finish-time fairness", scale=alt.Scale(type="log"), axis=axis),
        y=alt.Y("bar:N", title=None, axis=bar_names()),
    )
    points = placed.mark_circle(size=110, opacity=1).encode(
        color=alt.Color("jobs:N", title=None, scale=alt.Scale(domain=labels, range=shades), legend=legend),
        tooltip=["jobs:N", "fairness:N"],
    )
    lines = placed.mark_line(color=shades[0]).encode(detail="bar:N")
    return styled(alt.layer(lines, points, height=BAR_STEP * len(table.rows)), values)
