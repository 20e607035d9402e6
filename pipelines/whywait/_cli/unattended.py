"""The command that cron runs."""

import click

from whywait._cli.options import current_workspace, workspace_option
from whywait._cli.reconciling import reconcile
from whywait._errors import WhywaitError


@click.command()
@click.option("--only-new", is_flag=True, help="Report only on the clusters that the inbox has news of.")
@workspace_option
def refresh(only_new: bool) -> None:
    """Take in the inbox, and write dated reports.

    For cron: it needs no daemon, and prints each new report's path. The settings are in whywait.toml.
    A bad file or a failing trace does not stop the others, and makes the exit status 1.
    """
    from whywait._services.refresh.inbox import wait_until_settled
    from whywait._services.refresh.settings import read_settings
    from whywait._services.report.pages import require_room
    from whywait._services.work import Work

    work = Work(current_workspace())
    if not (work.workspace.inbox.parent.is_dir() or work.workspace.settings.exists()):
        raise WhywaitError(
            f"{work.workspace.root} has no data folder and no whywait.toml. Give -w the workspace."
        )
    require_room(work.workspace, [], work.workspace.dagster_home)
    wait_until_settled(work.workspace, read_settings(work.workspace).inbox.settle_s)

    from whywait._dagster.launch import run_refresh

    try:
        run_refresh(work, only_new)
    finally:
        for page in work.dated_reports:
            click.echo(page)
        reconcile(work.workspace)


COMMANDS = (refresh,)
