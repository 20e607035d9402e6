import polars as pl
import pytest

from tests.pipelines.studies.clusters import cluster, small_quota
from whywait._studies import runs
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
from whywait._systems.table import trace_from_frames


def studied(trace, name="fifo"):
    policy = load_policy(name)
    return runs.Runs(lambda: trace).compute(policy)


def test_counterfactuals_of_venus(real_traces):
    table = studied(read_trace(real_traces / "venus-pools"))[1]["counterfactuals"]
    assert dict(table.select("lifted", pl.col("mean_wait_s").round()).rows()) == {
        "nothing": 52_392,
        "locality": 10_844,
        "quotas": 52_392,
        "pools": 10_845,
        "quotas_and_pools": 951,
        "all": 528,
    }


def test_credit_goes_to_the_quota_that_binds_and_adds_up():
    run, tables = studied(trace_from_frames(**small_quota(jobs=600), name="made"))
    credit, wait = (
        dict(tables["counterfactuals"].select("lifted", "credit_s").rows()),
        run.outcomes["wait_s"].mean(),
    )
    assert credit["quotas_and_pools"] > 0.95 * wait > 0
    assert tables["counterfactuals"]["credit_s"].sum() == pytest.approx(wait)


def test_policies_meet_the_same_draws():
    trace = cluster({8: 1.0}, 0.9, jobs=400)  # with jobs of one size, passing changes nothing
    draws = studied(trace)[1]["drawn_outcomes"]
    assert draws.equals(studied(trace, "greedy")[1]["drawn_outcomes"])
    by_draw = draws.group_by("draw").agg(jobs=pl.col("wait_s").count(), mean=pl.col("wait_s").mean())
    assert by_draw["jobs"].to_list() == [400] * 8
    assert by_draw["mean"].n_unique() == 8


@pytest.mark.parametrize("costly", [399, 400], ids=["by_its_jobs", "by_its_queue"])
def test_a_costly_run_has_ranges_from_fewer_draws_and_says_so(monkeypatch, costly):
    trace = cluster({8: 1.0}, 0.9, jobs=400)
    first_two = studied(trace)[1]["drawn_outcomes"].filter(pl.col("draw") <= 2)
    monkeypatch.setattr(runs, "COSTLY", costly)
    run, tables = studied(trace)
    assert list(tables) == ["drawn_outcomes"] and tables["drawn_outcomes"].equals(first_two)
    notes = dict(run.notes.rows())
    assert "2 draws in place of 8" in notes["ranges"] and "skipped" in notes["counterfactuals"]
