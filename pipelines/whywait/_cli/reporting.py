"""The commands that write pages and their exports."""

from pathlib import Path

import click

from whywait._cli.options import current_workspace, workspace_option
from whywait._errors import WhywaitError

export_option = click.option(
    "--export",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write charts (SVG, PNG), tables (CSV, Parquet) and the summary (Markdown, "
    "JSON) to a folder in DIR.",
)


@click.command()
@click.argument("traces", metavar="[TRACE]...", nargs=-1)
@export_option
@workspace_option
def report(traces: tuple[str, ...], export: Path | None) -> None:
    """Write reports from the stored runs.

    Without TRACE, for every trace that has runs. Nothing is replayed.
    """
    from whywait._services.report.traces import write_reports
    from whywait._store.manifest import read_manifest

    workspace = current_workspace()
    manifest = read_manifest(workspace)
    names = traces or [trace for trace in manifest.traces if manifest.runs_of(trace)]
    if not names:
        raise WhywaitError(f"{workspace.root} has no runs to report on. Make some with `whywait run`.")
    for name in names:
        manifest.with_runs(name)
        if owed := [run.policy for run in manifest.owed_of(name)]:
            remedy = manifest.trace(name).rebuild_command
            click.echo(
                f"Warning: {name} has changed, and lacks {', '.join(owed)}. Finish with: {remedy}", err=True
            )
    write_reports(workspace, names, export)
    for name in names:
        click.echo(workspace.report(name))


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
@export_option
@workspace_option
def compare(
    traces: tuple[str, ...], periods: tuple[str, ...], policy: str | None, export: Path | None
) -> None:
    """Put traces, or periods of one, side by side.

    It reads the stored runs. Nothing is ingested or replayed.
    """
    from whywait._services.report.comparisons import write_comparison
    from whywait_analytics.words import wrap

    path, answer = write_comparison(current_workspace(), traces, periods, policy, export)
    click.echo(f"{wrap(answer)}\n\nReport: {path}")


COMMANDS = (report, compare)
