"""What POLICY means in a workspace."""

import logging
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.presets import RECORDED, preset_texts
from whywait._policies.settings import validated
from whywait._pseudonyms.names import PSEUDONYM
from whywait._store.layout import Workspace
from whywait._store.manifest import PendingRun, StoredRun, read_manifest
from whywait._systems.policies import load_policy, policy_files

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


def find_policy(
    workspace: Workspace, spec: str, settings: Sequence[str] = (), trace: str | None = None
) -> Policy:
    """POLICY is a preset, a file, a name in the policies folder, or else a stored run's policy."""
    defined = spec in {*policy_files(workspace.policies), *preset_texts()} or Path(spec).is_file()
    manifest = read_manifest(workspace)
    stored = [run for run in manifest.known_runs() if run.policy == spec]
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
