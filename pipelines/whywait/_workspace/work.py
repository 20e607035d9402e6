"""The assets' resource: a workspace, and whatever a command has already read for it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whywait._errors import WhywaitError
from whywait._policies import DEFAULT_POLICIES, Policy, presets
from whywait._readers.options import ReadOptions
from whywait._workspace.layout import Workspace
from whywait._workspace.manifest import Source, StoredTrace, read_manifest
from whywait._workspace.replays import RECORDED, find_policy, resolve_policies
from whywait._workspace.sources import (
    Reading,
    demo_source,
    download,
    is_gone,
    is_used_as_stored,
    locate,
    read_source,
    read_sources,
    trace_names,
    windowed,
)
from whywait._workspace.store import put_trace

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
        """Bring the stored trace up to date with its source, if that is still there."""
        if reading := self.readings.get(trace):
            self.readings[trace] = None  # Frees its memory for the replays.
            return put_trace(self.workspace, reading.trace, reading.source, reading.force)
        source = self.source(trace)
        if trace in self.readings or is_gone(self.workspace, source):
            return read_manifest(self.workspace).trace(trace)
        return put_trace(self.workspace, read_source(self.workspace, source), source)

    def policy(self, trace: str, name: str) -> Policy:
        return self.policies.get((trace, name)) or find_policy(self.workspace, name, trace=trace)


def plan_run(
    workspace: Workspace,
    sources: Sequence[str],
    options: ReadOptions,
    policies: Sequence[str],
    settings: Sequence[str],
    force: bool = False,
    window: Mapping[str, Any] | None = None,
) -> Work:
    """Check the policies and read the sources, so that bad input stops a run before anything is written."""
    manifest, specs = read_manifest(workspace), policies or DEFAULT_POLICIES
    resolve_policies(workspace, specs, settings)  # A misspelt key should not have to wait for a large source.
    stored = [
        spec for spec in sources if not window and is_used_as_stored(workspace, manifest, spec, options)
    ]
    found = [locate(workspace, spec, options) for spec in sources if spec not in stored]
    work = Work(workspace, dict.fromkeys(stored))
    found = found if sources else [demo_source(workspace, options)]
    work.readings |= read_sources(workspace, [windowed(each, window, options) for each in found], force)
    for trace, reading in work.readings.items():
        has_history = (reading.trace if reading else manifest.trace(trace)).has_history
        chosen = resolve_policies(workspace, specs, settings, trace)
        if not has_history and any(policy.recorded for policy in chosen.values()):
            raise WhywaitError(
                f"The trace {trace!r} has no recorded starts for `recorded` to show. Choose another policy."
            )
        if has_history:
            chosen.setdefault(RECORDED, find_policy(workspace, RECORDED))
        work.policies |= {(trace, name): policy for name, policy in chosen.items()}
    _warn_of_omissions(work.policies.values())
    return work


def _warn_of_omissions(policies: Iterable[Policy]) -> None:
    """A site's configuration may hold settings that are not modelled. The presets' limits are no news."""
    known = {point for preset in presets() for point in preset.leaves_out}
    for policy in {policy.name: policy for policy in policies if not policy.recorded}.values():
        if omitted := [point for point in policy.leaves_out if point not in known]:
            log.warning("%s leaves out: %s", policy.name, "; ".join(omitted))
