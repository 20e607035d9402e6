"""Materializing the assets in this process, for `whywait run`, `advise` and `refresh`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

import dagster as dg

from whywait._dagster import assets, objectives, studies
from whywait._dagster.dead_runs import work_resource
from whywait._dagster.home import open_instance
from whywait._dagster.messages import QUIET
from whywait._dagster.partitions import offer, run_key, to_key, to_name
from whywait._dagster.refresh import refresh, refresh_config
from whywait._services.work import Work


def materialize(work: Work) -> None:
    """Take each of the work's traces through its policies to a report."""
    with open_instance(work.workspace) as instance:
        offer(instance, work.workspace, work.readings, [policy for _, policy in work.policies])
        registered = [to_name(key) for key in instance.get_dynamic_partitions("policy")]
        run = partial(_run, instance, work)

        for trace in work.readings:
            run([assets.source, assets.trace], partition_key=to_key(trace))
            for first, last in _ranges(registered, {name for owner, name in work.policies if owner == trace}):
                span = {"start": run_key(trace, first), "end": run_key(trace, last)}
                run(
                    [assets.runs],
                    tags={f"dagster/asset_partition_range_{edge}": key for edge, key in span.items()},
                )
            run([assets.catalog, assets.report, *objectives.checks], partition_key=to_key(trace))


def materialize_advice(work: Work, trace: str, options: dict[str, Any]) -> None:
    with open_instance(work.workspace) as instance:
        offer(instance, work.workspace)
        _run(instance, work, [studies.advice], {"advice": {"config": options}}, partition_key=to_key(trace))


def run_refresh(work: Work, only_new: bool) -> None:
    with open_instance(work.workspace) as instance, _interruptible():
        refresh.execute_in_process(
            refresh_config(only_new), instance, resources={"work": work_resource(work)}
        )


def _run(
    instance: dg.DagsterInstance,
    work: Work,
    selection: Sequence[dg.AssetsDefinition],
    options: dict[str, Any] | None = None,
    **where: Any,
) -> None:
    config = QUIET | {"ops": options or {}}
    with _interruptible():
        dg.materialize(
            selection, instance=instance, resources={"work": work_resource(work)}, run_config=config, **where
        )


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None


def _ranges(registered: Sequence[str], wanted: set[str]) -> Iterator[tuple[str, str]]:
    """A Dagster run covers neighbouring partitions only."""
    for is_wanted, group in groupby(registered, wanted.__contains__):
        if is_wanted:
            names = list(group)
            yield names[0], names[-1]
