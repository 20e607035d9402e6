"""The advice in a word, and in a sentence or two."""

from collections.abc import Sequence

from whywait._studies.advice.goal import OBJECTIVES, Goal
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.advice.purchase import MORE_GPUS
from whywait._studies.advice.scoring import Score
from whywait._studies.advice.trials import HARMS, Trial
from whywait_analytics.losers import name_of, who_pays
from whywait_analytics.words import clip, count, duration, percent, span

FEWEST_JOBS = 15  # on either side of the split
TOO_FEW = (
    "too_few_jobs",
    f"There is too little to go on: advice needs {FEWEST_JOBS} jobs that ran to choose on, and "
    f"{FEWEST_JOBS} submitted later to check on. Give it a longer trace.",
)


def gain_in_words(goal: Goal, found: Comparison, whose: str) -> str:
    before, gain = found.mean_baseline_s, found.mean_gain
    text = f"{whose} {OBJECTIVES[goal.objective]} would go from {duration(before)} "
    text += f"to {duration(before - gain.value)}"
    if gain.as_gain == "unclear":
        return f"{text}, which is no clear difference"
    share, extent = percent(abs(gain.value) / max(before, 1e-9)), span(-gain.high, -gain.low)
    return f"{text}, {'down' if gain.value > 0 else 'up'} by {share} ({extent} over the draws)"


def _promise(found: Score, whole: Judge, baseline: str) -> str:
    """The figure leaves out the backlog, since that grows with the length of the trace."""
    later, gain = (
        count(int((whole.judged & whole.counted).sum()), whole.noun),
        gain_in_words(whole.goal, found.alone, "their"),
    )
    text = (
        f"The last {later}, which the search did not see, were replayed under {clip(baseline)} without the "
        f"backlog that they inherit: {gain}."
    )
    if found.alone.gain.as_gain != "better":
        return f"{text} Its clear gain is in keeping that backlog down."
    is_mostly_backlog = found.alone.mean_gain_s < found.whole.gain.value / 2
    return text + " It gains more than that again by keeping the backlog down." * is_mostly_backlog


def verdict_of(
    chooser: Judge, whole: Judge, scores: Sequence[Score], others: Sequence[Trial], baseline: str
) -> tuple[str, str]:
    what = OBJECTIVES[chooser.goal.objective]
    harmful = [trial for trial in others if trial.outcome in HARMS and trial.name != MORE_GPUS]
    best = max(harmful, key=lambda trial: trial.merit, default=None)
    harm = best.comparison.worst_harm if best else None
    at_a_cost = ""
    if best and harm:
        at_a_cost = f" This would help, but costs {name_of(harm)} more than is allowed: {best.title}"
    if confirmed := next((found for found in scores if found.caveat is None), None):
        promise = _promise(confirmed, whole, baseline)
        text = f"{confirmed.trial.title} {promise} {who_pays(confirmed.whole.effects)}"
        if confirmed is not scores[0]:
            text += f" It is ranked {scores.index(confirmed) + 1}; those above it are not confirmed."
        if confirmed.trial.name != MORE_GPUS:
            return "change", text
        is_alone = not any(found.caveat is None and found.trial.name != MORE_GPUS for found in scores)
        return MORE_GPUS, text + " No change of settings is confirmed to help." * is_alone
    if scores:
        return "unconfirmed", (
            "Nothing clearly helps: on the later jobs, what helped the earlier ones did not hold up, or did "
            "too much harm."
        )
    if chooser.baseline_s > chooser.noticeable_s:
        return (
            "nothing",
            f"None of the {len(others)} sets of changes that were tried clearly cuts the {what}.{at_a_cost}",
        )
    if whole.baseline_s > whole.noticeable_s:
        return "nothing", (
            f"The earlier jobs hardly wait, so they point to no change. The later jobs' {what} is "
            f"{duration(whole.baseline_s)}: ask again on a window of them, with `whywait run --from`."
        )
    return "healthy", f"Change nothing. Under {clip(baseline)} the {what} is under 1% of the mean run time."


def not_close(baseline: str, scores: Sequence[Score]) -> tuple[str, str]:
    best = next((found.trial.title for found in scores if found.caveat is None), None)
    within = f"Within that replay, this helps most: {best}" if best else "Within it, nothing clearly helps."
    return (
        "not_close",
        f"No gain is promised, as the replay under {clip(baseline)} is not close to history. {within}",
    )
