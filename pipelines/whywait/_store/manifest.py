"""The manifest: the one file that says which Parquet folders make up the workspace.

Replacing it is the only way that anything is published, so a reader sees each trace and run whole or not at
all. Its fields are the stored format: add one only with a default, and raise FORMAT for any other change.
"""

import hashlib
import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from importlib.resources import files
from typing import Any, TypeVar

from whywait._errors import WhywaitError
from whywait._store.layout import Workspace, replacing

FORMAT = 1
ADVICE, SWEEP = "advice", "sweep"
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
    def cut(self) -> tuple[object, ...]:
        return tuple(self.window.get(key) for key in ("since", "until", "warm"))

    @property
    def identity(self) -> tuple[object, ...]:
        return self.kind, self.location, self.cut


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

    @property
    def has_unkeyed_pseudonyms(self) -> bool:
        """The first release made them without a key, so that a name could be guessed."""
        return bool(self.source.options.get("pseudonyms")) and not self.key_id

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
class OwedRun:
    """A run of an earlier version of its trace, which has yet to be computed again."""

    trace: str
    policy: str
    settings: str
    seed: int


@dataclass(frozen=True)
class StoredStudy:
    trace: str
    kind: str  # advice or sweep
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

    @property
    def rebuild_command(self) -> str:
        if self.kind == ADVICE:
            return shlex.join(["whywait", "advise", self.trace])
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


Entry = StoredTrace | StoredRun | StoredStudy | StoredMeasurements


@dataclass
class Manifest:
    traces: dict[str, StoredTrace] = field(default_factory=dict)
    runs: dict[tuple[str, str], StoredRun] = field(default_factory=dict)
    # A copy of the model's columns, which spares a query the import of polars while the model is the same.
    model: str = ""
    columns: Columns = field(default_factory=dict)
    studies: dict[tuple[str, str, str], StoredStudy] = field(default_factory=dict)  # by trace, kind and name
    measurements: dict[tuple[str, str], StoredMeasurements] = field(default_factory=dict)  # by trace and kind
    owed: dict[tuple[str, str], OwedRun] = field(default_factory=dict)
    # Traces that have just got pseudonyms, while other files still hold their names: DELETE or WITHDRAW.
    purges: dict[str, str] = field(default_factory=dict)
    dagster_holds_names: bool = False

    def trace(self, name: str) -> StoredTrace:
        if name not in self.traces:
            known = f"It has: {', '.join(sorted(self.traces))}." if self.traces else "It has none yet."
            raise WhywaitError(
                f"The workspace has no trace named {name!r}. {known} Add one with `whywait run SOURCE`."
            )
        return self.traces[name]

    def runs_of(self, trace: str) -> list[StoredRun]:
        return [run for run in self.runs.values() if run.trace == trace]

    def owed_of(self, trace: str) -> list[OwedRun]:
        return [run for run in self.owed.values() if run.trace == trace]

    def known_runs(self) -> list[StoredRun | OwedRun]:
        return [*self.runs.values(), *self.owed.values()]

    def entries(self) -> list[Entry]:
        return [
            *self.traces.values(),
            *self.runs.values(),
            *self.studies.values(),
            *self.measurements.values(),
        ]

    def with_runs(self, trace: str) -> "Manifest":
        """The part about one trace, which must have something to show."""
        part = self.about(trace)
        if not part.runs:
            command = part.trace(trace).run_command
            raise WhywaitError(f"The trace {trace!r} has no runs yet. Make them with: {command}")
        return part

    def about(self, trace: str) -> "Manifest":
        stored, runs = self.trace(trace), {(trace, run.policy): run for run in self.runs_of(trace)}
        studies = {key: study for key, study in self.studies.items() if study.trace == trace}
        measurements = {key: part for key, part in self.measurements.items() if part.trace == trace}
        return Manifest({trace: stored}, runs, self.model, self.columns, studies, measurements)

    def drop(self, entry: Entry) -> None:
        """Remove an entry. A trace takes with it all that was computed from it."""
        if isinstance(entry, StoredRun):
            self.runs.pop((entry.trace, entry.policy), None)
        elif isinstance(entry, StoredStudy):
            self.studies.pop((entry.trace, entry.kind, entry.name), None)
        elif isinstance(entry, StoredMeasurements):
            self.measurements.pop((entry.trace, entry.kind), None)
        else:
            del self.traces[entry.trace]
            self.measurements.pop((entry.trace, USE), None)
            self.studies = {key: study for key, study in self.studies.items() if study.trace != entry.trace}
            self.runs = {key: run for key, run in self.runs.items() if run.trace != entry.trace}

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
        traces = [
            _entry(StoredTrace, row | {"source": _known(Source, row["source"])}) for row in saved["traces"]
        ]
        runs = [_entry(StoredRun, row) for row in saved["runs"]]
        studies = [_entry(StoredStudy, row) for row in saved.get("studies", [])]
        measurements = [_entry(StoredMeasurements, row) for row in saved.get("measurements", [])]
        return Manifest(
            {trace.trace: trace for trace in traces},
            {(run.trace, run.policy): run for run in runs},
            saved["model"],
            saved["columns"],
            {(study.trace, study.kind, study.name): study for study in studies},
            {(part.trace, part.kind): part for part in measurements},
            {(row["trace"], row["policy"]): _known(OwedRun, row) for row in saved.get("owed", [])},
            saved.get("purges", {}),
            saved.get("dagster_holds_names", False),
        )
    except (ValueError, KeyError, TypeError) as error:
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
            # The sweep counts a retired folder's age from now.
            if (workspace.parquet / folder).is_dir():
                (workspace.parquet / folder).touch()
        saved = {
            "format": FORMAT,
            "traces": [asdict(trace) for trace in manifest.traces.values()],
            "runs": [asdict(run) for run in manifest.runs.values()],
            "studies": [asdict(study) for study in manifest.studies.values()],
            "measurements": [asdict(part) for part in manifest.measurements.values()],
            "owed": [asdict(run) for run in manifest.owed.values()],
            "purges": manifest.purges,
            "dagster_holds_names": manifest.dagster_holds_names,
            "model": _model_hash(),
            "columns": manifest.current_columns(),
        }
        with replacing(workspace.manifest) as draft:
            draft.write_text(json.dumps(saved, indent=1))


Record = TypeVar(
    "Record", StoredTrace, StoredRun, StoredStudy, StoredMeasurements, StoredFile, OwedRun, Source
)


def _entry(kind: type[Record], row: dict[str, Any]) -> Record:
    tables = {table: _known(StoredFile, file) for table, file in row["tables"].items()}
    return _known(kind, row | {"tables": tables})


def _known(kind: type[Record], row: dict[str, Any]) -> Record:
    """Build a record, passing over fields that a later release of the same format added."""
    return kind(**{part.name: row[part.name] for part in fields(kind) if part.name in row})


def _model_hash() -> str:
    sources = sorted(
        (file.name, file.read_bytes()) for file in files("whywait._model").iterdir() if file.is_file()
    )
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]
