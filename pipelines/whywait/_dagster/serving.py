"""Dagster's UI and daemon, for `whywait ui`."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import dagster as dg
from starlette.types import ASGIApp

from whywait._dagster.assets import trace
from whywait._dagster.home import open_instance
from whywait._dagster.internals import ui_and_daemon
from whywait._dagster.partitions import offer
from whywait._store.layout import WORKSPACE_VARIABLE, Workspace

START_PAGE = "/locations/whywait.definitions/asset-groups/analyse"


@contextmanager
def serving(workspace: Workspace, path: str) -> Iterator[tuple[ASGIApp, Callable[[], None]]]:
    """As `ui_and_daemon`. It takes over the process's environment and working folder."""
    with open_instance(workspace) as instance, tempfile.TemporaryDirectory(prefix="whywait-") as private:
        offer(instance, workspace)
        if not instance.get_latest_materialization_event(trace.key):
            # Or Dagster warns that `runs` lacks its upstream, which `runs` in fact reads for itself.
            note = "No partition is stored yet. A run reads its trace when it first needs it."
            instance.report_runless_asset_event(dg.AssetMaterialization(trace.key, description=note))
        os.environ |= {
            WORKSPACE_VARIABLE: str(workspace.root),
            "DAGSTER_HOME": str(workspace.dagster_home),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "PYTHONWARNINGS": "ignore",
        }
        # Dagster loads modules and a .env file from its working folder: keep the user's out of it.
        os.chdir(workspace.dagster_home)
        # The code server's socket goes here, out of other users' reach whatever the umask.
        tempfile.tempdir = private
        logging.getLogger("dagster").setLevel(logging.WARNING)
        with ui_and_daemon(instance, path) as served:
            yield served
