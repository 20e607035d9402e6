"""The commands for objectives, metrics and measured use."""

from itertools import groupby
from pathlib import Path

import click

from whywait._cli.options import pass_workspace
from whywait._errors import WhywaitError
from whywait._store.layout import Workspace

# After click's own: 1 for bad input, and 2 for a wrong command line.
MISSED, NO_DATA = 3, 4


@click.command()
@click.argument("traces", metavar="[TRACE]...", nargs=-1)
@click.option(
    "-p", "--policy", metavar="POLICY", help="Judge this stored run. Default: history, if there is one."
)
@click.option(
    "--objectives",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Default: objectives.toml in the workspace.",
)
@pass_workspace
def check(workspace: Workspace, traces: tuple[str, ...], policy: str | None, path: Path | None) -> None:
    """Judge traces against the objectives.

    Exits with 0 if all are met, 3 if any is missed, 4 if none is missed but some have no data,
    and 1 or 2 for bad input.
    """
    from whywait._services.monitoring.verdicts import judge, period, sentence

    rows = judge(workspace, traces, policy, path)
    if not rows:
        raise WhywaitError(
            "Every objective is for another trace. Check their `trace` keys, or leave out TRACE."
        )
    for heading, own in groupby(rows, period):
        click.echo("\n  ".join([heading, *map(sentence, own)]))
    verdicts = {row["met"] for row in rows}
    raise SystemExit(MISSED if False in verdicts else NO_DATA if None in verdicts else 0)


@click.command()
@click.argument("path", metavar="[FILE]", required=False, type=click.Path(path_type=Path))
@click.option("--rules", is_flag=True, help="Print example alert rules instead.")
@pass_workspace
def metrics(workspace: Workspace, path: Path | None, rules: bool) -> None:
    """Write the headline figures as Prometheus metrics.

    FILE is a *.prom in the node exporter's textfile folder, and is replaced in one step.
    Without it, the metrics are printed.
    """
    from whywait._services.monitoring.metrics import alert_rules, metrics_text, write_metrics

    if rules and path:
        raise click.UsageError("--rules prints the rules. Redirect them to a file with >.")
    if path:
        write_metrics(workspace, path)
    else:
        click.echo((alert_rules() if rules else metrics_text(workspace)).encode(), nl=False)


@click.command()
@click.argument("trace")
@click.argument("source", required=False)
@click.option(
    "--match", metavar="LABELS", default="", help='Ask a server only for series such as cluster="a".'
)
@click.option("--replace", is_flag=True, help="Drop the trace's earlier measurements. Default: add to them.")
@pass_workspace
def utilisation(workspace: Workspace, trace: str, source: str | None, match: str, replace: bool) -> None:
    """Add measured GPU use, and say what was allocated but idle.

    SOURCE is a Prometheus server that has the DCGM exporter's series (http://HOST:PORT), the saved JSON of a
    range query, Philly's cluster_gpu_util or PAI's pai_sensor_table; or a folder or archive with them.
    A bearer token is read from $WHYWAIT_PROMETHEUS_TOKEN. Without SOURCE, what is stored is shown.
    """
    from whywait._services.monitoring.measuring import measure

    if source is None and (match or replace):
        raise click.UsageError("--match and --replace need a SOURCE.")
    click.echo(measure(workspace, trace, source, match, replace))


COMMANDS = (check, metrics, utilisation)
