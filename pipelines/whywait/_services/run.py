"""Running the policies whose stored runs no longer stand."""

import logging
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._pseudonyms.policies import policy_for
from whywait._services.policies import stored_policy
from whywait._store.damage import find_damage
from whywait._store.entries import get_trace, put_run
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import StoredRun, editing, read_manifest
from whywait._systems.site import for_history
from whywait._version import engine_hash

log = logging.getLogger("whywait")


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
    for policy in (for_history(policy_for(names, policy), stored.format) for policy in policies):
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
        from whywait._studies.runs import Runs  # numba takes half a second to import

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
