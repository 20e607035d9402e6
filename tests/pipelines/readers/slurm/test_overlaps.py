"""Several exports of one cluster read as one history."""

import itertools
import json

import pytest

from tests.pipelines.readers.slurm.exports import SINFO, T0, assumed, job, pending, read, refusal, rows, sacct

RUNNING = {"State": "RUNNING", "End": "Unknown"}
BARE = ["JobID", "State", "Submit", "Start", "End"]


def at(submit, **changes):
    return {"Submit": submit, "Eligible": submit, "Start": submit + 10, "End": submit + 110} | changes


def as_json(*jobs):
    return json.dumps({"jobs": list(jobs)}, indent=2)


def json_job(job_id, submit=0, array=None):
    times = {"submission": T0 + submit, "eligible": T0 + submit, "start": T0 + submit + 10}
    gpus = [{"type": "gres", "name": "gpu", "count": 1}]
    return {
        "job_id": job_id,
        "array": array,
        "user": "ann",
        "state": {"current": ["COMPLETED"]},
        "time": times | {"end": T0 + submit + 110},
        "tres": {"requested": gpus, "allocated": gpus},
        "nodes": "g1",
    }


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_order_and_the_columns_of_exports_do_not_matter(tmp_path, order):
    exports = [
        sacct(job("1", 4, Eligible=5, **RUNNING), pending("2"), pending("3_[1-3%1]")),
        sacct(job("1"), job("2", **RUNNING), job("3_1"), pending("3_[2-3%1]"), columns=BARE),
        as_json(json_job(2), *(json_job(9 + n, array={"job_id": 3, "task_id": n}) for n in (2, 3))),
    ]
    trace = read(tmp_path, *(exports[n] for n in order))
    assert rows(trace.jobs, "job_id", "gpus", "tenant", "eligible_s", "end_s", "state") == [
        ("1", 4, "red", 5, 110, "COMPLETED"),
        *((job_id, 1, "red", 0, 110, "COMPLETED") for job_id in ("2", "3_1", "3_2", "3_3")),
    ]
    assert len(trace.attempts) == 5
    assert "3 exports of sacct" in assumed(trace) and "its latest state: 8." in assumed(trace)
    assert "not yet eligible" not in assumed(trace) and "no Eligible" not in assumed(trace)


@pytest.mark.parametrize("order", [1, -1])
def test_attempts_are_kept_though_each_export_shows_only_some(tmp_path, order):
    first = sacct(job("1", State="PREEMPTED"), job("1", **at(110, **RUNNING)))
    second = sacct(job("1", **at(110, State="REQUEUED")), job("1", **at(220)))
    trace = read(tmp_path, *[first, second][::order])
    assert rows(trace.attempts, "job_id", "start_s", "end_s") == [("1", t, t + 100) for t in (10, 120, 230)]


@pytest.mark.parametrize("sign", [{"JobName": "other"}, {"User": "bob"}, {"Timelimit": "01:00:00"}])
def test_an_open_job_is_not_continued_by_one_that_reuses_its_id(tmp_path, sign):
    trace = read(tmp_path, sacct(job("1", **RUNNING, **sign), job("2")), sacct(job("1", **at(10**7))))
    assert rows(trace.jobs.sort("job_id"), "job_id", "duration_s") == [("1", 100), ("1#2", 100), ("2", 100)]


def test_a_job_that_later_exports_lack_does_not_run_or_wait_for_ever(tmp_path):
    trace = read(tmp_path, sacct(job("1", **RUNNING), pending("2"), job("3")), sacct(job("4", **at(9000))))
    assert rows(trace.jobs, "end_s") == [(110,), (110,), (110,), (9110,)]
    assert "ended when last seen: 2." in assumed(trace)


def test_the_parts_of_one_export_end_no_job(tmp_path):
    trace = read(tmp_path, sacct(job("1", **RUNNING), job("2")), sacct(job("3", **at(50))))
    assert rows(trace.jobs, "end_s", "duration_s")[0] == (None, 150)


def test_exports_that_would_count_jobs_twice_are_refused(tmp_path):
    local = sacct(job("1", **at(3600)), job("2", **at(3600)))
    assert "1 h apart" in refusal(tmp_path, local, as_json(json_job(1), json_job(2)))
    raw = sacct(job("4")).replace("JobID", "JobIDRaw")
    assert "only JobIDRaw" in refusal(tmp_path, sacct(job("3_1")), raw)


def test_the_last_listing_by_name_holds(tmp_path):
    header = "Account|ParentName|User|GrpTRES\n"
    listings = {
        "nodes-1": SINFO,
        "nodes-2": "g1|gpu*|64|512000|gpu:a100:4|idle\n",
        "limits-1": f"{header}red|root||gres/gpu=2,gres/gpu:a100=1\nblue|root||gres/gpu=3\n",
        "limits-2": f"{header}red|root||\n",
    }
    trace = read(tmp_path, sacct(job("1")), named=listings)
    assert rows(trace.nodes, "node", "gpus") == [("g1", 4), ("g2", 8)]
    assert rows(trace.quotas, "tenant", "gpus") == [("red", None), ("blue", 3)]
    assert "holds (nodes-2)" in assumed(trace) and "holds (limits-2)" in assumed(trace)
