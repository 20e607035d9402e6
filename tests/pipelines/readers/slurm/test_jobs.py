import json

import pytest

from tests.pipelines.readers.slurm.exports import SINFO, T0, assumed, job, pending, read, refusal, rows, sacct


def test_a_job_keeps_its_hold_apart_from_its_wait(tmp_path):
    trace = read(tmp_path, sacct(job("7", 2, Eligible=4, State="CANCELLED by 1001", TimelimitRaw=30)), SINFO)
    assert trace.format == "slurm"
    assert rows(trace.jobs, "job_id", "tenant", "user", "pool", "qos", "state") == [
        ("7", "red", "ann", "gpu", "normal", "CANCELLED")
    ]
    assert rows(trace.jobs, "gpus", "cpus", "memory_gb", "time_limit_s") == [(2, 4, 8, 1800)]
    assert rows(trace.jobs, "submit_s", "eligible_s", "start_s", "duration_s") == [(0, 4, 10, 100)]


@pytest.mark.parametrize(
    ("asked", "held", "gpus", "gpu_type"),
    [
        ("gres/gpu=2", "gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,gres/gpuutil=90", 2, None),
        ("gres/gpu:a100=2,gres/gpu=2", "gres/gpu:a100=2,gres/gpu=2", 2, "a100"),
        ("gres/gpu:v100=1,gres/gpu:a100=2", "gres/gpu:v100=1,gres/gpu:a100=2", 3, "a100|v100"),
        ("gres/gpu:a100_3g.20gb=1", "gres/gpu:a100_3g.20gb=1,gres/gpu=1", 1, "a100_3g.20gb"),
        ("cpu=1,gres/gpu=1", "cpu=64,energy=18446744073709551614,gres/gpu=8", 8, None),
        ("cpu=1", "cpu=1,gres/gpu=2", 2, None),
    ],
)
def test_gpus_are_what_was_held_and_the_type_what_was_asked(tmp_path, asked, held, gpus, gpu_type):
    trace = read(tmp_path, sacct(job("1", ReqTRES=asked, AllocTRES=held)))
    assert rows(trace.jobs, "gpus", "gpu_type") == [(gpus, gpu_type)]


@pytest.mark.parametrize(
    ("asked", "got", "gpus", "request_"),
    [(1, 2, 16, None), (1, 1, 4, None), (2, 2, 8, 2), (2, 4, 8, None), (2, 2, 3, None)],
)
def test_a_node_count_is_a_request_only_if_it_was_made(tmp_path, asked, got, gpus, request_):
    tres = f"gres/gpu={gpus},node={{}}".format
    trace = read(tmp_path, sacct(job("1", ReqTRES=tres(asked), AllocTRES=tres(got), NodeList=f"g[1-{got}]")))
    assert trace.jobs["nodes"].to_list() == [request_]
    assert trace.placements["gpus"].sum() == gpus


def test_gpus_split_as_the_nodes_do(tmp_path):
    nodes = SINFO + "g3|gpu|64|512000|gpu:a100:4|idle\n"
    trace = read(tmp_path, sacct(job("1", 5, NodeList="g[1-2]"), job("2", 12, NodeList="g2,g3")), nodes)
    assert rows(trace.placements, "node", "gpus") == [("g1", 3), ("g2", 2), ("g2", 8), ("g3", 4)]


def test_shards_and_mps_are_fractions_of_their_nodes_gpus(tmp_path):
    nodes = "g1|gpu|8|9000|gpu:2,shard:8|idle\ng2|gpu|8|9000|gpu:2,shard:12,mps:400|idle\n"
    shares = [("gres/shard=1", "g1"), ("gres/shard=1", "g2"), ("gres/mps=50", "g2")]
    jobs = [job(str(n), ReqTRES=tres, AllocTRES=tres, NodeList=node) for n, (tres, node) in enumerate(shares)]
    assert read(tmp_path, sacct(*jobs), nodes).jobs["gpus"].to_list() == [0.25, 0.166, 0.25]


def test_columns_from_before_tres(tmp_path):
    old = {"ReqGRES": "gpu:v100:2", "AllocGRES": "", "NNodes": 2, "NCPUS": 8, "ReqMem": "512Mc"}
    old |= {"ReqTRES": "", "AllocTRES": "", "NodeList": "g[1-2]"}
    trace = read(
        tmp_path, sacct(job("1", **old), job("2", **old | {"AllocGRES": "7696487:6", "ReqMem": "3Gn"}))
    )
    assert rows(trace.jobs, "gpus", "cpus", "memory_gb") == [(4, 8, 4), (6, 8, 6)]


def test_time_limits(tmp_path):
    limits = ["1-02:00:00", "10:30", "UNLIMITED", "Partition_Limit"]
    conf = "NodeName=g1 Gres=gpu:8\nPartitionName=gpu Nodes=g1 MaxTime=2-0\n"
    trace = read(tmp_path, sacct(*(job(str(n), Timelimit=text) for n, text in enumerate(limits))), conf)
    assert trace.jobs["time_limit_s"].to_list() == [93_600, 630, None, 172_800]


def test_open_jobs_last_until_the_export(tmp_path):
    trace = read(
        tmp_path,
        sacct(
            job("1", State="RUNNING", End="Unknown", Elapsed="00:08:10"),
            pending("2", Partition="gpu,debug"),
            pending("3", State="CANCELLED by 0", Start="None", End=50),
            pending("4", State="CANCELLED", Start=60, End=60),
            pending("5", Eligible="Unknown"),
            pending("6", Eligible=9000),
        ),
    )
    assert trace.observed_until_s == T0 + 500
    assert rows(trace.jobs, "eligible_s", "start_s", "end_s", "duration_s") == [
        (0, 10, None, 490),
        (0, None, None, None),
        (0, None, 50, None),
        (0, None, 60, None),
        (500, None, None, None),
        (500, None, None, None),
    ]
    assert trace.jobs["pool"][1] == "gpu|debug"


def test_steps_do_not_count_twice(tmp_path):
    ids = ["1", "1.batch", "1.0", "2_3", "2_3.extern"]
    assert read(tmp_path, sacct(*map(job, ids))).jobs["job_id"].to_list() == ["1", "2_3"]


def test_waiting_array_tasks_become_jobs(tmp_path):
    trace = read(tmp_path, sacct(job("5_1"), pending("5_[2-6:2,10%2]")))
    assert rows(trace.jobs, "job_id", "eligible_s") == [
        ("5_1", 0),
        ("5_2", 0),
        ("5_4", 110),
        ("5_6", 110),
        ("5_10", 110),
    ]
    assert trace.jobs["array_limit"].to_list() == [2] * 5


def test_a_cut_array_is_reported(tmp_path):
    trace = read(tmp_path, sacct(job("1"), pending("5_[11,13,1...]")))
    assert trace.jobs["job_id"].to_list() == ["1", "5_11", "5_13"]
    assert "SLURM_BITSTR_LEN=0" in trace.excluded["reason"].item()


def test_sizes_beyond_any_cluster_are_refused(tmp_path):
    assert "10,000,000 array tasks" in refusal(tmp_path, sacct(pending("5_[1-9999999999]")))
    message = refusal(tmp_path, sacct(job("1"), job("2", NodeList="g[1-99999]x[1-99999]")))
    assert "line 3, column NodeList" in message
    assert "1,000,000 hosts" in message


def test_a_requeued_job_is_one_job_with_attempts(tmp_path):
    trace = read(
        tmp_path,
        sacct(
            job("1", 4, Submit=300, Eligible=420, Start=500, End=530, NodeList="g2"),
            job("1", 2, State="PREEMPTED"),
            job("1", 2, State="REQUEUED", Submit=110, Eligible=230, Start=250, End=300),
        ),
    )
    assert rows(trace.jobs, "submit_s", "end_s", "duration_s", "gpus", "state") == [
        (0, 530, 80, 2, "COMPLETED")
    ]
    assert rows(trace.attempts, "eligible_s", "start_s", "gpus", "preempted") == [
        (0, 10, None, True),
        (230, 250, None, False),
        (420, 500, 4, False),
    ]
    assert rows(trace.placements, "attempt", "node") == [(0, "g1"), (1, "g1"), (2, "g2")]


def test_an_id_that_comes_round_is_another_job(tmp_path):
    later = {"Submit": 90_000, "Eligible": 90_000, "Start": 90_000, "End": 90_005}
    trace = read(tmp_path, sacct(job("1"), job("1", **later)))
    assert rows(trace.jobs, "job_id", "duration_s") == [("1", 100), ("1#2", 5)]


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_exports_keep_the_latest_state(tmp_path, order):
    running = {"State": "RUNNING", "End": "Unknown"}
    again = {"Submit": 40, "Eligible": 45, "Start": 50}
    january = sacct(job("1", **running), pending("2"), pending("3_[1-2]"), job("4"), job("5", **running))
    february = sacct(job("1"), job("2"), job("3_1"), pending("3_[2]"), job("4"), job("5", **again))
    trace = read(tmp_path, *[january, february][::order])
    assert rows(trace.jobs, "job_id", "duration_s") == [
        ("1", 100),
        ("2", 100),
        ("3_1", 100),
        ("3_2", None),
        ("4", 100),
        ("5", 90),
    ]


def test_a_heterogeneous_job_is_one_gang(tmp_path):
    wide = "cpu=8,gres/gpu=8,mem=16G,node=2"
    second = job("5+1", ReqTRES=wide, AllocTRES=wide, NodeList="g[1-2]", End=120)
    trace = read(tmp_path, sacct(job("5+0"), second, job("7")), SINFO)
    assert rows(trace.jobs, "job_id", "gpus", "cpus", "duration_s") == [("5", 9, 12, 110), ("7", 1, 4, 100)]
    assert rows(trace.groups, "name", "workers", "gpus", "cpus") == [("5+0", 1, 1, 4), ("5+1", 2, 4, 4)]
    assert rows(trace.placements.filter(job_id="5"), "node", "gpus") == [("g1", 5), ("g2", 4)]


def test_other_clusters_and_federation_copies_are_excluded(tmp_path):
    text = sacct(job("1", Cluster="a"), job("1", Cluster="b"), job("2", Cluster="a", State="REVOKED"))
    assert "--cluster" in refusal(tmp_path, text)
    trace = read(tmp_path, text, cluster="a")
    assert trace.jobs["job_id"].to_list() == ["1"]
    assert sorted(trace.excluded["job_id"]) == ["2", "b:1"]


def test_no_gpus_gets_advice(tmp_path):
    assert "AccountingStorageTRES" not in assumed(read(tmp_path, sacct(job("1"))))
    trace = read(tmp_path, sacct(job("1", ReqTRES="cpu=4", AllocTRES="cpu=4")))
    assert "AccountingStorageTRES=gres/gpu" in assumed(trace)
    assert rows(trace.nodes, "node", "gpus", "cpus") == [("g1", 0, 4)]


def as_json(job_id, wrap, state, start, **more):
    tres = [
        {"type": "mem", "name": "", "count": 2048},
        {"type": "energy", "name": None, "count": None},
        {"type": "gres", "name": "gpu", "count": 2},
    ]
    time = {"submission": T0, "eligible": T0, "start": start, "end": start and T0 + 70, "limit": wrap(5)}
    return {
        "job_id": job_id,
        "account": "red",
        "array": {"job_id": 0, "task_id": wrap(None)},
        "state": {"current": state},
        "time": time,
        "steps": [{"step": {"id": {"job_id": job_id}}, "time": {"elapsed": 1}}],
        "nodes": "g1" if start else "None assigned",
        "tres": {"requested": tres, "allocated": tres if start else []},
    } | more


@pytest.mark.parametrize(
    ("wrap", "word", "tasks"),
    [
        (lambda n: n, str, "0x0C"),
        (lambda n: {"set": n is not None, "infinite": False, "number": n or 0}, lambda s: [s], "2-3"),
    ],
)
def test_json_of_old_and_new_versions(tmp_path, wrap, word, tasks):
    jobs = [
        as_json(9, wrap, word("COMPLETED"), T0 + 10, array={"job_id": 8, "task_id": wrap(0)}),
        as_json(8, wrap, word("PENDING"), 0, array={"job_id": 8, "task_id": wrap(None), "task": tasks}),
    ]
    trace = read(tmp_path, json.dumps({"jobs": jobs}))
    assert rows(trace.jobs, "job_id", "state", "gpus", "memory_gb", "duration_s", "time_limit_s") == [
        ("8_0", "COMPLETED", 2, 2, 60, 300),
        ("8_2", "PENDING", 2, 2, None, 300),
        ("8_3", "PENDING", 2, 2, None, 300),
    ]
    assert "not valid JSON" in refusal(tmp_path, json.dumps({"jobs": jobs})[:-9])
    assert read(tmp_path, json.dumps({"jobs": [jobs[0] | {"user": "\ud800"}]})).jobs["user"][0] == "\\ud800"
    odd = json.dumps({"jobs": [jobs[0] | {"name": "é"}]}, ensure_ascii=False).encode("latin-1")
    assert read(tmp_path, odd).jobs["name"][0] == "\\xe9"


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        (["PENDING", "REQUEUED"], "REQUEUED"),
        (["REQUEUED", "PENDING"], "REQUEUED"),
        (["PENDING", "RESIZING"], "RESIZING"),
        (["PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT"], "REQUEUE_HOLD"),
        (["LAUNCH_FAILED", "FAILED"], "FAILED"),
    ],
)
def test_a_state_in_json_is_a_set_of_flags(tmp_path, flags, state):
    later = as_json(2, lambda n: n, ["COMPLETED"], T0 + 1000)  # by when any hold is over
    trace = read(tmp_path, json.dumps({"jobs": [as_json(1, lambda n: n, flags, T0 + 10), later]}))
    assert rows(trace.jobs, "state", "start_s", "duration_s")[0] == (state, 10, 60)
