"""The scheduler's configuration that a trace stores, and what its system makes of it."""

import tomllib
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from whywait._model.trace import SITE, Trace
from whywait._policies import Policy
from whywait._policies.changes import Menu
from whywait._policies.settings import changed, validated
from whywait._pseudonyms.names import Pseudonyms
from whywait._pseudonyms.policies import policy_for
from whywait._pseudonyms.traces import with_pseudonyms
from whywait._systems import system_of, systems
from whywait._systems.common.translation import SitePolicy
from whywait_replay.workload import Workload

_FROM_THE_SITE = ("order", "blocking", "pools", "queues")


def site_policy(site: pl.DataFrame) -> SitePolicy | None:
    """From a trace's table `site`."""
    for row in site.drop_nulls("settings").iter_rows(named=True):
        policy = validated(f"site-{row['preset']}", tomllib.loads(row["settings"]), "The stored site")
        return SitePolicy.of(policy, row["system"], row["preset"], row["configuration"])
    return None


def menu_for(workload: Workload, policy: Policy) -> Menu | None:
    """None if no system knows the policy as its own."""
    return next((menu for _, system in systems() if (menu := system.changes(workload, policy))), None)


def without_the_site(policy: Policy) -> Policy:
    """A stored policy of history, less what `for_history` will take from the site as it is then."""
    defaults = {name: getattr(Policy(name=policy.name), name) for name in _FROM_THE_SITE}
    return policy.model_copy(update=defaults) if policy.judges_order else policy


def for_history(policy: Policy, format_name: str, site: pl.DataFrame) -> Policy:
    """A policy that judges history takes on the rules of the system that made it, and its site's order."""
    if not policy.recorded:
        return policy
    policy, own = changed(policy, **system_of(format_name).history), site_policy(site)
    if own is not None and policy.sharing.admission:
        lending = {"cluster_cohort": own.sharing.cluster_cohort}
        judged = changed(
            policy,
            sharing=dict(lending),
            blocking={"mode": own.blocking.mode, "cycle_s": own.blocking.cycle_s},
        )
        return judged.model_copy(update={"queues": own.queues})
    if own is None or own.blocking.cycle_s is None:
        return policy
    parts = {name: getattr(own, name) for name in _FROM_THE_SITE}
    by_qos: dict[str, object] = {"when": tuple(reason for reason in own.preemption.when if reason == "qos")}
    judged = changed(policy, preemption=by_qos, placement={"exclusive": own.placement.exclusive})
    return judged.model_copy(update=parts)


def hidden_site(policy: SitePolicy, names: Pseudonyms) -> SitePolicy:
    configuration = system_of(policy.system).hide_names(policy.configuration, names) or ""
    return SitePolicy.of(policy_for(names, policy), policy.system, policy.preset, configuration)


def pseudonymous(trace: Trace, key: bytes, files: Collection[str] = ()) -> Trace:
    """`files` are the names of the source's files, which notes may mention."""
    renamed = with_pseudonyms(trace, key, files)
    rows = [{"problem": "It cannot be read. Give it to `whywait policies` for the reason."}] * len(trace.site)
    if policy := site_policy(trace.site):
        rows = [hidden_site(policy, renamed.pseudonyms).row()]
    return replace(renamed, site=pl.DataFrame(rows, SITE))
