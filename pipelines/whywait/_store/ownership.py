"""The ledger of what whywait wrote. Nothing else is ever replaced or deleted.

A file is whywait's while it has the content that the ledger lists. So one that a user has edited is theirs.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._store import own_files
from whywait._store.atomic import remove_drafts, write_whole
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest

# By path, relative to the workspace if inside it: a file's `digests`, and the `traces` that it is about.
Ledger = dict[str, dict[str, list[str]]]


def require_ours(workspace: Workspace, paths: Iterable[Path], export: Path | None = None) -> None:
    """Refuse if anything that whywait did not write lies at one of these. It changes nothing."""
    ledger = _read(workspace, export)
    if doubted := [path for path in paths if not _owns(workspace, ledger, path)]:
        with workspace.locked() if workspace.ledger.exists() else nullcontext():  # Another may be writing.
            _require(workspace, _read(workspace, export), doubted)


def require_own_outputs(workspace: Workspace, traces: Iterable[str], *more: Path) -> None:
    """Refuse, before any work, if a user's file lies where these traces' results go."""
    require_ours(workspace, [workspace.catalog, workspace.index, *map(workspace.report, traces), *more])


def is_ours(workspace: Workspace, path: Path) -> bool:
    """Also if nothing is there."""
    return _owns(workspace, _read(workspace), path)


def write_files(
    workspace: Workspace,
    files: Mapping[Path, bytes],
    traces: Collection[str] = (),
    export: Path | None = None,
    mode: int | None = None,
) -> None:
    """Each appears whole, in order. With `export`, their folder, those of an earlier export there go."""
    with workspace.locked():
        ledger = _read(workspace, export)
        _require(workspace, ledger, files)
        for path, content in files.items():  # The ledger lists the old and the new: a kill may leave either.
            key, digest = _key(workspace, path), _digest(content)
            old = _digest(path.read_bytes()) if path.exists() else None
            shared = ledger.get(key, {}).get("traces", []) if old == digest else []
            ledger[key] = {"digests": sorted({digest, old or digest}), "traces": sorted({*shared, *traces})}
        _save(workspace, ledger)
        for path, content in files.items():
            write_whole(path, content, mode)
        if export:
            parts = tuple(f"{_key(workspace, export / name)}/" for name in own_files.EXPORT_FOLDERS)
            earlier = ledger.keys() - {_key(workspace, path) for path in files}
            remove(workspace, [workspace.root / key for key in earlier if key.startswith(parts)])


def make_folder(workspace: Workspace, folder: Path, trace: str) -> None:
    """A new folder for Parquet files."""
    with workspace.locked():
        _save(workspace, _read(workspace) | {_key(workspace, folder): {"digests": [], "traces": [trace]}})
        folder.mkdir(parents=True)


def adopt_unlisted(workspace: Workspace) -> None:
    """List the exports and metrics that were written before there was a ledger. Hold the lock."""
    _save(workspace, _entries(workspace, own_files.files_anywhere(workspace)) | _read(workspace))


def written(workspace: Workspace, trace: str | None = None) -> list[Path]:
    """All that is still there, or all that is about one trace. Some files may have been edited since."""
    keys = [key for key, entry in _read(workspace).items() if trace is None or trace in entry["traces"]]
    return [workspace.root / key for key in sorted(keys) if os.path.lexists(workspace.root / key)]


def traces_of(workspace: Workspace, path: Path) -> list[str]:
    return _read(workspace).get(_key(workspace, path), {}).get("traces", [])


def remove(workspace: Workspace, paths: Collection[Path]) -> list[Path]:
    """Delete those that are still whywait's, and return the others. Hold the lock."""
    if not paths:
        return []
    ledger, left = _read(workspace), []
    for path in paths:
        if path.is_dir() and not path.is_symlink() and path.parent.parent == workspace.parquet:
            for table in read_manifest(workspace).current_columns():
                (path / f"{table}.parquet").unlink(missing_ok=True)
            with suppress(OSError):  # A user's file lies in it.
                path.rmdir()
        elif _owns(workspace, ledger, path):
            remove_drafts(path)
            path.unlink(missing_ok=True)
        else:
            left.append(path)
        ledger.pop(_key(workspace, path), None)
    inside = (key for key in ledger if not Path(key).is_absolute())
    gone = {key for key in inside if not os.path.lexists(workspace.root / key)}
    _save(workspace, {key: entry for key, entry in ledger.items() if key not in gone})
    return left


def _require(workspace: Workspace, ledger: Ledger, paths: Iterable[Path]) -> None:
    for path in paths:
        if not _owns(workspace, ledger, path):
            is_known = _key(workspace, path) in ledger
            whose = "has been changed since whywait wrote it" if is_known else "was not written by whywait"
            is_chosen = path.suffix == ".prom" or not path.is_relative_to(workspace.root)
            other = "name another place" if is_chosen else "choose another workspace with -w"
            raise WhywaitError(f"{path} {whose}, and whywait needs that place. Move it away, or {other}.")


def _owns(workspace: Workspace, ledger: Ledger, path: Path) -> bool:
    entry = ledger.get(_key(workspace, path))
    if path == workspace.dagster_home:
        return entry is not None or not any(path.glob("*")) or own_files.is_dagster_home(path)
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    is_listed = entry is not None and _digest(content) in entry["digests"]
    if path == workspace.catalog:  # A client may change its bytes, or its log alone.
        return not content or (is_listed and not workspace.catalog_log.exists()) or own_files.is_catalog(path)
    return not content or is_listed or own_files.is_metrics(content)


def _read(workspace: Workspace, export: Path | None = None) -> Ledger:
    """Without a ledger, as in a workspace of the first release, files are known by their content."""
    try:
        ledger: Ledger = json.loads(workspace.ledger.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        ledger = _entries(workspace, own_files.files_in(workspace))
    except ValueError:
        raise WhywaitError(f"{workspace.ledger} is damaged. Delete it, and whywait makes it again.") from None
    if export and _key(workspace, export / "report.html") not in ledger:
        ledger = _entries(workspace, own_files.files_in_export(export)) | ledger
    return ledger


def _entries(workspace: Workspace, found: Iterable[own_files.Found]) -> Ledger:
    return {
        _key(workspace, path): {
            "digests": [_digest(path.read_bytes())] if path.is_file() else [],
            "traces": traces,
        }
        for path, traces in found
    }


def _save(workspace: Workspace, ledger: Ledger) -> None:
    if own_files.is_dagster_home(workspace.dagster_home):  # It stays ours if its settings are rewritten.
        ledger[_key(workspace, workspace.dagster_home)] = {"digests": [], "traces": []}
    write_whole(workspace.ledger, json.dumps(ledger, indent=1, sort_keys=True).encode())


def _key(workspace: Workspace, path: Path) -> str:
    """`reports` and `data` may be links to other disks, and are part of the workspace all the same."""
    if ".." in path.parts or not path.is_relative_to(workspace.root):
        path = path.parent.resolve() / path.name
    return (path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path).as_posix()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
