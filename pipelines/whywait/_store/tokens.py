"""The two tokens of the web app, in a file that only the workspace's owner may read."""

import json
import logging
import os
import secrets
from contextlib import suppress
from typing import NamedTuple

from whywait._store.layout import Workspace
from whywait._store.ownership import write_files

log = logging.getLogger("whywait")


class Tokens(NamedTuple):
    owner: str
    reader: str


def tokens_of(workspace: Workspace) -> Tokens:
    """They outlast a restart, so that shared links keep working, unless others could read them."""
    with workspace.locked():
        with suppress(FileNotFoundError):
            status = workspace.tokens.lstat()
            if status.st_uid == os.geteuid() and not status.st_mode & 0o077:
                with suppress(ValueError, TypeError):
                    saved = Tokens(**json.loads(workspace.tokens.read_bytes()))
                    if min(map(len, saved)) >= 32 and saved.owner != saved.reader:
                        return saved
            log.warning(
                "%s was damaged or open to other users, so its tokens are replaced.", workspace.tokens
            )
        tokens = Tokens(secrets.token_hex(24), secrets.token_hex(24))
        write_files(workspace, {workspace.tokens: json.dumps(tokens._asdict()).encode()}, mode=0o600)
        return tokens
