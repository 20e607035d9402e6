"""`whywait ui`: the Dagster UI and its daemon, on loopback."""

import os
import signal
import socket
import sys

import click

from whywait._cli.options import pass_workspace
from whywait._errors import WhywaitError
from whywait._store.layout import WORKSPACE_VARIABLE, Workspace

HOST = "127.0.0.1"
START_PAGE = "/locations/whywait.definitions/asset-groups/analyse"


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    default=3000,
    show_default=True,
    help="The port on 127.0.0.1.",
)
@pass_workspace
def ui(workspace: Workspace, port: int) -> None:
    """Start the Dagster UI and its daemon.

    The daemon runs the schedule, and watches the inbox.
    """
    from whywait._dagster.home import open_instance
    from whywait._dagster.internals import PID_VARIABLE, end_orphans
    from whywait._dagster.partitions import offer
    from whywait._services.refresh.settings import read_settings
    from whywait._store.catalog import follow_move
    from whywait._store.ownership import require_ours

    require_ours(workspace, [workspace.dagster_home])
    end_orphans(workspace.dagster_home)
    _require_free(port)
    follow_move(workspace)
    try:
        read_settings(workspace)
    except WhywaitError as error:
        click.echo(
            f"Warning: The schedule and the inbox will not work until this is mended. {error}", err=True
        )
    with open_instance(workspace) as instance:
        offer(instance, workspace)
    workspace.inbox.mkdir(exist_ok=True)
    os.environ |= {
        WORKSPACE_VARIABLE: str(workspace.root),
        PID_VARIABLE: str(os.getpid()),
        "DAGSTER_HOME": str(workspace.dagster_home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PYTHONWARNINGS": "ignore",
    }
    # Dagster loads modules and a .env file from its working folder: keep the user's out of it.
    os.chdir(workspace.dagster_home)
    # A script's `&` leaves SIGINT ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    click.echo(f"Starting on http://{HOST}:{port}{START_PAGE} (Ctrl+C stops it)", err=True)
    serve = ["dev", "-m", "whywait.definitions", "-h", HOST, "-p", str(port), "--log-level", "warning"]
    os.execv(sys.executable, [sys.executable, "-m", "dagster", *serve])


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise WhywaitError(
            f"Port {port} on {HOST} is taken or not allowed. Choose another with --port."
        ) from error


COMMANDS = (ui,)
