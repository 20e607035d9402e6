"""A sweep's completion times, slowdowns and confidence intervals, as text for a terminal."""

import polars as pl

from whywait._model.study import Tables
from whywait_analytics.words import MISSING, clip, duration, interval, listing, number, table_text, wrap


def figures_text(tables: Tables, most_rows: int) -> str:
    waits = tables["sweep_intervals"].filter(figure="mean_wait")
    points = tables["sweep_points"].head(most_rows).join(waits, "point", "left", maintain_order="left")
    rows = [["policy", "varied", "mean completion", "mean slowdown", "mean wait, 95% interval"]]
    rows += [
        [
            clip(row["policy"]) + " (oracle)" * row["oracle"],
            clip(row["varied"]) or "as it is",
            duration(row["mean_completion_s"]),
            number(row["mean_slowdown"]),
            MISSING if row["ci_low"] is None else interval(row["ci_low"], row["ci_high"], duration),
        ]
        for row in points.iter_rows(named=True)
    ]
    reasons = points.filter(pl.col("ci_low").is_null())["withheld"].drop_nulls().unique(maintain_order=True)
    method = (
        f"A range is over {points['draws'][0]:,} draws of these same jobs, with seed {points['seed'][0]}. "
        "An interval is for the mean that more jobs like them would have."
    )
    withheld = f" There is none where {listing(reasons.to_list(), last='or')}." if len(reasons) else ""
    return f"{table_text(rows, 2)}\n\n{wrap(method + withheld)}"
