from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.pipelines.studies.clusters import cluster, small_quota
from whywait._engine import compute_run
from whywait._engine.encode import encode
from whywait._studies.advice import sample
from whywait._studies.advice.advising import advise
from whywait._studies.advice.goal import Goal
from whywait._studies.replays import replay_draws
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
from whywait._systems.table import trace_from_frames

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


def first(tables):
    return tables["recommendations"].row(0, named=True)


def verdict(tables):
    return tables["advice"]["verdict"].item()


@pytest.mark.parametrize("seed", SEEDS)
def test_too_small_a_quota_is_named(seed):
    found = advise(trace_from_frames(**small_quota(seed), name="made"))
    best = first(found)
    assert (best["cause"], best["confirmed"], verdict(found)) == ("fair_share", True, "change")
    assert best["changes"] == "lending" or "quota of a from 14" in best["title"]
    assert best["fair_share_gain_s"] > 0.9 * best["gain_s"]
    falls = [best[f"{cause}_gain_s"] for cause in ("fair_share", "capacity", "fragmentation", "ordering")]
    assert sum(falls) == pytest.approx(best["gain_s"])


@pytest.mark.parametrize("seed", SEEDS)
def test_spread_placement_is_named(seed):
    trace = cluster({1: 0.9, 8: 0.1}, 0.45, nodes=16, seed=seed)
    best = first(advise(trace, load_policy("spread")))
    assert (best["changes"], best["confirmed"]) == ("packing", True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_blocked_head_is_named(seed):
    best = first(advise(cluster({1: 0.99, 48: 0.01}, 0.45, seed=seed)))
    assert best["cause"] == "ordering"
    assert best["changes"] in ("backfill", "passing")


@pytest.mark.parametrize("seed", SEEDS)
def test_too_few_gpus_are_named(seed):
    found = advise(cluster({1: 0.5, 2: 0.3, 4: 0.2}, 1.3, seed=seed))
    assert (first(found)["changes"], verdict(found)) == ("more_gpus", "more_gpus")
    assert first(found)["added_gpus"] >= 16
    assert "backlog" in found["advice_notes"]["subject"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_healthy_cluster_is_left_alone(seed):
    found = advise(cluster({1: 0.5, 2: 0.3, 4: 0.15, 8: 0.05}, 0.3, quotas={"a": 40, "b": 40}, seed=seed))
    assert verdict(found) == "healthy"
    assert found["recommendations"].is_empty()


@pytest.mark.parametrize("seed", SEEDS)
def test_dropping_sets_early_keeps_a_pair_whose_changes_do_nothing_alone(seed, monkeypatch):
    tables = small_quota(seed)  # The tenant a has a pool of just its quota.
    tables["nodes"] = tables["nodes"].with_columns(pool=pl.Series([*"aabbbbbb"]))
    tables["jobs"] = tables["jobs"].with_columns(pool="tenant")
    tables["quotas"] = pl.DataFrame({"tenant": ["a", "b"], "gpus": [16, 48]})
    trace = trace_from_frames(**tables, name="made")
    in_full = advise(trace)
    monkeypatch.setattr(sample, "FEWEST_SAMPLED", 500)
    monkeypatch.setattr(sample, "LEAST_COST", 0)
    raced = advise(trace)
    assert "merge_pools" in first(raced)["changes"].split("+") and "+" in first(raced)["changes"]
    assert first(raced)["gain_s"] == pytest.approx(first(in_full)["gain_s"], rel=0.05)
    dropped = (raced["trials"]["outcome"] == "dropped_early").sum()
    assert dropped > len(raced["trials"]) / 2 and "dropped_early" not in in_full["trials"]["outcome"]
    assert f"dropped {dropped} " in dict(raced["advice_notes"].rows())["dropped early"]


def test_the_later_jobs_cannot_alter_the_choice():
    trace = trace_from_frames(**small_quota(jobs=1000), name="made")
    later = pl.int_range(pl.len()) >= 700
    changes = {
        "gpus": pl.lit(8.0),
        "tenant": pl.lit("b"),
        "duration_s": pl.col("duration_s") * 3,
        "priority": pl.lit(5),
        "submit_s": pl.col("submit_s") * 2,
        "eligible_s": pl.col("eligible_s") * 2,
    }
    jobs = trace.jobs.with_columns(pl.when(later).then(v).otherwise(k).alias(k) for k, v in changes.items())
    before, after = advise(trace), advise(replace(trace, jobs=jobs))
    tried = [each["trials"].filter(pl.col("outcome") != "bound") for each in (before, after)]
    assert tried[0].equals(tried[1])
    assert before["recommendations"]["settings"].equals(after["recommendations"]["settings"])
    assert first(before)["confirmed"]
    assert first(before)["gain_s"] != first(after)["gain_s"]


def test_starving_large_jobs_needs_the_users_leave():
    trace = cluster({1: 0.99, 64: 0.01}, 0.45, jobs=1500)

    def outcome(goal):
        return advise(trace, goal=goal)["trials"].filter(changes="passing").select("outcome", "detail").row(0)

    assert outcome(Goal()) == ("starves_large_jobs", "over 32 GPUs")
    assert outcome(Goal(tenant_limit=float("inf"), large_job_limit=float("inf")))[0] in (
        "recommended",
        "outranked",
    )


def test_the_baseline_is_the_preset_that_made_history():
    tables = small_quota(jobs=600)
    tables["jobs"] = tables["jobs"].with_columns(gpus=pl.when(pl.col("gpus") == 2).then(3).otherwise(1))
    starts = compute_run(trace_from_frames(**tables, name="made"), load_policy("greedy")).outcomes["start_s"]
    tables["jobs"] = tables["jobs"].with_columns(start_time=starts)
    advice = advise(trace_from_frames(**tables, name="made"))["advice"]
    assert advice.select("baseline", "baseline_source", "mean_ratio").row(0) == ("greedy", "closest", 1.0)


def test_a_handful_of_jobs_gets_no_advice():
    assert verdict(advise(cluster({8: 1.0}, 5, nodes=1, jobs=12))) == "too_few_jobs"


@pytest.mark.slow
def test_advice_on_venus_cuts_the_unseen_wait(real_traces):
    found = advise(read_trace(real_traces / "venus-pools"))
    assert verdict(found) == "change"
    for row in found["recommendations"].iter_rows(named=True):
        assert row["wait_s"] <= 0.1 * row["baseline_wait_s"]
        assert row["alone_verdict"] == "better"


def test_the_objective_is_of_the_jobs_with_gpus():
    tables = small_quota(jobs=1000)
    idle = tables["jobs"].with_columns(job_id="cpu-" + pl.col("job_id"), gpus=pl.lit(0, pl.Int64))
    alone = first(advise(trace_from_frames(**tables, name="made"), load_policy("greedy")))
    tables["jobs"] = pl.concat([tables["jobs"], idle]).sort("submit_time", maintain_order=True)
    found = advise(trace_from_frames(**tables, name="made"), load_policy("greedy"))
    assert "The last 300 GPU jobs" in found["advice"]["text"].item()
    assert first(found)["baseline_wait_s"] == alone["baseline_wait_s"]


def test_a_sample_keeps_an_arrays_limit():
    trace = trace_from_frames(**small_quota(jobs=3000), name="made")
    jobs = trace.jobs.with_columns(array=pl.lit("sweep"), array_limit=pl.lit(5, pl.Int64))
    workload = encode(replace(trace, jobs=jobs)).workload
    (waits,) = replay_draws(workload, load_policy("fifo"), 0)
    stretch = sample.busiest_stretch(workload, waits, np.ones(len(jobs)))
    (again,) = replay_draws(stretch, load_policy("fifo"), 0)
    starts = again.end - stretch.jobs.duration
    assert again.finished.all() and max(((starts <= at) & (at < again.end)).sum() for at in starts) == 5
