"""The commands about jobs that have yet to start: `now` and `backtest`."""

import codecs
import json
import sys

import click

from whywait._cli.options import pass_workspace
from whywait._cli.watching import echo, watched
from whywait._errors import WhywaitError
from whywait._store.layout import Workspace

policy_option = click.option(
    "-p",
    "--policy",
    metavar="POLICY",
    help="What to replay. Default: the site's configuration, else its scheduler's preset, else easy.",
)


@click.command()
@click.argument("source", required=False)
@click.option("--job", metavar="ID", help="Only this job, with what would start it sooner.")
@click.option("--user", metavar="NAME", help="Only this user's jobs. With --try, who would submit it.")
@click.option("--tenant", metavar="NAME", help="Only this account's or queue's jobs.")
@click.option(
    "--try",
    "trial",
    metavar="REQUEST",
    help="A job that you might submit: sbatch's options, or a Job's manifest.",
)
@policy_option
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each job.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole answer as JSON.")
@click.option("--store", is_flag=True, help="Keep a stored trace's forecast, for SQL and metrics.")
@watched()
@pass_workspace
def now(
    workspace: Workspace,
    source: str | None,
    policy: str | None,
    as_csv: bool,
    as_json: bool,
    store: bool,
    **asked: str | None,
) -> None:
    """Say why jobs are pending, and when they will start.

    SOURCE is an export or a stored trace. Without one, it asks the Slurm or Kubernetes that this shell can
    reach about your own jobs. Nothing is submitted or changed.
    """
    if as_csv and as_json:
        raise WhywaitError("Give --csv or --json, but not both.")
    if store and (source is None or any(asked.values())):
        raise WhywaitError(
            "--store keeps the forecast of all of a stored trace's jobs. Name the trace alone."
        )
    from whywait._services.forecast.answer import Question
    from whywait._services.forecast.sources import ask, store_forecast
    from whywait._services.forecast.text import answer_text
    from whywait_analytics.spreadsheet import write_csv

    if source and store:
        text = answer_text(found := store_forecast(workspace, source, policy))
    else:
        found, text = ask(workspace, source, policy, Question(**asked))
    if as_csv:
        for note in found.notes:
            echo(note, err=True)
        write_csv(codecs.getwriter("utf-8")(sys.stdout.buffer), [found.jobs.columns, *found.jobs.rows()])
    elif as_json:
        sooner = None if found.sooner is None else found.sooner.to_dicts()
        echo(
            json.dumps(
                {"at_s": found.at_s, "jobs": found.jobs.to_dicts(), "sooner": sooner, "notes": found.notes}
            )
        )
    else:
        echo(text)


@click.command()
@click.argument("trace")
@policy_option
@watched()
@pass_workspace
def backtest(workspace: Workspace, trace: str, policy: str | None) -> None:
    """Measure the forecasts on an ingested trace's own history.

    Later forecasts of that trace are corrected by what it finds.
    """
    from whywait._services.forecast.sources import store_backtest

    echo(store_backtest(workspace, trace, policy))


COMMANDS = (now, backtest)
