"""Running the policies whose stored runs no longer stand."""

import logging
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from threading import Thread

from whywait._errors import WhywaitError
from whywait._model.run import Run
from whywait._model.study import Tables
from whywait._policies import Policy
from whywait._policies.settings import acts_alike
from whywait._progress import each
from whywait._pseudonyms.policies import policy_for
from whywait._services.policies import is_derived, stored_policy
from whywait._store.damage import find_damage
from whywait._store.entries import get_trace, put_run
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import PendingRun, StoredRun, editing, read_manifest
from whywait._store.parquet import read_table
from whywait._systems.site import for_history, site_policy, without_the_site
from whywait._version import engine_hash

log = logging.getLogger("whywait")

Ensured = tuple[StoredRun, bool]  # with whether it was reused


def ensure_runs(
    workspace: Workspace, trace: str, policies: Iterable[Policy], seed: int | None = None
) -> list[Ensured]:
    """Each is stored as soon as it is computed. A trace without recorded starts has no run of its history.

    Without a seed, a run keeps the one that it had.
    """
    manifest, engine, runs, done = read_manifest(workspace), engine_hash(), None, list[Ensured]()
    stored, known = manifest.trace(trace), {run.policy: run for run in manifest.known_runs(trace)}
    names, site = pseudonyms_of(workspace, stored), read_table(workspace, stored, "site")
    for given in each("Runs", [policy for policy in policies if stored.has_history or not policy.recorded]):
        policy = policy_for(names, for_history(given, stored.format, site))
        before = known.get(policy.name)
        own_seed = (before.seed if before else 0) if seed is None else seed
        if isinstance(before, StoredRun) and before.engine == engine:
            if not acts_alike(before.settings, policy):
                log.warning(
                    "%s: %s has other settings now, so its earlier run is replaced.", trace, policy.name
                )
            elif (before.seed, before.settings) == (own_seed, policy.to_toml()) and not find_damage(
                workspace, before
            ):
                log.info("%s: %s is up to date", trace, policy.name)
                done.append((before, True))
                continue
        log.info("%s: running %s", trace, policy.name)
        from whywait._studies.runs import Runs  # numba takes half a second to import

        if runs is None or runs.seed != own_seed:
            runs = Runs(lambda: get_trace(workspace, stored), own_seed)
        done.append((put_run(workspace, *_aside(runs.compute, policy), stored, own_seed, engine), False))
    return done


def _aside(compute: Callable[[Policy], tuple[Run, Tables]], policy: Policy) -> tuple[Run, Tables]:
    """In a thread that Ctrl-C need not wait for, since the kernel cannot be interrupted."""
    result: Future[tuple[Run, Tables]] = Future()

    def work() -> None:
        try:
            result.set_result(compute(policy))
        except BaseException as error:
            result.set_exception(error)

    Thread(target=work, daemon=True).start()  # Python would wait for an executor's thread at exit.
    return result.result()


def _drop_outdated_changes(workspace: Workspace, trace: str) -> None:
    """They were derived from the site as it was, and chosen on the jobs that it had."""
    if outdated := list(filter(is_derived, read_manifest(workspace).all(PendingRun, trace))):
        with editing(workspace) as manifest:
            for run in outdated:
                manifest.drop(run)


def recompute_runs(workspace: Workspace, trace: str, but: Collection[str] = ()) -> list[Policy]:
    """Compute the runs that a change of the trace left pending. One that fails stays so, and stops none."""
    done = []
    _drop_outdated_changes(workspace, trace)
    for run in (run for run in read_manifest(workspace).all(PendingRun, trace) if run.policy not in but):
        try:
            if ensure_runs(workspace, trace, [policy := _as_it_is_now(workspace, run)]):
                done.append(policy)
            else:
                log.info("%s: it has no recorded starts now, so %s is dropped", trace, run.policy)
                with editing(workspace) as manifest:
                    manifest.drop(run)
        except WhywaitError as error:
            message = "%s: %s could not be computed again, and is left out until it can. %s"
            log.warning(message, trace, run.policy, error)
    return done


def _as_it_is_now(workspace: Workspace, run: PendingRun) -> Policy:
    """The site's own policy follows its configuration."""
    policy = without_the_site(stored_policy(run))
    site = site_policy(read_table(workspace, read_manifest(workspace).trace(run.trace), "site"))
    return site if site and (site.name, site.summary) == (policy.name, policy.summary) else policy
