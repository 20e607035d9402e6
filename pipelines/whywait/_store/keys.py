"""The workspace's secret key, from which its pseudonyms are made."""

import re
import secrets
from contextlib import suppress
from functools import partial

from whywait._errors import WhywaitError
from whywait._pseudonyms.names import Pseudonyms
from whywait._store.atomic import write_whole
from whywait._store.layout import Workspace
from whywait._store.manifest import StoredTrace
from whywait._store.privacy import make_private


def key_for_reading(workspace: Workspace) -> bytes:
    """A new one is saved only with the first trace that uses it, so that a refusal leaves nothing behind."""
    return _saved(workspace) or secrets.token_hex(32).encode()


def save_key(workspace: Workspace, key: bytes) -> None:
    """Hold the lock."""
    if not (saved := _saved(workspace)):
        write_whole(workspace.key, key + b"\n", mode=0o600)
    elif saved != key:
        raise WhywaitError(f"Another command has just made {workspace.key}. Run this one again.")


def pseudonyms_of(workspace: Workspace, stored: StoredTrace) -> Pseudonyms | None:
    return Pseudonyms(partial(_key_of, workspace, stored)) if stored.key_id else None


def wrong_key(workspace: Workspace, stored: StoredTrace) -> WhywaitError:
    return WhywaitError(
        f"The pseudonyms of {stored.trace!r} were made with a key that is not in {workspace.key}. "
        f"Restore that file, or give the trace new pseudonyms with: {stored.rebuild_command} --replace"
    )


def _key_of(workspace: Workspace, stored: StoredTrace) -> bytes:
    key = _saved(workspace)
    if not key or Pseudonyms(partial(bytes, key)).key_id != stored.key_id:
        raise wrong_key(workspace, stored)
    return key


def _saved(workspace: Workspace) -> bytes | None:
    try:
        key = workspace.key.read_bytes().strip()
    except FileNotFoundError:
        return None
    except PermissionError:
        raise WhywaitError(f"This needs {workspace.key}, which only its owner may read.") from None
    if not re.fullmatch(rb"[0-9a-f]{64}", key):
        raise WhywaitError(f"{workspace.key} is not a key that whywait wrote. Restore it, or move it away.")
    with suppress(OSError):
        make_private(workspace.key)  # A copy of the workspace may have lost its modes.
    return key
