"""Running the assets and jobs in this process, for `whywait run`, `ingest`, `advise` and `refresh`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import dagster as dg

from whywait._dagster import assets, objectives, studies
from whywait._dagster.erasing import erase_history
from whywait._dagster.home import open_instance
from whywait._dagster.internals import RANGE_TAG
from whywait._dagster.messages import QUIET
from whywait._dagster.outdated_advice import flag_outdated_advice
from whywait._dagster.partitions import offer, run_key, to_key, to_name
from whywait._dagster.refresh import refresh, refresh_config
from whywait._dagster.resources import Command, resources
from whywait._progress import doing
from whywait._services.commands import ToRun
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest


@contextmanager
def launching(workspace: Workspace, show: Callable[[object], None]) -> Iterator["Launcher"]:
    """`show` is given each result as it comes."""
    with ExitStack() as stack:
        with doing("Opening Dagster's records"):
            instance = stack.enter_context(open_instance(workspace))
        launcher = Launcher(instance, workspace, show)
        try:
            yield launcher
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        finally:
            launcher.correct_records()


@dataclass
class Launcher:
    instance: dg.DagsterInstance
    workspace: Workspace
    show: Callable[[object], None]

    def materialize(self, policies: ToRun) -> None:
        """Take each trace, which is ingested already, through its policies to a report."""
        self.correct_records()  # First, or erasing the history would take these runs with it.
        offer(self.instance, self.workspace, [name for own in policies.values() for name in own])
        registered = [to_name(key) for key in self.instance.get_dynamic_partitions("policy")]
        run = partial(self._run, Command(policies, self.show), QUIET)
        for trace in policies:
            run([assets.source, assets.trace], partition_key=to_key(trace))
            for is_wanted, group in groupby(registered, policies[trace].__contains__):
                if is_wanted:  # A Dagster run covers neighbouring partitions only.
                    keys = [run_key(trace, name) for name in group]
                    run([assets.runs], tags={f"{RANGE_TAG}_start": keys[0], f"{RANGE_TAG}_end": keys[-1]})
            run([assets.catalog, assets.report, objectives.objectives], partition_key=to_key(trace))

    def advise(self, trace: str, options: dict[str, Any]) -> None:
        offer(self.instance, self.workspace)
        config = QUIET | {"ops": {"advice": {"config": options}}}
        self._run(Command(show=self.show), config, [studies.advice], partition_key=to_key(trace))

    def refresh(self, only_new: bool) -> None:
        given = resources(self.workspace, Command(show=self.show))
        refresh.execute_in_process(refresh_config(only_new), self.instance, resources=given)

    def correct_records(self) -> None:
        """Dagster must not keep names that now have pseudonyms, nor show outdated advice as current."""
        if read_manifest(self.workspace).dagster_holds_names:
            erase_history(self.instance, self.workspace)
        flag_outdated_advice(self.instance, self.workspace)

    def _run(
        self, command: Command, config: Any, selection: Sequence[dg.AssetsDefinition], **where: Any
    ) -> None:
        dg.materialize(selection, config, self.instance, resources(self.workspace, command), **where)
