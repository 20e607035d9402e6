"""The Dagster UI and its daemon, for real, in Chromium. Screenshots land in the test's temporary folder."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import dagster as dg
import pytest
from dagster._core.scheduler.instigation import ScheduleInstigatorData
from playwright.sync_api import expect, sync_playwright

from whywait._cli.ui import HOST, START_PAGE
from whywait._dagster.home import open_instance
from whywait._readers import PUBLIC_TRACES

pytestmark = pytest.mark.slow
PATIENCE_S = 600


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving(executable, workspace):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen(
        [executable, "ui", "-w", workspace.root, "--port", str(port)], start_new_session=True
    )
    try:
        wait_until(lambda: server.poll() is not None or is_listening(port))
        assert server.poll() is None
        yield f"http://{HOST}:{port}"
        server.terminate()
        server.wait(60)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def page():
    """A page that can reach only this machine, and fails the test if it tries for more."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(60_000)
        page.route(lambda url: url.startswith("http") and not url.startswith(f"http://{HOST}:"), refuse)
        yield page
        browser.close()
    assert outside == []


def has_reported(instance):
    statuses = [run.status for run in instance.get_runs()]
    assert dg.DagsterRunStatus.FAILURE not in statuses
    return instance.get_latest_materialization_event(dg.AssetKey("report")) and all(
        status == dg.DagsterRunStatus.SUCCESS for status in statuses
    )


def pick(page, names, offered=()):
    def is_open():
        # The dialog takes the focus as it settles, which closes a list that was opened too soon.
        page.get_by_text("Select a partition or create one").first.click()
        page.wait_for_timeout(2000)
        return page.get_by_placeholder("Filter partitions").is_visible()

    page.get_by_text("Are you sure?").wait_for(state="detached")
    wait_until(is_open)
    for name in (*offered, *names):
        entry = page.get_by_role("menuitem").filter(has=page.get_by_title(name, exact=True))
        entry.wait_for()
        if name in names:
            entry.locator("label").click()
    page.get_by_text("Launch runs to materialize").click()


def test_an_analyst_picks_a_trace_and_policies_and_gets_a_report(
    whywait, workspace, executable, page, tmp_path
):
    workspace.policies.mkdir(parents=True)
    (workspace.policies / "mine.toml").write_text(whywait("policies", "greedy").stdout)
    with serving(executable, workspace) as address, open_instance(workspace) as instance:
        page.goto(address + START_PAGE)
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Confirm").click()  # that the trace is not there yet
        for box, (names, offered) in enumerate([(["fifo", "mine"], []), (["demo"], PUBLIC_TRACES[:1])]):
            pick(page, names, offered)
            page.screenshot(path=tmp_path / f"picked-{box}.png")
        assert not any(name in page.get_by_role("dialog").last.inner_text() for name in PUBLIC_TRACES)
        page.get_by_role("button", name="Launch backfill").click()
        wait_until(lambda: has_reported(instance))
        page.goto(f"{address}/assets/report?view=partitions&partition=demo")
        expect(page.get_by_role("link", name=workspace.report("demo").as_uri())).to_be_visible(timeout=60_000)
        page.screenshot(path=tmp_path / "report-asset.png")
    assert whywait.rows("SELECT trace, policy FROM runs WHERE basis = 'replayed' ORDER BY 2") == [
        ("demo", "fifo"),
        ("demo", "mine"),
    ]
    page.goto(workspace.report("demo").as_uri())
    expect(page.locator("svg.marks, canvas.marks").first).to_be_visible(timeout=60_000)
    page.screenshot(path=tmp_path / "report.png")


def test_the_daemon_runs_the_schedule_and_a_report_appears(whywait, workspace, executable, lab):
    def schedules():
        return [
            state for state in instance.all_instigator_state() if state.instigator_name == "daily_reports"
        ]

    whywait("ingest", lab)
    with open_instance(workspace) as instance:
        with serving(executable, workspace):
            wait_until(schedules)
        # As if the machine had been off since yesterday: the daemon makes up the tick that it missed.
        (state,) = schedules()
        yesterday = ScheduleInstigatorData(state.instigator_data.cron_schedule, time.time() - 25 * 3600)
        instance.update_instigator_state(state.with_data(yesterday))
        with serving(executable, workspace):
            wait_until(lambda: has_reported(instance))
        assert {run.tags["dagster/schedule_name"] for run in instance.get_runs()} == {"daily_reports"}
    assert "fifo" in workspace.report("lab").read_text()
