"""Files that come from a browser. They are kept privately, and only ever read as a trace."""

import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from whywait._errors import WhywaitError
from whywait._files.limits import GB, MOST_MEMBERS, MOST_WHOLE_BYTES
from whywait._services.refresh.inbox import CLUSTER_NAME, is_cluster_name
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.privacy import make_private_folder
from whywait_analytics.words import clip

MOST_FILES = MOST_MEMBERS


def require_room(size: int) -> None:
    if size > MOST_WHOLE_BYTES:
        raise WhywaitError(
            f"An upload may have {MOST_WHOLE_BYTES // GB} GB. Compress it, or send it in parts."
        )


def keep_upload(
    workspace: Workspace, trace: str, files: Sequence[tuple[str, BinaryIO]], options: Mapping[str, object]
) -> Path:
    """Gives the new folder, which appears whole. `options` are those that it is to be read with."""
    if not is_cluster_name(trace):
        raise WhywaitError(f"The cluster's name should be {CLUSTER_NAME}.")
    for known, stored in read_manifest(workspace).traces.items():
        if known == trace and (
            other := [key for key in options if stored.source.options.get(key) != options[key]]
        ):
            raise WhywaitError(
                f"{trace!r} was read without that choice of {other[0]}, and files that join it are read "
                "alike. Leave it out, or choose a new name."
            )
        if known != trace and known.casefold() == trace.casefold():
            raise WhywaitError(f"There is a trace {known!r} already. Write its name so, or choose another.")
    if not files:
        raise WhywaitError("Choose the files of the export.")
    names = [PureWindowsPath(name).name for name, _ in files]  # It parts a path at either kind of slash.
    for name in names:
        if not name.isprintable() or name in ("", "..") or len(name.encode()) > 200 or names.count(name) > 1:
            raise WhywaitError(f"A file cannot be kept as {clip(name)!r}. Give each a short name of its own.")
    make_private_folder(workspace, draft := workspace.uploads / f".{trace}-{secrets.token_hex(6)}")
    try:
        for name, (_, content) in zip(names, files, strict=True):
            (draft / name).touch(0o600)
            with (draft / name).open("wb") as file:
                shutil.copyfileobj(content, file)
        return draft.rename(draft.with_name(draft.name[1:]))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
