"""Taking traces through ingest, run and report: a request is checked whole, and then done step by step."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.presets import DEFAULT_POLICIES, RECORDED, presets
from whywait._pseudonyms.policies import policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.ingest.hiding import purge_names
from whywait._services.ingest.reading import Reading, read_source, read_sources
from whywait._services.ingest.storing import followers, store_reading
from whywait._services.policies import find_policy, resolve_policies
from whywait._services.report.pages import is_report_due, require_room
from whywait._services.report.traces import write_report
from whywait._services.run import ensure_runs, recompute_runs
from whywait._services.sources import (
    Request,
    download,
    is_gone,
    is_used_as_stored,
    locate,
    name_of,
    trace_names,
)
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import Source, StoredRun, StoredTrace, read_manifest
from whywait._store.ownership import require_ours

log = logging.getLogger("whywait")


@dataclass
class Work:
    """The UI knows only names. The command line has checked its input already, and hands over the results."""

    workspace: Workspace
    readings: dict[str, Reading | None] = field(default_factory=dict)  # None: use the trace as it is stored
    policies: dict[tuple[str, str], Policy] = field(default_factory=dict)  # by trace and name
    summaries: dict[str, str] = field(default_factory=dict)  # handed back, by trace
    dated_reports: list[Path] = field(default_factory=list)  # handed back

    def source(self, trace: str) -> Source:
        if reading := self.readings.get(trace):
            return reading.source
        if trace not in trace_names(self.workspace):
            raise WhywaitError(f"There is no trace named {trace!r}. Add it with `whywait ingest PATH`.")
        return locate(self.workspace, trace)

    def fetch(self, trace: str) -> Source:
        """The trace's source, downloaded if it is public and has still to be read."""
        source = self.source(trace)
        if trace not in self.readings:
            download(self.workspace, source)
        return source

    def ingest(self, trace: str) -> StoredTrace:
        """Bring the stored trace up to date with its source, if that is still there, and its runs with it.

        A caller that has named the trace in `readings` or `policies` runs those policies, and reports.
        """
        workspace, planned = self.workspace, self.planned(trace)
        if planned or trace not in self.readings:
            require_room(workspace, [trace])
        reading = self._reading(trace)
        others = store_reading(workspace, reading) if reading else []
        del reading  # Frees its memory for the replays.
        purge_names(workspace)
        if planned or trace in self.readings:
            self.policies |= {
                (trace, each.name): each for each in recompute_runs(workspace, trace, but=planned)
            }
        else:
            others.append(trace)
        for other in others:
            if recompute_runs(workspace, other) or is_report_due(workspace, other):
                write_report(workspace, other)
        return read_manifest(workspace).trace(trace)

    def run(self, trace: str, names: Iterable[str] | None = None) -> list[tuple[StoredRun, bool]]:
        """The planned runs, or these, and whether each was reused. Without history, it is passed over."""
        has_history = read_manifest(self.workspace).trace(trace).has_history
        policies = (self.policy(trace, name) for name in (self.planned(trace) if names is None else names))
        return list(
            ensure_runs(self.workspace, trace, [p for p in policies if has_history or not p.recorded])
        )

    def report(self, trace: str) -> None:
        self.summaries[trace] = write_report(self.workspace, trace)[1]

    def planned(self, trace: str) -> dict[str, Policy]:
        return {name: policy for (owner, name), policy in self.policies.items() if owner == trace}

    def _reading(self, trace: str) -> Reading | None:
        if trace in self.readings:
            reading, self.readings[trace] = self.readings[trace], None
            return reading
        source, stored = self.source(trace), read_manifest(self.workspace).traces.get(trace)
        if stored and is_gone(self.workspace, source) and not stored.has_unkeyed_pseudonyms:
            return None
        return Reading(read_source(self.workspace, source), source)

    def policy(self, trace: str, name: str) -> Policy:
        return self.policies.get((trace, name)) or find_policy(self.workspace, name, trace=trace)


def plan_ingest(workspace: Workspace, spec: str, request: Request) -> Work:
    """Read the source, and refuse whatever would stop its runs and pages from following."""
    source = locate(workspace, spec, request)
    has_runs = any(run.trace == name_of(workspace, source) for run in read_manifest(workspace).known_runs())
    if has_runs:
        require_room(workspace, [name_of(workspace, source)], workspace.dagster_home)
    else:
        require_ours(workspace, [workspace.catalog])
    return Work(workspace, {**_read(workspace, [source], request)})


def plan_run(
    workspace: Workspace,
    sources: Sequence[str],
    request: Request,
    policies: Sequence[str],
    settings: Sequence[str],
) -> Work:
    """Check the policies and read the sources, so that bad input stops a run before anything is written."""
    manifest, specs = read_manifest(workspace), policies or DEFAULT_POLICIES
    resolve_policies(workspace, specs, settings)  # A misspelt key should not have to wait for a large source.
    stored = [spec for spec in sources if is_used_as_stored(workspace, manifest, spec, request)]
    given: Sequence[str | None] = sources or [None]
    found = [locate(workspace, spec, request) for spec in given if spec not in stored]
    require_room(workspace, [*stored, *(name_of(workspace, each) for each in found)], workspace.dagster_home)
    work = Work(workspace, dict.fromkeys(stored))
    work.readings |= _read(workspace, found, request)
    as_given: list[Policy] = []
    for trace, reading in work.readings.items():
        has_history = (reading.trace if reading else manifest.trace(trace)).has_history
        chosen = resolve_policies(workspace, specs, settings, trace)
        if not has_history and any(policy.recorded for policy in chosen.values()):
            raise WhywaitError(
                f"The trace {trace!r} has no recorded starts for `recorded` to show. Choose another policy."
            )
        if has_history:
            chosen.setdefault(RECORDED, find_policy(workspace, RECORDED))
        as_given += chosen.values()
        names = pseudonyms_in(reading.trace) if reading else pseudonyms_of(workspace, manifest.trace(trace))
        renamed = (policy_for(names, policy) for policy in chosen.values())
        work.policies |= {(trace, policy.name): policy for policy in renamed}
    _warn_of_omissions(as_given)
    return work


def _read(workspace: Workspace, sources: Sequence[Source], request: Request) -> dict[str, Reading]:
    readings = read_sources(workspace, sources, request.force)
    if others := [other.trace for reading in readings.values() for other in followers(workspace, reading)]:
        require_room(workspace, others)
    return readings


def _warn_of_omissions(policies: Iterable[Policy]) -> None:
    """A site's configuration may hold settings that are not modelled. The presets' limits are no news."""
    known = {point for preset in presets() for point in preset.leaves_out}
    for policy in {policy.name: policy for policy in policies if not policy.recorded}.values():
        if omitted := [point for point in policy.leaves_out if point not in known]:
            log.warning("%s leaves out: %s", policy.name, "; ".join(omitted))
