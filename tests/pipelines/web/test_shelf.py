"""Which version of a trace the pages show while it changes."""

import os

import pytest

from tests.pipelines.daemon import wait_until
from tests.pipelines.web.sites import JOBS, write_export
from whywait._services.report.shelf import Shelf
from whywait._store.manifest import PendingRun, StoredRun, editing


@pytest.mark.usefixtures("without_dagster")
@pytest.mark.slow
def test_a_trace_is_not_shown_half_refreshed_unless_the_refresh_is_abandoned(whywait, workspace, tmp_path):
    def runs():
        with shelf.version("lab").facts() as facts:
            return sorted(facts.runs)

    whywait("run", write_export(tmp_path / "lab", JOBS[:4]), "-p", "fifo")
    first = (shelf := Shelf(workspace)).version("lab")
    with editing(workspace) as manifest:
        (run,) = (run for run in manifest.all(StoredRun) if run.policy == "fifo")
        manifest.put(PendingRun("lab", "fifo", run.settings, run.seed))
    assert (runs(), first.is_behind, first.is_renewed) == (["fifo", "recorded"], True, False)
    os.utime(workspace.manifest, (0, 0))
    wait_until(lambda: runs() == ["recorded"])
    assert not shelf.version("lab").is_behind
