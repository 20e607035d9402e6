import polars as pl
import pytest

DAY, APRIL = 86_400, 1_585_699_200
LOG = """
    job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
    2,u1,vcAb,16,64,4,TIMEOUT,2020-03-18 00:00:00,2020-03-18 00:00:09,2020-05-07 00:00:18,4320009,9
    10,u1,vcaB,0,4,1,RUNNING,2020-04-02 10:00:00,2020-04-02 10:00:00,2020-04-02 10:00:05,5,0
    9,u2,vcAb,8,4,1,CANCELLED,2020-04-02 10:00:00,2020-04-02 11:00:00,2020-04-02 11:00:00,0,3600
    11,u2,vcNo,1,4,1,SUSPENDED,2020-04-03 10:00:00,2020-04-03 10:00:00,2020-04-03 10:00:01,1,0
"""
SIZES = """
    date,vcAb,vcaB,total
    2020-04-01,16,8,24
    2020-04-02,0,8,8
    2020-04-03,8,8,16
    2020-04-04,8,8,16
"""


@pytest.fixture
def trace(files):
    files.write("cluster_log.csv", LOG)
    files.write("cluster_gpu_number.csv", SIZES)
    return files.read()


def test_every_kind_of_job_is_kept_in_the_order_of_its_number(trace):
    assert trace.jobs.select("job_id", "pool", "gpus", "duration_s").rows() == [
        ("2", "vcAb", 16, 4_320_009),
        ("9", "vcAb", 8, 0),
        ("10", "vcaB", 0, 5),
        ("11", "vcNo", 1, 1),
    ]
    assert (trace.attempts["start_s"] - trace.attempts["eligible_s"]).to_list() == [9, 3600, 0, 0]


def test_the_node_count_is_an_outcome(trace):
    assert trace.attempts["node_count"][0] == 4 and trace.jobs["nodes"].is_null().all()


def test_quotas_and_nodes_follow_the_daily_sizes(trace):
    assert trace.quotas.select("tenant", "gpus", "from_s", "until_s").rows() == [
        ("vcAb", 16, None, APRIL + DAY),
        ("vcAb", 0, APRIL + DAY, APRIL + 2 * DAY),
        ("vcAb", 8, APRIL + 2 * DAY, None),
        ("vcaB", 8, None, None),
        ("vcNo", 0, None, None),
    ]
    assert trace.nodes.select("node", "gpus", "pool", "from_s", "until_s").rows() == [
        ("vcAb-00", 8, "vcAb", None, APRIL + DAY),
        ("vcAb-00", 8, "vcAb", APRIL + 2 * DAY, None),
        ("vcAb-01", 8, "vcAb", None, APRIL + DAY),
        ("vcaB-00", 8, "vcaB", None, None),
    ]


def test_early_and_homeless_jobs_are_counted(trace, files):
    assert "hold then too: 1." in files.notes(trace)
    assert "until it grows, if it does: 2." in files.notes(trace)


def test_a_header_in_capitals_still_names_its_virtual_cluster(files):
    files.write("cluster_log.csv", LOG)
    files.write("cluster_gpu_number.csv", "DATE,VCNO,TOTAL\n2020-04-01,8,8\n")
    assert files.read().nodes["pool"].to_list() == ["vcNo"]


def test_clusters_are_kept_apart(files):
    for cluster, gpus in (("Earth", 8), ("Venus", 24)):
        files.write(f"data/{cluster}/cluster_log.csv", LOG)
        files.write(f"data/{cluster}/cluster_gpu_number.csv", f"date,vcAb,total\n2020-04-01,{gpus},{gpus}\n")
    assert "--cluster: Earth, Venus" in files.refusal()
    assert files.read(cluster="venus").nodes["gpus"].sum() == 24


def test_a_log_alone_gets_an_estimated_cluster(files):
    trace = files.read(files.write("venus.csv", LOG))
    assert trace.format == "helios" and trace.jobs["pool"].is_null().all()
    assert trace.nodes["gpus"].sum() == 24


def test_real_september(real_traces, files):
    trace = files.read(real_traces / "helios-venus-september")
    assert (len(trace.jobs), len(trace.excluded), trace.jobs["tenant"].n_unique()) == (23_859, 0, 15)
    tenth = 1_599_696_000
    serving = trace.nodes.filter(
        pl.col("from_s").fill_null(0) <= tenth, pl.col("until_s").fill_null(2 * tenth) > tenth
    )
    assert len(serving) == len(files.read(real_traces / "venus-pools").nodes)


def test_real_first_hundred(real_traces, files):
    trace = files.read(real_traces / "helios-venus-first-100")
    assert (trace.jobs["gpus"] == 0).sum() == 7
    assert (trace.jobs["start_s"] > trace.jobs["submit_s"]).sum() == 25
    assert "hold then too: 92." in files.notes(trace)


def test_a_job_that_is_over_without_an_end_does_not_run_to_the_end_of_the_trace(files):
    endless = "    12,u1,vcaB,0,4,1,FAILED,2020-04-02 10:00:00,2020-04-02 10:00:00,,,0\n"
    job = files.read(files.write("cluster_log.csv", LOG + endless)).jobs.row(-1, named=True)
    assert (job["duration_s"], job["end_s"] - job["start_s"]) == (5, 5)
    assert job["duration_estimate"] == "the mean of the ended jobs with the same user and GPUs"


@pytest.mark.parametrize(("name", "missing"), [("cluster_log.csv", "vc"), ("venus.csv", "gpus")])
def test_a_log_that_lacks_a_column_is_not_taken_for_sacct(files, name, missing):
    assert f"has no column {missing}." in files.refusal(files.write(name, LOG.replace(",vc,", ",team,")))
