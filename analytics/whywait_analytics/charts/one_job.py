"""One job's wait along its own time."""

import altair as alt

from whywait_analytics.charts.style import Spec, along_time, duration_text, styled
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table


def job_timeline(table: Table, facts: Facts) -> Spec:
    """Its direct cause, and beneath that the root cause if that ever differs."""
    lanes = ["cause"] + ["root_cause"] * any(row["cause"] != row["root_cause"] for row in table.rows)
    shown = {
        key: cause for key, cause in facts.causes.items() if any(table.where(**{lane: key}) for lane in lanes)
    }
    labels = [cause["label"] for cause in shown.values()]
    colours = alt.Scale(domain=labels, range=[cause["colour"] for cause in shown.values()])
    span = table.rows[0]["from_s"], table.rows[-1]["until_s"]
    chart = (
        along_time(alt.Chart(height=36 * len(lanes)), facts.trace["calendar"], *span)
        .transform_fold([*lanes], as_=["lane", "key"])
        .transform_calculate(
            series=f"{labels}[indexof({list(shown)}, datum.key)]",
            lane="datum.lane == 'cause' ? 'direct' : 'root'",
            lasted=duration_text("(datum.until_s - datum.from_s)"),
        )
        .mark_bar(aria=False, height=26)
        .encode(
            y=alt.Y("lane:N", title=None, axis=alt.Axis(ticks=False, domain=False, labelPadding=6)),
            color=alt.Color(
                "series:N", title=None, scale=colours, legend=alt.Legend(orient="top", columns=3)
            ),
            tooltip=[
                alt.Tooltip("series:N", title="cause"),
                alt.Tooltip("when:N", title="from"),
                alt.Tooltip("lasted:N", title="for"),
            ],
        )
    )
    return styled(chart)
