import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing import finish

MOMENT = st.none() | st.integers(0, 12)


def finished(jobs, **frames):
    frames = {name: pl.DataFrame(columns) for name, columns in frames.items()}
    return finish(Draft(pl.DataFrame({"submit_s": 0, "gpus": 1.0} | jobs), **frames), "t", "test", "here")


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    jobs=st.lists(st.tuples(st.sampled_from("abc"), MOMENT, MOMENT, MOMENT, MOMENT), max_size=4),
    attempts=st.lists(st.tuples(st.sampled_from("abz"), MOMENT, MOMENT, MOMENT, MOMENT), max_size=6),
)
def test_any_draft_keeps_the_invariants(check_invariants, jobs, attempts):
    def frame(rows, *times):
        return pl.DataFrame(rows, {"job_id": pl.String, **dict.fromkeys(times, pl.Int64)}, orient="row")

    draft = Draft(
        frame([("sound", 0, 0, 0, 1), *jobs], "submit_s", "eligible_s", "start_s", "end_s").with_columns(
            gpus=1
        ),
        attempts=frame(attempts, "eligible_s", "admitted_s", "start_s", "end_s"),
        placements=pl.DataFrame({"job_id": ["a", "a", "b"], "attempt": [0, 1, 2], "node": ["n", "m", "n"]}),
    )
    trace = finish(draft, "t", "test", "here")
    check_invariants(trace)
    assert len(trace.jobs) + len(trace.excluded) == len(jobs) + 1


def test_impossible_rows_are_excluded_with_a_reason():
    trace = finished({"job_id": ["a", "a", "b"], "duration_s": [1, 2, -1]})
    assert trace.jobs["duration_s"].to_list() == [1]
    assert trace.excluded.rows() == [
        ("b", "its run time is negative"),
        ("a", "its id repeats that of an earlier row"),
    ]


def test_without_history_the_cluster_carries_the_mean_load():
    # 20 jobs of 8 GPUs for 25 s in 100 s are 40 GPUs on average: 50 at 80% load, so 7 nodes.
    trace = finished({"job_id": list(range(20)), "submit_s": [0] * 19 + [100], "gpus": 8, "duration_s": 25})
    assert trace.nodes["gpus"].to_list() == [8] * 7


def test_with_history_the_cluster_holds_the_peak():
    trace = finished({"job_id": ["a", "b", "c"], "gpus": [8, 4, 8], "start_s": [0, 5, 10], "duration_s": 10})
    assert trace.nodes["gpus"].to_list() == [8, 8]


def test_nodes_that_only_history_names_are_added():
    trace = finished(
        {"job_id": ["a", "b"], "gpus": [5, 2], "start_s": 0, "duration_s": 10, "pool": "p"},
        placements={"job_id": ["a", "a", "b"], "node": ["old", "listed", "old"]},
        nodes={"node": ["listed"], "gpus": [8], "pool": ["p"]},
    )
    assert trace.placements["gpus"].to_list() == [3, 2, 2]
    assert trace.nodes.select("node", "gpus", "pool").rows() == [("listed", 8, "p"), ("old", 5, "p")]


def test_constraints_that_only_one_side_names(files):
    jobs = {"job_id": ["a"], "duration_s": 1}
    trace = finished(jobs | {"pool": "p", "gpu_type": "A100"}, nodes={"node": ["n"], "gpus": [8]})
    assert trace.jobs.select("pool", "gpu_type").rows() == [(None, None)]
    assert trace.assumptions["subject"].to_list() == ["pools", "GPU types"]
    pooled = {"node": ["n"], "gpus": [8], "pool": ["p"]}
    assert "but no job does" in files.notes(finished(jobs, nodes=pooled))
    assert "no node has their pools (q): 1" in files.notes(finished(jobs | {"pool": "q"}, nodes=pooled))
