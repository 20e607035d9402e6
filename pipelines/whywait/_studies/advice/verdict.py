"""The advice in a word, and in a sentence or two."""

from collections.abc import Sequence

from whywait._studies.advice.goal import OBJECTIVES
from whywait._studies.advice.judging import Judge
from whywait._studies.advice.scoring import Score
from whywait._studies.advice.search import HARMS, Trial
from whywait_analytics.losers import name_of, who_pays
from whywait_analytics.words import duration, percent

FEWEST_JOBS = 15  # on either side of the split
TOO_FEW = (
    "too_few_jobs",
    f"There is too little to go on: advice needs {FEWEST_JOBS} jobs that ran to choose on, and "
    f"{FEWEST_JOBS} submitted later to check on. Give it a longer trace.",
)


def verdict_of(
    chooser: Judge, whole: Judge, scores: Sequence[Score], others: Sequence[Trial]
) -> tuple[str, str]:
    what = OBJECTIVES[chooser.goal.objective]
    harmful = [trial for trial in others if trial.outcome in HARMS]
    best = max(harmful, key=lambda trial: trial.merit, default=None)
    harm = best.comparison.worst_harm if best else None
    at_a_cost = "" if best is None or harm is None else (
        f" Beyond the limits, {best.name} would cut the earlier jobs' {what} by "
        f"{percent(best.comparison.share)}, at the cost of {name_of(harm)} above all."
    )  # fmt: skip
    if confirmed := next((found for found in scores if found.caveat is None), None):
        before, gain = confirmed.whole.baseline_s, confirmed.whole.gain.value
        text = (
            f"{confirmed.trial.title} On the later jobs, which the search did not see, this cuts the {what} "
            f"from {duration(before)} to {duration(before - gain)}, by {percent(gain / max(before, 1e-9))}. "
            f"{who_pays(confirmed.whole.effects)}"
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
        return (
            "nothing",
            f"None of the {len(others)} sets of changes that were tried clearly cuts the {what}.{at_a_cost}",
        )
    if whole.baseline_s > whole.noticeable_s:
        return "nothing", (
            f"The earlier jobs hardly wait, so they point to no change. The later jobs' {what} is "
            f"{duration(whole.baseline_s)}: ask again on a window of them, with `whywait run --from`."
        )
    return "healthy", f"Change nothing. Under the baseline the {what} is under 1% of the mean run time."
