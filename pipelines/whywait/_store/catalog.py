"""The workspace as views: in a private connection, and in data/whywait.duckdb for any DuckDB client."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from whywait._store import database
from whywait._store.atomic import write_whole
from whywait._store.damage import find_damage, require_intact, table_path
from whywait._store.layout import Workspace
from whywait._store.manifest import Manifest, StoredRun, StoredStudy, read_manifest
from whywait._store.objectives import objective_rows, objectives_stamp
from whywait._store.ownership import remove, write_files, written
from whywait._version import engine_hash

log = logging.getLogger("whywait")

# A client that opened the previous catalog can read the files that it names for at least this long.
RETIRED_FILES_KEPT_S = 3600


@contextmanager
def connect(workspace: Workspace, manifest: Manifest | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private connection to the workspace as it is now, or to part of its manifest.

    The catalog is never held open. If it shows just this, a copy of it spares opening every file.
    """
    manifest = manifest or read_manifest(workspace)
    require_intact(workspace, manifest.entries(), thorough=False)
    current = _current_catalog(workspace, manifest)
    try:
        with database.scratch_database(current or database.empty_catalog(manifest.current_columns())) as con:
            yield con if current else con.execute(f"BEGIN; {_stored_views(workspace, manifest)}; COMMIT")
    except duckdb.Error:
        require_intact(workspace, manifest.entries())
        raise


def publish_catalog(workspace: Workspace) -> Manifest:
    """Build the catalog aside and swap it in, so that no open client is in the way. Returns what it shows."""
    with workspace.locked():
        manifest = intact_part(workspace)
        if not _current_catalog(workspace, manifest):
            _replace_catalog(workspace, manifest)
        latest = time.time() - RETIRED_FILES_KEPT_S
        remove(workspace, [each for each in retired_folders(workspace) if each.stat().st_mtime < latest])
    return manifest


def follow_move(workspace: Workspace) -> None:
    """The catalog holds absolute paths: point it at its own files again after a move or a copy."""
    with suppress(OSError):  # No catalog yet, or a workspace that may only be read.
        if not workspace.catalog_stamp.read_text().startswith(f"{workspace.root.as_uri()} "):
            publish_catalog(workspace)


def intact_part(workspace: Workspace) -> Manifest:
    """The manifest without what is damaged, so that one bad file does not stop work on other traces."""
    manifest = read_manifest(workspace)
    for entry in manifest.entries():
        if damage := find_damage(workspace, entry, thorough=False):
            log.warning("Left out of the catalog and the index: %s", damage)
            manifest.drop(entry)
    return manifest


def retired_folders(workspace: Workspace, trace: str | None = None) -> list[Path]:
    """Folders of Parquet files that were replaced, or abandoned by a killed command."""
    listed = {workspace.parquet / entry.folder for entry in read_manifest(workspace).entries()}
    own = (path for path in written(workspace, trace) if path.parent.parent == workspace.parquet)
    return [folder for folder in own if folder.is_dir() and folder not in listed]


def _stored_views(workspace: Workspace, manifest: Manifest) -> str:
    """The SQL that points an empty catalog at the manifest's rows and files."""
    engine, columns = engine_hash(), manifest.current_columns()
    listed = {
        "traces": [vars(trace) for trace in manifest.traces.values()],
        "runs": [vars(run) | {"stale": run.engine != engine} for run in manifest.all(StoredRun)],
        "studies": [vars(study) | {"stale": study.engine != engine} for study in manifest.all(StoredStudy)],
        "objectives": objective_rows(workspace, manifest.traces),
    }
    views = [database.listed_view(name, (database.LISTINGS | columns)[name], listed[name]) for name in listed]
    for table in columns:
        if paths := [
            table_path(workspace, each, table) for each in manifest.entries() if table in each.tables
        ]:
            views.append(database.stored_relation(table, columns[table], database.parquet_rows(paths)))
    return ";".join(views)


def _replace_catalog(workspace: Workspace, manifest: Manifest) -> None:
    inputs = _inputs(workspace, manifest)  # Before they are read, in case the objectives change meanwhile.
    views, empty = _stored_views(workspace, manifest), database.empty_catalog(manifest.current_columns())
    content = database.database_file(lambda con: con.execute(views), empty)
    write_files(workspace, {workspace.catalog: content})
    # The log of an earlier catalog would stop this one from opening.
    workspace.catalog_log.unlink(missing_ok=True)
    write_whole(workspace.catalog_stamp, _stamp(workspace, inputs, content))


def _current_catalog(workspace: Workspace, manifest: Manifest) -> bytes | None:
    """Its content, if it was made from just this, and no client has altered it since."""
    with suppress(OSError):
        content = workspace.catalog.read_bytes()
        stamp = _stamp(workspace, _inputs(workspace, manifest), content)
        if workspace.catalog_stamp.read_bytes() == stamp and not workspace.catalog_log.exists():
            return content
    return None


def _inputs(workspace: Workspace, manifest: Manifest) -> bytes:
    views = database.views_hash(manifest.current_columns())
    return repr((manifest.entries(), views, engine_hash(), objectives_stamp(workspace))).encode()


def _stamp(workspace: Workspace, inputs: bytes, catalog: bytes) -> bytes:
    return f"{workspace.root.as_uri()} {hashlib.sha256(inputs + catalog).hexdigest()}".encode()
