"""`whywait ui`: the web app, with Dagster's UI and daemon, on loopback."""

import click

from whywait._cli.options import pass_workspace
from whywait._store.layout import Workspace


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
    """Start the web app, with the Dagster UI.

    It prints your own link, and one to share that only reads. While it runs, it keeps the schedule, watches
    the inbox, and runs the collector that whywait.toml names.
    """
    from whywait._web.server import serve

    serve(workspace, port, click.echo)


COMMANDS = (ui,)
