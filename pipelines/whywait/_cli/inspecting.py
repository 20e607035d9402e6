"""The commands that show what the workspace and the presets hold."""

from typing import TYPE_CHECKING

import click

from whywait._cli.options import pass_workspace, set_option
from whywait._errors import WhywaitError
from whywait._store.layout import Workspace
from whywait._store.manifest import PendingRun, read_manifest

if TYPE_CHECKING:
    from whywait._policies import Policy


@click.command()
@click.argument("trace")
@click.argument("job")
@click.option(
    "-p", "--policy", metavar="POLICY", help="A stored run. Default: the one that leads the report."
)
@pass_workspace
def explain(workspace: Workspace, trace: str, job: str, policy: str | None) -> None:
    """Tell why one job waited, stretch by stretch."""
    from whywait._store.catalog import connect
    from whywait._store.keys import pseudonyms_of
    from whywait_analytics.explain import explain_job

    part = read_manifest(workspace).with_runs(trace)
    if policy and policy.endswith(".toml") and policy not in [run.policy for run in part.runs_of(trace)]:
        from whywait._services.policies import find_policy

        policy = find_policy(workspace, policy).name
    if names := pseudonyms_of(workspace, part.trace(trace)):
        job = names.of_typed("job_id", job)
    with connect(workspace, part) as con:
        try:
            click.echo(explain_job(con, trace, job, policy))
        except LookupError as error:
            raise WhywaitError(error.args[0]) from error


@click.command()
@pass_workspace
def traces(workspace: Workspace) -> None:
    """List the workspace's traces, and the public ones."""
    from whywait._services.sources import trace_names
    from whywait._store.catalog import follow_move
    from whywait._store.damage import find_damage
    from whywait._version import engine_hash

    manifest, engine = read_manifest(workspace), engine_hash()
    follow_move(workspace)
    for name, stored in sorted(manifest.traces.items()):
        runs = manifest.runs_of(name)
        jobs, excluded = stored.tables["jobs"].rows, stored.tables["excluded"].rows
        click.secho(name, bold=True)
        _fact("Jobs", f"{jobs:,} {stored.origin}, {excluded:,} excluded")
        _fact("Source", f"{stored.source.location} ({stored.format})")
        if stored.checksum:
            _fact("SHA-256", stored.checksum)
        listed = [run.policy + " (stale)" * (run.engine != engine) for run in runs]
        listed += [f"{run.policy} (to be computed again)" for run in manifest.all(PendingRun, name)]
        _fact("Runs", ", ".join(listed) or "none")
        if runs and workspace.report(name).exists():
            _fact("Report", str(workspace.report(name)))
        for entry in manifest.about(name).entries():
            if damage := find_damage(workspace, entry):
                click.echo(f"Warning: {damage}", err=True)
        click.echo()
    others = [name for name in trace_names(workspace) if name not in manifest.traces]
    click.echo(f"Ready for `whywait run NAME`: {', '.join(others)}")


@click.command()
@click.argument("name", metavar="[POLICY]", required=False)
@set_option
@pass_workspace
def policies(workspace: Workspace, name: str | None, settings: tuple[str, ...]) -> None:
    """List the policies, or print one as TOML.

    The TOML has every setting resolved: save it in the workspace's policies folder, and edit it.
    """
    from whywait._policies.presets import presets
    from whywait._services.policies import find_policy, own_policies

    if name:
        click.echo(find_policy(workspace, name, settings).to_toml(), nl=False)
        return
    if settings:
        raise WhywaitError("--set changes one policy. Name it: whywait policies POLICY --set PART.KEY=VALUE")
    for policy in (*presets(), *own_policies(workspace)):
        _describe(policy)
    click.echo("`whywait policies NAME` prints one as a file to start from.")


@click.command()
@click.argument("trace")
@click.argument("words", metavar="[NAME_OR_PSEUDONYM]...", nargs=-1)
@pass_workspace
def pseudonyms(workspace: Workspace, trace: str, words: tuple[str, ...]) -> None:
    """Look up a pseudonym's name, or a name's pseudonym.

    Without any, it lists users, tenants, pools and QOS. It needs the workspace's key, and to find a name it
    reads the source again.
    """
    from whywait._services.pseudonym_lookup import look_up
    from whywait_analytics.words import clip

    for pair in look_up(workspace, trace, words):
        click.echo("\t".join(clip(part, 1000) for part in pair))


def _describe(policy: "Policy") -> None:
    oracle = " (oracle: reads true run times)" if policy.oracle else ""
    click.echo(click.style(policy.name, bold=True) + oracle)
    click.echo(f"  {policy.summary}")
    for label, points in (("Models", policy.models), ("Leaves out", policy.leaves_out)):
        for position, point in enumerate(points):
            _fact("" if position else label, point)
    click.echo()


def _fact(label: str, text: str) -> None:
    click.echo(f"  {label:<12}{text}")


COMMANDS = (explain, traces, policies, pseudonyms)
