"""Advice as an asset, and sweeps as a job. Both take their options from the Launchpad."""

import warnings

import dagster as dg
from pydantic import Field

from whywait._dagster import assets, figures
from whywait._dagster.messages import forward_messages
from whywait._dagster.outdated import ADVICE_KEY, IS_CURRENT
from whywait._dagster.partitions import TRACES, offer, to_name
from whywait._model.study import Tables
from whywait._services.policies import resolve_policies
from whywait._services.report.traces import show_study
from whywait._services.work import Work
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._studies.advice.goal import OBJECTIVES, Goal

warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

DASK = "A Dask scheduler to replay on, as tcp://HOST:PORT. Default: this machine's cores."


class AdviceOptions(dg.Config):
    policy: str | None = Field(
        None, description="The baseline. Default: the site's, else the closest preset."
    )
    objective: str = Field(Goal.objective, description=f"One of {', '.join(OBJECTIVES)}.")
    tenant_limit: float = Field(Goal.tenant_limit, description="As `whywait advise --tenant-limit`.")
    large_job_limit: float = Field(Goal.large_job_limit, description="As `whywait advise --large-job-limit`.")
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
            IS_CURRENT,
            asset=ADVICE_KEY,
            description="The trace has not changed since the advice was made.",
            partitions_def=TRACES,
        )
    ],
)
def advice(
    context: assets.Context, config: AdviceOptions, work: dg.ResourceParam[Work]
) -> dg.MaterializeResult:
    """What to change, what it gains and who pays. It writes policy files, and joins the trace's report."""
    from whywait._services.advise import ensure_advice, show_advice
    from whywait._studies.text import advice_text  # numba takes half a second to import

    name, workspace = to_name(context.partition_key), work.workspace
    with forward_messages(context.log):
        goal = Goal(config.objective, config.tenant_limit, config.large_job_limit)
        if name not in read_manifest(workspace).traces:
            context.log_event(assets.ingest_event(work, name))
        tables = ensure_advice(workspace, name, config.policy, goal, config.dask)
        show_advice(workspace, name, config.policy, tables)
    offer(context.instance, workspace)
    work.summaries[name] = advice_text(tables)
    return dg.MaterializeResult(
        metadata=advice_metadata(workspace, name, tables),
        check_results=[dg.AssetCheckResult(passed=True, severity=dg.AssetCheckSeverity.WARN)],
    )


def advice_metadata(workspace: Workspace, name: str, tables: Tables) -> assets.Metadata:
    from whywait._studies.text import advice_text

    found = tables["advice"].row(0, named=True)
    return {
        "verdict": found["verdict"],
        "baseline": found["baseline"],
        "jobs": found["earlier_jobs"] + found["later_jobs"],
        "advice": figures.verbatim(advice_text(tables)),
        "report": dg.MetadataValue.url(workspace.report(name).as_uri()),
    }


@dg.op
def sweep_trace(context: dg.OpExecutionContext, config: SweepOptions, work: dg.ResourceParam[Work]) -> None:
    """Replays a trace at each point of a grid, and stores a summary of each."""
    from whywait._services.sweep import ensure_sweep
    from whywait._studies.grid import parse_axes
    from whywait._studies.sweep import Sweep
    from whywait._studies.text import sweep_text

    workspace = work.workspace
    with forward_messages(context.log):
        policies = list(resolve_policies(workspace, config.policies or ["fifo"], (), config.trace).values())
        asked = Sweep(policies, parse_axes(config.vary), config.target_wait_s, config.worth, config.price)
        if config.trace not in read_manifest(workspace).traces:
            context.log_event(assets.ingest_event(work, config.trace))
        name, tables = ensure_sweep(workspace, config.trace, asked, config.name, config.dask)
        page = show_study(workspace, config.trace, policies[0])
    context.add_output_metadata(
        {
            "sweep": name,
            "points": figures.verbatim(sweep_text(tables)),
            "report": dg.MetadataValue.url(page.as_uri()),
        }
    )


@dg.job(executor_def=dg.in_process_executor)
def sweep() -> None:
    """What-ifs: vary settings, quotas, nodes or load. Launched again, it carries on where it stopped."""
    sweep_trace()
