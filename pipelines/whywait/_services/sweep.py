"""Sweeping a trace: in memory, or stored as it goes so that it can be resumed."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial

import polars as pl

from whywait._engine.encode import encode
from whywait._engine.history import finished_in_history
from whywait._errors import WhywaitError
from whywait._model.study import SWEEP_TABLES, Tables
from whywait._model.trace import NODES, Trace
from whywait._pseudonyms.names import Pseudonyms
from whywait._pseudonyms.policies import axes_for, policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.report.pages import require_room
from whywait._services.studies import digest, new_study, saved_tables, settings_of
from whywait._store.entries import get_trace, put_study
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import SWEEP, read_manifest
from whywait._store.parquet import read_table
from whywait._studies.runners import runner_for
from whywait._studies.sizing import sweep_answers
from whywait._studies.sweep import Row, Sweep, check_points, sweep_points, sweep_values
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")

SAVE_EVERY_S = 10


def sweep_of(trace: Trace, sweep: Sweep, beside_history: bool) -> Tables:
    progress = _Progress("", _renamed(sweep, pseudonyms_in(trace), trace.nodes))
    return progress.finish(lambda: _workload(trace, beside_history))


def ensure_sweep(
    workspace: Workspace, trace: str, sweep: Sweep, name: str | None = None, dask: str | None = None
) -> tuple[str, Tables]:
    """Its name and tables. What is done is stored as it goes, and is not done again."""
    stored = read_manifest(workspace).trace(trace)
    if name is not None and not (name.strip() and name.isprintable()):
        raise WhywaitError(f"{name!r} cannot name a sweep. Give it a printable name with --name.")
    require_room(workspace, [trace])
    if names := pseudonyms_of(workspace, stored):
        sweep = _renamed(sweep, names, read_table(workspace, stored, "nodes", NODES))
    # Those of the points, since an axis may name a user's function, whose code may change.
    policies = list({id(point.policy): point.policy for point in sweep.points}.values())
    asked = (settings_of(policies), sweep.axes, sweep.target_wait_s, sweep.worth, sweep.price)
    name = name or f"{'+'.join(sweep.axes) or 'policies'}-{digest(asked)[:6]}"
    study = new_study(stored, SWEEP, name, asked)
    saved = saved_tables(workspace, study)
    progress = _Progress(name, sweep, saved, partial(put_study, workspace, study, computed_from=stored))
    if saved:
        log.info("%s are stored already", progress)
    elif (trace, SWEEP, name) in read_manifest(workspace).studies:
        log.warning("The sweep %r is of other settings, data or code, so it starts again.", name)
    return name, progress.finish(lambda: _workload(get_trace(workspace, stored), stored.has_history), dask)


def _workload(trace: Trace, beside_history: bool) -> Workload:
    """The policies' table leaves out the jobs that history did not finish, so a sweep must too."""
    compared = finished_in_history(trace) if beside_history else None
    return replace(encode(trace).workload, compared=compared if compared is None or compared.any() else None)


def _renamed(sweep: Sweep, names: Pseudonyms | None, nodes: pl.DataFrame) -> Sweep:
    axes = axes_for(names, sweep.axes, nodes["pool"].drop_nulls().unique().to_list())
    return replace(sweep, policies=[policy_for(names, policy) for policy in sweep.policies], axes=axes)


class _Progress:
    """A sweep's rows so far."""

    def __init__(
        self,
        name: str,
        sweep: Sweep,
        saved: Tables | None = None,
        save: Callable[[Tables], None] | None = None,
    ) -> None:
        self.name, self.sweep, self.save = name, sweep, save
        self.points: list[Row] = saved["sweep_points"].to_dicts() if saved else []
        self.answers: list[Row] = saved["sweep_answers"].to_dicts() if saved else []
        self._saved_rows, self._saved_at = self.rows, time.monotonic()

    def __str__(self) -> str:
        questions = len(self.sweep.questions)
        answers = f" and {len(self.answers)} of {questions} answers" if questions else ""
        return f"{self.name}: {len(self.points):,} of {len(self.sweep.points):,} points{answers}"

    @property
    def rows(self) -> int:
        return len(self.points) + len(self.answers)

    def finish(self, read: Callable[[], Workload], dask: str | None = None) -> Tables:
        sweep = self.sweep
        if self.rows < len(sweep.points) + len(sweep.questions):
            workload = read()
            check_points(workload, sweep)
            policies = {id(policy): policy for policy in (*sweep.policies, *(p.policy for p in sweep.points))}
            with runner_for(dask, [workload], list(policies.values())) as runner:
                self._extend(self.points, sweep_points(workload, sweep, len(self.points), runner))
                self._extend(self.answers, sweep_answers(workload, sweep, len(self.answers), runner))
        return self._tables()

    def _tables(self) -> Tables:
        return {
            "sweep_points": pl.DataFrame(self.points, SWEEP_TABLES["sweep_points"]),
            "sweep_answers": pl.DataFrame(self.answers, SWEEP_TABLES["sweep_answers"]),
            "sweep_values": sweep_values(self.sweep),
        }

    def _extend(self, rows: list[Row], new_rows: Generator[Row, None, None]) -> None:
        try:
            with closing(new_rows):
                for row in new_rows:
                    rows.append(row)
                    if self.save and time.monotonic() - self._saved_at >= SAVE_EVERY_S:
                        self._save()
                        log.info("%s", self)
        finally:
            self._save()

    def _save(self) -> None:
        if self.save and self.rows > self._saved_rows:
            self.save(self._tables())
            self._saved_rows, self._saved_at = self.rows, time.monotonic()
