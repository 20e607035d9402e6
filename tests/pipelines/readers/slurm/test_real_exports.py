import polars as pl
import pytest
from polars.testing import assert_frame_equal

from whywait._engine import compute_run
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace


@pytest.fixture(scope="module")
def recorded_lab(real_traces):
    return read_trace(real_traces / "slurm-lab")


def test_the_lab_needs_no_flags(recorded_lab):
    jobs = recorded_lab.jobs
    assert jobs.height == 78
    assert round((jobs["start_s"] - jobs["eligible_s"]).mean(), 1) == 49.7
    assert recorded_lab.nodes["gpus"].to_list() == [8] * 4
    assert dict(recorded_lab.quotas.select("tenant", "gpus").drop_nulls().rows()) == {
        "nlp": 8,
        "speech": 16,
        "vision": 16,
    }


@pytest.fixture(scope="module")
def history(recorded_lab):
    return compute_run(recorded_lab, load_policy("recorded"))


def test_recorded_waits_equal_slurms_to_the_second(real_traces, history):
    sacct = pl.read_csv(
        real_traces / "slurm-lab" / "sacct.txt", separator="|", schema_overrides={"JobID": pl.String}
    )
    slurms = dict(sacct.select("JobID", pl.col("Start") - pl.col("Eligible")).rows())
    assert dict(history.outcomes.select("job_id", "wait_s").rows()) == slurms


def test_causes_agree_with_slurms_own_reasons(real_traces, history):
    path = real_traces / "expected" / "slurm-lab-squeue-reasons.txt"
    reasons = pl.read_csv(path, separator="|", schema_overrides={"job_id": pl.String})
    during = pl.col("time").is_between("from_s", "until_s", closed="left")
    waiting = reasons.join(history.waits, on="job_id").filter(during).select("time", "reason", "kind")
    judged = waiting.join(history.stretches, on="kind").filter(during)

    def fair_share(*slurms):
        """Of all the seconds with those reasons, including any that we do not count as waiting."""
        theirs = pl.col("reason").is_in(slurms)
        return judged.filter(theirs, cause="fair_share").height / reasons.filter(theirs).height

    assert fair_share("AssocGrpGRES") >= 0.9
    assert fair_share("Resources", "Priority") <= 0.2


@pytest.mark.parametrize("name", ["sacct-with-steps.txt", "sacct.json", "."])
def test_other_exports_give_the_same_jobs(real_traces, recorded_lab, name):
    other = read_trace(real_traces / "slurm-lab-other-exports" / name)
    assert_frame_equal(other.jobs.drop("name", "qos"), recorded_lab.jobs.drop("name", "qos"))
    assert_frame_equal(other.placements, recorded_lab.placements, check_row_order=False)
    assert other.jobs["name"][0] == "train|0"
    unknown = ["weight"] if name == "." else ["weight", "cpus", "memory_gb"]
    assert_frame_equal(other.nodes.drop(unknown), recorded_lab.nodes.drop(unknown))


def test_every_column_at_once_with_separators_in_several(real_traces):
    trace = read_trace(real_traces / "sacct-in-the-wild" / "all-fields.log")
    assert trace.jobs.select("job_id", "name", "user", "cpus", "duration_s").rows() == [
        ("7957382", "qlogin", "user001", 2, 56)
    ]
    assert trace.excluded.is_empty()


def test_an_xdmod_log_is_read_whole(real_traces):
    path = real_traces / "sacct-in-the-wild" / "headerless.log"
    trace, lines = read_trace(path), path.read_text().splitlines()
    assert trace.jobs.height == len(lines) == 4285
    assert trace.jobs["start_s"].null_count() == sum("None assigned" in line for line in lines)
    assert trace.jobs.filter(pl.col("gpus") > 0)["gpus"].to_list() == [2, 2]
