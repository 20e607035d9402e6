"""Ways to spare a test the seconds that Dagster adds to a command."""

import shutil
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from unittest import mock

from whywait._dagster import home
from whywait._services.refresh.refreshing import Observer, Refresh
from whywait._services.report.traces import write_report
from whywait._services.run import ensure_runs


@contextmanager
def ready_made_homes(template):
    """Only the first Dagster home has its databases made. The others are copies of it."""
    create_once = cache(home._create)

    def copy(folder):
        create_once(template)
        shutil.copytree(template, folder)

    with mock.patch.object(home, "_create", copy):
        yield


@contextmanager
def services_only():
    """Commands call the services that the assets and jobs would, and leave no Dagster home."""
    with mock.patch("whywait._dagster.launch.launching", lambda at, show: nullcontext(_Direct(at, show))):
        yield


@dataclass
class _Direct:
    workspace: object
    show: object

    def materialize(self, policies):
        for trace, own in policies.items():
            ensure_runs(self.workspace, trace, own.values())
            self.show(write_report(self.workspace, trace))

    def refresh(self, only_new):
        Refresh(self.workspace, mock.Mock(Observer), self.show).run(only_new)
