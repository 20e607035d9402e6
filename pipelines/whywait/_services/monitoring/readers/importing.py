"""One import of readings: fitting them to a trace's nodes, and keeping count of what does not fit."""

import re
from collections import Counter
from functools import cached_property

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.monitoring import READINGS
from whywait._model.tables import conform
from whywait._pseudonyms.names import caseless_node, short_host
from whywait._services.monitoring.pseudonyms import STRANGERS, hidden_label
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import StoredTrace
from whywait._store.parquet import read_table
from whywait_analytics.words import clip, count, listing, moment

IMPOSSIBLE = "Values left out as impossible, such as NaN or DCGM's codes for a blank"


class Importer:
    def __init__(self, workspace: Workspace, trace: StoredTrace) -> None:
        self.workspace, self.trace = workspace, trace
        self.names = pseudonyms_of(workspace, trace)
        self.source = ""  # what to call it in messages and notes; never a secret
        self.if_empty = "Check that it is the right one."
        self.counts = Counter[str]()  # of what was left out or assumed
        self.remarks: list[str] = []
        self.first_s: int = self.table("jobs", "submit_s")["submit_s"].min()  # type: ignore[assignment]
        self._rows = 0
        self._times: list[int] = []
        self._matched, self._strangers = set[str](), set[str]()

    def table(self, name: str, *columns: str) -> pl.DataFrame:
        return read_table(self.workspace, self.trace, name, *columns)

    def as_stored(self, column: str, name: str) -> str:
        return self.names.of(column, name) if self.names else name

    @cached_property
    def gpus_by_node(self) -> dict[str, int]:
        return dict(self.table("nodes", "node", "gpus").group_by("node").max().sort("node").iter_rows())

    def node_of(self, host: str) -> str | None:
        """The node of that name. Case, a port, and a domain on one side only make no difference."""
        if (exact := self.as_stored("node", host)) in self.gpus_by_node:
            return exact
        plain = self.as_stored("node", re.sub(r":\d+$", "", host).lower())
        found = self._spellings.get(plain) or {
            node for node in self._spellings.get(short_host(plain), ()) if short_host(node) == node
        }
        return next(iter(found)) if len(found) == 1 else None

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        spellings: dict[str, set[str]] = {}
        for node in self.gpus_by_node:
            for spelling in (caseless_node(node), short_host(caseless_node(node))):
                spellings.setdefault(spelling, set()).add(node)
        return spellings

    def admit(self, frame: pl.DataFrame) -> pl.DataFrame:
        possible = frame.filter(pl.col("utilisation").is_between(0, 1))
        self.counts[IMPOSSIBLE] += len(frame) - len(possible)
        nodes = {host: self.node_of(host) for host in possible["node"].unique()}
        self._strangers |= {host for host, node in nodes.items() if node is None}
        self._matched |= {node for node in nodes.values() if node}
        named = possible.with_columns(
            pl.col("node").replace_strict(nodes, default=None, return_dtype=pl.String)
        )
        kept = conform(named.drop_nulls("node"), READINGS)
        if self.names:
            labels = {label: hidden_label(self.names, label) for label in kept["label"].drop_nulls().unique()}
            kept = kept.with_columns(pl.col("label").replace(labels))
        if len(kept):
            self._rows += len(kept)
            self._times += kept.select(pl.min("from_s"), pl.max("until_s")).row(0)
        return kept

    def require_readings(self) -> None:
        if self._strangers and not self._matched:
            raise WhywaitError(
                f"No host in {self.source} is a node of the trace {self.trace.trace!r}. Its hosts are "
                f"{_some(self._strangers)}, and the trace's nodes are {_some(set(self.gpus_by_node))}. "
                "Check that it is this cluster's. If those are the exporter's own Pods, set its NODE_NAME."
            )
        if not self._rows:
            reasons = "".join(f"{note} " for note in self.notes())
            raise WhywaitError(f"{self.source} has no measurement of a GPU. {reasons}{self.if_empty}")
        if max(self._times) <= self.first_s:
            raise WhywaitError(
                f"The measurements in {self.source} end at {self.moment(max(self._times))}, before the trace "
                f"{self.trace.trace!r} begins at {self.moment(self.first_s)}. Give those of the trace's time."
            )

    def moment(self, at_s: int) -> str:
        return moment(at_s, self.trace.calendar)

    @property
    def summary(self) -> str:
        return (
            f"{count(self._rows, 'reading')} on {len(self._matched):,} of the trace's "
            f"{count(len(self.gpus_by_node), 'node')}, "
            f"from {self.moment(min(self._times))} to {self.moment(max(self._times))}."
        )

    def notes(self) -> list[str]:
        notes = [*dict.fromkeys(self.remarks), *(f"{what}: {n:,}." for what, n in self.counts.items() if n)]
        if self._strangers:
            notes.append(f"{STRANGERS}: {_some(self._strangers)}.")
        return notes

    def require_calendar(self) -> None:
        if not self.trace.calendar:
            raise WhywaitError(
                f"The times of the trace {self.trace.trace!r} count from an arbitrary zero, and those of "
                f"{self.source} are dates. Ingest the trace with timestamps or Unix time."
            )


def _some(names: set[str]) -> str:
    return listing([repr(clip(name)) for name in sorted(names)])
