"""The commands that read sources into the workspace: `run` and `ingest`."""

from typing import Any

import click

from whywait._cli.options import pass_workspace, read_options, request_from, set_option
from whywait._cli.watching import echo, watched
from whywait._store.layout import Workspace


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="POLICY",
    multiple=True,
    help="A preset, a TOML file or a site's configuration; see `whywait policies`. Repeatable. "
    "Default: the trace's own configuration and changes to it, or else five presets.",
)
@set_option
@read_options
@watched()
@pass_workspace
def run(
    workspace: Workspace,
    sources: tuple[str, ...],
    policies: tuple[str, ...],
    settings: tuple[str, ...],
    **options: Any,
) -> None:
    """Ingest, replay, attribute and report.

    SOURCE is an ingested trace, a public trace's name, or a file, archive or folder.
    Without one, the demo runs.
    """
    from whywait._services.commands import plan_run

    plan = plan_run(workspace, sources, request_from(options), policies, settings)

    from whywait._dagster.launch import launching

    with launching(workspace, lambda report: echo(f"\n{report}")) as launcher:
        launcher.materialize(plan.ingest())


@click.command()
@click.argument("source")
@read_options
@watched()
@pass_workspace
def ingest(workspace: Workspace, source: str, **options: Any) -> None:
    """Read a trace into the workspace, without adding runs.

    SOURCE is a file, archive or folder, a public trace's name, or an ingested trace to read again.
    If the trace has changed, the runs that it had are computed again.
    """
    from whywait._services.commands import ingest_source

    done = ingest_source(workspace, source, request_from(options))
    if done.to_report or done.concerns_dagster:  # It takes a second to import.
        from whywait._dagster.launch import launching

        with launching(workspace, show=lambda _: None) as launcher:
            launcher.materialize(done.to_report)
    for subject, text in done.assumptions:
        echo(f"Assumed ({subject}): {text}", err=True)
    echo(done.summary)


COMMANDS = (run, ingest)
