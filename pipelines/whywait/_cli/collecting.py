"""The command that exports a live cluster."""

import shlex
from pathlib import Path

import click


@click.command()
@click.argument("scheduler")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--days", type=click.IntRange(1, 9999), default=30, show_default=True, help="How far back to go."
)
@click.option("--script", is_flag=True, help="Print a shell script that does the same without whywait.")
def collect(scheduler: str, folder: Path | None, days: int, script: bool) -> None:
    """Export a live cluster into a new folder.

    SCHEDULER is slurm. Run this on a login node. It only reads from the cluster, and leaves out
    passwords and the commands that jobs run.
    """
    from whywait._services import collect as service

    if script == (folder is not None):
        raise click.UsageError("Give either DIR or --script.")
    if folder is None:
        click.echo(service.collection_script(scheduler, days), nl=False)
        return
    click.echo(f"Wrote {', '.join(service.collect(scheduler, folder, days))}.")
    click.echo(f"Next: whywait run {shlex.quote(str(folder))}")


COMMANDS = (collect,)
