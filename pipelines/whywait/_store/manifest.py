"""The manifest: the one file that says which Parquet folders make up the workspace.

Replacing it is the only way that anything is published, so a reader sees each trace and run whole or not at
all. Its fields are the stored format: add one only with a default, and raise FORMAT for any other change.
"""

import hashlib
import json
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.resources import files
from typing import Any, TypeVar

from whywait._errors import WhywaitError
from whywait._store.atomic import write_whole
from whywait._store.layout import Workspace

FORMAT = 1
ADVICE, SWEEP, BACKTEST, FORECAST = "advice", "sweep", "backtest", "forecast"
READINGS, USE = "readings", "use"
DELETE, WITHDRAW = "delete", "withdraw"  # what becomes of dated reports

Columns = dict[str, dict[str, str]]  # table -> column -> SQL type


@dataclass(frozen=True)
class StoredFile:
    rows: int
    size: int
    crc32: int
    modified_ns: int


@dataclass(frozen=True)
class Source:
    """Where a trace came from, and how to read it again."""

    kind: str  # demo, public or path
    location: str  # a public trace's name, or a path: relative to the workspace if inside it
    options: dict[str, Any] = field(default_factory=dict)  # the reading options that were given
    window: dict[str, Any] = field(default_factory=dict)  # since, until, warm, name; empty: the whole source
    copied_from: str = ""  # for a history, the location of the source that it began with

    @property
    def identity(self) -> tuple[object, ...]:
        return self.kind, self.location, *map(self.window.get, ("since", "until", "warm"))


@dataclass(frozen=True)
class StoredTrace:
    trace: str
    format: str
    origin: str
    credit: str
    calendar: bool
    observed_until_s: int
    source: Source
    folder: str  # under data/parquet; never rewritten, so it also identifies the content
    tables: dict[str, StoredFile]
    key_id: str = ""  # of the key that its pseudonyms were made with
    checksum: str | None = None  # of the files that it was last read from

    @property
    def has_pseudonyms(self) -> bool:
        return bool(self.source.options.get("pseudonyms"))

    @property
    def has_unkeyed_pseudonyms(self) -> bool:
        """The first release made them without a key, so that a name could be guessed."""
        return self.has_pseudonyms and not self.key_id

    @property
    def has_history(self) -> bool:
        return self.tables["attempts"].rows > 0

    @property
    def rebuild_command(self) -> str:
        return shlex.join(["whywait", "ingest", self.trace])

    @property
    def run_command(self) -> str:
        return shlex.join(["whywait", "run", self.trace])


@dataclass(frozen=True)
class StoredRun:
    trace: str
    policy: str
    basis: str
    summary: str
    oracle: bool
    settings: str
    seed: int
    kernel_seconds: float
    engine: str
    folder: str
    tables: dict[str, StoredFile]

    @property
    def rebuild_command(self) -> str:
        return shlex.join(["whywait", "run", self.trace, "-p", self.policy])


@dataclass(frozen=True)
class PendingRun:
    """A run of an earlier version of its trace, which has yet to be computed again."""

    trace: str
    policy: str
    settings: str
    seed: int


@dataclass(frozen=True)
class StoredStudy:
    trace: str
    kind: str  # advice, sweep, backtest or forecast
    name: str
    inputs: str  # a hash of all that it was asked, by which it is reused or resumed
    engine: str
    folder: str
    tables: dict[str, StoredFile]
    outdated: bool = False  # its trace has changed since
    # The data that it was made on. The first release did not say, so its studies get these when outdated.
    jobs: int | None = None
    first_submit_s: int | None = None
    last_submit_s: int | None = None
    checksum: str | None = None

    @property
    def rebuild_command(self) -> str:
        commands = {ADVICE: ["advise"], BACKTEST: ["backtest"], FORECAST: ["now", "--store"]}
        if self.kind in commands:
            return shlex.join(["whywait", *commands[self.kind], self.trace])
        return shlex.join(["whywait", "sweep", self.trace, "--name", self.name]) + " and its other options"


@dataclass(frozen=True)
class StoredMeasurements:
    trace: str
    kind: str  # readings, which outlive a version of their trace; or use, which joins them to one
    folder: str
    tables: dict[str, StoredFile]

    @property
    def rebuild_command(self) -> str:
        command = shlex.join(["whywait", "utilisation", self.trace])
        return f"{command} SOURCE --replace" if self.kind == READINGS else command


Entry = StoredTrace | StoredRun | StoredStudy | StoredMeasurements  # each has a folder
Record = Entry | PendingRun
R = TypeVar("R")

# The file's lists. Those of KEY_FIELDS that a record has tell it from all others, so a run is either stored
# or pending.
LISTS: dict[str, type[Record]] = {
    "traces": StoredTrace,
    "runs": StoredRun,
    "studies": StoredStudy,
    "measurements": StoredMeasurements,
    "owed": PendingRun,
}
KEY_FIELDS = ("trace", "policy", "kind", "name")


@dataclass
class Manifest:
    records: dict[tuple[str | None, ...], Record] = field(default_factory=dict)
    # A copy of the model's columns, which spares a query the import of polars while the model is the same.
    model: str = ""
    columns: Columns = field(default_factory=dict)
    # Traces that have just got pseudonyms, while other files still hold their names: DELETE or WITHDRAW.
    purges: dict[str, str] = field(default_factory=dict)
    dagster_holds_names: bool = False

    def all(self, kind: type[R], trace: str | None = None) -> list[R]:
        own = (record for record in self.records.values() if trace in (None, record.trace))
        return [record for record in own if isinstance(record, kind)]

    def entries(self) -> list[Entry]:
        return [record for record in self.records.values() if not isinstance(record, PendingRun)]

    @property
    def traces(self) -> dict[str, StoredTrace]:
        return {stored.trace: stored for stored in self.all(StoredTrace)}

    def trace(self, name: str) -> StoredTrace:
        if name not in self.traces:
            known = f"It has: {', '.join(sorted(self.traces))}." if self.traces else "It has none yet."
            raise WhywaitError(
                f"The workspace has no trace named {name!r}. {known} Add one with `whywait run SOURCE`."
            )
        return self.traces[name]

    def runs_of(self, trace: str) -> list[StoredRun]:
        return self.all(StoredRun, trace)

    def known_runs(self, trace: str | None = None) -> list[StoredRun | PendingRun]:
        return [*self.all(StoredRun, trace), *self.all(PendingRun, trace)]

    def measurements(self, trace: str, kind: str) -> StoredMeasurements | None:
        return next((each for each in self.all(StoredMeasurements, trace) if each.kind == kind), None)

    def outdated_advice(self) -> list[StoredStudy]:
        return [study for study in self.all(StoredStudy) if study.kind == ADVICE and study.outdated]

    def only(self, records: Iterable[Record]) -> "Manifest":
        return replace(self, records={_key(record): record for record in records})

    def about(self, trace: str) -> "Manifest":
        self.trace(trace)
        return self.only(entry for entry in self.entries() if entry.trace == trace)

    def with_runs(self, trace: str) -> "Manifest":
        """The part about one trace, which must have something to show."""
        if not self.runs_of(trace):
            command = self.trace(trace).run_command
            raise WhywaitError(f"The trace {trace!r} has no runs yet. Make them with: {command}")
        return self.about(trace)

    def get(self, like: Record) -> Record | None:
        """The record that this one would replace."""
        return self.records.get(_key(like))

    def put(self, record: Record) -> None:
        self.records[_key(record)] = record

    def drop(self, record: Record) -> None:
        """A trace takes with it all that is about it."""
        for each in self.about(record.trace).entries() if isinstance(record, StoredTrace) else [record]:
            self.records.pop(_key(each), None)

    def current_columns(self) -> Columns:
        if self.model == _model_hash():
            return self.columns
        from whywait._model.columns import sql_columns

        return sql_columns()


def read_manifest(workspace: Workspace) -> Manifest:
    if not workspace.manifest.exists():
        return Manifest()
    try:
        saved = json.loads(workspace.manifest.read_bytes())
        if saved["format"] > FORMAT:
            raise WhywaitError(
                f"The workspace {workspace.root} has format {saved['format']}, and this whywait reads up to "
                f"format {FORMAT}. Nothing was changed. Upgrade whywait, or choose another workspace with -w."
            )
        purges, holds_names = saved.get("purges", {}), saved.get("dagster_holds_names", False)
        lists = dict.fromkeys(LISTS.keys() - {"traces", "runs"}, ()) | saved  # Those two were always there.
        return Manifest({}, saved["model"], saved["columns"], purges, holds_names).only(
            _record(kind, row) for name, kind in LISTS.items() for row in lists[name]
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WhywaitError(
            f"{workspace.manifest} is damaged, or was not written by whywait ({error}). Restore it from a "
            f"backup, move {workspace.parquet} aside and run your sources again, or choose another workspace "
            "with -w."
        ) from error


@contextmanager
def editing(workspace: Workspace) -> Iterator[Manifest]:
    """Change the manifest under the lock. The change is published at once when the block succeeds."""
    with workspace.locked():
        manifest = read_manifest(workspace)
        before = {entry.folder for entry in manifest.entries()}
        yield manifest
        for folder in before - {entry.folder for entry in manifest.entries()}:
            # A retired folder's age counts from now.
            if (workspace.parquet / folder).is_dir():
                (workspace.parquet / folder).touch()
        saved = {
            "format": FORMAT,
            **{name: [asdict(record) for record in manifest.all(kind)] for name, kind in LISTS.items()},
            "purges": manifest.purges,
            "dagster_holds_names": manifest.dagster_holds_names,
            "model": _model_hash(),
            "columns": manifest.current_columns(),
        }
        write_whole(workspace.manifest, json.dumps(saved, indent=1).encode())


def _key(record: Record) -> tuple[str | None, ...]:
    return tuple(getattr(record, name, None) for name in KEY_FIELDS)


def _record(kind: Any, row: dict[str, Any]) -> Any:
    """It passes over fields that a later release of the same format added."""
    known = {part.name: row[part.name] for part in fields(kind) if part.name in row}
    if "source" in known:
        known["source"] = _record(Source, known["source"])
    if "tables" in known:
        known["tables"] = {table: _record(StoredFile, file) for table, file in known["tables"].items()}
    return kind(**known)


def _model_hash() -> str:
    sources = sorted(
        (file.name, file.read_bytes()) for file in files("whywait._model").iterdir() if file.is_file()
    )
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]
