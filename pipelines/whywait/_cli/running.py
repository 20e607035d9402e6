"""The commands that write to the workspace."""

from typing import Any

import click

from whywait._cli.options import current_workspace, read_options, set_option, take_window, workspace_option
from whywait._errors import WhywaitError


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="POLICY",
    multiple=True,
    help="A preset or a TOML file; see `whywait policies`. Repeatable.",
)
@set_option
@read_options
@workspace_option
def run(
    sources: tuple[str, ...],
    policies: tuple[str, ...],
    settings: tuple[str, ...],
    force: bool,
    **options: Any,
) -> None:
    """Ingest, replay, attribute and report.

    SOURCE is an ingested trace, a public trace's name, or a file, archive or folder.
    Without one, the demo runs.
    """
    from whywait._readers.options import ReadOptions
    from whywait._workspace.work import plan_run

    if options["name"] and len(sources) > 1:
        raise WhywaitError("--name names one trace. Give one SOURCE at a time.")
    window = take_window(options)
    work = plan_run(current_workspace(), sources, ReadOptions(**options), policies, settings, force, window)

    from whywait._dagster.launch import materialize

    materialize(work)
    for trace, summary in work.summaries.items():
        click.echo(f"\n{summary.rstrip()}\n\nReport: {work.workspace.report(trace)}")


@click.command()
@click.argument("source")
@read_options
@workspace_option
def ingest(source: str, force: bool, **options: Any) -> None:
    """Read a trace into the workspace, without replaying it.

    SOURCE is a file, archive or folder, a public trace's name, or an ingested trace to read again.
    """
    from whywait._readers.options import ReadOptions
    from whywait._workspace.catalog import publish_catalog
    from whywait._workspace.sources import locate, read_sources, windowed
    from whywait._workspace.store import put_trace

    workspace = current_workspace()
    window = take_window(options)
    given = ReadOptions(**options)
    (reading,) = read_sources(
        workspace, [windowed(locate(workspace, source, given), window, given)], force
    ).values()
    trace = reading.trace
    stored = put_trace(workspace, trace, reading.source, force)
    publish_catalog(workspace)
    for subject, text in trace.assumptions.iter_rows():
        click.echo(f"Assumed ({subject}): {text}", err=True)
    click.echo(
        f"{trace.name}: {trace.jobs.height:,} jobs, {trace.excluded.height:,} excluded, "
        f"{trace.nodes['node'].n_unique():,} nodes ({trace.format}). Next: {stored.run_command}"
    )


COMMANDS = (run, ingest)
