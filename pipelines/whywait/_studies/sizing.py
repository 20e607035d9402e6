"""How many GPUs a wait target needs, and how many a change of policy is worth."""

import math
from collections.abc import Iterator
from functools import partial

from whywait._policies import Policy
from whywait._studies.hardware import gpus_in_service
from whywait._studies.replaying import Waits, draws_for, mean, on_all_cores, replay_draw, replay_draws
from whywait._studies.sweep import Row, Sweep
from whywait._studies.varying import resized
from whywait_analytics.words import duration, number
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

REACH = 8  # from an eighth of the cluster to eight times it
HALVINGS = 8  # of the logarithm, which leaves under 1%


def gpus_needed(workload: Workload, policy: Policy, today: Waits, target_s: float, draw: int) -> float:
    """Bisect the cluster's size. Every job that finishes today must still finish. Infinite: out of reach."""

    def meets(factor: float) -> bool:
        waits = replay_draw(prepare(*resized(workload, policy, factor)), draw)
        return bool(waits.finished[today.finished].all()) and mean(waits.wait[today.finished]) <= target_s

    fails, enough = (1 / REACH, 1.0) if meets(1) else (1.0, REACH)
    if enough == REACH and not meets(REACH):
        return math.inf
    for _ in range(HALVINGS):
        middle = math.sqrt(fails * enough)
        fails, enough = (fails, middle) if meets(middle) else (middle, enough)
    return gpus_in_service(resized(workload, policy, enough)[0])


def sweep_answers(workload: Workload, sweep: Sweep, done: int = 0) -> Iterator[Row]:
    """Rows of SWEEP_ANSWERS in order, after the first `done`."""
    first, *others = sweep.policies
    questions = [("needs", policy) for policy in sweep.policies if sweep.target_wait_s is not None]
    questions += [("worth", policy) for policy in others if sweep.worth]
    if not questions[done:]:
        return
    today, gpus_today = replay_draws(workload, first, draws_for(workload)), gpus_in_service(workload)

    def sized(question: str, policy: Policy, draw: int) -> tuple[float | None, float]:
        if question == "needs":
            target_s = sweep.target_wait_s or 0.0
            return target_s, gpus_needed(workload, policy, today[draw], target_s, draw)
        waits, compared = replay_draw(prepare(workload, policy), draw), today[draw].finished
        if not waits.finished[compared].all():
            return None, math.inf
        target_s = mean(waits.wait[compared])
        return target_s, gpus_needed(workload, first, today[draw], target_s, draw)

    for question, policy in questions[done:]:
        targets, sizes = zip(
            *on_all_cores(partial(sized, question, policy), range(len(today)), workload), strict=True
        )
        gpus, low, high = (size if size < math.inf else None for size in (sizes[0], min(sizes), max(sizes)))
        added = None if gpus is None else gpus - gpus_today
        row = {
            "question": question,
            "policy": policy.name,
            "target_wait_s": targets[0],
            "gpus": gpus,
            "gpus_low": low,
            "gpus_high": high,
            "added_gpus": added,
            "added_cost_per_year": sweep.cost(added),
        }
        yield row | {"text": _sentence(row, first, policy, gpus_today)}


def _sentence(row: Row, first: Policy, policy: Policy, gpus_today: float) -> str:
    name = policy.name + " (which reads true run times)" * policy.oracle
    if row["target_wait_s"] is None:
        return f"{name} leaves jobs unfinished that {first.name} finishes, so it is given no worth."
    wait = f"a mean wait of {duration(row['target_wait_s'])}"
    sized, goal = (name, wait) if row["question"] == "needs" else (first.name, f"{wait}, as under {name},")
    if row["gpus"] is None:
        return f"For {goal} {sized} would need over {REACH} times today's {number(gpus_today)} GPUs."
    high = "out of reach" if row["gpus_high"] is None else number(row["gpus_high"])
    added, cost = row["added_gpus"], row["added_cost_per_year"]
    money = "" if cost is None else f", which cost {number(abs(cost))} a year"
    text = (
        f"For {goal} {sized} needs {number(row['gpus'])} GPUs ({number(row['gpus_low'])} to {high}): "
        f"{number(abs(added))} {'more' if added >= 0 else 'fewer'} than today{money}."
    )
    if row["question"] == "needs":
        return text
    if row["gpus_low"] <= gpus_today <= (row["gpus_high"] or math.inf):
        return f"{policy.name} is worth no clear number of GPUs. {text}"
    worth = f"{number(abs(added))} GPUs {'more' if added > 0 else 'less'}"
    return f"{policy.name} is worth {worth} than {first.name}. {text}"
