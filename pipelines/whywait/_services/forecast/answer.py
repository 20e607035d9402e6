"""The answer for a trace's pending jobs, in memory."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from whywait._engine import compute_run
from whywait._errors import WhywaitError
from whywait._model.forecast import FORECASTS, STARTS
from whywait._model.queue import with_the_queue
from whywait._model.tables import conform
from whywait._model.trace import Text, Trace
from whywait._policies.presets import preset
from whywait._progress import each
from whywait._store.memory import catalog
from whywait._studies.forecast.correction import Correction
from whywait._studies.forecast.live import Outlook
from whywait._studies.forecast.scores import record_text
from whywait._systems.asking import TRIAL, choices, with_trial
from whywait_analytics.explain.pending import reasons_at
from whywait_analytics.facts import Facts
from whywait_analytics.words import clip, count, moment
from whywait_replay.policy.parts import Policy

REASONS = pl.Schema(dict.fromkeys(("job_id", "cause", "detail", "why"), Text))

STARVED = " In some replays, later jobs kept passing it for as long as they came."


@dataclass(frozen=True)
class Question:
    job: str | None = None
    user: str | None = None
    tenant: str | None = None
    trial: str | None = None  # sbatch's options, or the path of a manifest


class Answer(NamedTuple):
    jobs: pl.DataFrame  # FORECASTS, soonest first
    sooner: pl.DataFrame | None  # for one job: `change`, and its STARTS
    notes: list[str]
    at_s: int
    calendar: bool


def cycle_of(policy: Policy) -> int:
    return policy.blocking.cycle_s or 0


def require_history(trace: Trace) -> None:
    if not trace.has_history:
        raise WhywaitError(
            f"Trace {trace.name!r} has no recorded starts, so what is running and waiting is not known. "
            "Add a start_time column to its jobs."
        )


def answer(trace: Trace, policy: Policy, question: Question, samples: pl.DataFrame | None = None) -> Answer:
    """`samples` are those of a whole backtest, if there is one."""
    trace, question = _posed(trace, question)
    (queued, pending), now = with_the_queue(trace), trace.observed_until_s
    jobs = _asked(queued, pending, question)
    if jobs.is_empty():
        others = [f"Others had {count(len(pending), 'pending job')}: see --user and --tenant."]
        return Answer(FORECASTS.to_frame(), None, others if len(pending) else [], now, trace.calendar)
    outlook = Outlook(queued, pending, policy)
    if samples is None:
        samples, until = outlook.checked(), now
    else:  # The trace may have grown since, and what became of the jobs that were waiting then is not known.
        until = samples.select(pl.max_horizontal("at_s", "start_s", "left_s").max()).item()
    correction = Correction(samples.filter("teaches"), min(now, until) + 1)
    jobs = jobs.join(outlook.starts(jobs["job_id"], correction), "job_id", "left", maintain_order="left")
    jobs, draws = jobs.sort("start_p50_s", nulls_last=True, maintain_order=True), outlook.draws
    del outlook  # Following history takes as much memory again.
    jobs = _with_reasons(jobs, _eligible(trace, queued, pending)).with_columns(
        pl.col("why") + pl.when("is_starved").then(pl.lit(STARVED)).otherwise(pl.lit(""))
    )
    is_one = question.job is not None and len(jobs) == 1 and jobs["hold"][0] is None
    is_corrected = "corrected" in jobs["method"]
    how = "and a correction from earlier jobs" if is_corrected else "alone, as no correction is known to help"
    notes = [
        f"Starts are forecasts, from {draws} replays under {policy.name} {how}. "
        + record_text(samples, cycle_of(policy)),
        *trace.assumptions.filter(subject="trial")["text"],
    ]
    sooner = _sooner(trace, policy, jobs, correction) if is_one else None
    return Answer(conform(jobs, FORECASTS), sooner, notes, now, trace.calendar)


def partial_answer(trace: Trace, question: Question) -> Answer:
    """Where others' jobs are hidden, the cluster seems empty, so only holds and limits can be told."""
    trace, question = _posed(trace, question)
    queued, pending = with_the_queue(trace)
    try:
        jobs = _asked(queued, pending, question)
    except WhywaitError as error:
        raise WhywaitError(f"{error} The site hides other users' jobs from you.") from None
    jobs = _with_reasons(jobs, _eligible(trace, queued, pending))
    is_told = pl.col("hold").is_not_null() | (pl.col("cause") == "fair_share")
    jobs = jobs.with_columns(
        cause=pl.when(is_told).then("cause").otherwise(pl.lit("unexplained")),
        detail=pl.when(is_told).then("detail"),
        why=pl.when(is_told)
        .then("why")
        .otherwise(pl.lit("No hold or limit that you can see was in its way.")),
    )
    notes = trace.assumptions.filter(subject="trial")["text"].to_list()
    return Answer(conform(jobs, FORECASTS), None, notes, trace.observed_until_s, trace.calendar)


def _posed(trace: Trace, question: Question) -> tuple[Trace, Question]:
    require_history(trace)
    if question.trial is None:
        return trace, question
    if question.job or question.tenant:
        raise WhywaitError("--try is about a job that does not exist. Leave out --job and --tenant.")
    return with_trial(trace, question.trial, question.user), Question(TRIAL)


def _asked(trace: Trace, pending: pl.DataFrame, question: Question) -> pl.DataFrame:
    for column, name in (("user", question.user), ("tenant", question.tenant)):
        pending = pending if name is None else pending.filter(pl.col(column) == name)
    if (name := question.job) is None:
        return pending

    def named(ids: pl.DataFrame) -> pl.DataFrame:
        """An array's id stands for its tasks, and a Job's name for its Workload."""
        alike = trace.jobs.filter(pl.col("name") == name)["job_id"].implode()
        exact, job_id = ids.filter(pl.col("job_id") == name), pl.col("job_id")
        return exact if len(exact) else ids.filter(job_id.str.starts_with(f"{name}_") | job_id.is_in(alike))

    if len(found := named(pending)):
        return found
    for job in named(trace.jobs).tail(1).iter_rows(named=True):
        if job["start_s"] is not None:
            fate = f"it started at {moment(job['start_s'], trace.calendar)}"
        else:
            fate = (
                "it left the queue without starting" if job["end_s"] else "it is another user's or tenant's"
            )
        raise WhywaitError(
            f"Job {clip(job['job_id'])} is not pending: {fate}. `whywait explain` tells of its wait."
        )
    raise WhywaitError(f"There is no job {clip(name)!r}. Leave out --job to list those that are pending.")


def _eligible(trace: Trace, queued: Trace, pending: pl.DataFrame) -> Trace:
    """With the eligible jobs that the controller lists, of which accounting may not have heard yet."""
    new = queued.jobs.join(trace.jobs, "job_id", "anti", maintain_order="left")
    new = new.join(pending.filter(pl.col("hold").is_null()), "job_id", "semi", maintain_order="left")
    return replace(trace, jobs=pl.concat([queued.jobs.head(len(trace.jobs)), new]), attempts=queued.attempts)


def _with_reasons(jobs: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """History is followed for a second more, in which things stand as they were left."""
    now, until, reasons = trace.observed_until_s, pl.col("until_s"), REASONS.to_frame()
    if len(job_ids := jobs.filter(pl.col("hold").is_null())["job_id"]):
        said = trace.statements.with_columns(until + (until == now))
        longer = replace(trace, observed_until_s=now + 1, statements=said)
        with catalog([longer], [compute_run(longer, preset("recorded"))]) as con:
            reasons = pl.DataFrame(list(reasons_at(Facts(con, trace.name), now, job_ids)), REASONS)
    return jobs.join(reasons, "job_id", "left", maintain_order="left").with_columns(
        cause=pl.coalesce("hold", "cause", pl.lit("unexplained")),
        why=pl.coalesce("hold_reason", "why", pl.lit("The export does not say why it waited.")),
        at_s=now,
    )


def _sooner(trace: Trace, policy: Policy, job: pl.DataFrame, correction: Correction) -> pl.DataFrame:
    """Each change meets the same draws as the job did."""
    tried = [
        Outlook(*with_the_queue(changed), policy)
        .starts(job["job_id"], correction)
        .select(pl.lit(label).alias("change"), *STARTS)
        for label, changed in each("trying changes", choices(trace, job["job_id"][0]))
    ]
    none = job.select(pl.lit("").alias("change"), *STARTS).clear()
    start, found = pl.col("start_p50_s"), pl.concat([none, *tried]).drop_nulls("start_p50_s")
    if (before := job["start_p50_s"][0]) is not None:
        found = found.filter(start < before - max(cycle_of(policy), (before - trace.observed_until_s) / 10))
    return found.sort(start, maintain_order=True)
