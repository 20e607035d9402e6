import polars as pl
from polars.testing import assert_frame_equal

from whywait._engine import compute_run
from whywait._systems.policies import load_policy
from whywait._systems.table import trace_from_frames
from whywait_replay.attribution import run as attribution


def test_dropped_stretches_are_noted_and_change_no_total(monkeypatch):
    jobs = pl.DataFrame({"submit_time": range(20), "duration": 10, "gpus": [3, 1] * 10})
    trace = trace_from_frames(jobs, pl.DataFrame({"node": ["a"], "gpus": [3]}))
    whole = compute_run(trace, load_policy("fifo"))
    monkeypatch.setattr(attribution, "STRETCHES_PER_JOB", 0)
    monkeypatch.setattr(attribution, "SPARE_STRETCHES", 3)
    cut = compute_run(trace, load_policy("fifo"))
    assert len(cut.stretches) == 3 < len(whole.stretches)
    assert_frame_equal(cut.outcomes, whole.outcomes)
    assert "evidence" in cut.notes["subject"]
    assert "evidence" not in whole.notes["subject"]
