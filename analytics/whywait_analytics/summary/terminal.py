"""The short version of a report, for the terminal."""

from collections.abc import Iterator

from whywait_analytics import findings
from whywait_analytics.facts import Facts
from whywait_analytics.words import clip, count, duration, number, percent, table_text, wrap

VERDICTS = {"better": "shorter", "worse": "longer", "unclear": "no clear difference"}


def summary_of(facts: Facts) -> str:
    """The answer, the causes, the policies compared and the cautions, as plain text."""
    blocks = [wrap(f"{clip(facts.trace['trace'])}: {findings.answer(facts)}")]
    if facts.policy is not None:
        if facts.main_cause:
            blocks.append(table_text(list(_causes(facts))))
        notes = [*findings.remarks(facts), *findings.cautions(facts)]
        blocks.append("\n".join(wrap(note, "- ", "  ") for note in notes))
        blocks += _comparison(facts)
        blocks.append(wrap(findings.best_change(facts)))
    if facts.advice:
        blocks.append(wrap(f"Advice: {findings.advice(facts)}"))
    return "\n\n".join(blocks)


def _causes(facts: Facts) -> Iterator[list[str]]:
    yield ["root cause", "share", "job-hours", "GPU-hours"]
    for row in facts.table("causes").rows:
        if row["job_h"]:
            label = facts.causes[row["cause"]]["label"]
            yield [label, percent(row["share"]), number(row["job_h"]), number(row["gpu_h"])]


def _comparison(facts: Facts) -> list[str]:
    rows = facts.table("policies").rows if len(facts.runs) > 1 else []  # any that failed come last
    if not rows or not rows[0]["compared_jobs"]:
        return []
    columns = ("mean_wait_s", "p50_wait_s", "p90_wait_s", "mean_completion_s")
    table = [["policy", "mean wait", "median", "90th pct", "mean completion"]]
    table += [[clip(facts.label(row["policy"])), *(duration(row[name]) for name in columns)] for row in rows]
    if facts.comparisons.rows:
        table[0].append(f"against {clip(facts.baseline, 30)}")
        for line, row in zip(table[1:], rows, strict=True):
            ranged = facts.range_of(row["policy"])
            line.append(VERDICTS[ranged["verdict"]] if ranged else "")
    scope = f"On the {count(rows[0]['compared_jobs'], 'job')} that finished under every policy"
    scope += " that did not fail" * rows[-1]["failed"]
    return [f"{scope} ({rows[0]['left_out_jobs']:,} left out):\n{table_text(table)}"]
