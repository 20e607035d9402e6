"""Giving a stored trace pseudonyms: what is carried over, and removing all else that holds its names."""

import logging
import shutil
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from whywait._policies import Policy
from whywait._pseudonyms.names import PSEUDONYM, Pseudonyms
from whywait._pseudonyms.policies import policy_for
from whywait._services.monitoring.pseudonyms import hide_readings
from whywait._services.report.pages import write_index
from whywait._store.catalog import publish_catalog, retired_folders
from whywait._store.damage import find_damage
from whywait._store.layout import Workspace
from whywait._store.manifest import (
    DELETE,
    READINGS,
    WITHDRAW,
    Manifest,
    PendingRun,
    StoredStudy,
    StoredTrace,
    editing,
    read_manifest,
)
from whywait._store.ownership import adopt_unlisted, is_ours, remove, written
from whywait._store.parquet import read_table
from whywait._store.privacy import make_private, make_private_folder
from whywait._systems.site import without_the_site

log = logging.getLogger("whywait")


def hide_names(workspace: Workspace, manifest: Manifest, before: StoredTrace, names: Pseudonyms) -> None:
    """The part that is published in one step with the trace. `purge_names` does the rest."""
    name = before.trace
    for run in manifest.all(PendingRun, name):
        manifest.drop(run)
        policy = without_the_site(Policy.model_validate(tomllib.loads(run.settings) | {"name": run.policy}))
        if PSEUDONYM.search(policy.to_toml()):
            log.warning(
                "%s: %s names the earlier pseudonyms, so run it again from its file.", name, run.policy
            )
            continue
        policy = policy_for(names, policy)
        manifest.put(replace(run, policy=policy.name, settings=policy.to_toml()))
    if before.key_id:  # The key was lost. What was made with it gives nothing away.
        if manifest.measurements(name, READINGS):
            log.warning("%s: its measurements have the earlier pseudonyms, so import them again.", name)
        return
    for study in manifest.all(StoredStudy, name):
        remedy = f"Make it again with: {study.rebuild_command}"
        log.warning("%s: the %s holds names, and is removed. %s", name, study.kind, remedy)
        manifest.drop(study)
    hide_readings(workspace, manifest, name, names)
    manifest.purges[name] = WITHDRAW if before.has_unkeyed_pseudonyms else DELETE
    if workspace.dagster_home.exists() and is_ours(workspace, workspace.dagster_home):
        manifest.dagster_holds_names = True


def purge_names(workspace: Workspace) -> None:
    """The manifest lists a purge until it is done, so the next command finishes one that was killed."""
    if not read_manifest(workspace).purges:
        return
    with workspace.locked():
        for trace, dated in (purges := read_manifest(workspace).purges).items():
            if dated == WITHDRAW:
                _withdraw_dated_reports(workspace, trace)
            _remove_files(workspace, trace)
        publish_catalog(workspace)
    if workspace.index.exists() and is_ours(workspace, workspace.index):
        write_index(workspace)
    with editing(workspace) as manifest:
        manifest.purges = {trace: dated for trace, dated in manifest.purges.items() if trace not in purges}


def _remove_files(workspace: Workspace, trace: str) -> None:
    adopt_unlisted(workspace)
    spared = _advised_for_others(workspace, trace)
    files = [path for path in written(workspace, trace) if not path.is_dir() and path not in spared]
    inside = [path for path in files if path.is_relative_to(workspace.root)]
    edited = remove(workspace, [*inside, *retired_folders(workspace, trace)])
    with suppress(OSError):
        workspace.dated_folder(trace).rmdir()
    log.info("%s: removed all in the workspace that whywait had written with its names", trace)
    outside = {path.parent for path in files if path not in inside}
    for place in (*edited, *sorted(folder for folder in outside if folder.parent not in outside)):
        log.warning("%s may still hold the names of %r. It is yours to delete.", place, trace)


def _withdraw_dated_reports(workspace: Workspace, trace: str) -> None:
    """They cannot be made again, and nobody asked for this change. So they are put away, and not deleted."""
    reports = [path for path in written(workspace, trace) if path.parent == workspace.dated_folder(trace)]
    folder = workspace.withdrawn(trace)
    for path in reports:
        make_private_folder(workspace, folder)
        make_private(path)
        shutil.move(path, folder / path.name)
    if reports:
        log.warning(
            "%s: the pseudonyms in its dated reports can be guessed, so they are now in %s", trace, folder
        )


def _advised_for_others(workspace: Workspace, trace: str) -> set[Path]:
    studies = [study for study in read_manifest(workspace).all(StoredStudy) if study.trace != trace]
    return {
        workspace.policies / f"{policy}.toml"
        for study in studies
        if not find_damage(workspace, study)
        for policy in read_table(workspace, study, "recommendations", "policy")["policy"]
    }
