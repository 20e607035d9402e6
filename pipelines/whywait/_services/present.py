"""A cluster's present, as plain data: its pending jobs with their forecasts, and its free GPUs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from whywait._engine import compute_run
from whywait._errors import WhywaitError
from whywait._files.scratch import scratch_folder
from whywait._model.trace import Trace
from whywait._policies.presets import preset
from whywait._services.forecast.answer import Question, answer
from whywait._services.forecast.sources import ask
from whywait._services.forecast.text import HOLDS
from whywait._services.ingest.reading import read_source
from whywait._store.entries import get_trace
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, read_manifest
from whywait._studies.forecast.live import forecasting_policy
from whywait._systems.asking import request_form
from whywait_analytics.words import causes_for


def present(workspace: Workspace, name: str, export: str | None, **asked: str | None) -> dict[str, Any]:
    """Of a newer export of the trace's cluster, or else of the trace. `asked` is a `Question`, as typed."""
    stored, question = read_manifest(workspace).traces.get(name), Question(**asked)
    names = pseudonyms_of(workspace, stored) if stored else None
    for column, typed in (("job_id", question.job), ("user", question.user)):
        # Or whoever may ask could learn any name's pseudonym. An id that is a number is its own.
        if names and typed and names.of_typed(column, typed) != typed:
            raise WhywaitError("This trace has pseudonyms. Give the job's or the user's pseudonym.")
    if export:  # It is read as the history is, and so has its pseudonyms.
        options = (stored.source.options if stored else {}) | {"name": name}
        trace = read_source(workspace, Source("path", export, options))
    else:
        trace = get_trace(workspace, read_manifest(workspace).trace(name))
    form = request_form(trace.format)
    with scratch_folder() as folder:
        manifest = Path(folder, "manifest.yaml")
        if question.trial is not None and form.is_file:  # What was typed is never taken for a path.
            manifest.write_text(question.trial, "utf-8")
            question = replace(question, trial=str(manifest))
        try:
            if export:
                found = answer(trace, forecasting_policy(trace), question)
            else:
                found, _ = ask(workspace, name, None, question)
        except WhywaitError as error:
            raise WhywaitError(str(error).replace(str(manifest), "The manifest")) from None
    return {
        "at_s": found.at_s,
        "calendar": found.calendar,
        "jobs": found.jobs.to_dicts(),
        "sooner": None if found.sooner is None else found.sooner.to_dicts(),
        "notes": found.notes,
        "gpus": [] if any(asked.values()) else _gpus(trace).to_dicts(),
        "causes": {key: {"label": label} for key, label in HOLDS.items()} | causes_for(trace.format),
        "request": form._asdict(),
    }


def _gpus(trace: Trace) -> pl.DataFrame:
    """By type, at the last moment. History is followed for a second more, so that what runs then shows."""
    now = trace.observed_until_s

    def covers(start: str, end: str) -> pl.Expr:
        return (pl.col(start).fill_null(now) <= now) & (pl.col(end).fill_null(now + 1) > now)

    spans = compute_run(replace(trace, observed_until_s=now + 1), preset("recorded")).allocations
    held = spans.filter(covers("start_s", "end_s")).group_by("node").agg(held=pl.col("gpus").sum())
    kept = trace.reservations.filter(covers("from_s", "until_s"))["node"].implode()
    nodes = trace.nodes.filter(pl.col("gpus") > 0).sort(covers("from_s", "until_s"), "from_s")
    nodes = (
        nodes.unique("node", keep="last").join(held, "node", "left").with_columns(pl.col("held").fill_null(0))
    )
    idle = (pl.col("gpus") - pl.col("held")).clip(0)
    is_open = covers("from_s", "until_s") & ~pl.col("node").is_in(kept)
    return (
        nodes.group_by("gpu_type")
        .agg(
            pl.col("gpus").sum(),
            allocated=pl.min_horizontal("held", "gpus").sum(),
            free=idle.filter(is_open).sum(),
            most_on_a_node=idle.filter(is_open).max().fill_null(0),
            closed=idle.filter(~is_open).sum(),
        )
        .sort("gpu_type", nulls_last=True)
    )
