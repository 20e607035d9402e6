"""Advising on a trace: in memory, or stored with the policy files that reproduce it."""

import hashlib
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.study import Tables
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._pseudonyms.names import Pseudonyms
from whywait._pseudonyms.policies import axes_for, policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.policies import find_policy
from whywait._services.report.pages import Report
from whywait._services.report.traces import show_study
from whywait._services.study_reuse import new_study, saved_tables, settings_of
from whywait._store.entries import get_trace, put_study
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import ADVICE, StoredTrace, read_manifest
from whywait._store.ownership import is_ours, require_own_outputs, write_files
from whywait._store.parquet import read_table
from whywait._studies.advice.advising import advise
from whywait._studies.advice.baseline import require_runnable
from whywait._studies.advice.goal import Goal
from whywait._studies.text import advice_text
from whywait._systems.common.translation import SitePolicy
from whywait._systems.site import hidden_site, site_policy
from whywait_analytics.words import clip, listing

log = logging.getLogger("whywait")


def advise_in_memory(trace: Trace, given: Policy | None, goal: Goal, dask: str | None) -> Tables:
    names = pseudonyms_in(trace)
    return advise(trace, given and _renamed(given, names), _priced(goal, trace.nodes, names), dask)


def goal_for(workspace: Workspace, trace: str, goal: Goal) -> Goal:
    """With the trace's own names, so that no other is kept in Dagster's records."""
    stored = read_manifest(workspace).trace(trace)
    return _priced(goal, read_table(workspace, stored, "nodes"), pseudonyms_of(workspace, stored))


def _priced(goal: Goal, nodes: pl.DataFrame, names: Pseudonyms | None) -> Goal:
    kinds = {*nodes["gpu_type"].drop_nulls(), *"|".join(nodes["pool"].drop_nulls()).split("|")} - {""}
    prices = []
    for label, amount in goal.prices.items():
        (axis,) = axes_for(names, {f"add_nodes.{label}": []}, nodes)
        if (own := axis.partition(".")[2]) and own not in kinds and own not in nodes["node"]:
            known = listing(sorted(map(clip, kinds)), 12) or "no pools or GPU types"
            raise WhywaitError(
                f"--node-price {clip(label)}: no node has that name or kind. The trace has {known}."
            )
        prices.append(f"{own}={amount!r}")
    return replace(goal, node_prices=prices)


def check_advice(workspace: Workspace, trace: str, spec: str | None) -> Policy | None:
    """Refuse what would stop it, and return the baseline that the user gave."""
    stored = read_manifest(workspace).trace(trace)
    require_own_outputs(workspace, [trace], workspace.dagster_home)
    if spec is None:
        return None
    policy = find_policy(workspace, spec, trace=trace)
    require_runnable(policy)
    return _renamed(policy, pseudonyms_of(workspace, stored))


def ensure_advice(
    workspace: Workspace, trace: str, spec: str | None, goal: Goal, dask: str | None = None
) -> Tables:
    """Recommendations go into the policies folder."""
    stored, given = read_manifest(workspace).trace(trace), check_advice(workspace, trace, spec)
    goal = goal_for(workspace, trace, goal)
    configuration = given.configuration if isinstance(given, SitePolicy) else None
    study = new_study(stored, ADVICE, ADVICE, (goal, spec, given and settings_of([given]), configuration))
    if tables := saved_tables(workspace, study):
        log.info("%s: the advice is up to date", trace)
    else:
        spec_of = partial(_spec_of, workspace, stored, spec)
        tables = advise(get_trace(workspace, stored), given, goal, dask, spec_of)
        put_study(workspace, study, tables, stored)
    for name, settings in tables["recommendations"].select("policy", "settings").drop_nulls().iter_rows():
        _write_policy(workspace, name, settings, trace)
    return tables


def show_advice(workspace: Workspace, trace: str, spec: str | None, tables: Tables) -> Report:
    """Put it in the trace's report."""
    name, source = tables["advice"].select("baseline", "baseline_source").row(0)
    site = read_table(workspace, read_manifest(workspace).trace(trace), "site")
    baseline = site_policy(site) if source == "site" else None
    page = show_study(workspace, trace, baseline or find_policy(workspace, spec or name, trace=trace))
    return Report(page, advice_text(tables, read_manifest(workspace).trace(trace).format))


def _renamed(policy: Policy, names: Pseudonyms | None) -> Policy:
    return (
        hidden_site(policy, names) if names and isinstance(policy, SitePolicy) else policy_for(names, policy)
    )


def _spec_of(workspace: Workspace, stored: StoredTrace, spec: str | None, baseline: Policy) -> str:
    """A path may give a name away, and a name may mean something else here. Such a baseline gets a file."""
    if spec and not (stored.key_id and Path(spec).exists()):
        return baseline.name if stored.key_id else spec
    if not spec and find_policy(workspace, baseline.name, trace=stored.trace) == baseline:
        return baseline.name
    settings = baseline.to_toml()
    name = f"{file_name(baseline.name)}-{hashlib.sha256(settings.encode()).hexdigest()[:4]}"
    _write_policy(workspace, name, settings, stored.trace)
    return name


def _write_policy(workspace: Workspace, name: str, settings: str, trace: str) -> None:
    file = workspace.policies / f"{name}.toml"
    with workspace.locked():
        if is_ours(workspace, file):
            write_files(workspace, {file: settings.encode()}, [trace])
        elif not file.is_file() or file.read_bytes().splitlines() != settings.encode().splitlines():
            log.warning("%s has been edited, and is left so. Delete it to get the advised one back.", file)
