import json
import os
import subprocess
from datetime import date

import dagster as dg
import pytest

from tests.pipelines.unattended.test_inbox import FIRST, SECOND
from whywait._dagster.automation import watch_inbox
from whywait._services.refresh import lock
from whywait._services.report.dated import write_dated_report

AT_ONCE = "[inbox]\nsettle_s = 0\n"
FIFO = AT_ONCE + '[refresh]\npolicies = ["fifo"]\n'


def summaries(workspace, trace):
    return [json.loads(page.with_suffix(".json").read_text()) for page in workspace.dated_reports(trace)]


def test_cron_reports_on_what_is_good_and_names_what_is_not(whywait, workspace, drop, settings):
    settings(FIFO + 'metrics = "gpu.prom"\ntraces = ["missing", "lab"]\n')
    drop("lab/1.txt", FIRST), drop("lab/bad.txt", "x\n"), drop("lab/2.txt", SECOND)
    result = whywait.attempt("refresh")
    (page,) = workspace.dated_reports("lab")
    assert (result.exit_code, result.stdout) == (1, f"{page}\n")
    bad_file, bad_trace, _ = result.stderr.partition("Error: ")[2].splitlines()
    assert "data/rejected/lab/bad.txt" in bad_file and "no trace named 'missing'" in bad_trace
    assert whywait.rows("SELECT policy, count(*) FROM outcomes GROUP BY 1 ORDER BY 1") == [
        ("fifo", "4"),
        ("recorded", "4"),
    ]
    assert 'trace="lab"' in (workspace.root / "gpu.prom").read_text()
    assert f"dated/lab/{page.name}" in workspace.index.read_text()

    drop("lab/again.txt", SECOND)
    assert whywait("refresh", "--only-new").stdout == ""


@pytest.mark.usefixtures("without_dagster")
def test_dated_reports_are_kept_and_say_what_changed(whywait, workspace, lab):
    def write(day, only_if_changed=False):
        page = write_dated_report(workspace, "lab", date(2026, 3, day), only_if_changed)
        return page and page.stem

    whywait("run", lab, "-p", "fifo")
    assert (write(1), write(1), write(2, only_if_changed=True)) == ("2026-03-01", None, None)
    first = {path: path.read_bytes() for path in workspace.dated_folder("lab").iterdir()}
    with (lab / "jobs.csv").open("a") as file:
        file.write("d,red,30,10,8\n")
    whywait("run", lab, "-p", "fifo")
    assert (write(1), write(8)) == ("2026-03-01_2", "2026-03-08")
    assert sorted(path.suffix for path in first) == [".html", ".json", ".md"]
    assert {path: path.read_bytes() for path in first} == first
    assert [(each["jobs"], bool(each.get("changes"))) for each in summaries(workspace, "lab")][1:] == [
        (4, True),
        (3, False),
    ]
    assert "2026-03-01_2" in (workspace.dated_folder("lab") / "2026-03-08.md").read_text().replace("\\", "")


@pytest.mark.usefixtures("without_dagster")
@pytest.mark.slow
def test_a_killed_refresh_is_finished_with_the_same_policies(
    whywait, workspace, drop, settings, tmp_path, monkeypatch
):
    def killed(*_):
        raise KeyboardInterrupt

    (tmp_path / "lab.txt").write_text(FIRST)
    whywait("run", tmp_path / "lab.txt", "-p", "fifo", "--set", "blocking.round_s=60")
    policies = whywait.rows("SELECT policy FROM runs ORDER BY 1")
    settings(AT_ONCE), drop("lab/next.txt", SECOND)
    with monkeypatch.context() as patch:
        patch.setattr("whywait._services.refresh.refreshing.ensure_runs", killed)
        assert whywait.attempt("refresh").exit_code != 0
    assert whywait.rows("FROM runs") == []
    whywait("refresh", "--only-new")
    assert whywait.rows("SELECT policy FROM runs ORDER BY 1") == policies
    assert [each["jobs"] for each in summaries(workspace, "lab")] == [4]


def test_the_sensor_starts_one_run_for_each_piece_of_news(workspace, drop, settings):
    instance = dg.DagsterInstance.ephemeral()

    def tick():
        result = watch_inbox(dg.build_sensor_context(instance=instance), workspace=workspace)
        if isinstance(result, dg.SkipReason):
            return result.skip_message
        tags = {**result.tags, "dagster/sensor_name": watch_inbox.name}
        instance.report_run_failed(instance.create_run_for_job(watch_inbox.job, tags=tags))
        return "run"

    assert "Nothing new" in tick()
    settings("[inbox]\nsettle_s = 9000"), drop("a.txt", FIRST)
    assert "Waiting until a.txt" in tick()
    settings('[refresh]\npolicies = ["fifoo"]')
    assert tick() == "run"  # which fails with the message
    assert "whywait.toml: refresh.policies" in tick()
    settings(AT_ONCE)
    with lock.refresh_lock(workspace):
        lock.unfinished_marker(workspace).touch()
        assert tick() == "A refresh is running."
    assert (tick(), tick() == "run") == ("run", False)
    (workspace.inbox / "a.txt").unlink()
    assert "Nothing new" in tick()
    os.utime(lock.unfinished_marker(workspace), (1, 1))
    assert tick() == "run"


@pytest.mark.usefixtures("without_dagster")
def test_a_report_that_could_not_be_written_is_left_to_the_next_refresh(whywait, workspace, drop, settings):
    settings(FIFO), drop("lab/1.txt", FIRST)
    in_the_way = workspace.index.parent
    in_the_way.touch()
    failed = whywait.attempt("refresh", "--only-new")
    assert failed.exit_code == 1 and "Check the path" in failed.stderr
    in_the_way.unlink()
    whywait("refresh", "--only-new")
    assert len(workspace.dated_reports("lab")) == 1
    assert not lock.unfinished_marker(workspace).exists()


@pytest.mark.slow
def test_two_refreshes_at_once_run_one_after_the_other(workspace, drop, settings, executable):
    settings(FIFO), drop("lab/1.txt", FIRST), drop("lab/2.txt", SECOND), drop("lab/bad.txt", "x\n")
    both = [subprocess.Popen([executable, "refresh", "-w", workspace.root]) for _ in range(2)]
    assert sorted(each.wait() for each in both) == [0, 1]
    assert [each["jobs"] for each in summaries(workspace, "lab")] == [4]


@pytest.mark.slow
def test_advice_is_given_and_a_lost_source_or_server_stops_nothing(whywait, workspace, settings, lab):
    whywait("ingest", lab)
    lab.rename(lab.with_name("gone"))
    settings(FIFO + 'advise = true\ntraces = ["lab", "demo"]\n[prometheus.lab]\nurl = "not an address"\n')
    result = whywait.attempt("refresh")
    assert result.exit_code == 1
    assert "is gone" in result.stderr and "lab, measured use: " in result.stderr
    assert len(result.stdout.splitlines()) == 2
    assert ("demo",) in whywait.rows("SELECT trace FROM advice")
