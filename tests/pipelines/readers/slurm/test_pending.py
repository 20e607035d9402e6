"""Every job that is pending at an export is known, with what holds it."""

import csv
import re
import subprocess
import tarfile
from importlib.resources import files

import pytest

import whywait
from tests.pipelines.readers.slurm.exports import SINFO, T0, assumed, job, pending, read, sacct
from tests.pipelines.test_workspace import query, store
from whywait._engine.encode import encode
from whywait._model.queue import PENDING, with_the_queue
from whywait._pseudonyms.traces import with_pseudonyms
from whywait._store.entries import get_trace
from whywait._store.layout import Workspace

NOW = f"{T0 + 200}\n"
RUNNING = job("1", State="RUNNING", End="Unknown")
TRES = "cpu=4,mem=8G,node=1,billing=4,gres/gpu=2"


def listed(
    number, reason, *, first="", needs="(null)", eligible=None, submit=100, state="PENDING", tres=TRES
):
    return f"""JobId={number} {first}JobName=my eval
   UserId=bobby(1005) GroupId=users(100) MCS_label=N/A
   Priority=17 Nice=0 Account=blue QOS=normal
   JobState={state} Reason={reason} Dependency={needs}
   RunTime=00:00:00 TimeLimit=01:00:00 TimeMin=N/A
   SubmitTime={T0 + submit} EligibleTime={"Unknown" if eligible is None else T0 + eligible}
   StartTime={T0 + 7777} EndTime=Unknown Deadline=N/A
   Partition=gpu AllocNode:Sid=localhost:1910
   ReqNodeList=(null) ExcNodeList=g2
   NumNodes=1-1 NumCPUs=4 NumTasks=1 CPUs/Task=4 ReqB:S:C:T=0:0:*:*
   ReqTRES={tres}
   Command=/home/secret
   TresPerNode=gres/gpu:a100:2

"""


QUEUE = "".join(
    [
        listed(2, "Dependency", needs="afterok:1(unfulfilled)"),
        listed(3, "BeginTime", eligible=500),
        listed(4, "JobArrayTaskLimit", first="ArrayJobId=4 ArrayTaskId=1-2%1 ArrayTaskThrottle=1 "),
        listed(5, "JobHeldUser"),
        listed(6, "Dependency", needs="afterany:5(unfulfilled)"),
        listed(7, "QOSMaxGRESPerJob", eligible=100),
        listed(8, "Priority", eligible=100),
        listed(9, "Dependency", needs="afterany:4_*(unfulfilled),after:3(unfulfilled)"),
        listed(10, "DependencyNeverSatisfied", needs="afterok:0(failed)"),
    ]
)
HOLDS = {"2": "dependency", "3": "begin_time", "4_1": "array_limit", "4_2": "array_limit", "5": "held"}
HOLDS |= {"6": "held", "7": "never", "8": None, "9": "dependency", "10": "never"}


def column(frame, name):
    return dict(frame.select("job_id", name).rows())


@pytest.fixture
def trace(tmp_path):
    return read(tmp_path, sacct(RUNNING, pending("7", 9, Submit=100, Eligible=100)), SINFO, QUEUE, NOW)


def test_each_has_its_hold_and_the_trace_itself_gains_no_job(trace):
    _, waiting = with_the_queue(trace)
    assert (trace.jobs["job_id"].to_list(), trace.observed_until_s) == (["1"], T0 + 200)
    assert waiting.schema == PENDING and column(waiting, "hold") == HOLDS
    assert column(waiting.drop_nulls("not_before_s"), "not_before_s") == {"3": T0 + 500}
    reasons = column(waiting, "hold_reason")
    assert reasons["2"] == "It waits for job 1 to end."
    assert reasons["5"] == "Its user held it: `scontrol release 5` lets it go."
    assert reasons["6"] == "It depends on job 5, which is held."
    assert "2 GPUs, beyond what its QOS allows one job" in reasons["7"]
    assert str(T0 + 7777) not in trace.pending_jobs.write_csv()


def test_those_that_can_start_unaided_become_jobs_that_run(trace):
    whole, _ = with_the_queue(trace)
    added = whole.jobs[1:]
    assert added["job_id"].to_list() == ["2", "3", "4_1", "4_2", "8", "9"]
    asked = added.select("name", "user", "tenant", "pool", "gpus", "gpu_type", "cpus", "memory_gb")
    assert set(asked.rows()) == {("my eval", "bobby", "blue", "gpu", 2, "a100", 4, 8)}
    assert set(added.select("time_limit_s", "without_nodes", "start_s").rows()) == {(3600, "g2", None)}
    assert (added["released_s"] - T0).to_list() == [100, 500, 100, 100, 100, 100]
    assert added.drop_nulls("array").select("array", "array_limit").rows() == [("4", 1)] * 2
    links = {("2", "1", True), ("9", "4_1", True), ("9", "4_2", True), ("9", "3", False)}
    assert set(whole.dependencies.rows()) == links
    assert whole.attempts.equals(trace.attempts)
    assert (encode(whole).workload.jobs.duration[1:] > 0).all()


def test_a_stored_trace_knows_the_same(trace, tmp_path, tmp_path_factory):
    workspace = Workspace.at(tmp_path_factory.mktemp("stored") / "workspace")
    whole, waiting = with_the_queue(get_trace(workspace, store(workspace, tmp_path)))
    assert waiting.equals(with_the_queue(trace)[1]) and whole.jobs.equals(with_the_queue(trace)[0].jobs)
    assert query(workspace, "SELECT job_id, gpus FROM pending_jobs WHERE hold = 'held'") == [("5", 2)]


def test_pseudonyms_cover_them(trace):
    hidden = with_pseudonyms(trace, b"key")
    assert not re.search("bobby|blue|eval|g2|normal", hidden.pending_jobs.write_csv())
    assert column(with_the_queue(hidden)[1], "hold") == HOLDS


def test_the_collector_keeps_what_is_read(trace, tmp_path_factory):
    script = files("whywait._systems.slurm.collector").joinpath("collect.sh").read_text()
    function = re.search(r"(?ms)^job_lines\(\) \{.*?^\}", script)[0]
    kept = subprocess.check_output(["sh", "-c", f"{function}\njob_lines"], input=QUEUE, text=True)
    jobs = sacct(RUNNING, pending("7", 9, Submit=100, Eligible=100))
    assert "secret" not in kept
    assert read(tmp_path_factory.mktemp("kept"), jobs, SINFO, kept, NOW).pending_jobs.equals(
        trace.pending_jobs
    )


def test_sacct_alone_shows_jobs_that_are_barred_too_large_or_requeued(tmp_path):
    wide = "cpu=4,gres/gpu=18,mem=8G,node=2"
    jobs = [pending("2", 9, Reason="QOSMaxGRESPerJob"), pending("3", ReqTRES=wide), pending("4")]
    jobs += [job("5", State="REQUEUED", End=190), pending("6", State="CANCELLED", End=50)]
    whole, waiting = with_the_queue(read(tmp_path, sacct(RUNNING, *jobs), SINFO, NOW))
    assert column(waiting, "hold") == {"2": "never", "3": "never", "4": None, "5": "begin_time"}
    assert "9 GPUs on one node, and the largest that it may use has 8" in column(waiting, "hold_reason")["3"]
    assert column(waiting, "not_before_s")["5"] > T0 + 300
    runs = column(whole.jobs, "assumed_s")
    assert runs["3"] is None and runs["4"] > 0 and runs["5"] > 0


@pytest.mark.parametrize(
    ("row", "entry", "holds"),
    [
        (job("2", State="RUNNING", Submit=100, Eligible=100, Start=150, End="Unknown"), {}, {}),
        (pending("2", State="CANCELLED", Submit=100, Eligible=100, End=150), {}, {}),
        (job("2", End=100), {}, {"2": None}),
        (job("2", State="RUNNING", End="Unknown"), {}, {"2": None}),
        (job("2", Submit=-9000, Eligible=-9000, Start=-9000, End=-8000), {}, {"2#2": None}),
        (job("2", State="PREEMPTED", End=199), {"state": "COMPLETING", "submit": 0}, {"2": "begin_time"}),
    ],
    ids=["started", "cancelled", "requeued", "sacct lags", "id reused", "completing"],
)
def test_where_sacct_and_the_listing_differ_the_later_counts(tmp_path, row, entry, holds):
    trace = read(tmp_path, sacct(RUNNING, row), SINFO, listed(2, "None", eligible=100, **entry), NOW)
    whole, waiting = with_the_queue(trace)
    assert column(waiting, "hold") == holds
    assert all(column(whole.jobs, "end_s")[name] is None for name in holds)


def test_an_old_listing_is_not_the_queue(tmp_path):
    later = pending("20", Submit=5000, Eligible=5000)
    trace = read(tmp_path, sacct(job("1"), later), SINFO, QUEUE, f"{T0 + 9000}\n")
    assert with_the_queue(trace)[1]["job_id"].to_list() == ["20"]
    assert "older than sacct's" in assumed(trace)


def test_a_heterogeneous_job_is_one(tmp_path):
    parts = (listed(2 + n, "BeginTime", first=f"HetJobId=2 HetJobOffset={n} ", eligible=500) for n in (0, 1))
    whole, waiting = with_the_queue(read(tmp_path, sacct(RUNNING), SINFO, "".join(parts), NOW))
    assert (column(waiting, "hold"), column(whole.jobs, "gpus")["2"]) == ({"2": "begin_time"}, 4)


def test_a_listing_that_cannot_be_read_stops_nothing(tmp_path):
    trace = read(tmp_path, sacct(RUNNING, pending("3")), SINFO, listed(2, "Priority", tres="cpu"), NOW)
    assert with_the_queue(trace)[1]["job_id"].to_list() == ["3"]
    assert "Only the pending jobs that sacct lists are known" in assumed(trace)


@pytest.mark.parametrize("name", ["site-22-seed-1", "site-24-seed-3"])
def test_real_snapshots_agree_with_squeue(real_traces, tmp_path, name):
    with tarfile.open(real_traces / "slurm-site" / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    holds = {"Dependency": "dependency", "BeginTime": "begin_time", "JobArrayTaskLimit": "array_limit"}
    holds["JobHeldUser"] = "held"
    folders = sorted((tmp_path / name / "snapshots").iterdir())
    assert folders
    for folder in folders:
        whole, waiting = with_the_queue(whywait.load_trace(folder))
        rows = csv.DictReader((folder / "squeue-start.txt").read_text().splitlines(), delimiter="|")
        said = {row["JOBID"]: holds.get(row["REASON"]) for row in rows}
        ours = column(waiting, "hold")
        assert all(said[job_id] == ours[job_id] for job_id in said.keys() & ours.keys())
        # The commands ran one after another, so a job may have come or started between them.
        changed = column(
            whole.jobs.select("job_id", at=whole.jobs["start_s"].fill_null(whole.jobs["submit_s"])), "at"
        )
        assert all(changed[job_id] >= int(folder.name) for job_id in said.keys() ^ ours.keys())
