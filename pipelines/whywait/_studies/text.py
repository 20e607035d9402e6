"""Advice and sweeps as text for a terminal."""

import textwrap
from collections.abc import Iterator

import polars as pl

from whywait._model.study import Tables
from whywait._studies.advice.goal import OBJECTIVES
from whywait._studies.sweep import Row
from whywait._studies.sweep_figures_text import figures_text
from whywait_analytics.losers import losers_listed
from whywait_analytics.remedy import ORDER_COLUMNS, cost_of, order_table
from whywait_analytics.words import (
    causes_for,
    clip,
    count,
    duration,
    listing,
    number,
    percent,
    span,
    table_text,
    wrap,
)

MOST_ROWS = 50
VERDICTS = {"unclear": "no clear difference", "strands_jobs": "leaves jobs unfinished"}


def advice_text(tables: Tables, format_name: str) -> str:
    advice = tables["advice"].row(0, named=True)
    parts = [_wrapped(advice["text"]), _wrapped(advice["baseline_text"])]
    if not tables["recommendations"].is_empty():
        method = (
            f"Ranked on the earlier {count(advice['earlier_jobs'], 'job')}. Figures are the replayed "
            f"{OBJECTIVES[advice['objective']]} of the later {advice['later_jobs']:,}, or of those with "
            "GPUs, with its range over "
            f"{advice['draws']} draws, in which run times vary by up to a minute. The first gain of "
            "each leaves out the backlog of earlier jobs, and is a mean over those draws."
        )
        parts.append(_wrapped(method))
    for row in tables["recommendations"].iter_rows(named=True):
        effects = tables["effects"].filter(rank=row["rank"]).to_dicts()
        steps = tables["order_steps"].filter(rank=row["rank"]).to_dicts()
        parts.append("\n".join(_recommendation(row, effects, steps, format_name)))
    parts.append("\n".join(_wrapped(text, "- ", "  ") for text in tables["advice_notes"]["text"]))
    return "\n\n".join(parts)


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return wrap(clip(text, 2000), first, rest)


def _signed(seconds: float) -> str:
    return ("-" if seconds <= -0.5 else "+" if seconds >= 0.5 else "") + duration(abs(seconds))


def _gain(row: Row, prefix: str) -> str:
    before, after, low, high = (
        row[f"{prefix}{name}_s"] for name in ("baseline_wait", "wait", "gain_low", "gain_high")
    )
    unclear = ": no clear difference" * (row[f"{prefix}verdict"] == "unclear")
    return f"{duration(before)} -> {duration(after)} ({span(-high, -low)}){unclear}"


def _recommendation(row: Row, effects: list[Row], steps: list[Row], format_name: str) -> Iterator[str]:
    yield _wrapped(row["title"], f"{row['rank']}. ", "   ")
    falls = sorted(
        ((row.get(f"{key}_gain_s", 0), cause["label"]) for key, cause in causes_for(format_name).items()),
        reverse=True,
    )
    share = row["backlog_share"]
    facts = {
        "Not confirmed": row["caveat"],
        "Gain": _gain(row, "alone_"),
        "With backlog": _gain(row, "") + (f"; {percent(share)} of this gain is inherited" if share else ""),
        "Costs": cost_of(row),
        "Removes": listing([f"{duration(fall)} of {name}" for fall, name in falls if fall >= 0.5]),
        "Who pays": losers_listed(effects, 4) or "no tenant and no size of job",
        "Work lost": row["preemptions"]
        and f"{count(row['lost_gpu_h'], 'GPU-hour')} in {count(row['preemptions'], 'preemption')}",
    }
    for label, text in facts.items():
        if text:
            yield _wrapped(text, f"   {label:<15}", " " * 18)
    if steps:
        table = list(order_table(steps))
        yield textwrap.indent(table_text([[*ORDER_COLUMNS, "cost"][: len(table[0])], *table]), " ")
    if row["policy"]:
        yield f"   {'Policy':<15}{row['policy']}"
    if row["command"]:
        yield f"   {'Reproduce':<15}{clip(row['command'], 2000)}"
    # Not indented, so that they can be pasted into a shell.
    for label, script in (("To apply", row["site_lines"]), ("To undo", row["undo_lines"])):
        if script:
            yield from (f"   {label}:", *(_printable(line) for line in script.split("\n")))


def _printable(line: str) -> str:
    """Its spacing stays, since a diff must match the file."""
    return "".join(each if each.isprintable() or each == "\t" else "?" for each in line)


def sweep_text(tables: Tables) -> str:
    points = tables["sweep_points"]
    has_price = points["added_cost_per_year"].is_not_null().any()
    rows = [["policy", "varied", "GPUs", "mean wait", "range", "against the first", "added cost a year"]]
    rows += [
        [
            clip(row["policy"]) + " (oracle)" * row["oracle"],
            clip(row["varied"]) or "as it is",
            number(row["gpus"]),
            duration(row["mean_wait_s"]),
            " to ".join(
                duration(row[f"mean_wait_{end}_s"]) for end in ("low", "high") if row["change_s"] is not None
            ),
            VERDICTS.get(row["verdict"]) or _signed(row["change_s"]) if row["point"] else "",
            f"{row['added_cost_per_year'] or 0:,.0f}",
        ]
        for row in points.head(MOST_ROWS).iter_rows(named=True)
    ]
    gains = points.head(MOST_ROWS).filter(pl.col("verdict") == "better", pl.col("losers").is_not_null())
    paying = [
        _wrapped(f"{', '.join(filter(None, [policy, varied]))}: {losers}.", "- ", "  ")
        for policy, varied, losers in gains.select("policy", "varied", "losers").iter_rows()
    ]
    more = [f"and {len(points) - MOST_ROWS:,} more points"] * (len(points) > MOST_ROWS)
    scope = f"Replayed waits of the {count(points['compared_jobs'][0], 'job')} that every row is measured on:"
    table = "\n".join([scope, table_text([row if has_price else row[:-1] for row in rows], 2), *more])
    who_pays = ["\n".join(["Who pays for these gains:", *paying])] if paying else []
    return "\n\n".join(
        [table, figures_text(tables, MOST_ROWS), *who_pays, *map(_wrapped, tables["sweep_answers"]["text"])]
    )
