"""A replay, written out as someone's history and read again, is judged as the replay was."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import assume, given
from polars import col
from polars.testing import assert_frame_equal

from tests.reference.audit import audit
from tests.reference.generate import EVERYTHING, cases, seeded
from whywait._engine import compute_run
from whywait._files.options import ReadOptions
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace

REQUEST = ("job_id", "tenant", "user", "qos", "pool", "gpus", "cpus", "memory_gb", "nodes", "exclusive")
# The table format has no groups of workers and no limit on the number of jobs. History borrows up to a
# stated ceiling, which `fifo` does not. It does not say which GPU a fraction was on.
WRITABLE = EVERYTHING - {"groups", "other_limits", "ceilings", "lending", "fractions", "cancelled"}


def as_history(trace, run):
    """The finished jobs, through the table format's files."""
    ran = run.outcomes.filter(col("status") == "finished").select(
        "job_id", start_time="start_s", end_time="end_s"
    )
    jobs = trace.jobs.select(
        *REQUEST, "gpu_type", "gpu_memory_gb", submit_time="submit_s", eligible_time="eligible_s"
    )
    tables = {
        "jobs": jobs.join(ran, "job_id", maintain_order="left"),
        "nodes": trace.nodes.rename({"from_s": "from_time", "until_s": "until_time"}),
        "quotas": trace.quotas.drop("jobs", "until_s").rename({"from_s": "from_time"}),
        "allocations": run.allocations.select("job_id", "node", "gpus"),
    }
    with TemporaryDirectory() as folder:
        for name, table in tables.items():
            if len(table):
                table.write_csv(Path(folder) / f"{name}.csv")
        return read_trace(Path(folder), ReadOptions())


def assert_same_causes(trace, replay):
    history, policy = as_history(trace, replay), load_policy("recorded")
    recorded = compute_run(history, policy)
    same = [
        "job_id",
        "start_s",
        "end_s",
        "wait_s",
        "fair_share_s",
        "capacity_s",
        "fragmentation_s",
        "overtaken_s",
    ]
    assert_frame_equal(
        recorded.outcomes.select(*same, "unexplained_s"),
        replay.outcomes.filter(col("status") == "finished").select(*same, unexplained_s="ordering_s"),
    )
    assert recorded.basis == "recorded"
    assert not [text for text in recorded.notes["text"] if "contradicts" in text]
    audit(history, recorded, policy)


@pytest.mark.parametrize("name", ["venus-pools", "venus-shared"])
def test_a_real_trace_keeps_its_causes(real_traces, name):
    trace = read_trace(real_traces / name, ReadOptions())
    replay = compute_run(trace, load_policy("fifo"))
    assert (
        replay.outcomes.select(col("fair_share_s", "fragmentation_s", "ordering_s").sum())
        .min_horizontal()
        .item()
    )
    assert_same_causes(trace, replay)


def replay_that_ran(trace, preset):
    replay = compute_run(trace, load_policy(preset))
    assume((replay.outcomes["status"] == "finished").any())
    return replay


def keeps_its_causes(case, preset):
    trace = case.trace()
    assert_same_causes(trace, replay_that_ran(trace, preset))


@seeded(25)
@given(case=cases(maybe=WRITABLE))
def test_generated_traces_keep_their_causes(case):
    keeps_its_causes(case, "fifo")


def is_reconstructed(case, preset):
    """Each job starts when the preset had it start, or some seconds off, so that history need not fit."""
    trace = case.trace()
    starts = dict(replay_that_ran(trace, preset).outcomes.select("job_id", "start_s").iter_rows())
    jobs = [
        job
        | {
            "start_s": None
            if starts[job["job_id"]] is None
            else max(job["submit_s"], starts[job["job_id"]] - i % 3)
        }
        for i, job in enumerate(case.jobs)
    ]
    history, policy = case._replace(jobs=jobs).trace(), load_policy("recorded")
    recorded = compute_run(history, policy)
    audit(history, recorded, policy)
    started = history.jobs["start_s"].is_not_null()
    assert_frame_equal(
        recorded.outcomes.filter(started).select("start_s", "wait_s", "run_s"),
        history.jobs.filter(started).select(
            "start_s", wait_s=col("start_s") - col("eligible_s"), run_s="duration_s"
        ),
    )


@seeded(25)
@given(case=cases())
def test_history_without_nodes_is_reconstructed_even_where_it_cannot_fit(case):
    is_reconstructed(case, "borrow")
