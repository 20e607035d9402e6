SEREN = """
    job_id,user,node_num,gpu_num,cpu_num,type,state,submit_time,start_time,end_time,duration,queue,gpu_time
    1,ua,2,16,256,SFT,PREEMPTED,2023-03-01 08:00:00+08:00,2023-03-01 08:00:32+08:00,2023-03-01 08:01:32+08:00,60,32.0,960.0
    2,ub,1,0,4,CPU,FAILED,2023-03-01 08:00:00+08:00,2023-03-01 08:00:00+08:00,2023-03-01 08:00:00+08:00,0,0.0,
"""  # noqa: E501
KALOS = (
    "job_id,user,node_num,gpu_num,cpu_num,mem_per_pod_GB,shared_mem_per_pod,type,state,"
    "submit_time,start_time,end_time,fail_time,stop_time,duration,queue,gpu_time\n"
    "dlc1,u,1,8,1,1,1,Eval,FAILED,2023-05-17 11:00:00+00:00,2023-05-17 11:00:10+00:00,"
    "2023-05-17 11:00:18+00:00,,,18,10,144\n"
    "dlc2,u,1,8,1,1,1,Eval,RUNNING,2023-05-17 11:00:00+00:00,2023-05-17 11:00:15+00:00,,,,,,\n"
    "dlc3,u,1,8,1,1,1,Eval,PENDING,2023-05-17 11:00:00+00:00,,,,,,,\n"
    "dlc4,u,1,8,1,1,1,Eval,FAILED,2023-05-17 11:00:00+00:00,2023-05-17 11:00:01+00:00,,,,,,\n"
)


def test_seren_has_offsets_and_jobs_without_gpus(files):
    trace = files.read(files.write("trace_seren.csv", SEREN))
    assert trace.format == "acme" and trace.nodes["gpus"].sum() == 16
    assert trace.jobs.select("tenant", "gpus", "submit_s", "duration_s").rows() == [
        ("ua", 16, 1_677_628_800, 60),
        ("ub", 0, 1_677_628_800, 0),
    ]


def test_kalos_durations_are_recomputed_and_unfinished_rows_kept(files):
    trace = files.read(files.write("trace_kalos.csv", KALOS))
    assert trace.jobs["duration_s"].to_list() == [8, 3, None, 8]
    assert trace.jobs.drop_nulls("duration_estimate")["job_id"].to_list() == ["dlc4"]
    assert "used instead: 1." in files.notes(trace)


def test_a_folder_with_both_asks_which(files):
    files.write("trace_seren.csv", SEREN)
    files.write("trace_kalos.csv", KALOS)
    assert "--cluster: kalos, seren" in files.refusal()
    assert len(files.read(cluster="Seren").jobs) == 2
