from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from whywait._errors import WhywaitError
from whywait._systems.table import trace_from_frames

HEADER = "job_id,submit_time,duration,gpus\n"
JOBS = HEADER + "a,0,10,1\nb,5,20,8\n"


def test_every_job_column_is_stored(files):
    path = files.write(
        "week.csv",
        "job_id,submit_time,duration,gpus,tenant,user,pool,nodes,cpus,memory_gb,gpu_type,gpu_memory_gb,"
        "priority,qos,exclusive,time_limit,eligible_time,start_time,state,model,name\n"
        "007,100,50,16,NA,ann,a | b,2,32,64.5,A100,40,-3,high,yes,01:00:00,110,130,OK,bert,train\n",
    )
    trace = files.read(path, nodes=files.write("n.csv", "node,gpus,pool,gpu_type\nn,8,a,A100\n"))
    assert (trace.name, trace.format, trace.calendar) == ("week", "table", False)
    assert trace.jobs[:, :"model"].rows() == [
        ("007", "train", "NA", "ann", "a|b", "high", -3, 16, 32, 64.5, 2, "A100", 40, True,
         100, 110, 50, 3600, 130, 180, "OK", "bert")
    ]  # fmt: skip


def test_history_has_finished_running_cancelled_and_pending_jobs(files):
    files.write(
        "jobs.csv",
        """
        job_id,submit_time,start_time,end_time,gpus
        done,0,10,100,1
        running,0,40,,1
        cancelled,5,,30,1
        pending,7,,,1
        """,
    )
    trace = files.read()
    assert trace.jobs["duration_s"].to_list() == [90, 60, None, None]
    assert trace.attempts.select("start_s", "end_s").rows() == [
        (10, 100),
        (40, None),
        (None, 30),
        (None, None),
    ]
    assert "run time so far: 1." in files.notes(trace)


def test_a_duration_without_a_start_ran_but_is_no_history(files):
    files.write("jobs.csv", JOBS)
    trace = files.read()
    assert trace.jobs["duration_s"].to_list() == [10, 20]
    assert not trace.has_history


def test_map_names_columns_and_rows_number_the_jobs(files):
    files.write("export.csv", "When,Secs,GPU count,team,extra\n9,10,1,x,?\n3,10,2,y,?\n")
    files.write("quotas.csv", "team,limit\nx,4\n")
    columns = {"submit_time": "when", "duration": "Secs", "gpus": "GPU count", "tenant": "team"}
    trace = files.read(columns=columns | {"quotas.gpus": "limit"})
    assert trace.jobs.select("job_id", "submit_s", "gpus", "tenant").rows() == [
        ("1", 9, 1, "x"),
        ("2", 3, 2, "y"),
    ]
    assert trace.quotas.select("tenant", "gpus").rows() == [("x", 4)]
    assert "numbered by row" in files.notes(trace) and "not read: extra" in files.notes(trace)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [({"gpu": "gpus"}, "--map gpu: whywait has no such column"), ({"gpus": "cards"}, "has no column cards")],
)
def test_a_wrong_map_is_refused(files, columns, expected):
    files.write("jobs.csv", JOBS)
    assert expected in files.refusal(columns=columns)


def test_a_table_with_slurms_states_is_still_a_table(files):
    files.write(
        "own.csv", "submit_time,start_time,duration,cards,state\n1700000000,1700000001,5,1,COMPLETED\n"
    )
    assert "--map gpus=THEIRS" in files.refusal()


def test_parquet_and_frames_keep_their_types(files):
    moment = datetime(2024, 3, 1, tzinfo=UTC)
    jobs = pl.DataFrame(
        {"job_id": [1.0], "submit_time": [moment], "duration": [timedelta(hours=1)], "gpus": [0.5]}
    )
    jobs.write_parquet(files.folder / "jobs.parquet")
    for trace in (files.read(), trace_from_frames(jobs)):
        assert trace.jobs.select("job_id", "submit_s", "duration_s", "gpus").rows() == [
            ("1", moment.timestamp(), 3600, 0.5)
        ]


def test_a_bad_frame_is_refused_by_row():
    with pytest.raises(WhywaitError, match="jobs, row 2, column duration"):
        trace_from_frames(pl.DataFrame({"submit_time": [0, 0], "duration": [1, -1], "gpus": [1, 1]}))


def test_allocations_that_follow_each_other_are_attempts(files):
    files.write("jobs.csv", "job_id,submit_time,gpus\na,0,4\nb,0,1\n")
    files.write(
        "allocations.csv",
        """
        job_id,node,gpus,start_time,end_time
        a,n3,2,50,80
        a,n1,2,10,20
        a,n2,2,10,20
        b,n1,1,60,
        """,
    )
    trace = files.read()
    assert trace.attempts.select("job_id", "eligible_s", "start_s", "end_s", "gpus").rows() == [
        ("a", 0, 10, 20, None),
        ("a", 20, 50, 80, 2),
        ("b", 0, 60, None, None),
    ]
    assert trace.placements.select("job_id", "attempt", "node", "gpus").rows() == [
        ("a", 0, "n1", 2),
        ("a", 0, "n2", 2),
        ("a", 1, "n3", 2),
        ("b", 0, "n1", 1),
    ]
    assert trace.jobs["duration_s"].to_list() == [40, 20]


def test_allocations_without_times_place_the_job(files):
    files.write("jobs.csv", "job_id,submit_time,start_time,duration,gpus\na,0,5,10,4\nb,0,6,1,1\n")
    files.write("allocations.csv", "job_id,node,gpus\na,n1,4\n")
    trace = files.read()
    assert trace.attempts.select("job_id", "start_s", "end_s").rows() == [("a", 5, 15), ("b", 6, 7)]
    assert trace.placements.select("job_id", "attempt", "node", "gpus").rows() == [("a", 0, "n1", 4)]


def test_dated_quotas_extend_both_ways_but_nodes_do_not(files):
    files.write("jobs.csv", JOBS)
    files.write("nodes.csv", "node,gpus,from_time,until_time\nn,8,10,20\nn,4,20,\n")
    files.write("quotas.csv", "tenant,gpus,gpu_type,from_time\nx,16,,200\nx,8,,100\nx,2,A100,150\n")
    trace = files.read()
    assert trace.nodes.select("from_s", "until_s").rows() == [(10, 20), (20, None)]
    assert trace.quotas.select("gpus", "from_s", "until_s").rows() == [
        (8, None, 200),
        (16, 200, None),
        (2, None, None),
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("jobs.csv", "job_id,submit_time,gpus\na,0,1\n", "no column duration.*--map duration=THEIRS"),
        ("jobs.csv", HEADER + "a,0,1,1\n\nb,0,-5,1\n", "line 4, column duration: '-5' is negative"),
        (
            "jobs.csv",
            HEADER + "a,0,1,1\nb,0,1,1\na,0,1,1\n",
            "line 4, column job_id: 'a' is also the id on line 2",
        ),
        ("jobs.csv", HEADER + '"a\nb",0,1,1\nc,0,1,x\n', "line 4, column gpus: 'x' is not a number"),
        ("jobs.csv", HEADER + "a,0,1,1.5\n", "line 2, column gpus.*not whole"),
        ("jobs.csv", HEADER + "a,0,1,inf\n", "line 2, column gpus.*not a number"),
        ("jobs.csv", HEADER + "a,,1,1\n", "line 2, column submit_time: is empty"),
        ("jobs.csv", HEADER + "a,0,1,1\nb,0\n", "line 3: 2 fields where 4"),
        ("jobs.csv", HEADER + "a,0,1,1,9\n", "line 2: 5 fields where 4"),
        ("jobs.csv", HEADER + 'a,0,1,"1\nb,0,1,1\n', "line 2: a quote"),
        ("jobs.csv", HEADER, "a header but no jobs"),
        ("jobs.csv", "job_id,submit_time,duration,gpus,gpus\na,0,1,1,2\n", "2 columns named gpus"),
        ("jobs.csv", "submit_time,start_time,end_time,gpus\n5,4,9,1\n", "start_time.*before submit_time"),
        ("jobs.csv", "submit_time,start_time,end_time,gpus\n5,8,6,1\n", "end_time.*before start_time"),
        ("nodes.csv", "", "is empty"),
        ("nodes.csv", "node,gpus\nn,8\nn,8\n", "line 3, column node.*listed twice"),
        ("nodes.csv", "node,gpus\nn,8\nm,8\nTotal,16\n", "line 4: is a row of totals"),
        ("nodes.csv", "node,cards\nn,8\n", "--map nodes.gpus=THEIRS"),
        ("nodes.csv", "node,gpus,from_time\nn,8,2024-01-01\n", "mixes dates with seconds"),
        ("quotas.csv", "tenant,gpus\nx,8\nx,4\n", "line 3, column tenant.*twice"),
        ("quotas.csv", "tenant,gpus,parent\nx,8,y\ny,8,x\n", "column parent.*circle"),
        ("quotas.csv", "tenant,gpus,ceiling\nx,8,4\n", "line 2, column ceiling"),
        ("allocations.csv", "job_id,node,gpus,start_time\nz,n,1,0\n", "line 2.*not among the jobs"),
    ],
)
def test_bad_input_names_its_place(files, name, content, expected):
    files.write("jobs.csv", JOBS)
    files.write(name, content)
    with pytest.raises(WhywaitError, match=f"{name}.*{expected}"):
        files.read()


@pytest.mark.parametrize(
    ("folder", "jobs", "gpus"), [("philly-pools", 82_229, 1408), ("venus-shared", 23_859, 1080)]
)
def test_real_tables(real_traces, files, folder, jobs, gpus):
    trace = files.read(real_traces / folder)
    assert (len(trace.jobs), trace.nodes["gpus"].sum(), len(trace.excluded)) == (jobs, gpus, 0)


def test_real_extract_with_map(real_traces, files):
    columns = {"submit_time": "timestamp", "gpus": "num_gpus", "tenant": "cluster"}
    assert len(files.read(real_traces / "philly-extract", columns=columns).jobs) == 82_247
