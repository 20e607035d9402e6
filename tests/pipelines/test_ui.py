"""The Dagster UI and its daemon, for real, in Chromium. Screenshots land in the test's temporary folder."""

import json
import time
from contextlib import suppress
from datetime import date

import dagster as dg
import psutil
import pytest
from dagster._core.scheduler.instigation import ScheduleInstigatorData
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.pipelines.daemon import client, serving, wait_until
from tests.pipelines.unattended.test_inbox import FIRST, SECOND
from whywait._dagster.home import open_instance
from whywait._dagster.serving import START_PAGE
from whywait._store.tokens import tokens_of
from whywait._systems.public.catalog import PUBLIC_TRACES
from whywait._web.server import HOST


@pytest.fixture(scope="module")
def served(executable, shell_at, tmp_path_factory):
    """One server for both tests, which is slow to start. It takes in the inbox while the browser works."""
    whywait = shell_at(tmp_path_factory.mktemp("served"))
    workspace = whywait.workspace
    workspace.policies.mkdir()
    (workspace.policies / "mine.toml").write_text(whywait("policies", "greedy").stdout)
    never_soon = f"0 0 1 {(date.today().month + 5) % 12 + 1} *"
    workspace.settings.write_text(
        f'schedule.period = "{never_soon}"\ninbox.settle_s = 1\nrefresh.policies = ["fifo"]\n'
    )
    with serving(executable, workspace) as address, open_instance(workspace) as instance:
        (workspace.inbox / "lab").mkdir()
        for name, text in {"week-1.txt": FIRST, "broken.txt": SECOND[:-9], "week-2.txt": SECOND}.items():
            (workspace.inbox / "lab" / name).write_text(text)
        yield whywait, address, instance


@pytest.fixture
def page(program):
    """A page that can reach only this machine, and fails the test if it tries for more."""
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        page.route(lambda url: url.startswith("http") and not url.startswith(f"http://{HOST}:"), refuse)
        yield page
        browser.close()
    assert outside == []


def has_reported(instance, trace, **which):
    statuses = [run.status for run in instance.get_runs(dg.RunsFilter(**which))]
    assert dg.DagsterRunStatus.FAILURE not in statuses
    return trace in instance.get_materialized_partitions(dg.AssetKey("report")) and all(
        status == dg.DagsterRunStatus.SUCCESS for status in statuses
    )


def pick(page, names, offered=()):
    def is_open():
        # The dialog takes the focus as it settles, which closes a list that was opened too soon.
        page.get_by_text("Select a partition or create one").first.click()
        page.wait_for_timeout(2000)
        return page.get_by_placeholder("Filter partitions").is_visible()

    wait_until(is_open)
    for name in (*offered, *names):
        entry = page.get_by_role("menuitem").filter(has=page.get_by_title(name, exact=True))
        entry.wait_for()
        if name in names:
            entry.locator("label").click()
    page.get_by_text("Launch runs to materialize").click()


@pytest.mark.slow
def test_an_analyst_picks_a_trace_and_policies_and_gets_a_report(served, page, tmp_path):
    whywait, address, instance = served
    page.goto(f"{address}/dagster{START_PAGE}?token={tokens_of(whywait.workspace).owner}")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Launch runs to materialize").wait_for()  # with no warning first
    for box, (names, offered) in enumerate([(["fifo", "mine"], []), (["demo"], PUBLIC_TRACES[:1])]):
        pick(page, names, offered)
        page.screenshot(path=tmp_path / f"picked-{box}.png")
    for name in PUBLIC_TRACES:  # The list that offered them takes a moment to close.
        expect(page.get_by_role("dialog").last).not_to_contain_text(name, use_inner_text=True, timeout=30_000)
    page.get_by_role("button", name="Launch backfill").click()
    wait_until(instance.get_backfills)
    page.goto("about:blank")  # The page polls the server, which would slow the runs down.
    (backfill,) = instance.get_backfills()
    wait_until(lambda: has_reported(instance, "demo", tags={"dagster/backfill": backfill.backfill_id}))
    page.goto(f"{address}/dagster/assets/runs?view=partitions&partition=fifo|demo")
    expect(page.get_by_text("fair-share (quota)")).to_be_in_viewport(timeout=120_000)
    page.screenshot(path=tmp_path / "runs-asset.png")
    page.goto(f"{address}/dagster/assets/report?view=partitions&partition=demo")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="/overview?trace=demo").click()
    expect(opened.value.get_by_role("heading", name="Why jobs wait")).to_be_visible(timeout=120_000)
    assert whywait.rows("SELECT policy FROM runs WHERE trace = 'demo' ORDER BY 1") == [("fifo",), ("mine",)]


@pytest.mark.slow
def test_dagster_is_behind_the_token_and_no_other_port_is_open(served):
    whywait, address, _ = served
    owner, reader = tokens_of(whywait.workspace)
    query = {"query": "{ version }"}
    answers = [
        client(token).post(f"{address}/dagster/graphql", json=query) for token in (None, reader, owner)
    ]
    assert [answer.status_code for answer in answers] == [401, 403, 200]
    assert answers[2].json()["data"]["version"] == dg.__version__

    def open_socket(**headers):
        socket = address.replace("http", "ws") + "/dagster/graphql"
        with connect(socket, subprotocols=["graphql-ws"], additional_headers=headers, proxy=None) as opened:
            assert opened.subprotocol == "graphql-ws"

    open_socket(Authorization=f"Bearer {owner}")
    for headers in ({}, {"Authorization": f"Bearer {reader}"}):
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(**headers)

    (server,) = (
        each for each in psutil.Process().children() if str(whywait.workspace.root) in each.cmdline()
    )
    listening = []
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            listening += [
                each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN
            ]
    assert [f"http://{host}:{port}" for host, port in listening] == [address]


@pytest.mark.slow
def test_the_daemon_makes_one_history_a_dated_report_and_one_clear_failure(served):
    def has_ended():
        runs = instance.get_runs(dg.RunsFilter(job_name="refresh"))
        return runs and all(run.is_finished for run in runs) and not any(workspace.inbox.rglob("*.txt"))

    whywait, _, instance = served
    workspace = whywait.workspace
    wait_until(has_ended)

    assert whywait.rows("SELECT job_id, duration_s FROM jobs WHERE trace = 'lab' ORDER BY 1") == [
        ("1", "100"),
        ("2", "490"),
        ("3", "100"),
        ("4", "100"),
    ]
    assert json.loads(workspace.dated_reports("lab")[0].with_suffix(".json").read_text())["jobs"] == 4
    (failed,) = instance.get_runs(dg.RunsFilter(job_name="refresh", statuses=[dg.DagsterRunStatus.FAILURE]))
    (failure,) = instance.all_logs(failed.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    said = failure.dagster_event.step_failure_data.user_failure_data.description.splitlines()[0]
    reason = (workspace.rejected / "lab" / "broken.txt.reason.txt").read_text().strip()
    assert said == f"data/inbox/lab/broken.txt is set aside as data/rejected/lab/broken.txt. {reason}"
    assert "cut off" in reason
    assert failure.dagster_event.step_failure_data.error.message.startswith(f"Error: {said}")


@pytest.mark.slow
def test_the_daemon_runs_the_schedule_and_a_report_appears(whywait, workspace, executable, lab):
    def schedules():
        return [
            each for each in instance.all_instigator_state() if each.instigator_name == "scheduled_refresh"
        ]

    whywait("ingest", lab)
    with open_instance(workspace) as instance:
        with serving(executable, workspace):
            wait_until(schedules)
        # As if the machine had been off for over a week: the daemon makes up the tick that it missed.
        (state,) = schedules()
        last_week = ScheduleInstigatorData(state.instigator_data.cron_schedule, time.time() - 8 * 86_400)
        instance.update_instigator_state(state.with_data(last_week))
        with serving(executable, workspace):
            wait_until(lambda: has_reported(instance, "lab"))
        assert {run.tags["dagster/schedule_name"] for run in instance.get_runs()} == {"scheduled_refresh"}
    (page,) = workspace.dated_reports("lab")
    assert "fifo" in page.read_text()
