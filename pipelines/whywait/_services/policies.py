"""What POLICY means in a workspace."""

import logging
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.changes import CHANGED
from whywait._policies.presets import DEFAULT_POLICIES, RECORDED, preset_texts
from whywait._policies.settings import acts_alike, validated
from whywait._pseudonyms.names import PSEUDONYM
from whywait._store.layout import Workspace
from whywait._store.manifest import PendingRun, StoredRun, read_manifest
from whywait._store.parquet import read_table
from whywait._systems.policies import load_policy, policy_files, with_settings
from whywait._systems.site import site_policy

log = logging.getLogger("whywait")


def policy_names(workspace: Workspace) -> list[str]:
    """Every policy that a name alone can reach: presets, the workspace's files, and those of stored runs."""
    stored = [run.policy for run in read_manifest(workspace).known_runs()]
    own = [policy.name for policy in own_policies(workspace)]
    return list(dict.fromkeys([*own, RECORDED, *preset_texts(), *stored]))


def own_policies(workspace: Workspace) -> list[Policy]:
    policies = []
    for file in policy_files(workspace.policies).values():
        try:
            policies.append(load_policy(str(file)))
        except WhywaitError as error:
            log.warning("%s", error)
    return policies


def site_names() -> set[str]:
    """Those that a trace's own configuration may have."""
    return {f"site-{name}" for name in preset_texts()}


def _site_of(workspace: Workspace, trace: str | None) -> Policy | None:
    stored = read_manifest(workspace).traces.get(trace or "")
    return site_policy(read_table(workspace, stored, "site")) if stored else None


def baseline_name(workspace: Workspace, trace: str) -> str:
    site = _site_of(workspace, trace)
    return site.name if site else DEFAULT_POLICIES[0]


def is_derived(run: StoredRun | PendingRun) -> bool:
    """Whether it is a change to the site's configuration that whywait chose."""
    return str(tomllib.loads(run.settings).get("summary")).endswith(CHANGED)


def find_policy(
    workspace: Workspace,
    spec: str,
    settings: Sequence[str] = (),
    trace: str | None = None,
    site: Policy | None = None,
) -> Policy:
    """POLICY is a preset, a file, a name in the policies folder, the trace's own, or else a stored run's.

    `site` is that of a trace that is not stored yet.
    """
    defined = spec in {*policy_files(workspace.policies), *preset_texts()} or Path(spec).is_file()
    manifest = read_manifest(workspace)
    stored = [run for run in manifest.known_runs() if run.policy == spec]
    if (
        not defined
        and spec in site_names()
        and (site := site or _site_of(workspace, trace))
        and site.name == spec
    ):
        # A run of that name may be of some other file, which was given with -p.
        others = (run.settings for run in stored if run.trace == trace)
        if all(
            tomllib.loads(each).get("summary") == site.summary or acts_alike(each, site) for each in others
        ):
            return with_settings(site, settings)
    if defined or settings or not stored:
        return load_policy(spec, settings, workspace.policies)
    run, target = max(stored, key=lambda run: run.trace == trace), manifest.traces.get(trace or "")
    if target and not target.key_id and run.trace != trace and PSEUDONYM.search(run.settings):
        raise WhywaitError(
            f"The run {spec} has the pseudonyms of {run.trace!r}, which {trace!r} lacks. Give its file."
        )
    return stored_policy(run)


def stored_policy(run: StoredRun | PendingRun) -> Policy:
    return validated(run.policy, tomllib.loads(run.settings), f"The stored run {run.policy} of {run.trace}")


def resolve_policies(
    workspace: Workspace, specs: Sequence[str], settings: Sequence[str], trace: str | None = None
) -> dict[str, Policy]:
    return by_name(find_policy(workspace, spec, settings, trace) for spec in specs)


def by_name(policies: Iterable[Policy]) -> dict[str, Policy]:
    chosen: dict[str, Policy] = {}
    for policy in policies:
        if chosen.setdefault(policy.name, policy).to_toml() != policy.to_toml():
            raise WhywaitError(f"Two different policies are named {policy.name!r}. Give one another name.")
    return chosen
