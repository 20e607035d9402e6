"""The command that cron runs."""

import click

from whywait._cli.options import pass_workspace
from whywait._cli.watching import echo, watched
from whywait._store.layout import Workspace


@click.command()
@click.option("--only-new", is_flag=True, help="Report only on the clusters that the inbox has news of.")
@watched()
@pass_workspace
def refresh(workspace: Workspace, only_new: bool) -> None:
    """Take in the inbox, and write dated reports.

    For cron: it needs no daemon, and prints each new report's path. The settings are in whywait.toml.
    A bad file or a failing trace does not stop the others, and makes the exit status 1.
    """
    from whywait._dagster.launch import launching
    from whywait._services.refresh.refreshing import prepare_refresh

    prepare_refresh(workspace)
    with launching(workspace, echo) as launcher:
        launcher.refresh(only_new)


COMMANDS = (refresh,)
