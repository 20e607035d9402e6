"""Erasing whywait's history from the workspace's Dagster home, once it holds names that have pseudonyms."""

import sqlite3
from contextlib import closing

import dagster as dg

from whywait._dagster import assets, forecasts, studies
from whywait._dagster.internals import ASSET_JOB_PREFIX
from whywait._dagster.partitions import POLICIES, to_key
from whywait._dagster.refresh import refresh
from whywait._services.policies import policy_names
from whywait._store.layout import Workspace
from whywait._store.manifest import editing

Status = dg.DagsterRunStatus
BEGUN = [Status.STARTED, Status.CANCELING, Status.CANCELED, Status.FAILURE, Status.SUCCESS]
KEYS = {
    each.key
    for each in (
        assets.source,
        assets.trace,
        assets.runs,
        assets.catalog,
        assets.report,
        studies.advice,
        *forecasts.ASSETS,
    )
}


def erase_history(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    """Of every trace: a refresh's run covers them all, and an asset cannot be wiped by partition."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=BEGUN)):
        if _is_ours(record.dagster_run):
            instance.delete_run(record.dagster_run.run_id)
    instance.wipe_assets(list(KEYS))
    known = set(map(to_key, policy_names(workspace)))
    for key in set(instance.get_dynamic_partitions(str(POLICIES.name))) - known:  # --set puts names in them
        instance.delete_dynamic_partition(str(POLICIES.name), key)
    # SQLite leaves deleted rows in its files until they are rewritten.
    for path in workspace.dagster_home.rglob("*.db"):
        with closing(sqlite3.connect(path, timeout=60)) as con:
            con.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    with editing(workspace) as manifest:
        manifest.dagster_holds_names = False


def _is_ours(run: dg.DagsterRun) -> bool:
    """dagster.yaml may name a storage that other projects share."""
    is_of_assets = run.job_name.startswith(ASSET_JOB_PREFIX) and set(run.asset_selection or ()) <= KEYS
    return is_of_assets or run.job_name in (refresh.name, studies.sweep.name)
