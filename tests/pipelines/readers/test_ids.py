"""`12.0` is the id 12 in every table, unless decimals tell ids apart."""

import polars as pl
import pytest

from whywait import make_trace

HEADER = "job_id,submit_time,start_time,duration,gpus,tenant\n"


def jobs(*ids, tenant="t"):
    return HEADER + "".join(f"{job_id},0,0,10,1,{tenant}\n" for job_id in ids)


@pytest.mark.parametrize(
    ("saved", "read"),
    [
        (["12.0", "13", "x.0"], ["12", "13", "x.0"]),
        (["12.00", '"13,0"', "-1.0", "0.0"], ["12", "13", "-1", "0"]),
        (["1.0", "1", "2.0"], ["1.0", "1", "2.0"]),
        (["1.0", "1.1", "2.0"], ["1.0", "1.1", "2.0"]),
        (["1.0", "1.00"], ["1.0", "1.00"]),
        (["1.000", "007.0"], ["1.000", "007.0"]),
    ],
)
def test_one_column(files, saved, read):
    assert files.read(files.write("jobs.csv", jobs(*saved))).jobs["job_id"].to_list() == read


def test_ids_join_across_formats(files):
    files.write("jobs.csv", jobs("12.0", "x", tenant="7.0") + "y,0,0,10,1,red\n")
    files.write("nodes.csv", "node,gpus\n1.0,8\nbig,8\n")
    files.write("quotas.csv", "tenant,parent,gpus\n7,3.0,8\nred,all,8\n3,,8\n")
    pl.DataFrame({"job_id": [12.0], "node": [1.0], "gpus": 1}).write_parquet(
        files.folder / "allocations.parquet"
    )
    trace = files.read()
    assert trace.placements.select("job_id", "node").rows() == [("12", "1")]
    assert trace.nodes["node"].to_list() == ["1", "big"]
    assert (trace.jobs["tenant"][0], *trace.quotas.select("tenant", "parent").row(0)) == ("7", "7", "3")
    assert "In the column job_id, ids that were saved with .0" in files.notes(trace)


def test_decimals_that_matter_in_one_table_are_kept_in_all(files, tmp_path):
    files.write("jobs.csv", jobs("1.0", tenant="2.0") + "1,0,0,10,1,2\n")
    files.write("allocations.csv", "job_id,node,gpus\n1.0,n,1\n")
    (tmp_path / "limits.csv").write_text("tenant,gpus\n2.0,8\n")
    trace = files.read(quotas=tmp_path / "limits.csv")
    assert (trace.placements["job_id"].item(), trace.quotas["tenant"].item()) == ("1.0", "2.0")
    assert "In the column job_id, decimals tell ids apart" in files.notes(trace)


def test_frames():
    given = {
        "job_id": [12.0, 1e17],
        "user": ["5.0", "ann"],
        "tenant": [7.0, float("nan")],
        "name": ["1.0", "2.0"],
    }
    trace = make_trace(given | {"submit_time": [0, 0], "duration": [1, 1], "gpus": [1, 1]})
    assert trace.jobs.select(*given).rows() == [
        ("12", "5", "7", "1.0"),
        (str(10**17), "ann", "default", "2.0"),
    ]


def test_explain_finds_the_job(whywait, files):
    whywait("run", files.write("site.csv", jobs("12.0", "other")), "-p", "fifo")
    assert whywait("explain", "site", "12").stdout.startswith("Job 12 ")
