"""The process of `whywait ui`: one port on loopback, and all that runs behind it."""

import logging
import os
import signal
import socket
import stat
from collections.abc import Callable
from contextlib import suppress

import anyio
import uvicorn

from whywait._dagster.serving import serving
from whywait._errors import WhywaitError
from whywait._services.refresh.settings import Settings, read_settings
from whywait._store.catalog import follow_move
from whywait._store.layout import Workspace
from whywait._store.ownership import require_ours
from whywait._store.tokens import Tokens, tokens_of
from whywait._web.access import DAGSTER
from whywait._web.app import web_app
from whywait._web.site import Site

log = logging.getLogger("whywait")

HOST = "127.0.0.1"


def serve(workspace: Workspace, port: int, show: Callable[[str], None]) -> None:
    require_ours(workspace, [workspace.dagster_home, workspace.tokens])
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise WhywaitError(
            f"Port {port} on {HOST} is taken or not allowed. Choose another with --port."
        ) from error
    follow_move(workspace)
    try:
        settings = read_settings(workspace)
    except WhywaitError as error:
        settings = Settings()
        log.warning("The schedule, the inbox and the collector will not work until this is mended. %s", error)
    # Uvicorn raises the signal again once it has stopped. Both must then unwind, and end Dagster's processes.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        listener,
        suppress(KeyboardInterrupt),
        Site(workspace, settings) as site,  # first, so that it opens the traces while Dagster starts
        serving(workspace, settings.ui.path + DAGSTER) as (dagster, tend),
    ):
        workspace.inbox.mkdir(exist_ok=True)
        tokens, address = tokens_of(workspace), settings.ui.url or f"http://{HOST}:{port}"
        for line in _links(workspace, address, tokens):
            show(line)
        log.info("Listening on %s:%d. Ctrl+C stops it.", HOST, port)
        config = uvicorn.Config(
            web_app(site, tokens, dagster),
            lifespan="off",
            log_level="warning",  # A log of requests would hold tokens.
            server_header=False,
            timeout_graceful_shutdown=5,
            # If it raises, the server stops. That is better than keeping no schedule unnoticed.
            callback_notify=lambda: anyio.to_thread.run_sync(tend),
        )
        uvicorn.Server(config).run([listener])


def _links(workspace: Workspace, address: str, tokens: Tokens) -> list[str]:
    """The tokens outlast the server, so they go into no log that others may read, as `> ui.log` makes."""
    mode = os.fstat(1).st_mode
    if stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH):
        return [f"Open {address}/ and give a token from {workspace.tokens}. Others may read this log."]
    return [
        f"Your own link:        {address}/?token={tokens.owner}",
        f"To share (read-only): {address}/?token={tokens.reader}",
    ]
