"""The answer for a trace's pending jobs, in memory."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from whywait._engine import compute_run
from whywait._errors import WhywaitError
from whywait._model.forecast import FORECASTS, STARTS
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
from whywait_analytics.words import clip, moment
from whywait_replay.policy.parts import Policy

REASONS = pl.Schema(dict.fromkeys(("job_id", "cause", "detail", "why"), Text))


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
    require_history(trace)
    if question.trial is not None:
        if question.job or question.tenant:
            raise WhywaitError("--try is about a job that does not exist. Leave out --job and --tenant.")
        trace, question = with_trial(trace, question.trial, question.user), Question(TRIAL)
    outlook, now = Outlook(trace, policy), trace.observed_until_s
    jobs = _asked(trace, outlook.pending, question)
    if jobs.is_empty():
        return Answer(FORECASTS.to_frame(), None, [], now, trace.calendar)
    samples = outlook.checked() if samples is None else samples
    correction = Correction(samples.filter("teaches"), now + 1)
    jobs = jobs.join(outlook.starts(jobs["job_id"], correction), "job_id", "left", maintain_order="left")
    jobs = jobs.join(outlook.jobs.select("job_id", "gpus"), "job_id", "left", maintain_order="left")
    jobs, draws = jobs.sort("start_p50_s", nulls_last=True, maintain_order=True), outlook.draws
    del outlook  # Following history takes as much memory again.
    reasons = _reasons(trace, jobs.filter(pl.col("hold").is_null())["job_id"])
    jobs = jobs.join(reasons, "job_id", "left", maintain_order="left").with_columns(
        cause=pl.coalesce("hold", "cause"), why=pl.coalesce("hold_reason", "why"), at_s=now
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


def _reasons(trace: Trace, job_ids: pl.Series) -> pl.DataFrame:
    """History is followed for a second more, in which things stand as they were left."""
    if job_ids.is_empty():
        return REASONS.to_frame()
    now, until = trace.observed_until_s, pl.col("until_s")
    said = trace.statements.with_columns(until + (until == now))
    longer = replace(trace, observed_until_s=now + 1, statements=said)
    with catalog([longer], [compute_run(longer, preset("recorded"))]) as con:
        return pl.DataFrame(list(reasons_at(Facts(con, trace.name), now, job_ids)), REASONS)


def _sooner(trace: Trace, policy: Policy, job: pl.DataFrame, correction: Correction) -> pl.DataFrame:
    """Each change meets the same draws as the job did."""
    tried = [
        Outlook(changed, policy)
        .starts(job["job_id"], correction)
        .select(pl.lit(label).alias("change"), *STARTS)
        for label, changed in each("trying changes", choices(trace, job["job_id"][0]))
    ]
    none = job.select(pl.lit("").alias("change"), *STARTS).clear()
    start, found = pl.col("start_p50_s"), pl.concat([none, *tried]).drop_nulls("start_p50_s")
    if (before := job["start_p50_s"][0]) is not None:
        found = found.filter(start < before - max(cycle_of(policy), (before - trace.observed_until_s) / 10))
    return found.sort(start, maintain_order=True)
