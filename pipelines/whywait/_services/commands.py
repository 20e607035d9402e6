"""The commands `run` and `ingest`. All is checked and read first, so that bad input writes nothing."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.presets import DEFAULT_POLICIES, RECORDED, preset, presets
from whywait._pseudonyms.policies import policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.defaults import advise_if_quick, default_policies
from whywait._services.ingest.checks import require_storable
from whywait._services.ingest.reading import NewTrace, read_source
from whywait._services.ingest.storing import ingest, renamed_with
from whywait._services.policies import baseline_name, by_name, find_policy, resolve_policies, site_names
from whywait._services.report.pages import is_report_due
from whywait._services.run import recompute_runs
from whywait._services.sources import Request, is_used_as_stored, locate, name_of
from whywait._store.catalog import publish_catalog
from whywait._store.keys import key_for_reading, pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, read_manifest
from whywait._store.ownership import is_ours, require_ours, require_own_outputs
from whywait._store.parquet import read_table
from whywait._systems.site import site_policy

log = logging.getLogger("whywait")

ToRun = dict[str, dict[str, Policy]]  # by trace, and then by name


@dataclass
class Plan:
    workspace: Workspace
    new_traces: dict[str, NewTrace]  # The other traces of `policies` are used as they are stored.
    policies: ToRun
    takes_defaults: bool = False  # They depend on the stored trace, and are added once it is there.
    settings: Sequence[str] = ()

    def ingest(self) -> ToRun:
        """Store what was read. The runs that this makes necessary are computed, and join the policies."""
        for trace, policies in self.policies.items():
            ingest(self.workspace, self.new_traces.pop(trace, None))  # which frees its memory for the replays
            if self.takes_defaults:
                self.policies[trace] = policies = self._defaults(trace) | policies
            policies |= by_name(recompute_runs(self.workspace, trace, but=policies))
        return self.policies

    def _defaults(self, trace: str) -> dict[str, Policy]:
        workspace = self.workspace
        if not self.settings:
            chosen = by_name(default_policies(workspace, trace))
            advise_if_quick(workspace, trace)
        elif (site := baseline_name(workspace, trace)) in DEFAULT_POLICIES:
            chosen = resolve_policies(workspace, DEFAULT_POLICIES, self.settings, trace)
        else:
            chosen = by_name(find_policy(workspace, site, each, trace) for each in ((), self.settings))
        _warn_of_omissions(list(chosen.values())[:1])
        names = pseudonyms_of(workspace, read_manifest(workspace).trace(trace))
        return by_name(policy_for(names, policy) for policy in chosen.values())


class Ingested(NamedTuple):
    summary: str
    assumptions: list[tuple[str, ...]]
    to_report: ToRun  # the trace, if its report has to be written again, and its new runs
    concerns_dagster: bool  # its records may be wrong now


def ingest_source(workspace: Workspace, spec: str, request: Request) -> Ingested:
    source, home = locate(workspace, spec, request), workspace.dagster_home
    if read_manifest(workspace).known_runs(trace := name_of(workspace, source)):
        require_own_outputs(workspace, [trace], home)
    else:
        require_ours(workspace, [workspace.catalog])
    runs = Plan(workspace, _read(workspace, [source], request.force), {trace: {}}).ingest()
    publish_catalog(workspace)
    manifest = read_manifest(workspace)
    stored = manifest.trace(trace)
    jobs, excluded = (stored.tables[table].rows for table in ("jobs", "excluded"))
    nodes = read_table(workspace, stored, "nodes", "node").n_unique()
    counts = f"{jobs:,} jobs, {excluded:,} excluded, {nodes:,} nodes ({stored.format})"
    is_wrong = manifest.dagster_holds_names or bool(manifest.outdated_advice() and home.exists())
    return Ingested(
        f"{trace}: {counts}. Next: {stored.run_command}",
        read_table(workspace, stored, "assumptions").rows(),
        runs if runs[trace] or is_report_due(workspace, trace) else {},
        is_wrong and is_ours(workspace, home),
    )


def plan_run(
    workspace: Workspace,
    sources: Sequence[str],
    request: Request,
    policies: Sequence[str],
    settings: Sequence[str] = (),
) -> Plan:
    if request.options.name and len(sources) > 1:
        raise WhywaitError("--name names one trace. Give one SOURCE at a time.")
    manifest = read_manifest(workspace)
    # A misspelt key should not have to wait for a large source. A site's own policy must.
    resolve_policies(workspace, [spec for spec in policies or ["fifo"] if spec not in site_names()], settings)
    stored = [spec for spec in sources if is_used_as_stored(workspace, manifest, spec, request)]
    given: Sequence[str | None] = sources or [None]
    found = [locate(workspace, spec, request) for spec in given if spec not in stored]
    traces = [*stored, *(name_of(workspace, source) for source in found)]
    require_own_outputs(workspace, traces, workspace.dagster_home)
    plan = Plan(workspace, _read(workspace, found, request.force), {}, not policies, settings)
    as_given = dict[str, Policy]()
    for trace in traces:
        new = plan.new_traces.get(trace)
        site = site_policy(new.trace.site) if new else None
        chosen = by_name(find_policy(workspace, spec, settings, trace, site) for spec in policies)
        if (new.trace if new else manifest.trace(trace)).has_history:
            chosen.setdefault(RECORDED, preset(RECORDED))
        elif any(policy.recorded for policy in chosen.values()):
            raise WhywaitError(
                f"The trace {trace!r} has no recorded starts for `recorded` to show. Choose another policy."
            )
        as_given |= chosen
        names = pseudonyms_in(new.trace) if new else pseudonyms_of(workspace, manifest.trace(trace))
        plan.policies[trace] = by_name(policy_for(names, policy) for policy in chosen.values())
    _warn_of_omissions(as_given.values())
    return plan


def _read(workspace: Workspace, sources: Sequence[Source], force: bool) -> dict[str, NewTrace]:
    manifest, read = read_manifest(workspace), dict[str, NewTrace]()
    key = key_for_reading(workspace) if any(source.options.get("pseudonyms") for source in sources) else None
    for source in sources:
        new = NewTrace(read_source(workspace, source, key), source, force)
        require_storable(workspace, manifest, new)
        for name, other in read.items():
            if name.casefold() == new.trace.name.casefold() and other.source != source:
                raise WhywaitError(
                    f"{other.source.location} and {source.location} would both be named {new.trace.name!r}. "
                    "Give them one at a time, each with its own --name."
                )
        if others := renamed_with(workspace, new):
            require_own_outputs(workspace, [other.trace for other in others])
        read[new.trace.name] = new
    return read


def _warn_of_omissions(policies: Iterable[Policy]) -> None:
    """A site's configuration may hold settings that are not modelled. The presets' limits are no news."""
    known = {point for each in presets() for point in each.leaves_out}
    for policy in policies:
        if not policy.recorded and (omitted := [point for point in policy.leaves_out if point not in known]):
            log.warning("%s leaves out: %s", policy.name, "; ".join(omitted))
