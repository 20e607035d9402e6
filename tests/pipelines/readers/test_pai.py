import polars as pl
import pytest

TABLES = {
    "pai_job_table.csv": """
        gang,i1,u1,Terminated,1000.0,5000.0
        1e5,i2,u2,Failed,2000.0,
        lost,i3,u2,Failed,2000.0,
        open,i4,u2,Running,2000.0,
        queued,i5,u2,Waiting,3000.0,
        bare,i6,u2,Failed,3000.0,3100.0
        zero,i7,u2,Failed,0.0,3100.0
    """,
    "pai_task_table.csv": """
        gang,ps,1.0,Terminated,1000.0,5000.0,600.0,29.5,,
        gang,worker,3.0,Terminated,1000.0,5000.0,400.0,10.0,50.0,T4
        1e5,tensorflow,1.0,Failed,2000.0,,,,200.0,V100
        lost,worker,1.0,Failed,2000.0,,100.0,1.0,100.0,T4
        open,worker,1.0,Running,2000.0,,100.0,1.0,100.0,T4
        queued,worker,1.0,Waiting,,,100.0,1.0,100.0,
        zero,worker,1.0,Failed,0.0,3100.0,100.0,1.0,100.0,T4
    """,
    "pai_instance_table.csv": """
        gang,ps,n,w0,i1,Terminated,1060.0,4990.0,cpu
        gang,worker,n,w1,i1,Interrupted,1070.0,1100.0,v100
        gang,worker,n,w2,i1,Terminated,1070.0,4900.0,t4
        gang,worker,n,w3,i1,Terminated,1080.0,4900.0,t4
        gang,worker,n,w3,i1,Terminated,1080.0,4900.0,t4
        gang,worker,n,w4,i1,Terminated,1200.0,4900.0,t4
        gang,worker,n,w5,i1,Ready,0.0,,
        1e5,tensorflow,n,w6,i2,Failed,2005.0,2105.0,v100
        lost,worker,n,w7,i3,Failed,2001.0,,t4
        open,worker,n,w8,i4,Running,2001.0,,t4
    """,
    "pai_group_tag_table.csv": "i2,u2,V100,g1,bert\n",
    "pai_machine_spec.csv": "cpu,CPU,96,512,0\nt4,T4,96,512,2\nv100,V100,96,384,8\n",
}


@pytest.fixture
def pai(files):
    def read(*left_out):
        for name in TABLES.keys() - left_out:
            files.write(name, TABLES[name])
        return files.read()

    return read


def test_tasks_are_groups_with_percentages_for_each_worker(pai):
    trace = pai()
    assert trace.groups.filter(job_id="gang").rows() == [
        ("gang", "ps", 1, 0, 6, 29.5, None),
        ("gang", "worker", 3, 0.5, 4, 10, None),
    ]
    assert trace.jobs.select("job_id", "tenant", "gpus", "cpus", "memory_gb").rows()[:2] == [
        ("gang", "u1", 1.5, 18, 59.5),
        ("1e5", "u2", 2, None, None),
    ]
    assert not trace.calendar


def test_only_a_demanded_type_constrains(pai):
    trace = pai()
    assert trace.jobs.select("gpu_type", "model").rows()[:2] == [(None, None), ("V100", "bert")]
    assert trace.nodes["gpu_type"].to_list() == [None, "T4", "V100"]


def test_waits_come_from_instances(pai):
    recorded = pai().jobs.filter(pl.col("duration_estimate").is_null())
    assert recorded.select("submit_s", "start_s", "duration_s").rows() == [
        (1000, 1060, 3930),
        (2000, 2005, 100),
        (3000, None, None),
    ]


def test_a_started_job_without_an_end_is_kept_and_labelled(pai, files):
    trace = pai()
    estimated = trace.jobs.drop_nulls("duration_estimate")
    assert estimated.select("job_id", "start_s", "end_s", "duration_estimate").rows() == [
        ("lost", 2001, 2101, "the mean of the ended jobs with the same user and state"),
        ("open", 2001, 2001 + (3930 + 100) // 2, "the mean of the ended jobs of the trace"),
    ]
    assert trace.placements.filter(job_id="lost").select("node", "gpus").rows() == [("t4", 1)]
    assert "no recorded end: 2, with 26% of the GPU time" in files.notes(trace)
    reasons = dict(trace.excluded.rows())
    assert reasons.keys() == {"bare", "zero"}
    assert "no task" in reasons["bare"] and "no submission time" in reasons["zero"]


def failed_jobs(files, instances, tags=""):
    """Jobs of one user that all failed, whose ends are only in their instances' (start, end)."""
    files.write("pai_job_table.csv", "".join(f"{job},{job},u,Failed,1.0,\n" for job in instances))
    files.write("pai_task_table.csv", "".join(f"{job},w,1.0,Failed,1.0,,,,100.0,\n" for job in instances))
    rows = (f"{job},w,n,w,i,Failed,{span},m\n" for job, spans in instances.items() for span in spans)
    files.write("pai_instance_table.csv", "".join(rows))
    if tags:
        files.write("pai_group_tag_table.csv", tags)
    return files.read()


def test_the_estimate_is_a_mean_and_recurring_work_is_most_alike(files):
    instances = {"a": ["10,20"], "b": ["10,20"], "c": ["10,1010"], "any": ["10,"], "again": ["10,"]}
    trace = failed_jobs(files, instances, tags="c,u,,nightly,\nagain,u,,nightly,\n")
    assert trace.jobs["duration_s"].to_list() == [10, 10, 1000, 340, 1000]


def test_an_estimated_end_lies_between_what_was_seen_of_the_job_and_the_end_of_the_trace(files):
    instances = {
        "ended": ["900,1000"],
        "late": ["950,"],
        "retried": ["10,", "500,"],
        "given_up_first": [",5", "10,"],
        "never": [","],
    }
    trace = failed_jobs(files, instances)
    assert trace.jobs["end_s"].to_list() == [1000, 1000, 500, 110] and trace.observed_until_s == 1000
    assert trace.excluded.rows() == [("never", "it never started, and when it left is not recorded")]


def test_retried_instances_add_no_demand(pai):
    assert pai().placements.filter(job_id="gang").select("node", "gpus").rows() == [("cpu", 0), ("t4", 1.5)]


def test_without_instances_there_is_no_history(pai, files):
    trace = pai("pai_instance_table.csv")
    assert not trace.has_history and trace.jobs["duration_s"][0] == 4000
    assert "Without pai_instance_table" in files.notes(trace)


def test_tables_may_have_headers_or_other_names(pai, files):
    expected = pai().jobs
    (files.folder / "pai_task_table.csv").rename(files.folder / "tasks.txt")
    jobs = files.folder / "pai_job_table.csv"
    jobs.write_text("job_name,inst_id,user,status,start_time,end_time\n" + jobs.read_text())
    assert files.read().jobs.equals(expected)


def test_a_missing_table_is_named(files):
    files.write("pai_job_table.csv", TABLES["pai_job_table.csv"])
    assert "has no pai_task_table.csv" in files.refusal()


def test_real_machines_and_instances(real_traces, files):
    for piece in (real_traces / "pai-pieces").iterdir():
        files.write(piece.name, piece.read_bytes())
    instances = pl.read_csv(files.folder / "pai_instance_table.csv", has_header=False, infer_schema=False)
    tasks = instances[:, :2].unique(maintain_order=True).rows()
    files.write(
        "pai_task_table.csv",
        "".join(f"{job},{task},2.0,Failed,1.0,,100.0,1.0,25.0,\n" for job, task in tasks),
    )
    files.write("pai_job_table.csv", "".join(f"{job},i,u,Failed,1.0,\n" for job in dict(tasks)))
    trace = files.read()
    assert (len(trace.nodes), trace.nodes["gpus"].sum()) == (1897, 6742)
    assert len(trace.jobs) + len(trace.excluded) == 743
    started = instances.filter(pl.nth(6).is_not_null())[:, 0].n_unique()
    assert trace.placements["job_id"].n_unique() == trace.jobs["start_s"].count() == started


def test_explain_calls_an_estimate_so(pai, files, whywait):
    pai()
    whywait("run", files.folder, "--name", "site", "-p", "recorded")
    assert "run time is an estimate" in " ".join(whywait("explain", "site", "lost").stdout.split())
    assert "estimate" not in whywait("explain", "site", "gang").stdout
