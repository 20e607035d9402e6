import polars as pl
import pytest

from tests.pipelines.studies.clusters import cluster, frames, small_quota
from whywait._engine import compute_run
from whywait._engine.encode import encode
from whywait._policies import load_policy
from whywait._readers.table import trace_from_frames
from whywait._studies.sizing import sweep_answers
from whywait._studies.sweep import Sweep, sweep_points
from whywait._studies.varying import parse_axes

FIFO = load_policy("fifo")


def points(tables, *axes):
    workload = encode(trace_from_frames(**tables, name="made")).workload
    return list(sweep_points(workload, Sweep([FIFO], parse_axes(axes))))


def mean_wait(tables):
    return compute_run(trace_from_frames(**tables, name="made"), FIFO).outcomes["wait_s"].mean()


def test_values_and_ranges():
    axes = parse_axes(["load=0.1:0.3:0.1,2", 'preemption.when=[],["reclaim","order"]'])
    assert axes == {"load": ["0.1", "0.2", "0.3", "2"], "preemption.when": ["[]", '["reclaim","order"]']}


@pytest.mark.parametrize(
    ("axis", "nodes", "quotas"),
    [
        ("size=1.5", 6, (18, 36)),
        ("add_nodes=2", 6, (12, 24)),
        ("add_nodes=-1", 3, (12, 24)),
        ("quota.a=20", 4, (20, 24)),
    ],
)
def test_a_point_is_the_run_of_that_cluster(axis, nodes, quotas):
    today = frames({1: 0.5, 4: 0.5}, 0.9, nodes=4, quotas={"a": 12, "b": 24}, jobs=300)
    other = frames({1: 1.0}, 1, nodes=nodes, quotas=dict(zip("ab", quotas, strict=True))) | {
        "jobs": today["jobs"]
    }
    reference, point = points(today, axis)
    assert point["gpus"] == 8 * nodes
    assert point["mean_wait_s"] == pytest.approx(mean_wait(other))
    assert point["mean_wait_s"] != reference["mean_wait_s"]


def test_load_brings_arrivals_closer():
    tables = small_quota(jobs=300)
    since = pl.col("submit_time") - pl.col("submit_time").min()
    point = points(tables, "load=2")[1]
    faster = tables | {"jobs": tables["jobs"].with_columns(submit_time=since // 2)}
    assert (point["mean_wait_s"], point["verdict"]) == (pytest.approx(mean_wait(faster)), "worse")


def test_nodes_of_one_type_are_added():
    tables = frames({8: 1.0}, 0.6, nodes=4, jobs=200)
    tables["nodes"] = tables["nodes"].with_columns(gpu_type=pl.Series(["A", "A", "B", "B"]))
    tables["jobs"] = tables["jobs"].with_columns(gpu_type=pl.lit("B"))
    assert [points(tables, f"add_nodes.{kind}=2")[1]["verdict"] for kind in "AB"] == ["unclear", "better"]


def test_no_point_wins_by_stranding_jobs():
    point = points(small_quota(jobs=300), "quota.a=0")[1]
    assert point["stranded_jobs"] > 100
    assert point["verdict"] == "strands_jobs"


def test_the_gpus_needed_meet_the_target_and_a_node_fewer_does_not():
    tables = frames({8: 1.0}, 0.95, jobs=300)
    workload = encode(trace_from_frames(**tables, name="made")).workload
    (answer,) = sweep_answers(workload, Sweep([FIFO], {}, target_wait_s=60, price=2))
    added = int(answer["added_gpus"] // 8)
    _, fewer, enough = points(tables, f"add_nodes={added - 1},{added}")
    assert enough["mean_wait_s"] <= 60 < fewer["mean_wait_s"]
    assert answer["added_cost_per_year"] == answer["added_gpus"] * 8760 * 2


def test_packing_is_worth_gpus_and_a_change_without_effect_is_not():
    workload = encode(cluster({1: 0.9, 8: 0.1}, 0.5, jobs=500)).workload
    policies = [load_policy("spread"), FIFO, load_policy("spread", ["sharing.mode=none"])]
    packing, nothing = sweep_answers(workload, Sweep(policies, {}, worth=True))
    assert packing["gpus_low"] > 64
    assert "no clear number" in nothing["text"]
