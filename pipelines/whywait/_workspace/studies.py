"""Computing and storing advice and sweeps. Each is reused while all that it was asked still stands."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

import whywait._studies
from whywait._engine.encode import encode
from whywait._engine.version import engine_hash
from whywait._errors import WhywaitError
from whywait._model.study import ADVICE_TABLES, SWEEP_TABLES, Tables
from whywait._policies import Policy
from whywait._studies.advice.advising import advise
from whywait._studies.advice.goal import Goal
from whywait._studies.sizing import sweep_answers
from whywait._studies.sweep import Row, Sweep, check_points, sweep_points, sweep_values
from whywait._workspace.damage import find_damage
from whywait._workspace.layout import Workspace, replace_text
from whywait._workspace.manifest import ADVICE, SWEEP, StoredStudy, StoredTrace, read_manifest
from whywait._workspace.parquet import read_table
from whywait._workspace.sites import chosen_baseline
from whywait._workspace.store import get_trace, put_study
from whywait_replay.version import source_hash

log = logging.getLogger("whywait")

SAVE_EVERY_S = 10


def ensure_advice(
    workspace: Workspace, trace: str, policy: str | None, goal: Goal
) -> tuple[Tables, Policy | None]:
    """The advice, and its baseline unless that is a preset. Recommendations go into the policies folder."""
    stored = read_manifest(workspace).trace(trace)
    with chosen_baseline(workspace, stored, policy) as baseline:
        conf = baseline and baseline.slurm_conf and baseline.slurm_conf.read_bytes()
        asked = (goal, conf, baseline and (baseline.source, baseline.spec, _settings([baseline.policy])))
        study = _study(stored, ADVICE, ADVICE, asked)
        if tables := _saved(workspace, study):
            log.info("%s: the advice is up to date", trace)
        else:
            tables = advise(get_trace(workspace, stored), baseline, goal)
            put_study(workspace, study, tables, stored)
    with workspace.locked():
        for name, settings in tables["recommendations"].select("policy", "settings").drop_nulls().iter_rows():
            file = workspace.policies / f"{name}.toml"
            if not file.exists():
                replace_text(file, settings)
            elif file.read_bytes().splitlines() != settings.encode().splitlines():
                log.warning(
                    "%s has been edited, and is left so. Delete it to get the advised one back.", file
                )
    return tables, baseline.policy if baseline else None


def ensure_sweep(
    workspace: Workspace, trace: str, sweep: Sweep, name: str | None = None
) -> tuple[str, Tables]:
    """Its name and tables. What is done is stored as it goes, and is not done again."""
    stored = read_manifest(workspace).trace(trace)
    if name is not None and not (name.strip() and name.isprintable()):
        raise WhywaitError(f"{name!r} cannot name a sweep. Give it a printable name with --name.")
    asked = (_settings(sweep.policies), replace(sweep, policies=(), worth=False), sweep.worth)
    study = _study(stored, SWEEP, name or _name_of(sweep, asked), asked)
    workload = encode(get_trace(workspace, stored)).workload
    check_points(workload, sweep)
    saved, total, values = _saved(workspace, study), len(sweep.points), sweep_values(sweep)
    points, answers = (
        saved[table].to_dicts() if saved else [] for table in ("sweep_points", "sweep_answers")
    )
    if saved:
        log.info("%s: %s of %s points are stored already", study.name, f"{len(points):,}", f"{total:,}")
    elif (trace, SWEEP, study.name) in read_manifest(workspace).studies:
        log.warning("The sweep %r was of other settings or an older engine, and is replaced.", study.name)

    def tables() -> Tables:
        rows: dict[str, list[Row]] = {"sweep_points": points, "sweep_answers": answers}
        return {t: pl.DataFrame(rows[t], SWEEP_TABLES[t]) for t in rows} | {"sweep_values": values}

    saved_rows, saved_at = len(points) + len(answers), time.monotonic()
    steps = (
        (points, sweep_points(workload, sweep, range(len(points)))),
        (answers, sweep_answers(workload, sweep, len(answers))),
    )
    try:
        for rows, new_rows in steps:
            for row in new_rows:
                rows.append(row)
                if time.monotonic() - saved_at >= SAVE_EVERY_S:
                    put_study(workspace, study, tables(), stored)
                    saved_rows, saved_at = len(points) + len(answers), time.monotonic()
                    log.info(
                        "%s: %s of %s points, %d answers",
                        study.name,
                        f"{len(points):,}",
                        f"{total:,}",
                        len(answers),
                    )
    finally:
        if len(points) + len(answers) > saved_rows:
            put_study(workspace, study, tables(), stored)
    return study.name, tables()


def _settings(policies: Sequence[Policy]) -> list[tuple[str, str]]:
    return [(policy.name, policy.to_toml()) for policy in policies]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _name_of(sweep: Sweep, asked: object) -> str:
    return f"{'+'.join(sweep.axes) or 'policies'}-{_digest(asked)[:6]}"


def _study(stored: StoredTrace, kind: str, name: str, asked: object) -> StoredStudy:
    inputs = _digest((asked, source_hash(Path(whywait._studies.__file__).parent)))
    return StoredStudy(stored.trace, kind, name, inputs, engine_hash(), folder="", tables={})


def _saved(workspace: Workspace, study: StoredStudy) -> Tables | None:
    before = read_manifest(workspace).studies.get((study.trace, study.kind, study.name))
    if not before or replace(before, folder="", tables={}) != study or find_damage(workspace, before):
        return None
    schemas = ADVICE_TABLES if study.kind == ADVICE else SWEEP_TABLES
    return {table: read_table(workspace, before, table, schema) for table, schema in schemas.items()}
