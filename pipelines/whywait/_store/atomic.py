"""Writing a file so that it appears whole or not at all. `ownership` says whether it may be replaced."""

import hashlib
import os
import secrets
import shutil
import stat
from pathlib import Path


def write_whole(path: Path, content: bytes | Path, mode: int | None = None, locked: bool = True) -> None:
    """Write the bytes, or copy the file. Without a `mode`, it keeps that of the file that it replaces.

    If the workspace's lock is held, any other draft of the file was abandoned.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if locked:
        remove_drafts(path)
    draft = path.with_name(_draft_prefix(path) + secrets.token_hex(4))
    if mode is None and path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    try:
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        if isinstance(content, Path):
            shutil.copyfile(content, draft)
        else:
            draft.write_bytes(content)
        flush_to_disk(draft)
        if mode is not None and mode != stat.S_IMODE(draft.stat().st_mode):  # Some disks refuse any chmod.
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Those of this one file, which a killed command left."""
    for abandoned in path.parent.glob(f"{_draft_prefix(path)}*"):
        abandoned.unlink(missing_ok=True)


def _draft_prefix(path: Path) -> str:
    return f".whywait-draft-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}-"


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
