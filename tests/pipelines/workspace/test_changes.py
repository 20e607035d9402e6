"""When a trace changes, its runs and pages follow, and its studies are kept and marked."""

import re

import dagster as dg
import pytest

from tests.analytics.pages import text_of
from tests.pipelines.launchers import services_only
from tests.promises.frozen import thaw
from whywait._dagster import assets
from whywait._dagster.home import open_instance
from whywait._dagster.partitions import offer
from whywait._dagster.resources import resources
from whywait._services import run as replays
from whywait._systems.policies import load_policy

RUNS = """
    SELECT policy, seed, settings, count(*) FROM runs JOIN outcomes USING (trace, policy)
    GROUP BY ALL ORDER BY 1
"""
STUDIES = "SELECT kind, outdated, jobs, first_submit_s, last_submit_s FROM stored.studies ORDER BY 1"
PERIODS = ("--period", "..15", "--period", "15..")
NEW_JOB = "d,red,500,10,1\n"


def grow(lab):
    with (lab / "jobs.csv").open("a") as file:
        file.write(NEW_JOB)


def by_inbox(whywait, lab):
    (whywait.workspace.inbox / "lab").mkdir(parents=True)
    (whywait.workspace.inbox / "lab" / "jobs.csv").write_text(
        "job_id,tenant,submit_time,duration,gpus\n" + NEW_JOB
    )
    whywait("refresh", "--only-new")


def by_asset(whywait, lab):
    grow(lab)
    with dg.DagsterInstance.ephemeral() as instance:
        offer(instance, whywait.workspace)
        given = resources(whywait.workspace)
        dg.materialize([assets.trace], instance=instance, resources=given, partition_key="lab")


WAYS = {
    "run": lambda whywait, lab: (grow(lab), whywait("run", lab, "-p", "fifo")),
    "ingest": lambda whywait, lab: (grow(lab), whywait("ingest", "lab")),
    "refresh": lambda whywait, lab: (grow(lab), whywait("refresh")),
    "inbox": by_inbox,
    "asset": by_asset,
}


@pytest.fixture
def ran(whywait, workspace, lab):
    with services_only():
        whywait("run", lab, "-p", "fifo")
    workspace.settings.write_text('[inbox]\nsettle_s = 0\n[refresh]\npolicies = ["fifo"]\n')
    return whywait


def comparison(workspace):
    (page,) = (workspace.index.parent / "comparisons").iterdir()
    return page


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.usefixtures("without_dagster")
def test_every_run_and_page_follows_and_a_sweep_is_kept(ran, workspace, lab, way):
    replays.ensure_runs(workspace, "lab", [load_policy("greedy", ["blocking.round_s=60"])], seed=7)
    ran("sweep", "lab", "--vary", "size=2"), ran("compare", "lab", *PERIODS)
    before = ran.rows(RUNS)
    WAYS[way](ran, lab)
    assert ran.rows(RUNS) == [(*run[:3], "4") for run in before] and before[1][1] == "7"
    assert ran.rows(STUDIES) == [("sweep", "true", "3", "0", "20")]
    for page in (workspace.report("lab"), comparison(workspace), workspace.index):
        assert re.search(r'class="meta">[^/]*(</span>)?\s*4 jobs', page.read_text()), page
        assert 'id="outdated"' not in page.read_text()
    assert "starts again" in ran("sweep", "lab", "--vary", "size=2").stderr
    assert ran.rows(STUDIES) == [("sweep", "false", "4", "0", "500")]


@pytest.mark.usefixtures("without_dagster")
def test_a_kill_loses_no_run_and_leaves_every_page_marked(ran, workspace, lab, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    ran("run", "lab", "-p", "greedy"), ran("compare", "lab", *PERIODS), grow(lab)
    with monkeypatch.context() as patch:
        patch.setattr(replays, "put_run", killed)
        assert ran.attempt("ingest", "lab").exit_code != 0
    assert "greedy (to be computed again)" in ran("traces").stdout
    pages = workspace.report("lab"), comparison(workspace)
    assert all("Outdated. This page shows earlier data" in text_of(page.read_text()) for page in pages)
    assert workspace.index.read_text().count(">outdated<") == 2
    ran("run", "lab", "-p", "fifo")
    assert [(run[0], run[3]) for run in ran.rows(RUNS)] == [("fifo", "4"), ("greedy", "4")]
    assert not any("utdated" in text_of(page.read_text()) for page in (*pages, workspace.index))


@pytest.mark.usefixtures("without_dagster")
def test_a_run_that_cannot_be_computed_stops_no_other_and_is_not_forgotten(ran, lab, tmp_path):
    (code := tmp_path / "mine.py").write_text("def key(job):\n    return job.gpus\n")
    (tmp_path / "mine.toml").write_text('[order]\nby = "function"\nfunction = "mine.py:key"\n')
    ran("run", "lab", "-p", tmp_path / "mine.toml")
    away = code.rename(tmp_path / "away")
    grow(lab)
    assert "mine could not be computed again" in ran("ingest", "lab").stderr
    assert [run[0] for run in ran.rows(RUNS)] == ["fifo"]
    away.rename(code), ran("ingest", "lab")
    assert [(run[0], run[3]) for run in ran.rows(RUNS)] == [("fifo", "4"), ("mine", "4")]


@pytest.mark.usefixtures("without_dagster")
def test_a_comparison_that_cannot_be_made_again_stays_marked(ran, workspace, lab):
    ran("compare", "lab", *PERIODS)
    (lab / "jobs.csv").write_text("job_id,submit_time,duration,gpus\na,0,100,6\n")
    ran("ingest", "lab", "--replace")
    assert "Outdated." in text_of(comparison(workspace).read_text())
    assert workspace.index.read_text().count(">outdated<") == 1


@pytest.mark.parametrize("way", ["run", "ingest", "inbox"])
@pytest.mark.slow
def test_outdated_advice_is_marked_in_the_index_and_in_dagster(ran, workspace, lab, way):
    def in_dagster():
        key = dg.AssetKey("advice")
        with open_instance(workspace) as instance:
            events = [
                *instance.fetch_materializations(key, 9).records,
                *instance.fetch_observations(key, 9).records,
            ]
            latest = max(events, key=lambda record: record.storage_id)
            check = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, "is_current"))
        verdict = (latest.asset_materialization or latest.asset_observation).metadata["verdict"].value
        return verdict == "outdated", check.evaluation.passed, check.evaluation.partition

    ran("advise", "lab")
    assert in_dagster() == (False, True, "lab")
    WAYS[way](ran, lab)
    assert ran.rows(STUDIES) == [("advice", "true", "3", "0", "20")]
    assert "(Outdated, made on an earlier version of the trace: 3 jobs" in text_of(
        workspace.index.read_text()
    )
    assert in_dagster() == (True, False, "lab")
    if way == "inbox":
        workspace.settings.write_text("[refresh]\nadvise = true\n")
    assert "advice is up to date" not in ran(*(["refresh"] if way == "inbox" else ["advise", "lab"])).stderr
    assert in_dagster() == (False, True, "lab") and ran.rows(STUDIES) == [
        ("advice", "false", "4", "0", "500")
    ]


@pytest.mark.usefixtures("without_dagster")
def test_the_first_releases_studies_get_their_data_when_the_trace_grows(tmp_path, shell_at):
    old = shell_at(thaw(tmp_path / "old").root)
    ((first, last),) = old.rows("SELECT min(submit_s), max(submit_s) FROM jobs WHERE trace = 'lab'")
    (old.workspace.history("lab") / "jobs.late.csv").write_text(
        "job_id,submit_time,duration,gpus,tenant,start_time\nlate,1705000000,60,1,red,1705000030\n"
    )
    old("ingest", "lab")
    assert old.rows(STUDIES) == [(kind, "true", "160", first, last) for kind in ("advice", "sweep")]
