"""What a scheduler or a trace format offers. Only `recognises` and `read` are required."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.source import Matches, Source
from whywait._policies import Policy
from whywait._policies.changes import Menu
from whywait._pseudonyms.names import Pseudonyms
from whywait._systems.common.draft import Draft
from whywait._systems.common.translation import Translation
from whywait_replay.workload import Workload


class ExportKind(NamedTuple):
    """A file's part in a history that grows."""

    role: str  # a word that begins the name it is kept under
    # It holds jobs; or adds something else; or replaces the last of its role; or the last of its name.
    effect: Literal["jobs", "adds", "replaces", "configures"]
    cluster: str | None = None  # that it names
    kept_name: str | None = None  # if it configures
    dated_by_path: bool = False  # the same bytes at another path are of another time


def any_file(matches: Matches) -> Callable[[Source], bool]:
    """The usual `recognises`."""
    return lambda source: any(map(matches, source))


def _nothing(*_: object) -> None:
    return None


@dataclass(frozen=True)
class System:
    recognises: Callable[[Source], bool]
    read: Callable[[Source, ReadOptions], Draft]
    # Given a file and its text, or a folder: the configuration in it, if it is this system's.
    policy: Callable[[Path, str | None], Translation | None] = _nothing
    # The changes worth trying, if the policy is this system's.
    changes: Callable[[Workload, Policy], Menu | None] = _nothing
    # A stored configuration's text, with pseudonyms.
    hide_names: Callable[[str, Pseudonyms], str | None] = _nothing
    # For the inbox. Without it, the system's traces cannot grow.
    export_kind: Callable[[SourceFile], ExportKind | None] | None = None
    exports: str = ""  # what `export_kind` knows, in words
    # Of the jobs that a later export lacks, those that are lost; given them, and all jobs before and after.
    lost_jobs: Callable[[pl.DataFrame, pl.DataFrame, pl.DataFrame], pl.DataFrame] | None = None
    # Given a number of days: a shell script that exports them into the folder that it is given.
    collect: Callable[[int], str] | None = None
    # For a scheduler that forgets: writes to a folder until it is stopped, or only what there is now.
    watch: Callable[[Path, bool], None] | None = None
    manifests: Callable[[], str] | None = None  # that run `watch` in the cluster
    presets: tuple[str, ...] = ()  # that may stand for it where no configuration is at hand
    history: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # settings that judge its history
    # What the scheduler calls a limit, given its rule and the columns that tell it from others.
    limit_name: Callable[[Mapping[str, str | None]], str | None] = _nothing
    # It checks a request against limits, so a job that ran though it alone exceeds one was let off, and a
    # job that names no GPU type escapes the limits on types.
    checks_limits: bool = False
    # Given two stored configurations: what differs, in its own words.
    changed_keys: Callable[[str, str], list[str] | None] = _nothing
