import gzip

import pytest

from whywait._systems.reading import read_trace


def line(job, submit=0, wait=5, run=100, allocated=4, requested=4, limit=60, status=1):
    known = f" {job} {submit} {wait}\t{run} {allocated} -1 -1 {requested} {limit} -1 {status} 7 3"
    return known + " -1" * 5 + "\n"


def test_run_times_stay_as_recorded_and_limits_as_requested(files):
    log = (
        "A title\r\n; MaxProcs: 64\r\n; MaxRecords: 3\r\n\r\n"
        + line(1, submit=10.4)
        + line(2, wait=-1, run=0, allocated=-1, requested=2, limit=-1)
    )
    trace = files.read(files.write("site.log.gz", gzip.compress(log.encode())))
    assert trace.jobs.select("tenant", "user", "gpus", "start_s", "duration_s", "time_limit_s").rows() == [
        ("3", "7", 4, 15, 100, 60),
        ("3", "7", 2, None, 0, None),
    ]
    assert trace.nodes["gpus"].to_list() == [64]
    assert "counts as 1" in files.notes(trace) and "announces 3 records" in files.notes(trace)


def test_gpus_per_processor(files):
    files.write("a.swf", "; MaxProcs: 64\n" + line(1, allocated=2) + line(2, allocated=12))
    trace = files.read(gpus_per_processor=0.125)
    assert (trace.jobs["gpus"].to_list(), trace.nodes["gpus"].item()) == ([0.25, 2], 8)
    assert "out of range" in files.refusal(gpus_per_processor=0)


def test_cancelled_and_unknown_jobs(files):
    files.write(
        "a.swf",
        line(1)
        + line(2, run=-1, status=5)
        + line(3, run=-1)
        + line(4, allocated=-1, requested=-1)
        + line(5, run=300)
        + line(6, wait=-1, run=-1),
    )
    trace = files.read()
    assert trace.jobs.select("job_id", "duration_s", "end_s").rows() == [
        ("1", 100, 105),
        ("2", None, 5),
        ("3", 200, 205),
        ("5", 300, 305),
    ]
    assert trace.jobs.drop_nulls("duration_estimate")["job_id"].to_list() == ["3"]
    assert dict(trace.excluded.rows()) == {
        "4": "its size is unknown",
        "6": "neither its start nor its run time is known",
    }
    assert trace.nodes["gpus"].item() == 12


def test_pieces_of_a_checkpointed_job_count_once(files):
    pieces = [line(job, run=run, status=status) for job in (1, 2) for run, status in ((30, 2), (70, 3))]
    files.write("a.swf", line(1) + "".join(pieces))
    assert files.read().jobs.select("job_id", "duration_s").rows() == [("1", 100), ("2", 100)]


def test_bad_lines_are_named(files):
    assert "line 3: '2 0 5' does not have 18" in files.refusal(
        files.write("a.swf", ";\n" + line(1) + "2 0 5")
    )
    assert "line 2, field 4" in files.refusal(files.write("a.swf", line(1) + line(2, run="x")))
    assert "holds no job" in files.refusal(files.write("a.swf", "; MaxProcs: 64\n"))


@pytest.mark.parametrize(
    ("name", "jobs", "gpus"), [("KTH-SP2.swf", 28_489, 100), ("RICC-2010-2.swf.gz", 447_794, 8192)]
)
def test_real_logs(real_traces, name, jobs, gpus):
    trace = read_trace(real_traces / "swf" / name)
    assert (len(trace.jobs), len(trace.attempts), trace.nodes["gpus"].item()) == (jobs, jobs, gpus)
