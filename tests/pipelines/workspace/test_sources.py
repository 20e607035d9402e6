"""A source keeps its options however it is spelt, and its jobs unless told otherwise."""

import dagster as dg
import pytest

from tests.pipelines.readers.slurm.exports import job, pending, sacct
from whywait._dagster import assets
from whywait._dagster.partitions import offer
from whywait._dagster.resources import resources
from whywait._errors import WhywaitError

pytestmark = pytest.mark.usefixtures("without_dagster")

HEADER = "job_id,user,submit_time,duration,gpus\n"
TOKYO = ("--timezone", "Asia/Tokyo")
FIRST_S = str(1_709_251_200 - 9 * 3600)  # 1 March 2024 in Tokyo
SHOWN = "SELECT trace, min(submit_s), bool_or(user = 'alice') FROM jobs GROUP BY 1 ORDER BY 1"
COUNT = "SELECT count(*) FROM jobs"


def jobs(numbers, prefix="j", day=1):
    return HEADER + "".join(f"{prefix}{n},alice,2024-03-{day:02}T00:{n:02}:00,60,1\n" for n in numbers)


@pytest.fixture
def site(tmp_path, write_cluster, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_cluster(tmp_path / "site", jobs(range(40)))


@pytest.mark.parametrize("name", [(), ("--name", "lab")])
def test_any_spelling_of_a_path_is_the_same_source(whywait, site, tmp_path, monkeypatch, name):
    whywait("run", "site", "-p", "fifo", "--pseudonyms", *TOKYO, *name)
    before = whywait.workspace.manifest.read_text().count("runs/"), whywait.rows("FROM jobs")
    (tmp_path / "link").symlink_to(site), (tmp_path / "above").symlink_to(tmp_path)
    assert "fifo is up to date" in whywait("run", "site/", "-p", "fifo").stderr
    for spelling in ("./site", site, "link", "link/", "above/site", "site/../site/."):
        assert "has changed" not in whywait("ingest", spelling).stderr
    monkeypatch.chdir(site)
    whywait("ingest", "."), whywait("ingest", "../site", *name)
    assert (whywait.workspace.manifest.read_text().count("runs/"), whywait.rows("FROM jobs")) == before
    assert whywait.rows(SHOWN) == [(name[-1] if name else "site", FIRST_S, "false")]


def test_copies_and_windows_keep_the_options_too(whywait, site):
    whywait("ingest", "site", "--pseudonyms", *TOKYO)
    assert "--timezone, --pseudonyms" in whywait("ingest", "site/", "--name", "copy").stderr
    whywait("ingest", "./site", "--until", "2024-03-01T00:10")
    whywait("ingest", site, "--until", "2024-03-01T00:20", "--name", "early")
    names = ["copy", "early", "site", "site@..2024-03-01T00:10"]
    assert whywait.rows(SHOWN) == [(name, FIRST_S, "false") for name in names]
    assert whywait.rows(f"{COUNT} WHERE trace = 'early'") == [("20",)]


def test_a_window_alone_keeps_its_options(whywait, site):
    whywait("ingest", "site", "--until", "2024-03-01T00:10", "--pseudonyms", *TOKYO)
    whywait("ingest", "site/", "--until", "2024-03-01T00:10")
    assert whywait.rows(SHOWN) == [("site@..2024-03-01T00:10", FIRST_S, "false")]


def test_each_cluster_of_a_source_is_a_trace_of_its_own(whywait, tmp_path):
    (both := tmp_path / "both.txt").write_text(
        sacct(job(1, Cluster="a"), *(job(n, Cluster="b") for n in (2, 3)))
    )
    whywait("ingest", both, "--cluster", "a", "--name", "a")
    whywait("ingest", both, "--cluster", "b", "--name", "b")
    assert whywait("ingest", both, "--cluster", "b").stdout.startswith("b: 2 jobs")
    assert whywait("ingest", both, "--name", "a").stdout.startswith("a: 1 jobs")


def test_an_option_goes_only_when_it_is_forgotten_and_pseudonyms_never(
    whywait, site, write_cluster, tmp_path
):
    whywait("ingest", "site", "--pseudonyms", *TOKYO)
    whywait("ingest", "site/", "--replace", "--forget", "timezone")
    assert whywait.rows(SHOWN) == [("site", "1709251200", "false")]
    assert "--name" in whywait.refused("ingest", "site", "--forget", "pseudonyms")
    whywait("ingest", site.rename(tmp_path / "moved"), "--name", "site", "--replace")
    whywait("ingest", "site", "--forget", "pseudonyms", "--name", "real")
    assert whywait.rows(SHOWN) == [("real", "1709251200", "true"), ("site", "1709251200", "false")]


@pytest.mark.parametrize(
    ("export", "lost"),
    [
        (jobs(range(12)), 28),
        (jobs(range(10, 60)), 10),
        (jobs(range(40), "k"), 40),
        (jobs(range(50), day=8), 40),
    ],
    ids=["fewer", "moved on", "other ids", "the same ids for other jobs"],
)
def test_losing_jobs_needs_replace(whywait, site, export, lost):
    whywait("ingest", "site")
    (site / "jobs.csv").write_text(export)
    for command in (["ingest", "site"], ["run", "site/"], ["ingest", "site", "--pseudonyms"]):
        message = whywait.refused(*command)
        assert f"lacks {lost} of the 40 jobs" in message and "whywait ingest site --replace" in message
    whywait("ingest", "site", "--replace")
    assert whywait.rows(COUNT) == [(str(export.count("\n") - 1),)]


def test_neither_a_refresh_nor_the_asset_loses_jobs(whywait, workspace, site):
    whywait("ingest", "site")
    (site / "jobs.csv").write_text(jobs(range(12)))
    result = whywait.attempt("refresh")
    assert result.exit_code == 1 and "lacks 28" in result.stderr
    with dg.DagsterInstance.ephemeral() as instance, pytest.raises(WhywaitError, match="lacks 28"):
        offer(instance, workspace)
        dg.materialize(
            [assets.trace], instance=instance, resources=resources(workspace), partition_key="site"
        )
    assert whywait.rows(COUNT) == [("40",)]


def test_new_ids_and_times_from_other_options_are_no_loss(whywait, site):
    (site / "jobs.csv").write_text(jobs(range(40), "alice/train-"))
    whywait("ingest", "site")
    whywait("ingest", "site", "--pseudonyms", *TOKYO)
    (site / "jobs.csv").write_text(jobs(range(50), "alice/train-").replace("00:07:00", "00:07:30"))
    whywait("ingest", "site")
    assert whywait.rows(COUNT) == [("50",)]


def test_an_array_may_be_regrouped_but_not_cut(whywait, tmp_path):
    export = tmp_path / "lab.txt"
    export.write_text(sacct(job(1), pending(7)))
    whywait("ingest", export)
    export.write_text(sacct(job(1), job("7_0"), job("7_1"), pending("7_[2-3]")))
    whywait("ingest", export)
    export.write_text(sacct(job(1), job("7_0"), job("7_1")))
    assert "lacks 2 of the 5" in whywait.refused("ingest", export)


def test_a_history_keeps_the_options_of_the_file_that_it_began_with(whywait, workspace, site):
    whywait("ingest", "site", "--name", "lab", "--pseudonyms", *TOKYO)
    (workspace.inbox / "lab").mkdir(parents=True)
    (workspace.inbox / "lab" / "jobs.csv").write_text(jobs(range(40, 50)))
    workspace.settings.write_text('[inbox]\nsettle_s = 0\n[refresh]\npolicies = ["fifo"]\n')
    whywait("refresh"), whywait("ingest", "site")
    assert whywait.rows(SHOWN) == [(name, FIRST_S, "false") for name in ("lab", "site")]
