"""Sweeping a trace: in memory, or stored as it goes so that it can be resumed."""

import logging
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import polars as pl

from whywait._engine.encode import encode
from whywait._engine.history import finished_in_history
from whywait._errors import WhywaitError
from whywait._model.study import SWEEP_TABLES, Tables
from whywait._model.trace import Trace
from whywait._progress import counted, doing
from whywait._pseudonyms.names import Pseudonyms
from whywait._pseudonyms.policies import axes_for, policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.policies import baseline_name, resolve_policies
from whywait._services.report.pages import Report
from whywait._services.report.traces import show_study
from whywait._services.study_reuse import digest, new_study, saved_tables, settings_of
from whywait._store.entries import get_trace, put_study
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import SWEEP, StoredStudy, StoredTrace, read_manifest
from whywait._store.ownership import require_own_outputs
from whywait._store.parquet import read_table
from whywait._studies.grid import parse_axes
from whywait._studies.runners import runner_for
from whywait._studies.sizing import sweep_answers
from whywait._studies.sweep import OF_POINTS, Row, Sweep, check_points, sweep_points, sweep_values
from whywait._studies.text import sweep_text
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")

SAVE_EVERY_S = 10
POINTS, ANSWERS = "sweep_points", "sweep_answers"

Rows = dict[str, list[Row]]  # of those two tables and of OF_POINTS, so far


def sweep_in_memory(trace: Trace, sweep: Sweep, beside_history: bool, dask: str | None) -> Tables:
    sweep, rows = _renamed(sweep, pseudonyms_in(trace), trace.nodes), _rows_of(None)
    for table, row in _missing_rows(_workload(trace, beside_history), sweep, rows, dask):
        _add(rows, table, row)
    return _tables(sweep, rows)


def sweep_stored(
    workspace: Workspace,
    trace: str,
    policies: Sequence[str],
    vary: Sequence[str],
    settings: Sequence[str] = (),
    name: str | None = None,
    dask: str | None = None,
    **questions: Any,
) -> tuple[str, Report]:
    """Returns its name too. `questions` are the other fields of `Sweep`."""
    stored = read_manifest(workspace).trace(trace)
    chosen = list(
        resolve_policies(workspace, policies or [baseline_name(workspace, trace)], settings, trace).values()
    )
    sweep = Sweep(chosen, parse_axes(vary), **questions)
    if name is not None and not (name.strip() and name.isprintable()):
        raise WhywaitError(f"{name!r} cannot name a sweep. Give it a printable name with --name.")
    require_own_outputs(workspace, [trace])
    sweep = _renamed(sweep, pseudonyms_of(workspace, stored), read_table(workspace, stored, "nodes"))
    # Those of the points, since an axis may name a user's function, whose code may change.
    varied = list({id(point.policy): point.policy for point in sweep.points}.values())
    asked: tuple[object, ...] = (
        settings_of(varied),
        sweep.axes,
        sweep.target_wait_s,
        sweep.worth,
        sweep.price,
    )
    asked += (sweep.draws, sweep.seed) if sweep.draws or sweep.seed else ()  # The name comes from these.
    name = name or f"{'+'.join(sweep.axes) or 'policies'}-{digest(asked)[:6]}"
    tables = _finish(workspace, stored, new_study(stored, SWEEP, name, asked), sweep, dask)
    views = "`sweep_points`, `sweep_draws` and `sweep_intervals`"
    summary = f"{sweep_text(tables)}\n\nThese are stored in {views} as {name}."
    return name, Report(show_study(workspace, trace, chosen[0]), summary)


def _finish(
    workspace: Workspace, stored: StoredTrace, study: StoredStudy, sweep: Sweep, dask: str | None
) -> Tables:
    """What is done is stored as it goes, and is not done again."""
    saved = saved_tables(workspace, study)
    rows = _rows_of(saved)
    if saved:
        log.info("%s: %s are stored already", study.name, _progress(sweep, rows))
    elif read_manifest(workspace).get(study):
        log.warning("The sweep %r is of other settings, data or code, so it starts again.", study.name)
    if len(rows[POINTS]) + len(rows[ANSWERS]) == len(sweep.points) + len(sweep.questions):
        return _tables(sweep, rows)
    workload = _workload(get_trace(workspace, stored), stored.has_history)
    saved_at, is_saved = time.monotonic(), True
    try:
        with closing(_missing_rows(workload, sweep, rows, dask)) as missing:
            for table, row in missing:
                _add(rows, table, row)
                if is_saved := time.monotonic() - saved_at >= SAVE_EVERY_S:
                    put_study(workspace, study, _tables(sweep, rows), stored)
                    saved_at = time.monotonic()
    finally:
        if not is_saved:
            put_study(workspace, study, _tables(sweep, rows), stored)
    return _tables(sweep, rows)


def _rows_of(saved: Tables | None) -> Rows:
    return {table: saved[table].to_dicts() if saved else [] for table in (POINTS, ANSWERS, *OF_POINTS)}


def _add(rows: Rows, table: str, row: Row) -> None:
    for part in OF_POINTS:
        rows[part] += row.pop(part, [])
    rows[table].append(row)


def _missing_rows(
    workload: Workload, sweep: Sweep, rows: Rows, dask: str | None
) -> Generator[tuple[str, Row], None, None]:
    check_points(workload, sweep)
    policies = {id(policy): policy for policy in (*sweep.policies, *(p.policy for p in sweep.points))}
    with runner_for(dask, [workload], list(policies.values())) as runner:
        for table, what, total, compute in (
            (POINTS, "Points", len(sweep.points), sweep_points),
            (ANSWERS, "Answers", len(sweep.questions), sweep_answers),
        ):
            with closing(compute(workload, sweep, len(rows[table]), runner)) as new_rows:
                yield from ((table, row) for row in counted(what, new_rows, total, len(rows[table])))


def _tables(sweep: Sweep, rows: Rows) -> Tables:
    computed = {table: pl.DataFrame(rows[table], SWEEP_TABLES[table]) for table in rows}
    return computed | {"sweep_values": sweep_values(sweep)}


def _progress(sweep: Sweep, rows: Rows) -> str:
    answers = f" and {len(rows[ANSWERS])} of {len(sweep.questions)} answers" if sweep.questions else ""
    return f"{len(rows[POINTS]):,} of {len(sweep.points):,} points{answers}"


@doing("Preparing the trace")
def _workload(trace: Trace, beside_history: bool) -> Workload:
    """As in the policies' table, carried jobs and those that history did not finish are left out."""
    workload, jobs = encode(trace).workload, trace.jobs
    compared = ~jobs["carried"].fill_null(False).to_numpy()
    if beside_history and (finished := compared & finished_in_history(trace)).any():
        compared = finished
    deferred_s = workload.jobs.eligible - jobs["submit_s"].to_numpy()
    return replace(workload, compared=compared if compared.any() else None, deferred_s=deferred_s)


def _renamed(sweep: Sweep, names: Pseudonyms | None, nodes: pl.DataFrame) -> Sweep:
    axes = axes_for(names, sweep.axes, nodes)
    return replace(sweep, policies=[policy_for(names, policy) for policy in sweep.policies], axes=axes)
