"""Which policies to run on a trace, and running those whose stored runs no longer stand."""

import logging
import threading
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from whywait._engine.version import engine_hash
from whywait._errors import WhywaitError
from whywait._policies import Policy, load_policy, policy_files, presets
from whywait._policies.settings import validated
from whywait._pseudonyms.names import PSEUDONYM
from whywait._pseudonyms.policies import policy_for
from whywait._workspace.damage import find_damage
from whywait._workspace.keys import pseudonyms_of
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import OwedRun, StoredRun, editing, read_manifest
from whywait._workspace.store import get_trace, put_run

log = logging.getLogger("whywait")

RECORDED = "recorded"


def policy_names(workspace: Workspace) -> list[str]:
    """Every policy that a name alone can reach: presets, the workspace's files, and those of stored runs."""
    stored = [run.policy for run in read_manifest(workspace).known_runs()]
    own = [policy.name for policy in own_policies(workspace)]
    return list(dict.fromkeys([*own, RECORDED, *(preset.name for preset in presets()), *stored]))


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
    own = policy_files(workspace.policies)
    defined = spec in {RECORDED, *own, *(preset.name for preset in presets())} or Path(spec).is_file()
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


def stored_policy(run: StoredRun | OwedRun) -> Policy:
    return validated(run.policy, tomllib.loads(run.settings), f"The stored run {run.policy} of {run.trace}")


def resolve_policies(
    workspace: Workspace, specs: Sequence[str], settings: Sequence[str], trace: str | None = None
) -> dict[str, Policy]:
    chosen: dict[str, Policy] = {}
    for spec in specs:
        policy = find_policy(workspace, spec, settings, trace)
        if chosen.setdefault(policy.name, policy).to_toml() != policy.to_toml():
            raise WhywaitError(f"Two different policies would both be named {policy.name!r}. Rename {spec}.")
    return chosen


def recompute_runs(workspace: Workspace, trace: str, but: Collection[str] = ()) -> list[Policy]:
    """Compute the runs that a change of the trace left owed. One that fails stays owed, and stops none."""
    manifest, done = read_manifest(workspace), []
    for owed in (run for run in manifest.owed_of(trace) if run.policy not in but):
        try:
            policy = stored_policy(owed)
            if policy.recorded and not manifest.trace(trace).has_history:
                log.info("%s: it has no recorded starts now, so %s is dropped", trace, owed.policy)
                with editing(workspace) as edited:
                    edited.owed.pop((trace, owed.policy), None)
            else:
                list(ensure_runs(workspace, trace, [policy]))
                done.append(policy)
        except WhywaitError as error:
            log.warning(
                "%s: %s could not be computed again, and is left out until it can. %s",
                trace,
                owed.policy,
                error,
            )
    return done


def ensure_runs(
    workspace: Workspace, trace: str, policies: Sequence[Policy], seed: int | None = None
) -> Iterator[tuple[StoredRun, bool]]:
    """Give each policy's run, and whether it was reused. Each is stored as soon as it is computed.

    Without a seed, a run keeps the one that it had.
    """
    manifest, engine, runs = read_manifest(workspace), engine_hash(), None
    stored = manifest.trace(trace)
    names, given_seed = pseudonyms_of(workspace, stored), seed
    seeds = {run.policy: run.seed for run in manifest.known_runs() if run.trace == trace}
    for policy in (policy_for(names, policy) for policy in policies):
        seed = seeds.get(policy.name, 0) if given_seed is None else given_seed
        runs = runs if runs and runs.seed == seed else None
        before, settings = manifest.runs.get((trace, policy.name)), policy.to_toml()
        if before and before.engine == engine:
            if (before.settings, before.seed) == (settings, seed) and not find_damage(workspace, before):
                log.info("%s: %s is up to date", trace, policy.name)
                yield before, True
                continue
            if before.settings != settings:
                log.warning(
                    "%s: %s has other settings now, so its earlier run is replaced.", trace, policy.name
                )
        log.info("%s: running %s", trace, policy.name)
        from whywait._studies.of_run import Runs  # numba takes half a second to import

        with _explaining_delay() if runs is None else nullcontext():
            runs = runs or Runs(lambda: get_trace(workspace, stored), seed)
            run, studies = runs.compute(policy)
            computed = put_run(workspace, run, stored, seed, engine, studies)
            del run  # before the next one is computed
        yield computed, False


@contextmanager
def _explaining_delay() -> Iterator[None]:
    notice = "Still working. If this is the first run since installing, compiling adds about a minute."
    timer = threading.Timer(5, log.info, [notice])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
