import tracemalloc

import polars as pl
import pytest

from tests.pipelines.studies.clusters import cluster, frames, small_quota
from whywait._engine import compute_run
from whywait._engine.encode import encode
from whywait._errors import WhywaitError
from whywait._studies.grid import parse_axes
from whywait._studies.runners.cores import Cores
from whywait._studies.sizing import sweep_answers
from whywait._studies.sweep import Sweep, sweep_points
from whywait._systems.policies import load_policy
from whywait._systems.table import trace_from_frames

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
    "axes",
    [
        ["size=1:1e300:1e-300"],
        ["size=" + ",".join(f"{i}:{i + 9000}:1" for i in range(5000))],
        [f"quota.t{i}=1:9000:1" for i in range(5000)],
        ["size=1:100:1", "load=1:100:1"],  # with two policies
    ],
    ids=["range", "ranges", "axes", "policies"],
)
def test_an_oversized_grid_is_refused_before_it_is_expanded(axes):
    tracemalloc.start()
    try:
        with pytest.raises(WhywaitError, match="more than 10,000 points"):
            Sweep([FIFO, FIFO], parse_axes(axes))
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_the_largest_grid_is_accepted():
    assert len(Sweep([FIFO], parse_axes(["quota.a=1:10000:1"])).points) == 1 + 10_000


def test_rows_do_not_depend_on_the_threads_or_on_where_a_sweep_resumes():
    workload = encode(trace_from_frames(**small_quota(jobs=300), name="made")).workload
    sweep, cores = Sweep([FIFO], parse_axes(["load=1.5,2,3"])), Cores(workload)
    cores.threads = 1
    rows = list(sweep_points(workload, sweep, 0, cores))
    for cores.threads, done in ((2, 0), (16, 0), (2, 2)):
        assert list(sweep_points(workload, sweep, done, cores)) == rows[done:]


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


def test_spare_gpus_count_against_no_policy_and_the_smallest_size_is_called_so():
    workload = encode(cluster({1: 1.0}, 0.01, nodes=32, jobs=200)).workload
    needs, _, worth = sweep_answers(workload, Sweep([FIFO, load_policy("greedy")], {}, 0, worth=True))
    assert (needs["gpus"], "Fewer may do" in needs["text"]) == (32, True)
    assert (worth["added_gpus"], "no clear number" in worth["text"]) == (0, True)
