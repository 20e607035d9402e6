"""Raw exports may hold secrets, as a Pod's `env` does. So they are for their owner alone."""

import logging
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from whywait._store.layout import Workspace

log = logging.getLogger("whywait")

REASON = ".reason.txt"
KEPT_EXPORT = re.compile(r"[a-z]+\.[A-Za-z0-9-]*\.[0-9a-f]{12}(\..+)?")  # ROLE.NAME.HASH.ENDING


def make_private_folder(workspace: Workspace, folder: Path) -> None:
    """With those above it that are missing, apart from `data` and `data/raw`."""
    for level in reversed([folder, *folder.parents]):
        if not level.exists():
            level.mkdir(0o777 if workspace.raw.is_relative_to(level) else 0o700, exist_ok=True)


def make_private(path: Path) -> None:
    """A file that another user dropped stays theirs, and only its folder can protect it."""
    status = path.lstat()
    if status.st_mode & 0o077 and status.st_uid == os.geteuid() and not stat.S_ISLNK(status.st_mode):
        path.chmod(status.st_mode & 0o700)


def is_history(folder: Path) -> bool:
    return any(KEPT_EXPORT.fullmatch(path.name) for path in folder.glob("*"))


def protect_exports(workspace: Workspace) -> None:
    """Close whatever an earlier release, or a copy of the workspace, left open. A user's own files stay."""
    try:
        for path in _exports(workspace):
            make_private(path)
    except FileNotFoundError:
        pass  # A refresh is moving them, and has seen to this.
    except OSError as error:
        log.warning("Other users can read the raw exports. Close their folders with chmod. %s", error)


def _exports(workspace: Workspace) -> Iterator[Path]:
    histories = [folder for folder in workspace.histories.glob("*") if is_history(folder)]
    found = {path for top in (*histories, workspace.taken) if top.is_dir() for path in (top, *top.rglob("*"))}
    for reason in workspace.rejected.rglob(f"*{REASON}"):
        if os.path.lexists(export := Path(str(reason).removesuffix(REASON))):
            found |= {export, reason}
            # A failed refresh quotes the reasons in Dagster's history.
            found |= {workspace.dagster_home} if workspace.dagster_home.is_dir() else set()
    yield from sorted(found)
    folders = {workspace.histories, workspace.rejected, *workspace.rejected.glob("**/")}
    for folder in sorted(folders, reverse=True):
        if (inside := set(folder.glob("*"))) and inside <= found:
            found.add(folder)
            yield folder
