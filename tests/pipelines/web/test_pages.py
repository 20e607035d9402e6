"""What the pages say, by their JSON."""

import pytest

from tests.analytics.pages import text_of
from tests.pipelines.readers.slurm.exports import T0
from tests.pipelines.web.running import running
from tests.pipelines.web.sites import JOBS, ODD, write_export
from whywait._errors import WhywaitError
from whywait._services.present import present


def ids(data):
    return [row["job_id"] for row in data["tables"]["jobs"]]


def test_a_slice_has_its_own_answer_limits_and_longest_waits(app):
    red = app.json("tenant", name="red")
    assert (red["waits"]["jobs"], red["waits"]["mean_wait_s"]) == (4, (400 + 100) / 4)
    assert red["causes"][0]["cause"] == "fair_share"
    assert [(row["limit_tenant"], row["direct_job_h"]) for row in red["tables"]["limits"]] == [
        ("red", pytest.approx(500 / 3600))
    ]
    assert [row["gpus"] for row in red["tables"]["rules"]] == [8]
    assert [row["job_id"] for row in red["tables"]["longest_waits"]] == ["4", "7"]

    for odd in (app.json("tenant", name=ODD), app.json("user", name="bob")):
        assert (odd["waits"]["mean_wait_s"], odd["causes"][0]["cause"]) == (200 / 4, "capacity")
        assert "limits" not in odd["tables"]
    assert app.json("partition", name="gpu")["waits"] == app.json("overview")["waits"]
    listed = {row["name"]: row["mean_wait_s"] for row in app.json("tenants")["tables"]["groups"]}
    assert listed == {"red": 125, ODD: 50}


def test_a_period_is_set_against_the_one_before(app):
    later = app.json("overview", **{"from": T0 + 600})
    assert [(row["jobs"], row["mean_wait_s"], row["change_s"]) for row in later["periods"]] == [
        (2, 300, None),
        (4, 25, -275),
    ]
    assert (
        app.json("overview", until=T0)["answer"] == "In the recorded history, no GPU job started or queued."
    )
    assert app.json("overview", policy="fifo")["basis"] == "replayed"


def test_a_comparison_works_out_the_differences(app):
    text = text_of(app.request("GET", f"compare?at={T0 + 600}").text)
    assert "Mean wait 2 min 30 s 25 s 2 min 5 s shorter" in text
    assert "Share of jobs that waited 50% 25% 25 points lower" in text


def test_a_job_is_found_by_id_or_name_with_those_in_its_way(app):
    assert app.json("job", id="train") == (train := app.json("job", id="3"))
    assert [
        (row["from_s"] - T0, row["until_s"] - T0, row["cause"]) for row in train["tables"]["timeline"]
    ] == [(100, 300, "capacity")]
    assert [other["job_id"] for other in train["steps"][0]["others"]] == ["1", "2"]
    assert [other["job_id"] for other in app.json("job", id="4")["steps"][0]["others"]] == ["1"]


def test_lists_are_searched_and_sorted(app):
    assert ids(app.json("jobs"))[:3] == ["4", "3", "7"]
    assert ids(app.json("jobs", q="TRAIN")) == ["3"]
    assert ids(app.json("jobs", tenant=ODD, sort="gpus")) == ["8", "6", "2", "3"]
    assert (ids(data := app.json("jobs", q=ODD, sort="-submit_s", start=3)), data["total"]) == (["2"], 4)
    assert ids(app.json("jobs", q="%")) == ids(app.json("jobs", tenant=ODD))


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("overview?trace=other", 404, "no trace named"),
        ("overview?policy=../x.toml", 404, "no run under"),
        ("overview?from=soon", 400, "write it as"),
        ("overview?from=999999999999999", 400, "beyond any trace"),
        ("overview?from=2026-02-01&until=2026-01-01", 400, "ends before it begins"),
        ("tenant?name=nobody", 404, "No job of"),
        ("tenant?name=a%00b", 400, "not text"),
        ("job", 400, "lacks"),
        ("job?id=trian", 404, "Did you mean train"),
        ("jobs?sort=1;DROP", 404, "cannot be sorted by"),
        ("jobs?start=-1", 400, "whole number"),
        ("compare", 400, "2 to 6 sides"),
    ],
)
def test_a_bad_address_gets_one_clear_message(app, path, status, said):
    for answer in (app.request("GET", path), app.request("GET", f"api/{path}")):
        assert answer.status_code == status and said in answer.text


@pytest.mark.slow
@pytest.mark.usefixtures("without_dagster")
def test_pages_follow_the_trace_and_hide_its_names_as_soon_as_it_does(whywait, tmp_path):
    whywait("run", write_export(tmp_path / "first", JOBS[:4]), "--name", "lab", "-p", "recorded")
    with running(whywait.workspace) as app:
        assert app.json("jobs")["total"] == 4
        whywait("ingest", write_export(tmp_path / "second"), "--name", "lab", "--replace")
        assert app.until(lambda data: not data["is_behind"], "jobs")["total"] == 8
        whywait("ingest", "lab", "--pseudonyms")
        assert "ann" not in {row["user"] for row in app.json("jobs")["tables"]["jobs"]}
    with pytest.raises(WhywaitError, match="has pseudonyms"):
        present(whywait.workspace, "lab", None, trial="-t 5", user="ann")
    assert [job["job_id"] for job in present(whywait.workspace, "lab", None, job="7")["jobs"]] == ["7"]
    with pytest.raises(WhywaitError, match="has pseudonyms"):
        present(whywait.workspace, "lab", None, job="train")
