"""The commands that write pages and their exports."""

import click

from whywait._cli.options import current_workspace, workspace_option
from whywait._errors import WhywaitError


@click.command()
@click.argument("traces", metavar="[TRACE]...", nargs=-1)
@workspace_option
def report(traces: tuple[str, ...]) -> None:
    """Write reports from the stored runs.

    Without TRACE, for every trace that has runs. Nothing is replayed.
    """
    from whywait._workspace.catalog import publish_catalog
    from whywait._workspace.manifest import read_manifest
    from whywait._workspace.reports import write_report

    workspace = current_workspace()
    manifest = read_manifest(workspace)
    names = traces or [trace for trace in manifest.traces if manifest.runs_of(trace)]
    if not names:
        raise WhywaitError(f"{workspace.root} has no runs to report on. Make some with `whywait run`.")
    for name in names:
        manifest.with_runs(name)
    publish_catalog(workspace)
    for name in names:
        click.echo(write_report(workspace, name)[0])


COMMANDS = (report,)
