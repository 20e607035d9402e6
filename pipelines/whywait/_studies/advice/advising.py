"""From a trace to the tables of its advice."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl

from whywait._engine.encode import encode
from whywait._model.study import ADVICE_TABLES, Tables
from whywait._model.trace import Trace
from whywait._studies.advice import cautions
from whywait._studies.advice.baseline import Baseline, closest_baseline, described, fidelity
from whywait._studies.advice.changes import Change, general_changes
from whywait._studies.advice.goal import OBJECTIVES, Goal
from whywait._studies.advice.judging import Judge
from whywait._studies.advice.kueue import kueue_changes
from whywait._studies.advice.scoring import (
    Row,
    Score,
    effects,
    recommendation,
    reproduction,
    root_seconds,
    score,
)
from whywait._studies.advice.search import Trial, search
from whywait._studies.advice.slurm import slurm_changes
from whywait._studies.replaying import draws_for, replay_draws
from whywait._studies.window import only_jobs
from whywait_analytics.words import duration, percent
from whywait_replay.compiled.records import Flags
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")

EARLIER_SHARE = 0.7
HARMS = ("hurts_tenant", "starves_large_jobs")
FEWEST_JOBS = 15  # on either side of the split


def advise(trace: Trace, baseline: Baseline | None = None, goal: Goal | None = None) -> Tables:
    """The ADVICE_TABLES. Without a baseline, it is the preset closest to history, or else `fifo`."""
    goal = goal or Goal()
    split_s = trace.jobs["submit_s"].sort()[int(EARLIER_SHARE * len(trace.jobs))]
    is_later = pl.col("submit_s") >= split_s
    earlier, later = only_jobs(trace, ~is_later), only_jobs(trace, is_later)
    is_enough = min(part.jobs["duration_s"].count() for part in (earlier, later)) >= FEWEST_JOBS
    seen = earlier if is_enough else trace
    workload = encode(seen).workload
    baseline = baseline or closest_baseline(seen, workload)

    def judge_of(part: Workload, judged: Flags | None = None) -> Judge:
        return Judge(part, replay_draws(part, baseline.policy, draws_for(workload)), goal, judged)

    chooser = judge_of(workload)
    is_healthy = chooser.baseline_s <= chooser.noticeable_s
    chosen, others = (
        search(chooser, baseline.policy, menu(chooser, baseline))
        if is_enough and not is_healthy
        else ([], [])
    )

    whole = judge_of(encode(trace).workload, trace.jobs.select(is_later).to_series().to_numpy())
    rows: dict[str, list[Row]] = {table: [] for table in ADVICE_TABLES}
    notes, scores = list(cautions.about_the_baseline(whole, baseline.policy)), []
    if chosen:
        log.info("Scoring the best on the later jobs")
        alone, roots = judge_of(encode(later).workload), root_seconds(whole.workload, baseline.policy)
        scores = [score(trial, whole, alone) for trial in chosen]
        notes += cautions.about_the_gain(whole, scores[0])
        for rank, found in enumerate(scores, 1):
            how = reproduction(found.trial, trace.name, baseline)
            rows["recommendations"].append(recommendation(found, whole, roots) | how | {"rank": rank})
            rows["effects"] += [row | {"rank": rank} for row in effects(found)]
    faithful = fidelity(trace, whole.baseline[0])
    rows["trials"] = [_trial_row(trial) for trial in (*chosen, *others)]
    rows["advice_notes"] = [{"subject": subject, "text": text} for subject, text in notes]
    rows["advice"] = [
        asdict(goal)
        | (faithful._asdict() if faithful else {})
        | dict(zip(("verdict", "text"), _verdict(chooser, whole, scores, others, is_enough), strict=True))
        | {
            "baseline": baseline.policy.name,
            "baseline_source": baseline.source,
            "baseline_text": described(baseline, faithful),
            "split_s": split_s,
            "earlier_jobs": len(earlier.jobs),
            "later_jobs": len(later.jobs),
            "draws": draws_for(workload),
        }
    ]
    return {table: pl.DataFrame(rows[table], schema) for table, schema in ADVICE_TABLES.items()}


def menu(judge: Judge, baseline: Baseline) -> list[Change]:
    given = judge.workload, baseline.policy, judge.baseline[0]
    if baseline.slurm_conf:
        return list(slurm_changes(*given, baseline.slurm_conf))
    return list((kueue_changes if baseline.is_kueue else general_changes)(*given))


def _trial_row(trial: Trial) -> Row:
    harm = trial.comparison.worst_harm if trial.outcome in HARMS else None
    return {
        "changes": trial.name,
        "title": trial.title,
        "gain_share": trial.comparison.share,
        "outcome": trial.outcome,
        "detail": harm and harm.part,
    }


def _verdict(
    chooser: Judge, whole: Judge, scores: Sequence[Score], others: Sequence[Trial], is_enough: bool
) -> tuple[str, str]:
    what = OBJECTIVES[chooser.goal.objective]
    harmful = [trial for trial in others if trial.outcome in HARMS]
    best = max(harmful, key=lambda trial: trial.merit, default=None)
    at_a_cost = "" if best is None else (
        f" Beyond the limits, {best.name} would cut the earlier jobs' by {percent(best.comparison.share)}: "
        "`trials` says at whose cost."
    )  # fmt: skip
    if not is_enough:
        return "too_few_jobs", (
            f"There is too little to go on: advice needs {FEWEST_JOBS} jobs that ran to choose on, and "
            f"{FEWEST_JOBS} submitted later to check on. Give it a longer trace."
        )
    if confirmed := next((found for found in scores if found.caveat is None), None):
        before, gain = confirmed.whole.baseline_s, confirmed.whole.gain.value
        text = (
            f"{confirmed.trial.title} On the later jobs, which the search did not see, this cuts the {what} "
            f"from {duration(before)} to {duration(before - gain)}, by {percent(gain / max(before, 1e-9))}."
        )
        if confirmed is not scores[0]:
            text += f" It is ranked {scores.index(confirmed) + 1}; those above it are not confirmed."
        if confirmed.trial.size == 1:
            return "change", text
        is_alone = not any(found.caveat is None and found.trial.size == 1 for found in scores)
        return "more_gpus", "Only more GPUs clearly help within the limits. " * is_alone + text + at_a_cost
    if scores:
        return "unconfirmed", (
            "Nothing clearly helps: what helped the earlier jobs did not hold up, within the limits, on the "
            "later ones."
        )
    if chooser.baseline_s > chooser.noticeable_s:
        return "nothing", f"None of the {len(others)} sets of changes clearly cuts the {what}.{at_a_cost}"
    if whole.baseline_s > whole.noticeable_s:
        return "nothing", (
            f"The earlier jobs hardly wait, so they point to no change. The later jobs' {what} is "
            f"{duration(whole.baseline_s)}: ask again on a window of them, with `whywait run --from`."
        )
    return "healthy", f"Change nothing. Under the baseline the {what} is under 1% of the mean run time."
