"""Forecasts and backtests of what a command names, and storing them."""

import logging
import time
from dataclasses import replace

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._files.scratch import scratch_folder
from whywait._model.trace import Trace
from whywait._pseudonyms.policies import policy_for
from whywait._services.forecast.answer import (
    Answer,
    Question,
    answer,
    cycle_of,
    partial_answer,
    require_history,
)
from whywait._services.forecast.text import answer_text
from whywait._services.ingest.reading import read_source
from whywait._services.policies import find_policy
from whywait._services.sources import Request, is_used_as_stored, locate, name_of
from whywait._services.study_reuse import new_study, saved_tables, settings_of
from whywait._store.damage import find_damage
from whywait._store.entries import get_trace, put_study
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import BACKTEST, FORECAST, StoredStudy, StoredTrace, read_manifest
from whywait._store.parquet import read_table
from whywait._studies.advice.baseline import require_runnable
from whywait._studies.forecast.backtest import backtest
from whywait._studies.forecast.futures import Futures
from whywait._studies.forecast.live import forecasting_policy
from whywait._studies.forecast.past import Past
from whywait._studies.forecast.scores import backtest_text
from whywait._systems.asking import live_export
from whywait._systems.reading import read_trace
from whywait_analytics.words import clip, duration
from whywait_replay.policy.parts import Policy

log = logging.getLogger("whywait")

FRESH_S = 300


def ask(
    workspace: Workspace, spec: str | None, policy_spec: str | None, question: Question
) -> tuple[Answer, str]:
    """And the answer in words. Without a source it asks the scheduler, about the caller's own jobs."""
    notes: list[str] = []
    stored, has_all_jobs = None, True
    if spec is None:
        with scratch_folder() as folder:
            live = live_export(folder)
            trace, notes, has_all_jobs = read_trace(live.path, ReadOptions()), live.notes, live.has_all_jobs
        if live.user and not (question.job or question.user or question.tenant):
            if question.trial or live.user in pl.concat([trace.jobs["user"], trace.pending_jobs["user"]]):
                question = replace(question, user=live.user)
            elif has_all_jobs:  # such as an operator
                notes = [*notes, f"User {clip(live.user)} has had no job lately, so everybody's count."]
    else:
        trace, stored = _trace_of(workspace, spec)
    if stored and (names := pseudonyms_of(workspace, stored)):
        job, user, tenant = (
            name and names.of_typed(column, name)
            for column, name in (
                ("job_id", question.job),
                ("user", question.user),
                ("tenant", question.tenant),
            )
        )
        question = Question(job, user, tenant, question.trial)
    if trace.calendar and (age := time.time() - trace.observed_until_s) > FRESH_S:
        log.warning("This snapshot is %s old, and is forecast from its own moment.", duration(age))
    if has_all_jobs:
        policy = _policy(workspace, trace, stored, policy_spec)
        found = answer(trace, policy, question, _samples(workspace, stored, policy))
    else:
        found = partial_answer(trace, question)
    found = found._replace(notes=[*found.notes, *notes])
    owners = [
        f" of {kind} {clip(name)}"
        for kind, name in vars(question).items()
        if name and kind in ("user", "tenant")
    ]
    return found, answer_text(found, "".join(owners))


def store_forecast(workspace: Workspace, name: str, policy_spec: str | None = None) -> Answer:
    stored = read_manifest(workspace).trace(name)
    trace = get_trace(workspace, stored)
    policy = _policy(workspace, trace, stored, policy_spec)
    found = answer(trace, policy, Question(), _samples(workspace, stored, policy))
    put_study(workspace, _study(stored, FORECAST, policy), {"forecasts": found.jobs}, stored)
    return found


def store_backtest(workspace: Workspace, name: str, policy_spec: str | None = None) -> str:
    stored = read_manifest(workspace).trace(name)
    trace = get_trace(workspace, stored)
    policy = _policy(workspace, trace, stored, policy_spec)
    if not (tables := saved_tables(workspace, study := _study(stored, BACKTEST, policy))):
        put_study(workspace, study, tables := {"backtest_samples": backtest_of(trace, policy)}, stored)
    return backtest_text(tables["backtest_samples"], policy.name, cycle_of(policy))


def backtest_of(trace: Trace, policy: Policy) -> pl.DataFrame:
    require_history(trace)
    samples = backtest(Futures(Past(trace), policy))
    if not samples["is_scored"].any():
        raise WhywaitError(f"None of the later jobs of {trace.name!r} started. Give a longer history.")
    return samples


def _trace_of(workspace: Workspace, spec: str) -> tuple[Trace, StoredTrace | None]:
    """And what the workspace has of the same source."""
    manifest = read_manifest(workspace)
    if is_used_as_stored(workspace, manifest, spec, Request()):
        return get_trace(workspace, manifest.trace(spec)), manifest.trace(spec)
    source = locate(workspace, spec)
    stored = manifest.traces.get(name_of(workspace, source))
    is_same = stored is not None and stored.source.location == source.location
    return read_source(workspace, source), stored if is_same else None


def _policy(workspace: Workspace, trace: Trace, stored: StoredTrace | None, spec: str | None) -> Policy:
    if spec is None:
        for problem in trace.site["problem"].drop_nulls():
            log.warning("The site's own configuration is not what is replayed. %s", problem)
        return forecasting_policy(trace)
    policy = find_policy(workspace, spec, trace=trace.name)
    require_forecasts(policy)
    return policy_for(pseudonyms_of(workspace, stored) if stored else None, policy)


def require_forecasts(policy: Policy) -> None:
    require_runnable(policy)
    if policy.allocates or policy.models_speed or policy.order.gittins:
        raise WhywaitError(
            f"{policy.name} models speed or service, so it cannot start from a snapshot. Name another."
        )


def _study(stored: StoredTrace, kind: str, policy: Policy) -> StoredStudy:
    return new_study(stored, kind, kind, settings_of([policy]))


def _samples(workspace: Workspace, stored: StoredTrace | None, policy: Policy) -> pl.DataFrame | None:
    """A backtest of an earlier version of the trace is still of the site's past."""
    wanted = stored and _study(stored, BACKTEST, policy)
    before = wanted and read_manifest(workspace).get(wanted)
    if not (wanted and isinstance(before, StoredStudy)) or find_damage(workspace, before):
        return None
    is_same = (before.inputs, before.engine) == (wanted.inputs, wanted.engine)
    return read_table(workspace, before, "backtest_samples") if is_same else None
