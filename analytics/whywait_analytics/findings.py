"""What the figures mean, in sentences that the report and the terminal share."""

from collections.abc import Iterator
from itertools import pairwise

from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row
from whywait_analytics.words import (
    HOUR,
    VOCABULARY,
    clip,
    count,
    day,
    duration,
    listing,
    number,
    owner_of,
    percent,
)

# A backlog "keeps growing" if it rose in every quarter of the arrivals, ended this many times as long
# as in the second (steady growth from nothing gives 7/3), and is more than a job or two.
GROWTH_FACTOR = 1.5
FEWEST_IN_BACKLOG = 3
MANY_JOBS = 100  # from here on, the ten longest waits are "a few"
STUCK = ("pending", "deadlocked", "livelocked")


def answer(facts: Facts) -> str:
    """The answer in one sentence, naming its schedule."""
    if facts.policy is None:
        return "This trace has no schedule yet: `whywait run` replays it."
    where, waits, main = schedule(facts), facts.waits, facts.main_cause
    if not waits["jobs"]:
        return f"{where}, no {facts.noun} started or queued."
    if waits["mean_wait_s"] is None:
        return (
            "How long jobs wait cannot be told: finished jobs had been deleted, and none has been submitted "
            "since. `whywait explain` still says what holds each job that is waiting."
        )
    if main is None:
        return f"{where}, no {facts.noun} had to wait."
    mean = f"{'at least ' if waits['cut_short_jobs'] else ''}{duration(waits['mean_wait_s'])}"
    largest = "part is" if main["cause"] == "unexplained" else "cause was"
    weighted = f" ({percent(main['gpu_share'])} of {count(waits['gpu_h'], 'GPU-hour')})"
    return (
        f"{where}, {facts.noun}s waited {mean} on average, and the largest {largest} "
        f"{facts.causes[main['cause']]['label']}: {percent(main['share'])} of "
        f"{count(waits['job_h'], 'job-hour')} of waiting{weighted if waits['gpu_h'] else ''}. "
        f"{largest_reason(facts)}"
    ).rstrip()


def largest_reason(facts: Facts) -> str:
    """Only where the trace tells more than the five causes: by named limits, reservations or priorities."""
    waits, limits = facts.waits, facts.table("limits").rows
    if not (limits or any(waits[key] for key in ("reserved", "cycle", "binding", "stopped", "no_node"))):
        return ""
    shares = {words: waits[key] or 0 for key, words in VOCABULARY["reasons"].items()}
    shares |= {
        f"{row['limit_name']} of {owner_of(row)}": row["direct_job_h"] / waits["job_h"] for row in limits
    }
    if not limits:
        shares["quotas"] = waits["limited"]
    reason = max(shares, key=shares.__getitem__)
    if reason == "quotas" or shares[reason] < facts.table("causes").where(cause="unexplained")[0]["share"]:
        return ""
    return f"The largest single reason, with {percent(shares[reason])} of the wait, was {reason}."


def extent(facts: Facts) -> str:
    """What the trace holds."""
    trace = facts.trace
    parts = [count(trace[f"{noun}s"], noun) for noun in ("job", "tenant", "node")]
    if trace["jobs"]:
        first, last = trace["first_submit_s"], trace["last_submit_s"]
        since = f" from {day(first, True)}" if trace["calendar"] else ""
        parts.append(f"submitted over {duration(last - first)}{since}")
    return " \N{MIDDLE DOT} ".join(parts)


def objectives_verdict(facts: Facts) -> str | None:
    words = {"missed": "missed", "all_met": "met", "without_data": "without data"}
    for tally in facts.table("objectives_shown").rows:
        return listing([f"{tally[column]:,} {word}" for column, word in words.items() if tally[column]])
    return None


def outcome(objective: Row) -> str:
    value = objective["value"]
    found = duration(value) if objective["measure"] == "wait" else f"{100 * value:.4g}%"
    return f"{clip(objective['description'], 200)}, {'and' if objective['met'] else 'but'} it was {found}."


def schedule(facts: Facts) -> str:
    synthetic = facts.trace["origin"] == "synthetic"
    if facts.basis != "replayed":
        return f"In the {'synthetic' if synthetic else 'recorded'} history"
    return (
        f"In a replay {'of this synthetic trace ' if synthetic else ''}under "
        f"{clip(facts.label(str(facts.policy)))}"
    )


def made_on(facts: Facts, study: Row) -> str:
    """Of a study that is outdated: the data that it was made on."""
    calendar = facts.trace["calendar"]
    return (
        f"made on an earlier version of the trace: {count(study['jobs'], 'job')}, submitted "
        f"{day(study['first_submit_s'], calendar)} to {day(study['last_submit_s'], calendar)}"
    )


def advice(facts: Facts, most: int = 1500) -> str | None:
    """Only if it is outdated. Advice that stands is the remedy."""
    if not facts.advice or facts.current_advice:
        return None
    return f"(Outdated, {made_on(facts, facts.advice)}.) {clip(facts.advice['text'], most)}"


def fidelity_verdict(facts: Facts) -> str | None:
    """Whether the baseline's replay resembles history; None where there is nothing to hold side by side."""
    if not (facts.has_history and facts.compared) or facts.waits["mean_wait_s"] is None:
        return None
    if not (nearest := facts.baseline_fidelity):
        return "No job finished both in history and in a replay, so the replays cannot be checked against it."
    figures = (
        f"a mean wait of {duration(nearest['mean_wait_s'])} against the recorded "
        f"{duration(nearest['recorded_mean_wait_s'])}"
    )
    if nearest["is_cut_off"]:
        figures += f" over {count(nearest['paired_jobs'], 'job')}, up to the export"
    elif nearest["paired_jobs"] != facts.policies.rows[0]["compared_jobs"]:
        figures += f" over the {count(nearest['paired_jobs'], 'job')} that both finished"
    if nearest["draws"] and nearest["high_mean_wait_s"] - nearest["low_mean_wait_s"] >= 1:
        low, high = (duration(nearest[f"{end}_mean_wait_s"]) for end in ("low", "high"))
        figures += f" (its draws give {low} to {high})"
    apart = [word for word in ("tenants", "sizes", "days") if nearest[f"agreeing_{word}"] < 2 / 3]
    if apart and 0.75 <= (nearest["mean_ratio"] or 0) <= 1.25:
        figures += f", but it spreads the wait otherwise over {listing(apart)}"
    if nearest["is_close"]:
        return f"The replay under {facts.label(nearest['policy'])} is close to history, with {figures}."
    if facts.runs[nearest["policy"]]["is_site"]:
        return f"The replay under {facts.label(nearest['policy'])} is not close to history: it has {figures}."
    return (
        "No replay is close to history: the nearest, "
        f"{facts.label(nearest['policy'])}, has {figures}. "
        "Read the policies as compared with one another, not as a forecast for this cluster."
    )


def doubt(facts: Facts) -> str | None:
    """If the replay that gains are measured against is not close to history."""
    fit, advice = facts.baseline_fidelity, facts.current_advice
    if advice and (advice["baseline"] != facts.baseline or not fit or fit["is_close"]):
        return clip(advice["baseline_text"], 600) if advice["is_close"] is False else None
    return fidelity_verdict(facts) if fit and not fit["is_close"] else None


def remarks(facts: Facts) -> Iterator[str]:
    """What would make the headline's mean misleading."""
    if main := facts.main_cause:
        heaviest = max(facts.table("causes").rows, key=lambda row: row["gpu_h"])
        if heaviest["gpu_h"] > main["gpu_h"]:
            yield (
                f"In GPU-hours, which weigh large jobs more, the largest cause is "
                f"{facts.causes[heaviest['cause']]['label']}, with {percent(heaviest['gpu_share'])}."
            )
        if main["cause"] == "fair_share" and (facts.waits["pool_full"] or 0) > 0.5:
            yield "The quota was mostly the tenant's whole pool, so raising quotas alone would change little."
        if main["cause"] == "unexplained":
            yield (
                "Jobs waited while the listed nodes had room for them. Perhaps the trace lacks something: "
                "other jobs, limits (`--quotas`), or pools and downtime (`--nodes`)."
            )
    if facts.main_cause and facts.trace["tenants"] > 1:
        top = facts.table("tenants").rows[0]
        share = top["wait_job_h"] / facts.waits["job_h"]
        if share > 0.5:
            yield (
                f"One tenant, {clip(top['tenant'])}, has {percent(share)} of the wait, "
                f"with {percent(top['jobs'] / facts.trace['jobs'])} of the jobs."
            )
    if facts.main_cause and facts.waits["jobs"] >= MANY_JOBS:
        longest = facts.longest_waits.rows
        share = sum(row["wait_s"] for row in longest) / HOUR / facts.waits["job_h"]
        if share > 0.5:
            few = count(len(longest), "job")
            yield f"A few jobs make the result: {percent(share)} of the wait is that of {few}."
    queue = [row["waiting_jobs"] for row in facts.table("backlog").rows]
    rising = len(queue) == 4 and all(before < after for before, after in pairwise(queue))
    if rising and queue[3] >= max(GROWTH_FACTOR * queue[1], FEWEST_IN_BACKLOG):
        yield (
            "The backlog keeps growing: from "
            f"{count(queue[0], 'waiting job')} on average in the first quarter "
            f"of the trace to {number(queue[3])} in the last. The mean wait "
            "therefore depends on the trace's length."
        )
    if unfinished := unfinished_jobs(facts, str(facts.policy)):
        yield f"Not every job finished: {unfinished}."
    if held := facts.waits["held_jobs"]:
        hours = count(facts.waits["hold_job_h"], "job-hour")
        yield f"Beside the wait, {count(held, 'job')} spent {hours} held between attempts, as by a requeue."
    if cut_short := facts.waits["cut_short_jobs"]:
        yield f"The wait of {count(cut_short, facts.noun)} was cut short, and counts as far as it went."


def unfinished_jobs(facts: Facts, policy: str, only: tuple[str, ...] = ()) -> str:
    rows = [
        row for row in facts.table("unfinished").where(policy=policy) if not only or row["status"] in only
    ]
    return listing(
        [f"{row['jobs']:,} {VOCABULARY['statuses'].get(row['status'], row['status'])}" for row in rows], 7
    )


def trust(facts: Facts) -> tuple[str, str]:
    """How far to trust the first screen: a verdict, and its main reason. `cautions` has the rest."""
    if facts.trace["origin"] == "synthetic":
        return "An example only", "The jobs and the cluster are made up."
    if facts.basis == "replayed":
        return "Simulated, not observed", "The trace has no recorded starts, so nothing checks the replay."
    causes = "worked out from them" if facts.basis == "recorded" else "partly inferred"
    if facts.main_cause and facts.main_cause["cause"] == "unexplained":
        causes = "largely unknown"
    reason = f"Their causes are {causes}."
    if facts.replays:
        is_close = facts.baseline_fidelity and not doubt(facts)
        reason += (
            f" The baseline's replay {'comes close to them' if is_close else 'does not come close to them'}."
        )
    return "The waits are recorded", reason


def cautions(facts: Facts) -> Iterator[str]:
    """Where the figures come from, and how far to trust them."""
    run = facts.runs[str(facts.policy)]
    if facts.trace["origin"] == "synthetic":
        yield "The jobs and the cluster are synthetic: these figures describe no real cluster."
    if run["basis"] == "recorded":
        yield "Waits and placements are recorded. Causes are worked out from them, the nodes and the quotas."
    elif run["basis"] == "inferred":
        yield (
            "Waits are recorded, but the source does not say where every job ran. "
            "Those placements are inferred, and so are the causes, fragmentation above all."
        )
    else:
        yield "The trace has no recorded starts, so every wait here is replayed, not observed."
    if run["oracle"]:
        yield (
            f"The policy {facts.policy} is an oracle: it reads true run times, which no real scheduler knows."
        )
    if verdict := fidelity_verdict(facts):
        yield verdict
    if window := facts.table("assumptions").where(subject="window"):
        yield clip(window[0]["text"], 600)
    elif facts.replays:
        yield "A replay starts with an empty cluster, so its earliest jobs wait less than they would have."
    if unranged := [
        clip(name) for name in facts.compared if name != facts.baseline and not facts.range_of(name)
    ]:
        yield (
            f"The comparison with {listing(unranged)} rests on one replay of each policy, with no range. "
            "Queues are chaotic, so a modest difference may be chance. `whywait sweep` gives ranges."
        )
    yield from comparison_cautions(facts)
    if stale := [name for name, other in facts.runs.items() if other["stale"]]:
        yield f"An older version of whywait computed {listing(stale)}. `whywait refresh` computes them again."


def comparison_cautions(facts: Facts) -> Iterator[str]:
    """Which replays failed, and where the others are not alike in their limits or their run times."""
    for name in facts.replays:
        if facts.runs[name]["failed"]:
            stuck = unfinished_jobs(facts, name, STUCK)
            yield f"The replay under {clip(name)} failed, and is compared with nothing: {stuck}."
    if merging := [clip(name) for name in facts.compared if facts.runs[name]["merges_pools"]]:
        yield f"Under {listing(merging)}, jobs may run on the nodes of any pool."
    groups: dict[str, list[str]] = {}
    for name in facts.compared:
        groups.setdefault(facts.runs[name]["speed_model"], []).append(clip(name))
    if len(groups) > 1:
        sides = [
            f"{'recorded run times' if model == 'recorded' else model} for {listing(names)}"
            for model, names in groups.items()
        ]
        yield (
            f"The policies do not share one model of run times: {'; '.join(sides)}. "
            "Only those that share the baseline's can be the best change."
        )
    for note in facts.table("model_draws").rows:
        yield f"Speeds under {listing(list(map(clip, note['policies'])))} are modelled. {note['text']}"
