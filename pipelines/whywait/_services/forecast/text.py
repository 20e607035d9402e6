"""An answer for the terminal."""

from collections import Counter
from typing import Any

import polars as pl

from whywait._model.forecast import STARTS
from whywait._services.forecast.answer import Answer
from whywait._systems.asking import TRIAL
from whywait_analytics.words import causes_for, clip, count, duration, listing, moment, table_text, wrap

MOST_SHOWN = 20
HOLDS = {
    "held": "held",
    "dependency": "dependency",
    "begin_time": "deferred",
    "array_limit": "array limit",
    "stopped": "stopped queue",
    "never": "can never start",
}


def answer_text(answer: Answer, whose: str = "") -> str:
    at, jobs = moment(answer.at_s, answer.calendar), answer.jobs
    if jobs.is_empty():
        return "\n\n".join([f"At {at}, no job{whose} was pending.", *map(wrap, answer.notes)])
    labels = HOLDS | {cause: words["label"] for cause, words in causes_for().items()}
    causes = [f"{n:,} {labels[cause]}" for cause, n in Counter(jobs["cause"]).most_common()]
    several = (
        f"At {at}, {count(len(jobs), 'job')}{whose} were pending. By cause: {listing(causes, len(causes))}."
    )
    parts = [wrap(several) if len(jobs) > 1 else f"As of {at}."]
    why = pl.col("why")
    shown = jobs.head(MOST_SHOWN).with_columns(
        why=pl.when(why == why.shift()).then(pl.lit("As above.")).otherwise(why)
    )
    parts += [_job(job, labels, answer.at_s) for job in shown.iter_rows(named=True)]
    if len(jobs) > MOST_SHOWN:
        parts.append(
            f"{len(jobs) - MOST_SHOWN:,} more follow. Narrow them by --user, --tenant or --job, or see --csv."
        )
    if answer.sooner is not None and len(answer.sooner):
        rows = [[clip(row["change"]), _when(row, answer.at_s)] for row in answer.sooner.iter_rows(named=True)]
        parts.append("It would start sooner with:\n" + table_text(rows, 2))
    elif answer.sooner is not None and jobs["start_p50_s"][0] != answer.at_s:
        parts.append("No time limit, partition, QOS, GPU type or size that was tried would start it sooner.")
    return "\n\n".join([*parts, *map(wrap, answer.notes)])


def _job(job: dict[str, Any], labels: dict[str, str], at_s: int) -> str:
    facts = [f"user {clip(job['user'])}" if job["user"] else clip(job["tenant"])]
    facts += [count(job["gpus"], "GPU")] if job["gpus"] else []
    facts += [f"waiting for {duration(job['waited_s'])}"] if job["waited_s"] else []
    name = "The job, if submitted now" if job["job_id"] == TRIAL else f"Job {clip(job['job_id'])}"
    when = f"starts {_when(job, at_s)}" if job["start_p50_s"] is not None else "no start can be foreseen"
    why = job["why"] if job["cause"] == "never" else f"{labels[job['cause']].capitalize()}. {job['why']}"
    heading = wrap(f"{name} ({', '.join(facts)}): {when}.", rest="  ")
    return f"{heading}\n{wrap(clip(why, 2000), '    ', '    ')}".rstrip()


def _when(row: dict[str, Any], at_s: int) -> str:
    low, middle, high = (None if row[name] is None else row[name] - at_s for name in STARTS)
    usual = f"in about {duration(middle)}" if middle else "at once"
    if high is None:
        return f"{usual}, but it may take from {duration(low)} to far longer"
    return usual if low == high else f"{usual}, likely {duration(low)} to {duration(high)}"
