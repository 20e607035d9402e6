"""The commands that write to the workspace."""

from typing import TYPE_CHECKING, Any

import click

from whywait._cli.options import current_workspace, read_options, request_from, set_option, workspace_option
from whywait._cli.reconciling import reconcile
from whywait._errors import WhywaitError

if TYPE_CHECKING:
    from whywait._model.trace import Trace
    from whywait._services.work import Work


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="POLICY",
    multiple=True,
    help="A preset, a TOML file or a site's configuration; see `whywait policies`. Repeatable.",
)
@set_option
@read_options
@workspace_option
def run(
    sources: tuple[str, ...],
    policies: tuple[str, ...],
    settings: tuple[str, ...],
    **options: Any,
) -> None:
    """Ingest, replay, attribute and report.

    SOURCE is an ingested trace, a public trace's name, or a file, archive or folder.
    Without one, the demo runs.
    """
    from whywait._services.ingest.storing import hides_names
    from whywait._services.work import plan_run

    if options["name"] and len(sources) > 1:
        raise WhywaitError("--name names one trace. Give one SOURCE at a time.")
    work = plan_run(current_workspace(), sources, request_from(options), policies, settings)
    # Dagster's history is erased for these, which must not take this command's own runs with it.
    for trace in [
        name for name, reading in work.readings.items() if reading and hides_names(work.workspace, reading)
    ]:
        work.ingest(trace)
    _materialize(work)
    for trace, summary in work.summaries.items():
        click.echo(f"\n{summary.rstrip()}\n\nReport: {work.workspace.report(trace)}")


@click.command()
@click.argument("source")
@read_options
@workspace_option
def ingest(source: str, **options: Any) -> None:
    """Read a trace into the workspace, without adding runs.

    SOURCE is a file, archive or folder, a public trace's name, or an ingested trace to read again.
    If the trace has changed, the runs that it had are computed again.
    """
    from whywait._services.report.pages import is_report_due
    from whywait._services.work import plan_ingest
    from whywait._store.catalog import publish_catalog

    work = plan_ingest(current_workspace(), source, request_from(options))
    ((name, (assumptions, counts)),) = [
        (name, _describe(each.trace)) for name, each in work.readings.items() if each
    ]
    stored = work.ingest(name)
    publish_catalog(work.workspace)
    if work.policies or is_report_due(work.workspace, name):
        _materialize(work)
    else:
        reconcile(work.workspace)
    for subject, text in assumptions:
        click.echo(f"Assumed ({subject}): {text}", err=True)
    click.echo(f"{name}: {counts}. Next: {stored.run_command}")


def _describe(trace: "Trace") -> tuple[list[tuple[str, ...]], str]:
    return trace.assumptions.rows(), (
        f"{trace.jobs.height:,} jobs, {trace.excluded.height:,} excluded, "
        f"{trace.nodes['node'].n_unique():,} nodes ({trace.format})"
    )


def _materialize(work: "Work") -> None:
    from whywait._dagster.launch import materialize

    reconcile(work.workspace)
    try:
        materialize(work)
    finally:
        reconcile(work.workspace)


COMMANDS = (run, ingest)
