"""From a trace to the tables of its advice."""

from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

import polars as pl

from whywait._engine.encode import encode
from whywait._model.study import ADVICE_TABLES, Tables
from whywait._model.trace import Trace
from whywait._model.window import only_jobs
from whywait._policies import Policy
from whywait._policies.changes import Change, Menu
from whywait._progress import counted, doing, each
from whywait._studies.advice import cautions
from whywait._studies.advice.baseline import Baseline, default_baseline, described, fidelity, require_runnable
from whywait._studies.advice.general import general_changes
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Judge
from whywait._studies.advice.quota_moves import quota_moves
from whywait._studies.advice.scoring import (
    recommendation,
    reproduction,
    root_seconds,
    score,
)
from whywait._studies.advice.search import HARMS, Search, Trial
from whywait._studies.advice.verdict import FEWEST_JOBS, TOO_FEW, verdict_of
from whywait._studies.draws import cost_per_job, draws_at
from whywait._studies.replays import Draws, require_unstuck
from whywait._studies.runners import Runner, runner_for
from whywait._studies.sweep import Row
from whywait._systems.site import menu_for
from whywait_replay.compiled.records import Flags
from whywait_replay.workload import Workload

EARLIER_SHARE = 0.7


def advise(
    trace: Trace,
    given: Policy | None = None,
    goal: Goal | None = None,
    dask: str | None = None,
    spec_of: Callable[[Policy], str] | None = None,
) -> Tables:
    """The ADVICE_TABLES. With `spec_of`, which says what `-p` takes for the baseline, they have commands."""
    if given:
        require_runnable(given)
    split = _split(trace)
    with runner_for(dask, [split.seen, split.whole, split.later], [given] if given else []) as runner:
        with doing("Choosing the baseline"):
            baseline, seen = (
                (Baseline(given, "given"), Draws(split.seen, given))
                if given
                else default_baseline(split.seen_trace, split.seen, runner)
            )
        spec = spec_of and spec_of(baseline.policy)
        rows = _advice(trace, split, baseline, seen, goal or Goal(), runner, spec)
    return {table: pl.DataFrame(rows[table], schema) for table, schema in ADVICE_TABLES.items()}


class Split(NamedTuple):
    at_s: int
    is_later: Flags
    is_enough: bool
    seen_trace: Trace  # the earlier jobs, or all if there are too few to split
    seen: Workload
    later: Workload
    whole: Workload


@doing("Preparing the trace")
def _split(trace: Trace) -> Split:
    at_s = trace.jobs["submit_s"].sort()[int(EARLIER_SHARE * len(trace.jobs))]
    is_later = pl.col("submit_s") >= at_s
    earlier, later = only_jobs(trace, ~is_later), only_jobs(trace, is_later)
    is_enough = min(part.jobs["duration_s"].count() for part in (earlier, later)) >= FEWEST_JOBS
    seen = earlier if is_enough else trace
    workloads = (encode(part).workload for part in (seen, later, trace))
    return Split(at_s, trace.jobs.select(is_later).to_series().to_numpy(), is_enough, seen, *workloads)


def _advice(
    trace: Trace, split: Split, baseline: Baseline, seen: Draws, goal: Goal, runner: Runner, spec: str | None
) -> dict[str, list[Row]]:
    @doing("The baseline")
    def judge_of(part: Draws, draws: int, judged: Flags | None = None) -> Judge:
        waits = part.up_to(draws, runner)
        require_unstuck(baseline.policy, waits[0])
        return Judge(part.workload, waits, goal, judged)

    # Draws are replayed only once something depends on them.
    draws = draws_at(len(split.seen.jobs.duration) * cost_per_job(baseline.policy))
    everything = Draws(split.whole, baseline.policy)
    chooser, whole = judge_of(seen, 0), judge_of(everything, 0, split.is_later)
    chosen: list[Trial] = []
    others: list[Trial] = []
    if split.is_enough and chooser.baseline_s > chooser.noticeable_s:
        chosen, others = Search(seen, goal, draws, runner).among(menu(chooser, baseline))
    faithful = fidelity(trace, whole.baseline)
    if chosen or (faithful and not faithful.is_close):  # More draws can only bring it closer.
        whole = judge_of(everything, draws, split.is_later)
        faithful = fidelity(trace, whole.baseline)

    rows: dict[str, list[Row]] = {table: [] for table in ADVICE_TABLES}
    notes, scores = list(cautions.about_the_baseline(whole, baseline.policy)), []
    notes += cautions.about_the_search(split.seen, others)
    if chosen:
        alone = judge_of(Draws(split.later, baseline.policy), draws)
        scores = [score(trial, whole, alone, runner) for trial in each("Scoring on the later jobs", chosen)]
        notes += cautions.about_the_gain(whole, scores[0])
        variants = [(split.whole, baseline.policy), *(trial.on(split.whole) for trial in chosen)]
        before, *after = counted("Finding causes", runner.map(root_seconds, variants), len(variants))
        for rank, (found, roots) in enumerate(zip(scores, after, strict=True), 1):
            how = reproduction(found.trial, trace.name, spec) | {"rank": rank}
            rows["recommendations"].append(recommendation(found, whole, before - roots) | how)
            rows["effects"] += [row | {"rank": rank} for row in found.whole.effects]
    rows["trials"] = [_trial_row(trial) for trial in (*chosen, *others)]
    rows["advice_notes"] = [{"subject": subject, "text": text} for subject, text in notes]
    verdict, text = verdict_of(chooser, whole, scores, others) if split.is_enough else TOO_FEW
    rows["advice"] = [
        {
            "verdict": verdict,
            "text": text,
            "baseline": baseline.policy.name,
            "baseline_source": baseline.source,
            "baseline_text": described(baseline, faithful),
            "mean_ratio": faithful and faithful.mean_ratio,
            "correlation": faithful and faithful.correlation,
            **asdict(goal),
            "split_s": split.at_s,
            "earlier_jobs": int((~split.is_later).sum()),
            "later_jobs": int(split.is_later.sum()),
            "draws": whole.draws,
        }
    ]
    return rows


def menu(judge: Judge, baseline: Baseline) -> list[Change]:
    workload, policy = judge.workload, baseline.policy
    changes, quota_lines = menu_for(workload, policy) or Menu(list(general_changes(workload, policy)))
    return [*changes, *quota_moves(workload, policy, judge.baseline[0], quota_lines)]


def _trial_row(trial: Trial) -> Row:
    harm = trial.comparison.worst_harm if trial.outcome in HARMS else None
    return {
        "changes": trial.name,
        "title": trial.title,
        "gain_share": trial.comparison.share,
        "outcome": trial.outcome,
        "detail": harm and harm["part"],
    }
