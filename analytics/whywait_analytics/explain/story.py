"""One job's wait, as a short timeline in plain words."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from whywait_analytics.explain.evidence import MOST_NAMED, Evidence
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, query
from whywait_analytics.words import (
    CAUSES,
    VOCABULARY,
    clip,
    count,
    duration,
    listing,
    moment,
    number,
    percent,
    term,
    wrap,
)

INDENT = "    "
MOST_STRETCHES = 6

BASES = {
    "recorded": "As recorded",
    "inferred": "As recorded (with some placements inferred)",
    "replayed": "Replayed under {policy}",
}

# Consecutive pieces of a wait are one stretch while these stay the same.
REASON = (
    "cause",
    "line",
    "limit_rule",
    "limit_tenant",
    "limit_user",
    "limit_qos",
    "limit_gpu_type",
    "limit_flavor",
    "limit_name",
    "blocker",
)
SAME_REASON = (None, "fair_share_gpus_free", "fair_share_pool_full", "capacity_lent", "ordering_behind")

Stretch = list[Row]
Causes = dict[str, dict[str, str]]


class Story(NamedTuple):
    opening: list[str]  # paragraphs
    steps: list[tuple[str, str]]  # a heading and its evidence, which is empty for short stretches
    job: Row | None = None  # with its outcome
    # Given a step's place: the other jobs that its evidence is about.
    others: Callable[[int], list[Row]] = lambda step: []


def explain_job(con: DuckDBPyConnection, trace: str, job_id: str, policy: str | None = None) -> str:
    """Tell a job's wait in one schedule: by default, the one that the report is about.

    Raises LookupError, with a message for the user, if the trace, job or schedule is not there.
    """
    story = tell(Facts(con, trace), job_id, policy)
    steps = [
        f"{wrap(heading, rest=INDENT)}\n{wrap(text, INDENT, INDENT)}".rstrip()
        for heading, text in story.steps
    ]
    return "\n\n".join(["\n".join(map(wrap, story.opening)), *steps])


def tell(facts: Facts, job_id: str, policy: str | None = None, most: int = MOST_STRETCHES) -> Story:
    con, trace = facts.con, facts.trace["trace"]
    jobs = query(con, "explain/job", trace=trace, job_id=job_id).rows
    if not jobs and (reasons := query(con, "explain/excluded", trace=trace, job_id=job_id).rows):
        text = f"Job {clip(job_id)} was excluded when the trace was read, so it is in no schedule: "
        return Story([text + clip(reasons[0]["reason"], 300)], [])
    jobs = jobs or query(con, "explain/job", trace=trace, job_id=_id_of(con, trace, job_id)).rows
    policy = _chosen_policy(facts, policy)
    job = jobs[0] | {"policy": policy}
    outcome = query(con, "explain/outcome", **job).rows[0]
    evidence = Evidence(con, job, outcome, facts.trace, policy not in facts.replays)
    paragraphs = [
        _request(job | {"eligible_s": outcome["eligible_s"]}, facts),
        _fate(outcome, facts, bool(job["assumed_s"] or job["duration_s"])),
    ]
    paragraphs.append(evidence.evictions())
    if job["carried"]:
        paragraphs.append("It was submitted earlier, but history is known only from that time on.")
    if estimate := job["duration_estimate"]:
        paragraphs.append(f"The source gives it no end, so its run time is an estimate: {estimate}.")
    if job["assumed_s"] and policy in facts.replays:
        paragraphs.append(
            f"It had not finished in history, so its run time is an estimate: {job['assumed_from']}."
        )
    if outcome["status"] == "unschedulable":
        paragraphs.append(evidence.never_fits())
    paragraphs.append(" ".join(_totals(outcome, facts.causes)))
    stretches = _stretches(query(con, "explain/stretches", **job).rows)
    steps = list(_timeline(stretches, evidence, facts, most))
    return Story(
        list(filter(None, paragraphs)),
        [(heading, text) for heading, text, _ in steps],
        job | outcome,
        lambda step: evidence.others(told) if (told := steps[step][2]) else [],
    )


def _id_of(con: DuckDBPyConnection, trace: str, name: str) -> str:
    ids = [row["job_id"] for row in query(con, "explain/named", trace=trace, job_id=name).rows]
    if len(ids) > 1:
        latest = listing([clip(each) for each in ids], MOST_NAMED)
        raise LookupError(
            f"{len(ids):,} jobs go by the name {name!r}. Give the id of one, latest first: {latest}."
        )
    if not ids:
        near = [clip(row["name"]) for row in query(con, "explain/near", trace=trace, job_id=name).rows]
        hint = f" Did you mean {listing(near, last='or')}?" if near else ""
        raise LookupError(f"The trace {trace!r} has no job {name!r}.{hint}")
    return str(ids[0])


def _chosen_policy(facts: Facts, policy: str | None) -> str:
    trace = facts.trace["trace"]
    if facts.policy is None:
        raise LookupError(f"The trace {trace!r} has no schedule yet. `whywait run` replays it.")
    if policy is not None and policy not in facts.runs:
        raise LookupError(
            f"The trace {trace!r} has no run under {policy!r}. Choose from {', '.join(facts.runs)}, "
            "or add it with `whywait run -p`."
        )
    return policy or facts.policy


def _request(job: Row, facts: Facts) -> str:
    calendar = facts.trace["calendar"]
    who = f"{term('tenant', facts.trace['format'])} {clip(job['tenant'])}" + (
        f", user {clip(job['user'])}" if job["user"] else ""
    )
    wants = [
        count(job["gpus"], f"{clip(job['gpu_types'])} GPU" if job["gpu_types"] else "GPU")
        if job["gpus"]
        else "no GPU"
    ]
    wants += [count(job["cpus"], "CPU")] if job["cpus"] else []
    wants += [f"{number(job['memory_gb'])} GB"] if job["memory_gb"] else []
    where = f" on {count(job['nodes'], 'node')}" if job["nodes"] else ""
    where += ", sharing no node" if job["exclusive"] else ""
    where += f" in pool {clip(job['pool'])}" if job["pool"] else ""
    where += f" and QOS {clip(job['qos'])}" if job["qos"] and job["pool"] else ""
    choices = {
        "constraint": "with the features",
        "only_nodes": "only on",
        "without_nodes": "not on",
        "reservation": "in the reservation",
    }
    where += f", all in one {job['domain']}" if job["domain"] else ""
    if (job["constraint"] or "").startswith("selection-"):
        where, job = (
            f"{where}, on the nodes that its selectors and tolerations allow",
            job | {"constraint": None},
        )
    where += "".join(
        f", {words} {listing(list(map(clip, job[column].split('|'))), last='or')}"
        for column, words in choices.items()
        if job[column]
    )
    synthetic = "Synthetic job" if facts.trace["origin"] == "synthetic" else "Job"
    text = (
        f"{synthetic} {clip(job['job_id'])} ({who}) asked for {listing(wants)}{where}, "
        f"at {moment(job['submit_s'], calendar)}."
    )
    if deferred := job["eligible_s"] - job["submit_s"]:
        text += (
            f" It was not eligible to start for {duration(deferred)} (a hold, a dependency, "
            "or time that the trace leaves in doubt), which does not count as waiting."
        )
    return text


def _fate(outcome: Row, facts: Facts, took_part: bool) -> str:
    basis = BASES[facts.runs[outcome["policy"]]["basis"]].format(policy=facts.label(outcome["policy"]))
    wait = duration(outcome["wait_s"])
    events = []
    if outcome["wait_s"]:
        events.append(
            f"waited at least {wait} (its wait was cut short)" if outcome["cut_short"] else f"waited {wait}"
        )
    if outcome["start_s"] is not None:
        at = moment(outcome["start_s"], facts.trace["calendar"])
        events.append(f"started at {at}" if outcome["wait_s"] else "started without waiting")
    if outcome["preemptions"]:
        events.append(f"was preempted {count(outcome['preemptions'], 'time')}")
    if outcome["status"] == "finished":
        events.append(f"ran for {duration(outcome['run_s'])}")
    text = f"{basis}, it {listing(events) or 'never started'}."
    if outcome["status"] != "finished":
        text += (
            f" Its status is {outcome['status']}: "
            f"{VOCABULARY['statuses'].get(outcome['status'], 'it did not finish')}."
        )
    if outcome["status"] == "cancelled" and outcome["policy"] in facts.replays and not took_part:
        text += " The source gives it no run time, so it takes no part in a replay."
    if outcome["hold_s"]:
        held = duration(outcome["hold_s"])
        text += f" It was also held for {held} between attempts, which does not count as waiting."
    if outcome["preemptions"] and outcome["lost_gpu_s"]:
        text += f" It lost {count(outcome['lost_gpu_s'] / 3600, 'GPU-hour')} to preemption."
    return text


def _totals(outcome: Row, causes: Causes) -> Iterator[str]:
    if not outcome["wait_s"]:
        return
    direct = Counter({cause: outcome[f"{cause}_s"] for cause in CAUSES})
    root = Counter({cause: outcome[f"root_{cause}_s"] for cause in CAUSES})
    yield f"Causes: {_shares(direct, causes)}."
    if root != direct:
        yield f"Root causes, counting what held the jobs in front: {_shares(root, causes)}."
    if outcome["overtaken_s"]:
        yield (
            f"For {duration(outcome['overtaken_s'])} of the wait, a later arrival had "
            "already started on nodes that it may use."
        )
    if outcome["held_gpu_s"]:
        yield (
            f"It held {count(outcome['held_gpu_s'] / 3600, 'GPU-hour')} while "
            "waiting for the rest of its gang."
        )


def _stretches(pieces: list[Row]) -> list[Stretch]:
    stretches: list[Stretch] = []
    for piece in pieces:
        last = stretches[-1][-1] if stretches else None
        if last and last["until_s"] == piece["from_s"] and _reason(last) == _reason(piece):
            stretches[-1].append(piece)
        else:
            stretches.append([piece])
    return stretches


def _reason(piece: Row) -> list[object]:
    return [*(piece[column] for column in REASON), piece["detail"] not in SAME_REASON and piece["detail"]]


def _timeline(
    stretches: list[Stretch], evidence: Evidence, facts: Facts, most: int
) -> Iterator[tuple[str, str, Row | None]]:
    """The longest stretches in full, in order of time, with those between them summed up."""
    calendar, names = facts.trace["calendar"], facts.causes
    longest = sorted(stretches, key=lambda stretch: -_length(stretch))[:most]
    told = {stretch[0]["from_s"] for stretch in longest}
    for in_full, run in groupby(stretches, key=lambda stretch: stretch[0]["from_s"] in told):
        together = list(run)
        if not in_full:
            pieces = [piece for stretch in together for piece in stretch]
            several = f"{len(together):,} shorter stretches of " if len(together) > 1 else ""
            causes = (
                _shares(_seconds_by("cause", pieces), names)
                if several
                else names[pieces[0]["cause"]]["label"]
            )
            yield _heading(pieces, calendar, several + causes), "", None
            continue
        for stretch in together:
            text = evidence.about(whole := stretch[0] | {"until_s": stretch[-1]["until_s"]})
            if (roots := _seconds_by("root_cause", stretch)).keys() != {stretch[0]["cause"]}:
                text += f" Root cause: {_shares(roots, names)}."
            heading = _heading(stretch, calendar, names[stretch[0]["cause"]]["label"])
            yield heading, text, whole


def _heading(pieces: list[Row], calendar: bool, causes: str) -> str:
    return f"{moment(pieces[0]['from_s'], calendar)}, for {duration(_length(pieces))}: {causes}"


def _length(pieces: list[Row]) -> int:
    return sum(piece["until_s"] - piece["from_s"] for piece in pieces)


def _seconds_by(column: str, pieces: list[Row]) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for piece in pieces:
        seconds[piece[column]] += piece["until_s"] - piece["from_s"]
    return seconds


def _shares(seconds: Counter[str], causes: Causes) -> str:
    return ", ".join(
        f"{causes[cause]['label']} {percent(amount / seconds.total())}"
        for cause, amount in seconds.most_common()
        if amount
    )
