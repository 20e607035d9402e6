import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest

import whywait
from whywait_analytics.gallery import CHARTS

DOCS = (Path(__file__).parents[2] / "docs" / "python.md").read_text()

JOBS = {"job_id": ["a", "b", "c"], "submit_time": [0, 0, 0], "duration": [100, 50, 10], "gpus": [4, 4, 4]}
NODES = {"node": ["n1"], "gpus": [4]}


@pytest.fixture(scope="module")
def results():
    return whywait.replay(whywait.make_trace(JOBS, NODES), ["fifo", "sjf"])


def test_the_public_names_are_these_and_are_documented():
    assert dir(whywait) == [
        *("Grants", "JobView", "NodeView", "Policy", "Results", "Round", "Sizes", "Trace", "WhywaitError"),
        *("backtest", "load_policy", "load_trace", "make_trace", "now", "replay"),
    ]
    methods = [name for name in vars(whywait.Results) if not name.startswith("_")]
    assert methods == ["table", "sql", "chart", "explain", "sweep", "advise", "save_report", "save_figures"]
    assert all(getattr(whywait, name).__doc__ for name in dir(whywait))
    seen = [*whywait.JobView.__annotations__, *whywait.NodeView.__annotations__]
    seen += [field.name for record in (whywait.Round, whywait.Grants) for field in fields(record)]
    assert [
        name for name in [*dir(whywait), *methods, *seen, *CHARTS] if not re.search(f"`{name}[`(]", DOCS)
    ] == []


@pytest.mark.parametrize(
    ("code", "absent"),
    [("import whywait", {"polars", "numpy", "pydantic"}), ("from whywait import *", {"dagster", "altair"})],
)
def test_importing_stays_light(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert "whywait" in loaded.split() and absent.isdisjoint(loaded.split())


def test_polars_arrow_and_files_give_the_same_trace(tmp_path):
    jobs, nodes = pl.DataFrame(JOBS), pl.DataFrame(NODES)
    jobs.write_csv(tmp_path / "own.csv")
    nodes.write_csv(tmp_path / "hosts.csv")
    read = whywait.load_trace(tmp_path / "own.csv", nodes=str(tmp_path / "hosts.csv"))
    for made in (
        whywait.make_trace(jobs.lazy(), nodes),
        whywait.make_trace(jobs.to_arrow(), nodes.to_arrow()),
    ):
        assert made.jobs.equals(read.jobs) and made.nodes.equals(read.nodes)


def test_tables_queries_and_words(results):
    assert results.table("outcomes", "sjf")["wait_s"].to_list() == [60, 10, 0]
    assert results.sql("SELECT max(wait_s) FROM outcomes").item() == 150
    assert "capacity" in results.explain("c") and "sjf (oracle)" in str(results)


@pytest.mark.parametrize("name", CHARTS)
def test_charts_are_valid_and_carry_their_rows(results, name):
    assert results.chart(name).to_dict()["datasets"]["rows"]


def test_a_derived_policy_has_a_name_of_its_own():
    derived = whywait.load_policy(whywait.load_policy("fifo"), {"blocking.mode": "skip"})
    assert derived.name == "fifo+blocking.mode=skip" and 'mode = "skip"' in derived.to_toml()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: whywait.load_trace("nowhere"), "not a file, a folder or a known trace"),
        (lambda _: whywait.load_trace("demo", zone="UTC"), "no option zone"),
        (lambda _: whywait.make_trace("jobs.csv"), "use whywait.load_trace"),
        (lambda _: whywait.make_trace({"gpus": [1]}), "submit_time"),
        (lambda _: whywait.load_policy("fifo", {"blocking.mod": "skip"}), "Did you mean blocking.mode"),
        (lambda _: whywait.replay("demo"), "Give a trace from load_trace"),
        (
            lambda _: whywait.replay(
                whywait.make_trace(JOBS), ["sjf", whywait.load_policy("fifo", name="sjf")]
            ),
            "Two different policies",
        ),
        (lambda results: results.table("outcome"), "no view named 'outcome'"),
        (lambda results: results.table("outcomes", "greedy"), "There are: fifo, sjf"),
        (lambda results: results.chart("pie"), "no chart named 'pie'"),
        (lambda results: results.explain("z"), "'z'"),
        (lambda results: results.sql("FROM nothing"), "nothing"),
    ],
)
def test_a_mistake_gets_a_message(results, mistake, message):
    with pytest.raises(whywait.WhywaitError, match=message):
        mistake(results)
