"""What is replayed when nobody names a policy: the site's own configuration, and changes to it."""

import logging

from whywait._policies import Policy
from whywait._policies.presets import DEFAULT_POLICIES, preset
from whywait._services.policies import is_derived, stored_policy
from whywait._store.damage import find_damage
from whywait._store.entries import get_trace
from whywait._store.layout import Workspace
from whywait._store.manifest import ADVICE, StoredRun, StoredStudy, read_manifest
from whywait._store.parquet import read_table
from whywait._studies.advice.goal import Goal
from whywait._systems.site import site_policy

log = logging.getLogger("whywait")

ADVISED_UP_TO = 5_000  # jobs, for which the whole search takes seconds


def default_policies(workspace: Workspace, trace: str) -> list[Policy]:
    manifest, presets = read_manifest(workspace), list(map(preset, DEFAULT_POLICIES))
    row = read_table(workspace, manifest.trace(trace), "site")
    for problem in row["problem"].drop_nulls():
        log.warning("The site's own configuration cannot be replayed, so presets are. %s", problem)
    if not (site := site_policy(row)):
        return presets
    # A change of the trace drops these, so those that are there still stand.
    if known := [stored_policy(run) for run in manifest.all(StoredRun, trace) if is_derived(run)]:
        return [site, *known]
    from whywait._studies.advice.alternatives import alternatives  # numba takes half a second to import

    found = alternatives(get_trace(workspace, manifest.trace(trace)), site)
    if found is None:
        log.warning("The replay under %s leaves jobs stuck, so presets are replayed too.", site.name)
    return [site, *(presets if found is None else found)]


def advise_if_quick(workspace: Workspace, trace: str) -> None:
    """For a site with a configuration. Advice that stands is kept, and outdated advice keeps its goal."""
    manifest, goal = read_manifest(workspace), Goal()
    stored = manifest.trace(trace)
    if stored.tables["jobs"].rows > ADVISED_UP_TO or not site_policy(read_table(workspace, stored, "site")):
        return
    for study in (each for each in manifest.all(StoredStudy, trace) if each.kind == ADVICE):
        if not study.outdated or find_damage(workspace, study):
            return
        asked = read_table(workspace, study, "advice").row(0, named=True)
        if asked["baseline_source"] == "given":
            return
        goal = Goal.of(asked)
    from whywait._services.advise import ensure_advice

    ensure_advice(workspace, trace, None, goal)
