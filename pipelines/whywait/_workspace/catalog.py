"""data/whywait.duckdb: the views in a file, for any DuckDB client. whywait never holds it open."""

import hashlib
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from duckdb import DuckDBPyConnection

import whywait_analytics
from whywait._engine.version import engine_hash
from whywait._monitoring.listing import objectives_stamp
from whywait._workspace.damage import find_damage
from whywait._workspace.database import create_all_views, literal, naming_damage, scratch_database
from whywait._workspace.layout import Workspace, replace_text, replacing
from whywait._workspace.manifest import Manifest, read_manifest

log = logging.getLogger("whywait")

# A client that opened the previous catalog can read the files that it names for at least this long.
RETIRED_FILES_KEPT_S = 3600


def publish_catalog(workspace: Workspace) -> Manifest:
    """Build the catalog aside and swap it in, so that no open client is in the way. Returns what it shows."""
    with workspace.locked():
        manifest = intact_part(workspace)
        with replacing(workspace.catalog) as draft, scratch_database() as con:
            con.execute(f"ATTACH {literal(draft)} AS whywait (STORAGE_VERSION 'v1.0.0'); USE whywait; BEGIN")
            create_all_views(con, workspace, manifest)
            con.execute("COMMIT; USE memory; DETACH whywait")
            fingerprint = _fingerprint(workspace, manifest, draft.read_bytes())
        # A log that a client left for the previous file would stop this one from opening.
        Path(f"{workspace.catalog}.wal").unlink(missing_ok=True)
        replace_text(_stamp(workspace), f"{workspace.root.as_uri()} {fingerprint}")
        _sweep(workspace)
    return manifest


@contextmanager
def connect_quickly(workspace: Workspace, manifest: Manifest) -> Iterator[DuckDBPyConnection]:
    """As `connect`, but a private copy of the catalog, if that is current, spares making the views."""
    current = None
    with suppress(OSError):
        content = workspace.catalog.read_bytes()
        if _stamp(workspace).read_text().endswith(_fingerprint(workspace, manifest, content)):
            current = content
    with naming_damage(workspace, manifest), scratch_database(current) as con:
        if not current:
            create_all_views(con, workspace, manifest)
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


def _stamp(workspace: Workspace) -> Path:
    return workspace.catalog.with_name(".catalog-stamp")


def _fingerprint(workspace: Workspace, manifest: Manifest, catalog: bytes) -> str:
    """Of the catalog, which a client may have altered, and of all that it was made from."""
    views = sorted(Path(whywait_analytics.__file__).with_name("sql").rglob("*.*"))
    inputs = (
        workspace.root,
        manifest.entries(),
        manifest.current_columns(),
        engine_hash(),
        objectives_stamp(workspace),
    )
    return hashlib.sha256(
        b"".join([catalog, repr(inputs).encode(), *map(Path.read_bytes, views)])
    ).hexdigest()


def _sweep(workspace: Workspace) -> None:
    """Delete folders that were replaced, or abandoned by a killed command, long enough ago."""
    listed = {workspace.parquet / entry.folder for entry in read_manifest(workspace).entries()}
    for kind in ("traces", "runs", "studies", "measurements"):
        for folder in set(workspace.parquet.glob(f"{kind}/*.{'[0-9a-f]' * 8}")) - listed:
            if time.time() - folder.stat().st_mtime > RETIRED_FILES_KEPT_S:
                shutil.rmtree(folder, ignore_errors=True)
