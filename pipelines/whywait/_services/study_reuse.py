"""A stored study is reused, or resumed, while all that it was asked still stands."""

import hashlib
from collections.abc import Sequence

from whywait._model.study import Tables
from whywait._policies import Policy
from whywait._store.damage import find_damage
from whywait._store.layout import Workspace
from whywait._store.manifest import StoredStudy, StoredTrace, read_manifest
from whywait._store.parquet import read_table
from whywait._version import engine_hash


def settings_of(policies: Sequence[Policy]) -> list[tuple[str, str]]:
    return [(policy.name, policy.to_toml()) for policy in policies]


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def new_study(stored: StoredTrace, kind: str, name: str, asked: object) -> StoredStudy:
    return StoredStudy(stored.trace, kind, name, digest(asked), engine_hash(), folder="", tables={})


def saved_tables(workspace: Workspace, study: StoredStudy) -> Tables | None:
    before = read_manifest(workspace).get(study)
    if not isinstance(before, StoredStudy) or before.outdated or find_damage(workspace, before):
        return None
    is_same = (before.inputs, before.engine) == (study.inputs, study.engine)
    return {table: read_table(workspace, before, table) for table in before.tables} if is_same else None
