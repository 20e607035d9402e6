import json
from datetime import datetime

import polars as pl
import pytest

MACHINES = "machineId, number of GPUs, single GPU mem\nm2,2, 12GB\nm1,8, 24GB\n"
NOON = datetime.fromisoformat("2017-10-07 12:00-07:00").timestamp()


def at(minute):
    return f"2017-10-07 12:{minute:02}:00" if isinstance(minute, int) else minute


def attempt(start, end, **machines):
    detail = [{"ip": ip, "gpus": [f"gpu{n}" for n in gpus]} for ip, gpus in (machines or {"m1": [0]}).items()]
    return {"start_time": at(start), "end_time": at(end), "detail": detail}


def job(name, *attempts, vc="103959", submitted=0):
    return {
        "status": "Pass",
        "vc": vc,
        "jobid": name,
        "attempts": attempts,
        "submitted_time": at(submitted),
        "user": "001122",
    }


@pytest.fixture
def philly(files):
    def read(*jobs, **options):
        files.write("trace-data/cluster_job_log", json.dumps(jobs))
        files.write("trace-data/cluster_machine_list", MACHINES)
        return files.read(**options)

    return read


def minutes(trace):
    rows = trace.attempts.select("eligible_s", "start_s", "end_s").rows()
    return [tuple(None if moment is None else (moment - NOON) / 60 for moment in row) for row in rows]


def test_retries_sum_and_wait_from_the_previous_end(philly):
    trace = philly(job("a", attempt(1, 3, m1=[0, 1], m2=[0]), attempt(10, 15, m2=[1])))
    assert trace.jobs.select("tenant", "user", "gpus", "nodes", "duration_s").rows() == [
        ("103959", "001122", 3, None, 420)
    ]
    assert minutes(trace) == [(0, 1, 3), (3, 10, 15)]
    assert trace.attempts["gpus"].to_list() == [None, 1]
    assert trace.placements.drop("inferred", "from_s", "until_s").rows() == [
        ("a", 0, "m1", 2, "0,1"),
        ("a", 0, "m2", 1, "0"),
        ("a", 1, "m2", 1, "1"),
    ]


def test_jobs_of_unknown_size_or_length_are_excluded(philly):
    trace = philly(
        job("ok", attempt(1, 1)), job("none"), job("idle", attempt(1, 2, m1=[])), job("back", attempt(5, 2))
    )
    assert trace.jobs.select("job_id", "duration_s").rows() == [("ok", 0)]
    assert [reason.split()[-3] for reason in trace.excluded["reason"]] == ["size", "size", "time"]


@pytest.mark.parametrize("missing", ["None", None, ""])
def test_faulty_attempts_invent_neither_use_nor_waiting(philly, missing):
    trace = philly(job("a", attempt(2, missing), attempt(20, 21), attempt(missing, 30), attempt(32, 40)))
    assert minutes(trace) == [(0, 2, 2), (20, 20, 21), (30, 30, 30), (30, 32, 40)]
    assert trace.jobs["duration_s"].item() == 9 * 60


def test_a_last_attempt_without_an_end_runs_on_unless_its_gpu_is_reused(philly):
    trace = philly(
        job("on", attempt(1, "None", m2=[0])), job("lost", attempt(2, "None")), job("next", attempt(9, 50))
    )
    assert minutes(trace) == [(0, 1, None), (0, 2, 9), (0, 9, 50)]
    assert trace.jobs["duration_s"][0] == 49 * 60
    assert trace.jobs.drop_nulls("duration_estimate")["job_id"].to_list() == ["lost"]


def test_the_repeated_hour_follows_the_order_of_events(philly):
    trace = philly(
        job("a", attempt("2017-11-05 01:50:00", "2017-11-05 01:10:00"), submitted="2017-11-05 00:00:00"),
        job("b", attempt("2017-11-05 00:30:00", "2017-11-05 02:30:00"), submitted="2017-11-05 00:00:00"),
    )
    assert trace.jobs["duration_s"].to_list() == [20 * 60, 3 * 3600]


def test_machines_grow_to_what_the_log_shows(philly, files):
    trace = philly(job("a", attempt(1, 2, m2=[7], m9=[3])))
    assert trace.nodes.select("node", "gpus", "gpu_memory_gb").rows() == [
        ("m2", 8, 12),
        ("m1", 8, 24),
        ("m9", 4, None),
    ]
    assert "2 machines are resized" in files.notes(trace)


MIXED_UP = "machineId, number of GPUs, single GPU mem\n" + "".join(
    f"{kind}{number},{listed}, 12GB\n" for kind, listed in (("large", 2), ("small", 8)) for number in range(4)
)
USE = attempt(1, 2, large0=[7], large1=[5], large2=[0], small0=[1], small1=[0], small2=[3])


def sizes(files, *attempts):
    files.write("cluster_job_log", json.dumps([job("a", *attempts)]))
    files.write("cluster_machine_list", MIXED_UP)
    return files.read().nodes["gpus"].to_list()


def test_a_list_with_its_sizes_mixed_up_shrinks_machines_too(files):
    assert sizes(files, USE) == [8, 8, 8, 8, 2, 2, 4, 2]


def test_a_list_that_the_log_bears_out_stands(files):
    assert sizes(files, attempt(1, 2, large0=[1], small0=[0])) == [2, 2, 2, 2, 8, 8, 8, 8]


def test_readings_size_the_machines_that_have_them(files):
    readings = {
        "large3": ["0,5.5,0,0,", "0,0,0,0,0,0,0,0,", "NA,0,0,0,", "NA,NA,NA,NA,"],  # one row holds each twice
        "small1": ["NA,NA,NA,NA,NA,NA,NA,NA,"],
        "small2": ["0,0,"],
        "small3": ["0,0,0,NA,NA,NA,NA,NA,"],
    }
    header = "time,machineId," + ",".join(f"gpu{number}_util" for number in range(8))
    rows = [f"2017-11-05 01:00:00 PDT,{node},{row}" for node in readings for row in readings[node]]
    files.write("cluster_gpu_util", "\n".join([header, *rows, ""]))
    assert sizes(files, USE) == [8, 8, 8, 4, 2, 2, 4, 3]


def test_quotas_are_shares_of_gpu_time_unless_the_user_has_some(philly, files, tmp_path):
    jobs = [job("a", attempt(0, 36), vc="x"), job("b", attempt(0, 1, m1=[1, 2, 3, 4]), vc="y")]
    trace = philly(*jobs)
    assert trace.quotas.select("tenant", "gpus").rows() == [("x", 9), ("y", 4)]
    assert "estimated as its share" in files.notes(trace)
    (tmp_path / "own.csv").write_text("tenant,gpus\nx,1\n")
    trace = philly(*jobs, quotas=tmp_path / "own.csv")
    assert trace.quotas["gpus"].to_list() == [1] and "estimated as its share" not in files.notes(trace)


def test_other_nodes_replace_the_machines_and_their_placements(philly, tmp_path):
    (tmp_path / "own.csv").write_text("node,gpus\nbig,16\n")
    trace = philly(job("a", attempt(1, 2)), nodes=tmp_path / "own.csv")
    assert trace.nodes["node"].to_list() == ["big"] and trace.placements.is_empty()


def test_a_damaged_log_names_the_place(files):
    files.write("cluster_job_log", json.dumps([job("a", attempt(1, 2))])[:-20])
    assert "line 1 column" in files.refusal()
    files.write("cluster_job_log", json.dumps([job("a", attempt("soon", 2))]))
    assert "job a: 'soon' is not a time" in files.refusal()


def test_real_first_thousand(real_traces, files):
    trace = files.read(real_traces / "philly-first-1000")
    assert len(trace.jobs) + len(trace.excluded) == 1000
    assert trace.excluded["reason"].str.starts_with("it has no attempt").sum() == 6
    assert len(trace.nodes) == 552 and "from 2,490" in files.notes(trace)


def test_no_machine_that_real_jobs_used_is_larger_than_a_third_party_counted(real_traces, files):
    trace = files.read(real_traces / "philly-first-1000")
    recount = dict(pl.read_csv(real_traces / "expected/philly-revised-machine-list.csv")[:, 1:].rows())
    ours = dict(trace.nodes.select("node", "gpus").rows())
    assert [node for node in trace.placements["node"].unique() if ours[node] > recount[node]] == []


def test_digits_of_other_scripts_are_no_part_of_a_number(files):
    files.write("cluster_job_log", json.dumps([job("a", attempt(1, 2, m1=["\u0661"]))]))
    files.write("cluster_machine_list", MACHINES.replace("24GB", "24\u0661"))
    assert files.read().nodes.select("node", "gpus", "gpu_memory_gb").rows() == [("m2", 2, 12), ("m1", 8, 24)]
