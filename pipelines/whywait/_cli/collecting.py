"""The command that exports a live cluster."""

import shlex
from pathlib import Path

import click

MOST_NAMED = 12


@click.command()
@click.argument("scheduler")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--days", type=click.IntRange(1, 9999), default=30, show_default=True, help="Slurm: how far back to go."
)
@click.option(
    "--script", is_flag=True, help="Slurm: print a shell script that does the same without whywait."
)
@click.option("--once", is_flag=True, help="Kubernetes: write what there is now, and stop.")
@click.option("--manifests", is_flag=True, help="Kubernetes: print a read-only role and a Deployment.")
def collect(
    scheduler: str, folder: Path | None, days: int, script: bool, once: bool, manifests: bool
) -> None:
    """Export a live cluster into a folder.

    SCHEDULER is slurm, on a login node, or kubernetes, which is watched until you stop it, and carries on
    where it left off. It only reads from the cluster, and leaves out passwords, environments and the
    commands that jobs run.
    """
    from whywait._services import collect as service

    if script + manifests + (folder is not None) != 1:
        raise click.UsageError("Give either DIR or --script or --manifests.")
    if folder is None:
        text = (
            service.collection_script(scheduler, days) if script else service.collector_manifests(scheduler)
        )
        click.echo(text, nl=False)
        return
    names = service.collect(scheduler, folder, days, once)
    click.echo(f"Wrote {', '.join(names) if len(names) <= MOST_NAMED else f'{len(names):,} files'}.")
    click.echo(f"Next: whywait run {shlex.quote(str(folder))}")


COMMANDS = (collect,)
