"""Advice as an asset, and sweeps as a job. Both take their options from the Launchpad."""

import dagster as dg
from pydantic import Field

from whywait._dagster import assets, results
from whywait._dagster.messages import forward_messages
from whywait._dagster.partitions import TRACES, offer, to_name
from whywait._dagster.resources import Command
from whywait._store.layout import Workspace
from whywait._studies.advice.goal import OBJECTIVES, Goal

DASK = "A Dask scheduler to replay on, as tcp://HOST:PORT. Default: this machine's cores."


class AdviceOptions(dg.Config):
    policy: str | None = Field(
        None, description="The baseline. Default: the site's, else the closest preset."
    )
    objective: str = Field(Goal.objective, description=f"One of {', '.join(OBJECTIVES)}.")
    tenant_limit: float = Field(Goal.tenant_limit, description="As `whywait advise --tenant-limit`.")
    large_job_limit: float = Field(Goal.large_job_limit, description="As `whywait advise --large-job-limit`.")
    price: float | None = Field(None, description="Of a GPU-hour.")
    node_prices: list[str] = Field([], description="Each as `whywait advise --node-price`.")
    dask: str | None = Field(None, description=DASK)


class SweepOptions(dg.Config):
    trace: str = "demo"
    policies: list[str] = Field(["fifo", "greedy"], description="All else is compared with the first.")
    vary: list[str] = Field(["size=0.75:1.5:0.25"], description="AXIS=VALUES, as for `whywait sweep --vary`.")
    target_wait_s: float | None = Field(None, description="Find the GPUs that this mean wait needs.")
    worth: bool = Field(False, description="Find how many GPUs each policy is worth over the first.")
    price: float | None = Field(None, description="Of a GPU-hour.")
    name: str | None = Field(None, description="Replaces a sweep of that name.")
    dask: str | None = Field(None, description=DASK)


@dg.asset(
    deps=[assets.trace],
    partitions_def=TRACES,
    group_name="advise",
    kinds={"python", "parquet"},
    check_specs=[
        dg.AssetCheckSpec(
            results.IS_CURRENT,
            asset="advice",
            description="The trace has not changed since the advice was made.",
            partitions_def=TRACES,
        )
    ],
)
def advice(
    context: assets.Context,
    config: AdviceOptions,
    workspace: dg.ResourceParam[Workspace],
    command: dg.ResourceParam[Command],
) -> dg.MaterializeResult:
    """What to change, what it gains and who pays. It writes policy files, and joins the trace's report."""
    from whywait._services.advise import ensure_advice, show_advice  # numba takes half a second to import

    name = to_name(context.partition_key)
    with forward_messages(context.log):
        goal = Goal(
            config.objective, config.tenant_limit, config.large_job_limit, config.price, config.node_prices
        )
        assets.ingest_if_new(context, workspace, name)
        tables = ensure_advice(workspace, name, config.policy, goal, config.dask)
        command.show(show_advice(workspace, name, config.policy, tables))
    offer(context.instance, workspace)
    return results.of_advice(workspace, name, tables)


@dg.op
def sweep_trace(
    context: dg.OpExecutionContext, config: SweepOptions, workspace: dg.ResourceParam[Workspace]
) -> None:
    """Replays a trace at each point of a grid, and stores a summary of each."""
    from whywait._services.sweep import sweep_stored

    with forward_messages(context.log):
        assets.ingest_if_new(context, workspace, config.trace)
        name, report = sweep_stored(workspace, **config.model_dump())
    address = results.link(workspace, "what-if", config.trace)
    context.add_output_metadata(
        {"sweep": name, "points": results.verbatim(report.summary), "report": address}
    )


@dg.job(executor_def=dg.in_process_executor)
def sweep() -> None:
    """What-ifs: vary settings, quotas, nodes or load. Launched again, it carries on where it stopped."""
    sweep_trace()
