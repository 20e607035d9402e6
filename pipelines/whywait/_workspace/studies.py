"""Computing and storing advice and sweeps. Each is reused while all that it was asked still stands."""

import hashlib
import logging
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

import polars as pl

from whywait._engine.encode import encode
from whywait._engine.version import engine_hash
from whywait._errors import WhywaitError
from whywait._model.study import ADVICE_TABLES, SWEEP_TABLES, Tables
from whywait._model.trace import Text
from whywait._policies import Policy
from whywait._pseudonyms.names import Pseudonyms
from whywait._pseudonyms.policies import axes_for, policy_for, site_lines_for
from whywait._studies.advice.advising import advise
from whywait._studies.advice.goal import Goal
from whywait._studies.runners import runner_for
from whywait._studies.sizing import sweep_answers
from whywait._studies.sweep import Row, Sweep, check_points, sweep_points, sweep_values
from whywait._workspace.damage import find_damage
from whywait._workspace.keys import pseudonyms_of
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import ADVICE, SWEEP, StoredStudy, StoredTrace, read_manifest
from whywait._workspace.pages import require_room
from whywait._workspace.parquet import read_table
from whywait._workspace.sites import chosen_baseline, write_policy
from whywait._workspace.store import get_trace, put_study

log = logging.getLogger("whywait")

SAVE_EVERY_S = 10


def ensure_advice(
    workspace: Workspace, trace: str, policy: str | None, goal: Goal, dask: str | None = None
) -> tuple[Tables, Policy | None]:
    """The advice, and its baseline unless that is a preset. Recommendations go into the policies folder."""
    stored = read_manifest(workspace).trace(trace)
    require_room(workspace, [trace])
    with chosen_baseline(workspace, stored, policy) as baseline:
        conf = baseline and baseline.slurm_conf and baseline.slurm_conf.read_bytes()
        asked = (goal, conf, baseline and (baseline.source, baseline.spec, _settings([baseline.policy])))
        study = _study(stored, ADVICE, ADVICE, asked)
        if tables := _saved(workspace, study):
            log.info("%s: the advice is up to date", trace)
        else:
            tables = advise(get_trace(workspace, stored), baseline, goal, dask)
            if names := pseudonyms_of(workspace, stored):
                tables = {**tables, "recommendations": _without_names(names, tables["recommendations"])}
            put_study(workspace, study, tables, stored)
    for name, settings in tables["recommendations"].select("policy", "settings").drop_nulls().iter_rows():
        write_policy(workspace, name, settings, trace)
    return tables, baseline.policy if baseline else None


def _without_names(names: Pseudonyms, recommendations: pl.DataFrame) -> pl.DataFrame:
    lines = [text and site_lines_for(names, text) for text in recommendations["site_lines"]]
    return recommendations.with_columns(site_lines=pl.Series(lines, dtype=Text))


def ensure_sweep(
    workspace: Workspace, trace: str, sweep: Sweep, name: str | None = None, dask: str | None = None
) -> tuple[str, Tables]:
    """Its name and tables. What is done is stored as it goes, and is not done again."""
    stored = read_manifest(workspace).trace(trace)
    if name is not None and not (name.strip() and name.isprintable()):
        raise WhywaitError(f"{name!r} cannot name a sweep. Give it a printable name with --name.")
    require_room(workspace, [trace])
    if names := pseudonyms_of(workspace, stored):
        pools = (
            read_table(workspace, stored, "nodes", pl.Schema({"pool": Text}))["pool"].drop_nulls().unique()
        )
        renamed = [policy_for(names, policy) for policy in sweep.policies]
        sweep = replace(sweep, policies=renamed, axes=axes_for(names, sweep.axes, pools.to_list()))
    # Those of the points, since an axis may name a user's function, whose code may change.
    policies = list({id(point.policy): point.policy for point in sweep.points}.values())
    asked = (_settings(policies), sweep.axes, sweep.target_wait_s, sweep.worth, sweep.price)
    name = name or f"{'+'.join(sweep.axes) or 'policies'}-{_digest(asked)[:6]}"
    progress = _Progress(workspace, stored, _study(stored, SWEEP, name, asked), sweep)
    points, answers = progress.points, progress.answers
    if progress.rows < len(sweep.points) + len(sweep.questions):
        workload = encode(get_trace(workspace, stored)).workload
        check_points(workload, sweep)
        with runner_for(dask, [workload], [*sweep.policies, *policies]) as runner:
            progress.extend(points, sweep_points(workload, sweep, len(points), runner))
            progress.extend(answers, sweep_answers(workload, sweep, len(answers), runner))
    return name, progress.tables()


class _Progress:
    """A sweep's rows so far."""

    def __init__(self, workspace: Workspace, trace: StoredTrace, study: StoredStudy, sweep: Sweep) -> None:
        self.workspace, self.trace, self.study, self.sweep = workspace, trace, study, sweep
        saved = _saved(workspace, study)
        self.points: list[Row] = saved["sweep_points"].to_dicts() if saved else []
        self.answers: list[Row] = saved["sweep_answers"].to_dicts() if saved else []
        self._saved_rows, self._saved_at = self.rows, time.monotonic()
        if saved:
            log.info("%s are stored already", self)
        elif (study.trace, SWEEP, study.name) in read_manifest(workspace).studies:
            log.warning(
                "The sweep %r is of other settings, earlier data or an older engine, so it starts again.",
                study.name,
            )

    def __str__(self) -> str:
        questions = len(self.sweep.questions)
        answers = f" and {len(self.answers)} of {questions} answers" if questions else ""
        return f"{self.study.name}: {len(self.points):,} of {len(self.sweep.points):,} points{answers}"

    @property
    def rows(self) -> int:
        return len(self.points) + len(self.answers)

    def tables(self) -> Tables:
        return {
            "sweep_points": pl.DataFrame(self.points, SWEEP_TABLES["sweep_points"]),
            "sweep_answers": pl.DataFrame(self.answers, SWEEP_TABLES["sweep_answers"]),
            "sweep_values": sweep_values(self.sweep),
        }

    def extend(self, rows: list[Row], new_rows: Generator[Row, None, None]) -> None:
        try:
            with closing(new_rows):
                for row in new_rows:
                    rows.append(row)
                    if time.monotonic() - self._saved_at >= SAVE_EVERY_S:
                        self._save()
                        log.info("%s", self)
        finally:
            self._save()

    def _save(self) -> None:
        if self.rows > self._saved_rows:
            put_study(self.workspace, self.study, self.tables(), self.trace)
            self._saved_rows, self._saved_at = self.rows, time.monotonic()


def _settings(policies: Sequence[Policy]) -> list[tuple[str, str]]:
    return [(policy.name, policy.to_toml()) for policy in policies]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _study(stored: StoredTrace, kind: str, name: str, asked: object) -> StoredStudy:
    return StoredStudy(stored.trace, kind, name, _digest(asked), engine_hash(), folder="", tables={})


def _saved(workspace: Workspace, study: StoredStudy) -> Tables | None:
    before = read_manifest(workspace).studies.get((study.trace, study.kind, study.name))
    if not before or before.outdated or (before.inputs, before.engine) != (study.inputs, study.engine):
        return None
    if find_damage(workspace, before):
        return None
    schemas = ADVICE_TABLES if study.kind == ADVICE else SWEEP_TABLES
    return {table: read_table(workspace, before, table, schema) for table, schema in schemas.items()}
