"""The commands that try alternatives: `advise` and `sweep`."""

from dataclasses import asdict
from typing import Any

import click

from whywait._cli.options import pass_workspace, set_option
from whywait._cli.watching import echo, watched
from whywait._store.layout import Workspace
from whywait._studies.advice.goal import OBJECTIVES, Goal

dask_option = click.option(
    "--dask", metavar="ADDRESS", help="Replay on the Dask cluster whose scheduler is at tcp://HOST:PORT."
)


@click.command()
@click.argument("trace")
@click.option(
    "-p",
    "--policy",
    metavar="POLICY",
    help="The baseline. Default: the site's configuration, else the preset closest to history, else fifo.",
)
@click.option(
    "--objective",
    type=click.Choice(list(OBJECTIVES)),
    default=Goal.objective,
    show_default=True,
    help="What to cut.",
)
@click.option(
    "--tenant-limit",
    metavar="SHARE",
    default=Goal.tenant_limit,
    show_default=True,
    help="How much longer a tenant may wait, as a share of its jobs' time in the system; inf: no limit.",
)
@click.option(
    "--large-job-limit",
    metavar="SHARE",
    default=Goal.large_job_limit,
    show_default=True,
    help="The same, for each size of job above one GPU.",
)
@click.option(
    "--price", type=float, metavar="AMOUNT", help="Of a GPU-hour, to show what an order costs a year."
)
@click.option(
    "--node-price",
    "node_prices",
    metavar="[KIND=]AMOUNT",
    multiple=True,
    help="Of a node, to show what an order costs. KIND is a GPU type, a pool or a node. Repeatable.",
)
@dask_option
@watched()
@pass_workspace
def advise(workspace: Workspace, trace: str, policy: str | None, dask: str | None, **goal: Any) -> None:
    """Say what to change, what it gains and who pays.

    Changes are chosen on the earlier 70% of an ingested trace, and scored on the rest.
    """
    from whywait._services.advise import check_advice, goal_for

    asked = Goal(**goal)
    check_advice(workspace, trace, policy)  # A refusal leaves no run in Dagster's history.
    asked = goal_for(workspace, trace, asked)
    options = asdict(asked) | {"policy": policy, "dask": dask, "node_prices": [*asked.node_prices]}

    from whywait._dagster.launch import launching

    with launching(workspace, lambda report: echo(f"\n{report}")) as launcher:
        launcher.advise(trace, options)


@click.command()
@click.argument("trace")
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="POLICY",
    multiple=True,
    help="Repeatable. The first, unvaried, is what all else is compared with. Default: the site's, or fifo.",
)
@set_option
@click.option(
    "--vary",
    metavar="AXIS=VALUES",
    multiple=True,
    help="Values as A,B,C or FIRST:LAST:STEP. Repeat it for a grid, of up to 10,000 points.",
)
@click.option(
    "--target-wait",
    "target_wait_s",
    type=float,
    metavar="SECONDS",
    help="Find the GPUs that this mean wait needs.",
)
@click.option("--worth", is_flag=True, help="Find how many GPUs each policy is worth over the first.")
@click.option(
    "--price", type=float, metavar="AMOUNT", help="Of a GPU-hour, to show what added GPUs cost a year."
)
@click.option(
    "--draws",
    type=int,
    metavar="N",
    help="Draws behind each range, from 4 to 1,000. Default: 8, or fewer on a large trace.",
)
@click.option("--seed", default=0, metavar="N", show_default=True, help="For the draws and the speed model.")
@click.option("--name", metavar="NAME", help="Replaces a sweep of that name. Default: from the options.")
@dask_option
@watched()
@pass_workspace
def sweep(workspace: Workspace, trace: str, **options: Any) -> None:
    """Try what-ifs on an ingested trace, alone or on a grid.

    \b
    AXIS is one of:
      size                   nodes and quotas, as a multiple of today's
      load                   how fast jobs arrive, as a multiple
      add_nodes[.KIND]       nodes to add or remove: of a pool or GPU type, or like a node
      pool_nodes.POOL:OTHER  how many nodes of OTHER the pool may also use
      quota.TENANT[:FLAVOR]  that tenant's quota, in GPUs
      limit.WHAT.WHOSE.NAME  a limit, such as limit.gpus.qos_user.normal
      max_time[.POOL]        the longest time limit, in seconds
      default_time[.POOL]    the time limit of jobs that state none
      preempts.QOS:VICTIM    1 if the one QOS may preempt the other, else 0
      time_limits            the most that jobs ask for, as a multiple of their run time
      cpus_per_gpu           the most CPUs that jobs ask for beside each GPU
      PART.KEY               any setting of a policy

    If it is interrupted, the same command carries on.
    """
    from whywait._services.sweep import sweep_stored

    echo(sweep_stored(workspace, trace, **options)[1])


COMMANDS = (advise, sweep)
