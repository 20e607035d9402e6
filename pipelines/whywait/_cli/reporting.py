"""The commands that write pages and their exports."""

from pathlib import Path

import click

from whywait._cli.options import pass_workspace
from whywait._cli.watching import echo, watched
from whywait._store.layout import Workspace

export_option = click.option(
    "--export",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write charts (SVG, PNG, PDF), tables (CSV, Parquet, LaTeX) and the summary (Markdown, "
    "JSON) to a folder in DIR.",
)


@click.command()
@click.argument("traces", metavar="[TRACE]...", nargs=-1)
@export_option
@watched()
@pass_workspace
def report(workspace: Workspace, traces: tuple[str, ...], export: Path | None) -> None:
    """Write reports from the stored runs.

    Without TRACE, for every trace that has runs. Nothing is replayed.
    """
    from whywait._services.report.traces import write_reports

    for written in write_reports(workspace, traces, export):
        echo(written.path)


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.option(
    "--period",
    "periods",
    metavar="FROM..UNTIL",
    multiple=True,
    help="The jobs submitted from then and before then (UTC), as a side of its own. "
    "Either end may be left out. Repeatable.",
)
@click.option(
    "-p",
    "--policy",
    metavar="POLICY",
    help="The stored run to compare. Default: the one that each trace's report is about.",
)
@click.option("--before", metavar="POLICY", help="The first side's configuration. Default: its trace's own.")
@click.option("--after", metavar="POLICY", help="The second side's configuration. Default: its trace's own.")
@export_option
@watched()
@pass_workspace
def compare(
    workspace: Workspace,
    traces: tuple[str, ...],
    periods: tuple[str, ...],
    policy: str | None,
    before: str | None,
    after: str | None,
    export: Path | None,
) -> None:
    """Put traces, or periods of one, side by side.

    It reads the stored runs. If a site changed between two sides, both are also replayed as it stood in
    each, which separates the change from the difference in load.
    """
    from whywait._services.report.comparisons import write_comparison

    echo(write_comparison(workspace, traces, periods, policy, export, (before, after)))


COMMANDS = (report, compare)
