"""Several tables of one cluster read as one history."""

import io

import polars as pl
import pytest

EARLY = (
    "job_id,submit_time,start_time,end_time,gpus,user\na,0,5,,1,ann\nb,1,,,2,bob\nc,2,2,9,4,cy\nd,3,4,,1,di\n"
)
LATE = "job_id,submit_time,start_time,duration,gpus\ne,20,,,8\nb,1,30,10,2\na,0,5,25,1\n"


def as_parquet(text):
    buffer = io.BytesIO()
    pl.read_csv(text.encode()).write_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "tables",
    [
        {"jobs.b7.csv": EARLY, "jobs.a9.csv": LATE},
        {"z.csv": EARLY, "a.parquet": as_parquet(LATE)},
        {"march/jobs.csv": EARLY, "april/jobs.csv": LATE, "may/jobs.csv": LATE.split("\n")[0]},
    ],
)
def test_each_job_counts_once_in_its_latest_state(files, tables):
    for name, content in tables.items():
        files.write(name, content)
    trace = files.read()
    assert trace.jobs.select("job_id", "user", "start_s", "end_s").rows() == [
        ("a", "ann", 5, 30),
        ("b", "bob", 30, 40),
        ("c", "cy", 2, 9),
        ("d", "di", 4, 9),
        ("e", None, None, None),
    ]
    assert "its latest state: 2." in files.notes(trace) and "last seen: 1." in files.notes(trace)


def test_tables_whose_jobs_cannot_be_matched_are_refused(files):
    files.write("jobs-1.csv", EARLY)
    files.write("jobs-2.csv", LATE.replace("b,1,", "b,7,"))
    assert "jobs-2.csv, line 3, column job_id: 'b' has another submit_time" in files.refusal()
    files.write("jobs-2.csv", "submit_time,duration,gpus\n0,1,1\n")
    assert "jobs-2.csv has no column job_id" in files.refusal()


def test_the_last_listing_by_name_holds(files):
    files.write("jobs.csv", LATE)
    files.write("nodes-2026-01-01T0900Z.csv", "node,gpus\nm,8\nn,8\n")
    files.write("nodes-2026-02-01T0900Z.csv", "node,gpus\nn,4\n")
    files.write("nodes_old.csv", "node,gpus\nn,1\n")
    files.write("1-quotas.csv", "tenant,gpus\nred,1\nblue,2\n")
    files.write("2-quotas.csv", "tenant,gpus\nred,3\n")
    files.write("allocations1.csv", "job_id,node,gpus\na,m,1\nb,m,2\n")
    files.write("allocations2.csv", "job_id,node,gpus\nb,n,2\n")
    trace = files.read()
    assert trace.nodes.select("node", "gpus").rows() == [("m", 8), ("n", 4)]
    assert trace.quotas.select("tenant", "gpus").rows() == [("blue", 2), ("red", 3)]
    assert trace.placements.select("job_id", "node").rows() == [("a", "m"), ("b", "n")]
    assert "not read: nodes_old.csv" in files.notes(trace)
