"""What would help: the one best change, in the same words in the terminal, the pages and the index."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from whywait_analytics import findings, words
from whywait_analytics.facts import Change, Facts
from whywait_analytics.losers import who_pays
from whywait_analytics.queries import Row
from whywait_analytics.words import VOCABULARY, clip, count, duration, listing, percent, span

LEAST_LEVER = 0.1  # of the wait
LIFTS = {"fair_share": ("quotas", "quotas_and_pools"), "fragmentation": ("locality",)}


class Remedy(NamedTuple):
    title: str
    text: str
    doubt: str | None  # to be said before all else
    lever: str | None
    anchor: str  # the section of the report that has more


def remedy(facts: Facts) -> Remedy:
    """The advice if it still stands, and else the best of the replays."""
    doubt, change = findings.doubt(facts), facts.change()
    if advice := facts.current_advice:
        text = clip(advice["text"], 1500)
        if change and advice["verdict"] not in ("change", "not_close") and not _has_confirmed_setting(facts):
            text += (
                f" Over all jobs {clip(change.best['policy'])} has a shorter replayed wait, but the advice "
                "does not confirm it."
            )
        lever = None if doubt else _lever_by_advice(facts)
        return Remedy(VOCABULARY["advice"][advice["verdict"]], text, doubt, lever, "advice")
    if doubt:
        text = "No gain is promised, as the replay that changes are measured against is not close to history."
        text += (
            f" Among the replays, {facts.label(change.best['policy'])} has the shortest wait."
            if change
            else ""
        )
        return Remedy(VOCABULARY["advice"]["not_close"], text, doubt, None, "policies")
    text = best_change(facts)
    if facts.baseline and facts.runs[facts.baseline]["is_site"] and facts.main_cause:
        text += " `whywait advise` tries more changes and more nodes, and gives the edits."
    title = f"Policy: {clip(change.best['policy'], 40)}" if change else "No change that was tried"
    return Remedy(title, text, None, _lever_by_lifting(facts), "policies")


def _has_confirmed_setting(facts: Facts) -> bool:
    return any(row["changes"] != "more_gpus" for row in facts.table("recommendations").where(confirmed=True))


def _no_lever(facts: Facts, cause: str, gain: float) -> str:
    lifted = "with every limit lifted" if cause == "fair_share" else "if jobs take GPUs anywhere"
    effect = f"falls by only {percent(gain)}" if gain >= 0.005 else "does not fall"
    is_main = facts.main_cause and facts.main_cause["cause"] == cause
    which = f"The {'largest' if is_main else 'second'} cause, {facts.causes[cause]['label']},"
    return f"{which} is not the lever: even {lifted}, the replayed wait over the whole trace {effect}."


def _lever_by_advice(facts: Facts) -> str | None:
    """Of the largest cause, or of one that is nearly as large."""
    levers, large = facts.table("levers"), [row for row in facts.table("causes").rows if row["job_h"]][:2]
    best = max((row["recommended_share"] or 0 for row in levers.rows), default=0)
    for cause in (row["cause"] for row in large if row["share"] >= 0.75 * large[0]["share"]):
        for row in (row for row in levers.where(cause=cause) if row["lifted_share"] is not None):
            if row["recommended_share"] is None and row["gain_share"] < max(LEAST_LEVER, best / 2):
                return _no_lever(facts, cause, row["lifted_share"])
    return None


def _lever_by_lifting(facts: Facts) -> str | None:
    cause = facts.main_cause and facts.main_cause["cause"]
    waits = {row["lifted"]: row["mean_wait_s"] for row in facts.counterfactuals.rows}
    if cause not in LIFTS or not waits.get("nothing"):
        return None
    is_of_pools = cause == "fair_share" and (facts.waits["pool_full"] or 0) > 0.5
    gain = 1 - waits[LIFTS[cause][is_of_pools]] / waits["nothing"]
    return _no_lever(facts, cause, gain) if gain < LEAST_LEVER else None


def best_change(facts: Facts) -> str:
    """Which of the replayed policies would serve better, if any."""
    if facts.waits["jobs"] and facts.waits["mean_wait_s"] is None:
        return "Too little of the history is known to compare policies."
    if len(facts.replays) < 2:
        replayed = "Only one policy was" if facts.replays else "No policy was"
        return f"{replayed} replayed, so there is no change to suggest. Add some with `whywait run -p`."
    if len(facts.compared) < 2:
        return f"All {'but one ' * len(facts.compared)}of the policies failed, so there is none to suggest."
    if not any(row["compared_jobs"] for row in facts.policies.rows):
        return "No job finished under every policy, so the policies cannot be compared."
    change, oracle = facts.change(), facts.change(oracle=True)
    baseline = facts.label(str(facts.baseline))
    if facts.policies.where(policy=facts.baseline, mean_wait_s=0):
        return (
            f"In the replay under {baseline}, none of the jobs compared had to "
            "wait, so no policy can do better."
        )
    if change:
        best = facts.runs[change.best["policy"]]
        text = f"{clip(best['summary'], 600)} " * best["is_derived"] + (
            f"Changing from {baseline} to {facts.label(change.best['policy'])} cuts the replayed mean "
            f"wait of the {count(change.best['compared_jobs'], 'job')} compared "
            f"by {percent(change.saving)}, from {duration(change.baseline['mean_wait_s'])} "
            f"to {duration(change.best['mean_wait_s'])}. {_over_the_draws(facts, change)}"
            f"{_for_gpu_jobs(facts, change)} "
            f"{price_of(facts, change)}"
        )
    elif unclear := facts.change(clear=False):
        best = facts.runs[unclear.best["policy"]]
        text = f"{clip(best['summary'], 600)} " * best["is_derived"] + (
            f"There is no clear difference between {baseline} and {unclear.best['policy']}, whose replayed "
            f"mean wait over {count(unclear.best['compared_jobs'], 'job')} is "
            f"{percent(unclear.saving)} shorter. {_over_the_draws(facts, unclear)}"
        )
        if (
            (ranged := facts.range_of(unclear.best["policy"]))
            and ranged["change_high_s"] < 0
            and ranged["same_jobs"]
        ):
            text += " So few draws cannot tell that from chance."
        text += _for_gpu_jobs(facts, unclear)
    else:
        text = (
            f"No {'practical ' if oracle else ''}policy tried finishes as many jobs "
            f"as {baseline}, and sooner, with a shorter mean wait."
        )
    if oracle and (not change or oracle.saving > change.saving):
        text += (
            f" The oracle {oracle.best['policy']} reaches {duration(oracle.best['mean_wait_s'])}, "
            "but it reads true run times, which no real scheduler knows."
        )
    return text


def _for_gpu_jobs(facts: Facts, change: Change) -> str:
    """The first screen is about these, where policies are compared on all jobs."""
    sizes = facts.effects(change).where(dimension="size")
    own = [row for row in sizes if row["part"] != "no GPU"]
    if not 0 < len(own) < len(sizes):
        return ""
    jobs = sum(row["jobs"] for row in own)
    before, after = (
        sum(row["jobs"] * row[key] for row in own) / jobs for key in ("baseline_wait_s", "wait_s")
    )
    return (
        f" For the {count(jobs, 'GPU job')} among them, it goes from {duration(before)} to {duration(after)}."
    )


def price_of(facts: Facts, change: Change, most: int = 2) -> str:
    """What a gain rests on besides the scheduler, and who pays for it."""
    before, after = (facts.runs[row["policy"]] for row in (change.baseline, change.best))
    words = {
        "ignores_quotas": "It also drops the quotas, which is a change of its own.",
        "merges_pools": "It also lets jobs run outside their pools, which is a change of its own.",
        "models_speed": "It resizes jobs, so the gain rests on a model of their speeds.",
    }
    extras = [text for flag, text in words.items() if after[flag] and not before[flag]]
    return " ".join([*extras, who_pays(facts.effects(change).rows, most)])


def _over_the_draws(facts: Facts, change: Change) -> str:
    if ranged := facts.range_of(change.best["policy"]):
        return (
            f"Over the trace and {ranged['draws']} draws, it is "
            f"{span(ranged['change_low_s'], ranged['change_high_s'])}."
        )
    return "This rests on one replay of each, with no range around it."


def causes_removed(facts: Facts, recommendation: Row) -> str:
    """Where a recommendation's fall in mean wait comes from."""
    gains = {
        name["label"]: recommendation.get(f"{cause}_gain_s") or 0 for cause, name in facts.causes.items()
    }
    parts = [
        f"{label} {duration(abs(gain))} {'less' if gain > 0 else 'more'}"
        for label, gain in sorted(gains.items(), key=lambda item: -item[1])
        if abs(gain) >= 0.5
    ]
    return f"The mean wait by root cause: {'; '.join(parts)}." if parts else ""


def cost_of(row: Row) -> str:
    """Of a recommendation, or of a step of an order. Empty without prices."""
    amounts = ((row["cost"], " to buy"), (row["added_cost_per_year"], " a year"))
    return listing([f"{amount:,.0f}{what}" for amount, what in amounts if amount is not None])


ORDER_COLUMNS = (
    "nodes added",
    "later jobs, no backlog",
    "each further node",
    "whole trace",
    "each further node",
)


def order_table(steps: Sequence[Row]) -> Iterator[list[str]]:
    """Waits under ORDER_COLUMNS, from no node on; and then the cost, if it is known."""
    had = {
        "nodes": 0,
        "wait_s": steps[0]["baseline_wait_s"],
        "overall_wait_s": steps[0]["overall_baseline_wait_s"],
    }
    costs = [cost_of(step) for step in steps]
    yield ["none", duration(had["wait_s"]), "", duration(had["overall_wait_s"]), "", *[""] * all(costs)]
    for step, cost in zip(steps, costs, strict=True):
        cells = [clip(step["kinds"]) + " (the order)" * step["is_ordered"]]
        for key in ("wait_s", "overall_wait_s"):
            further = (step[key] - had[key]) / (step["nodes"] - had["nodes"])
            cells += [duration(step[key]), words.change(round(further))]
        yield cells + [cost] * all(costs)
        had = step
