"""From a trace to the tables of its advice."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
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
from whywait._studies.advice.bounds import lifts, of_users
from whywait._studies.advice.edits import edit_of
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.advice.menu import menu
from whywait._studies.advice.purchase import ENOUGH, MORE_GPUS, Order, Purchase, Shop, offered_load, steps_of
from whywait._studies.advice.sample import without_backlog
from whywait._studies.advice.scoring import (
    recommendation,
    reproduction,
    root_seconds,
    score,
)
from whywait._studies.advice.search import Search
from whywait._studies.advice.trials import HARMS, Trial, Trials
from whywait._studies.advice.verdict import FEWEST_JOBS, TOO_FEW, not_close, verdict_of
from whywait._studies.axes import varied
from whywait._studies.draws import cost_per_job, draws_at
from whywait._studies.replays import Draws, replay_draws, require_unstuck
from whywait._studies.runners import Runner, runner_for
from whywait._studies.sweep import Row
from whywait_replay.compiled.records import Flags
from whywait_replay.workload import Workload

EARLIER_SHARE = 0.7
NEARLY_FULL = 0.9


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
    split = split_of(trace)
    with runner_for(dask, [split.seen, split.whole], [given] if given else []) as runner:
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
    whole: Workload


@doing("Preparing the trace")
def split_of(trace: Trace) -> Split:
    at_s = trace.jobs["submit_s"].sort()[int(EARLIER_SHARE * len(trace.jobs))]
    is_later = pl.col("submit_s") >= at_s
    earlier, later = only_jobs(trace, ~is_later), only_jobs(trace, is_later)
    is_enough = min(part.jobs["duration_s"].count() for part in (earlier, later)) >= FEWEST_JOBS
    seen = earlier if is_enough else trace
    workloads = (encode(part).workload for part in (seen, trace))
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
    found = Found([], [], Menu([]), None)
    if split.is_enough and chooser.baseline_s > chooser.noticeable_s:
        found = _search(Trials(seen, goal, runner), menu(seen, relative_qos(trace)), draws)
    chosen, others = found.chosen, found.others
    faithful = fidelity(trace, whole.baseline)
    if chosen or (faithful and not faithful.is_close):  # More draws can only bring it closer.
        whole = judge_of(everything, draws, split.is_later)
        faithful = fidelity(trace, whole.baseline)

    rows: dict[str, list[Row]] = {table: [] for table in ADVICE_TABLES}
    notes, scores = list(cautions.about_the_baseline(whole, baseline.policy)), []
    notes += cautions.about_the_search(split.seen, others)
    bounds: list[Trial] = []
    if chosen or others:
        # These choose nothing, so they may see all the jobs, as the causes on a report's first screen do.
        lifted = combinations(lifts(split.whole, baseline.policy), 1)
        tried = Trials(everything, goal, runner, draws).of("Lifting constraints", lifted)
        bounds = [replace(trial, outcome="bound") for trial in tried]
        later, is_later = without_backlog(split.whole, everything(0), split.is_later, split.at_s)
        alone = judge_of(Draws(later, baseline.policy), draws, is_later)
        for change in each("Trying what users could change", list(of_users(split.seen, baseline.policy))):
            notes.append(
                cautions.about_users(whole, change, _compared(alone, baseline.policy, change, runner))
            )
    if chosen:
        scores = [score(trial, whole, alone, runner) for trial in each("Scoring on the later jobs", chosen)]
        notes += cautions.about_the_gain(whole, scores[0])
        variants = [(split.whole, baseline.policy), *(trial.on(split.whole) for trial in chosen)]
        before, *after = counted("Finding causes", runner.map(root_seconds, variants), len(variants))
        for rank, (scored, roots) in enumerate(zip(scores, after, strict=True), 1):
            row = recommendation(scored, whole, before - roots) | edit_of(
                found.menu, variants[0], variants[rank]
            )
            if found.order and scored.trial.name == MORE_GPUS:
                row |= Shop(seen).cost(found.order, goal)
                rows["order_steps"] = list(
                    _steps(Shop(seen), found.order, alone, Trials(everything, goal, runner, draws), rank)
                )
            row |= reproduction(scored.trial, baseline.policy, trace.name, spec)
            rows["recommendations"].append(row | {"rank": rank})
            rows["effects"] += [effect | {"rank": rank} for effect in scored.whole.effects]
    rows["trials"] = [_trial_row(trial) for trial in (*chosen, *others, *bounds)]
    rows["advice_notes"] = [{"subject": subject, "text": text} for subject, text in notes]
    name = baseline.policy.name
    verdict, text = verdict_of(chooser, whole, scores, others, name) if split.is_enough else TOO_FEW
    if split.is_enough and faithful and not faithful.is_close:
        verdict, text = not_close(name, scores)
    rows["advice"] = [
        {
            "verdict": verdict,
            "text": text,
            "baseline": baseline.policy.name,
            "baseline_source": baseline.source,
            "baseline_text": described(baseline, faithful),
            "mean_ratio": faithful and faithful.mean_ratio,
            "correlation": faithful and faithful.correlation,
            "is_close": faithful and faithful.is_close,
            **goal.row(),
            "split_s": split.at_s,
            "earlier_jobs": int((~split.is_later).sum()),
            "later_jobs": int(split.is_later.sum()),
            "draws": draws if others else whole.draws,
        }
    ]
    return rows


class Found(NamedTuple):
    chosen: list[Trial]
    others: list[Trial]
    menu: Menu
    order: Order | None


def relative_qos(trace: Trace) -> list[str]:
    return trace.qos.filter("relative")["qos"].to_list()


def _search(trials: Trials, own: Menu, draws: int) -> Found:
    """Nodes are tried if no change halves the wait. They come first only where no setting rivals them."""
    search = Search(trials, draws)
    chosen, others = search.among(own)
    load, order = offered_load(trials.workload), None
    if load >= 1 or not any(trial.comparison.share >= ENOUGH for trial in chosen):
        purchase = Purchase(Trials(trials.baseline, trials.goal, trials.runner, draws), search.sample)
        order = purchase.best()
        bought = order and purchase.trial(order)
        others += [trial for trial in purchase.tried.values() if trial is not bought]
        if bought and (bought := trials.verified(bought, draws)).outcome == "recommended":
            is_rivalled = any(each.comparison.share >= bought.comparison.share / 2 for each in chosen)
            is_first = load >= 1 or (load >= NEARLY_FULL and not is_rivalled)
            chosen.insert(0 if is_first else len(chosen), bought)
        elif bought:
            others.append(bought)
    return Found(chosen, others, own, order)


def _compared(judge: Judge, policy: Policy, change: Change, runner: Runner) -> Comparison:
    return judge.compare(replay_draws(*varied(judge.workload, policy, change.amounts), judge.draws, runner))


def _steps(shop: Shop, order: Order, alone: Judge, whole: Trials, rank: int) -> Iterator[Row]:
    steps, names = list(steps_of(order)), shop.baseline.workload.nodes.name
    overall = whole.of("Each further node", [(shop.change(step),) for step in steps])
    for step, trial in zip(each("Each further node", steps), overall, strict=True):
        found = _compared(alone, shop.baseline.policy, shop.change(step), whole.runner)
        yield {
            "rank": rank,
            "nodes": sum(step.values()),
            "kinds": ", ".join(f"{bought:,} like {names[node]}" for node, bought in step.items()),
            "overall_baseline_wait_s": trial.comparison.mean_baseline_s,
            "overall_wait_s": trial.comparison.mean_baseline_s - trial.comparison.mean_gain_s,
            "added_gpus": shop.gpus(step),
            "is_ordered": step == order,
            "baseline_wait_s": found.mean_baseline_s,
            "wait_s": found.mean_baseline_s - found.mean_gain_s,
            **found.mean_gain.columns("gain"),
            **shop.cost(step, alone.goal),
        }


def _trial_row(trial: Trial) -> Row:
    harm = trial.comparison.worst_harm if trial.outcome in HARMS else None
    return {
        "changes": trial.name,
        "title": trial.title,
        "cause": trial.cause,
        "gain_share": trial.comparison.share,
        "outcome": trial.outcome,
        "detail": harm and harm["part"],
    }
