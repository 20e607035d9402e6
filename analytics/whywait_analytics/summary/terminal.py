"""The short version of a report, for the terminal."""

from collections.abc import Iterator

from whywait_analytics import findings
from whywait_analytics.facts import Facts
from whywait_analytics.remedy import remedy
from whywait_analytics.words import clip, count, duration, number, percent, table_text, wrap

VERDICTS = {"better": "shorter", "worse": "longer", "unclear": "no clear difference"}


def summary_of(facts: Facts) -> str:
    """The answer, the causes, the policies compared and the cautions, as plain text."""
    name = clip(facts.trace["trace"])
    if facts.policy is None:
        return wrap(f"{name}: {findings.answer(facts)}")
    found = remedy(facts)
    blocks = [wrap(text) for text in (found.doubt, f"{name}: {findings.answer(facts)}", found.lever) if text]
    blocks.append(wrap(f"What would help: {found.text}"))
    if facts.current_advice and facts.table("recommendations").where(confirmed=True):
        blocks[-1] += "\n" + wrap("The edits are in the report, and `whywait advise` prints them.")
    if facts.main_cause:
        blocks.append(table_text(list(_causes(facts))))
    notes = [note for note in (*findings.remarks(facts), *findings.cautions(facts)) if note != found.doubt]
    blocks.append("\n".join(wrap(note, "- ", "  ") for note in notes))
    blocks += _comparison(facts)
    if outdated := findings.advice(facts):
        blocks.append(wrap(f"Advice: {outdated}"))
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
    lucky = "History's row may run low, as these are the jobs that it happened to finish before the export."
    notes = [wrap(lucky, "  ", "  ")] * any(row["is_cut_off"] for row in facts.fidelity)
    notes += [
        wrap(f"{clip(row['policy'])}: {clip(facts.runs[row['policy']]['summary'], 600)}", "  ", "    ")
        for row in rows
        if facts.runs[row["policy"]]["is_derived"]
    ]
    return [
        f"{scope} ({rows[0]['left_out_jobs']:,} left out):\n{table_text(table)}",
        *["\n".join(notes)] * bool(notes),
    ]
