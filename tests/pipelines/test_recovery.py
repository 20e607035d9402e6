"""The daemon gets over runs that die, fail to start or skip a partition."""

import os
import signal
import time
from pathlib import Path

import dagster as dg
import psutil
import pytest

from tests.pipelines.daemon import free_port, launch_backfill, serving, stalled_command, started, wait_until
from tests.pipelines.unattended.test_inbox import FIRST
from whywait._dagster.automation import watch_inbox
from whywait._dagster.home import open_instance

Status = dg.DagsterRunStatus
ROOT = Path(__file__).parents[2]
# As the first release wrote it, with a change of the user's.
OLD_SETTINGS = """
# Written once by whywait; your changes are kept.
telemetry: {enabled: false}
event_log_storage:
  module: dagster._core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config:
    base_dir: {env: DAGSTER_HOME}
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - {key: dagster/backfill, limit: 1}  # Ours is a small machine.
      - {key: dagster/schedule_name, limit: 1}
"""


@pytest.fixture
def instance(workspace):
    workspace.dagster_home.mkdir(parents=True)
    (workspace.dagster_home / "dagster.yaml").write_text(OLD_SETTINGS)
    with open_instance(workspace) as instance:
        yield instance


@pytest.fixture
def skip_ahead(monkeypatch):
    ahead_s, clock = [0], time.time
    monkeypatch.setattr(time, "time", lambda: clock() + sum(ahead_s))
    return ahead_s.append


def tick(sensor, workspace, instance):
    return sensor(dg.build_sensor_context(instance=instance), workspace=workspace)


def statuses(instance, **which):
    """Oldest first."""
    return [run.status for run in instance.get_runs(dg.RunsFilter(**which), ascending=True)]


def status_of(instance, run_id):
    return instance.get_run_by_id(run_id).status


def has_ended(instance, backfill):
    return instance.get_backfill(backfill).status.name.startswith("COMPLETED")


@dg.job
def nothing():
    pass


def test_either_sign_of_life_saves_a_run(workspace, instance, lab, skip_ahead, monkeypatch):
    from whywait._dagster import dead_runs

    def after_a_tick():
        tick(dead_runs.end_dead_runs, workspace, instance)
        return status_of(instance, run_id)

    with stalled_command(workspace, instance, "run", lab, "-p", "fifo") as (process, run_id):
        skip_ahead(86_400)
        with monkeypatch.context() as patch:  # as seen from another container
            patch.setattr(dead_runs, "_has_lived_since", lambda *_: False)
            assert after_a_tick() == Status.STARTED
        (lock,) = workspace.root.glob("data/.run-*")
        lock.unlink()  # as for a run of the first release
        assert after_a_tick() == Status.STARTED
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # Nobody has reaped it yet.
        assert after_a_tick() == Status.FAILURE


def test_a_process_that_inherits_a_dead_runs_id_does_not_keep_it_alive():
    from whywait._dagster.dead_runs import _has_lived_since

    assert _has_lived_since(os.getpid(), time.time())
    assert not _has_lived_since(os.getpid(), time.time() - 365 * 86_400)


def test_a_run_that_never_starts_is_ended_but_not_in_another_deployment(
    workspace, instance, skip_ahead, tmp_path
):
    from whywait._dagster.dead_runs import end_dead_runs

    with dg.DagsterInstance.ephemeral(str(tmp_path)) as foreign:
        for each in (instance, foreign):
            each.create_run_for_job(nothing)
        for seconds, expected in ((0, Status.NOT_STARTED), (3600, Status.FAILURE)):
            skip_ahead(seconds)
            tick(end_dead_runs, workspace, instance), tick(end_dead_runs, workspace, foreign)
            assert statuses(instance) + statuses(foreign) == [expected, Status.NOT_STARTED]


@pytest.mark.parametrize("left", ["a file", "a refresh that was cut short"])
def test_a_lasting_failure_is_retried_ever_more_rarely(workspace, skip_ahead, left):
    def drop(name):
        (workspace.inbox / name).write_text(FIRST)

    def fails():
        if isinstance(request := tick(watch_inbox, workspace, instance), dg.SkipReason):
            return False
        run = instance.create_run_for_job(
            nothing, tags={**request.tags, "dagster/sensor_name": "watch_inbox"}
        )
        assert run.run_id[:8] in tick(watch_inbox, workspace, instance).skip_message
        instance.report_run_failed(run)
        if note.exists():
            os.utime(note, (time.time(), time.time()))  # Each refresh writes it anew.
        return True

    workspace.inbox.mkdir(parents=True)
    note = workspace.root / "data" / ".refreshing.json"
    drop("a.txt") if left == "a file" else note.write_text("{}")
    with dg.DagsterInstance.ephemeral() as instance:
        minutes = []
        for minute in range(5, 24 * 60, 5):
            skip_ahead(300)
            minutes += [minute] if fails() else []
        assert minutes[:3] == [5, 10, 15] and len(minutes) == 8
        said = tick(watch_inbox, workspace, instance).skip_message
        assert left != "a file" or "The next attempt is in" in said
        drop("b.txt")
        assert fails()  # News does not wait.


@pytest.mark.slow
def test_dead_runs_and_backfills_end_and_the_schedule_goes_on(whywait, workspace, instance, executable, lab):
    scheduled = {"tags": {"dagster/schedule_name": "scheduled_refresh"}}
    whywait("run", lab, "-p", "fifo")
    workspace.settings.write_text('schedule.period = "* * * * *"')
    with stalled_command(workspace, instance, "run", "lab", "-p", "greedy") as (_, killed):
        pass
    with stalled_command(workspace, instance, "run", "lab", "-p", "sjf") as (command, living):
        with serving(executable, workspace, stop=signal.SIGKILL) as address:
            held = workspace.locked()  # so that no run can get far
            held.__enter__()
            backfill = launch_backfill(address, workspace, ["spread|lab"])
            of_backfill = {"tags": {"dagster/backfill": backfill}}
            wait_until(
                lambda: all(Status.STARTED in statuses(instance, **of) for of in (scheduled, of_backfill))
            )
        held.__exit__(None, None, None)
        dead = statuses(instance, **scheduled).index(Status.STARTED)

        with serving(executable, workspace):
            wait_until(lambda: Status.SUCCESS in statuses(instance, **scheduled)[dead:])
            wait_until(lambda: has_ended(instance, backfill))
        assert statuses(instance, **scheduled)[dead] == Status.FAILURE
        assert statuses(instance, **of_backfill) == [Status.FAILURE]
        assert (status_of(instance, killed), status_of(instance, living)) == (Status.FAILURE, Status.STARTED)
        command.communicate()
        assert (command.returncode, status_of(instance, living)) == (0, Status.SUCCESS)
    assert workspace.dated_reports("lab")
    assert (workspace.dagster_home / "dagster.yaml").read_text() == OLD_SETTINGS


@pytest.mark.slow
def test_a_killed_ui_leaves_no_process_and_a_second_one_spares_it(whywait, workspace, executable):
    def living(processes):
        return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]

    port = free_port()
    with started(executable, workspace, port) as first:
        children = psutil.Process(first.pid).children(recursive=True)
        assert "--port" in whywait.attempt("ui", "--port", port).stderr
        assert living(children)
        first.kill(), first.wait()
        with started(executable, workspace, port):
            wait_until(lambda: not living(children))


@pytest.mark.slow
def test_the_inbox_is_still_watched_after_the_code_server_is_killed(workspace, instance, executable):
    workspace.settings.write_text('inbox.settle_s = 0\nrefresh.policies = ["fifo"]')
    with started(executable, workspace, free_port()) as server:
        for child in psutil.Process(server.pid).children():
            child.kill()
        (workspace.inbox / "week.txt").write_text(FIRST)
        wait_until(lambda: Status.SUCCESS in statuses(instance))


@pytest.mark.slow
def test_the_sensor_tries_again_when_its_run_fails_to_start(workspace, instance, executable, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    launcher = "run_launcher: {module: tests.pipelines.daemon, class: FailingOnce}"
    (workspace.dagster_home / "dagster.yaml").write_text(OLD_SETTINGS + launcher)
    workspace.settings.write_text('inbox.settle_s = 0\nrefresh.policies = ["fifo"]')
    (workspace.inbox / "lab").mkdir(parents=True)
    (workspace.inbox / "lab" / "week.txt").write_text(FIRST)
    with serving(executable, workspace):
        wait_until(lambda: Status.SUCCESS in statuses(instance))
    assert statuses(instance, tags={"dagster/sensor_name": "watch_inbox"}) == [Status.FAILURE, Status.SUCCESS]
    assert len(workspace.dated_reports("lab")) == 1
    assert not any(workspace.inbox.rglob("*.txt"))


@pytest.mark.slow
def test_a_backfill_that_skips_recorded_ends_with_a_report_of_the_rest(
    whywait, workspace, instance, executable, lab
):
    whywait("ingest", lab)
    with serving(executable, workspace) as address:
        backfill = launch_backfill(address, workspace, ["recorded|lab", "fifo|lab", "spread|lab"])
        wait_until(lambda: has_ended(instance, backfill))
    assert set(statuses(instance)) == {Status.SUCCESS}
    assert instance.get_materialized_partitions(dg.AssetKey("runs")) == {"fifo|lab", "spread|lab"}
    report = instance.get_latest_materialization_event(dg.AssetKey("report")).asset_materialization
    assert all(policy in report.metadata["summary"].value for policy in ("fifo", "spread"))
