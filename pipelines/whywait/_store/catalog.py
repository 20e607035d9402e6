"""data/whywait.duckdb: the views in a file, for any DuckDB client. whywait never holds it open."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from duckdb import DuckDBPyConnection

from whywait._store.damage import find_damage
from whywait._store.database import (
    connect,
    empty_catalog,
    filling,
    naming_damage,
    scratch_database,
    views_hash,
    writing,
)
from whywait._store.layout import Workspace, replacing
from whywait._store.manifest import Manifest, read_manifest
from whywait._store.objectives import objectives_stamp
from whywait._store.ownership import record, remove, written
from whywait._store.view_sql import literal
from whywait._version import engine_hash

log = logging.getLogger("whywait")

# A client that opened the previous catalog can read the files that it names for at least this long.
RETIRED_FILES_KEPT_S = 3600


def publish_catalog(workspace: Workspace) -> Manifest:
    """Build the catalog aside and swap it in, so that no open client is in the way. Returns what it shows."""
    with workspace.locked():
        manifest = intact_part(workspace)
        if not _current_content(workspace, manifest):
            _replace_catalog(workspace, manifest)
        _sweep(workspace)
    return manifest


@contextmanager
def connect_quickly(workspace: Workspace, manifest: Manifest) -> Iterator[DuckDBPyConnection]:
    """As `connect`, but a private copy of the catalog, if that is current, spares opening every file."""
    if current := _current_content(workspace, manifest):
        with naming_damage(workspace, manifest), scratch_database(current) as con:
            yield con
    else:
        with connect(workspace, manifest) as con:
            yield con


def follow_move(workspace: Workspace) -> None:
    """The catalog holds absolute paths: point it at its own files again after a move or a copy."""
    with suppress(OSError):  # No catalog yet, or a workspace that may only be read.
        if not _stamp(workspace).read_text().startswith(f"{workspace.root.as_uri()} "):
            publish_catalog(workspace)


def intact_part(workspace: Workspace) -> Manifest:
    """The manifest without what is damaged, so that one bad file does not stop work on other traces."""
    manifest = read_manifest(workspace)
    for entry in manifest.entries():
        if damage := find_damage(workspace, entry, thorough=False):
            log.warning("Left out of the catalog and the index: %s", damage)
            manifest.drop(entry)
    return manifest


def _replace_catalog(workspace: Workspace, manifest: Manifest) -> None:
    inputs = _inputs(workspace, manifest)  # Before they are read, in case the objectives change meanwhile.
    with replacing(workspace.catalog) as draft, writing(workspace.catalog), scratch_database() as con:
        draft.write_bytes(empty_catalog(manifest.current_columns()))
        con.execute(f"ATTACH {literal(draft)} AS whywait; USE whywait")
        con.execute(filling(workspace, manifest))
        con.execute("CHECKPOINT; USE memory; DETACH whywait")
        content = draft.read_bytes()
        record(workspace, {workspace.catalog: content})
    workspace.catalog_log.unlink(
        missing_ok=True
    )  # One of an earlier catalog would stop this one from opening.
    with replacing(_stamp(workspace)) as draft:
        draft.write_text(_stamp_text(workspace, inputs, content))


def _current_content(workspace: Workspace, manifest: Manifest) -> bytes | None:
    """The catalog, if it was made from just this, and no client has altered it since."""
    with suppress(OSError):
        content = workspace.catalog.read_bytes()
        stamp = _stamp_text(workspace, _inputs(workspace, manifest), content)
        if _stamp(workspace).read_text() == stamp and not workspace.catalog_log.exists():
            return content
    return None


def _stamp(workspace: Workspace) -> Path:
    return workspace.catalog.with_name(".catalog-stamp")


def _inputs(workspace: Workspace, manifest: Manifest) -> bytes:
    views = views_hash(manifest.current_columns())
    return repr((manifest.entries(), views, engine_hash(), objectives_stamp(workspace))).encode()


def _stamp_text(workspace: Workspace, inputs: bytes, catalog: bytes) -> str:
    return f"{workspace.root.as_uri()} {hashlib.sha256(inputs + catalog).hexdigest()}"


def retired_folders(workspace: Workspace, trace: str | None = None) -> list[Path]:
    """Folders of Parquet files that were replaced, or abandoned by a killed command."""
    listed = {workspace.parquet / entry.folder for entry in read_manifest(workspace).entries()}
    own = (path for path in written(workspace, trace) if path.parent.parent == workspace.parquet)
    return [folder for folder in own if folder.is_dir() and folder not in listed]


def _sweep(workspace: Workspace) -> None:
    latest = time.time() - RETIRED_FILES_KEPT_S
    remove(workspace, [folder for folder in retired_folders(workspace) if folder.stat().st_mtime < latest])
