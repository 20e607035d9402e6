"""Real traces go from their files to a report with every job accounted for."""

import pytest

EXTRACT = ["--map", "submit_time=timestamp", "--map", "gpus=num_gpus", "--map", "tenant=cluster"]


def accounted_for(whywait):
    """Jobs and excluded jobs, once every run is known to have an outcome for each job."""
    ((jobs, excluded),) = whywait.rows("SELECT count(*), (SELECT count(*) FROM excluded) FROM jobs")
    assert {count for _, count in whywait.rows("SELECT policy, count(*) FROM outcomes GROUP BY 1")} == {jobs}
    return int(jobs), int(excluded)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "flags", "jobs"),
    [
        ("helios-venus-september", [], 23_859),
        ("helios-venus-first-100", [], 100),
        ("philly-first-1000", [], 1000),
        ("philly-extract", EXTRACT, 82_247),
    ],
)
def test_a_real_trace_reaches_its_report(whywait, real_traces, folder, flags, jobs):
    whywait("run", real_traces / folder, *flags)
    kept, excluded = accounted_for(whywait)
    assert kept + excluded == jobs
    assert excluded == 0 or folder == "philly-first-1000"
    assert folder in whywait.workspace.report(folder).read_text()


@pytest.mark.slow
def test_pai_jobs_of_several_tasks_reach_a_report_on_the_real_machines(whywait, real_traces, tmp_path):
    folder = tmp_path / "pai-jobs"
    folder.mkdir()
    for machines in (real_traces / "pai-pieces").glob("pai_machine_spec.*"):
        (folder / machines.name).write_bytes(machines.read_bytes())
    jobs, tasks = [], []
    for job in range(300):
        start, end = 1000 + job, 5000 + job
        jobs.append(f"j{job},i{job},u{job % 7},Terminated,{start}.0,{end}.0\n")
        tasks.append(f"j{job},ps,1.0,Terminated,{start + 5}.0,{end}.0,600.0,29.3,,\n")
        tasks.append(f"j{job},worker,8.0,Terminated,{start + 9}.0,{end}.0,400.0,29.3,50.0,V100\n")
    (folder / "pai_job_table.csv").write_text("".join(jobs))
    (folder / "pai_task_table.csv").write_text("".join(tasks))
    whywait("run", folder)
    assert accounted_for(whywait) == (300, 0)
    assert whywait.rows("SELECT count(*), sum(gpus) FROM nodes") == [("1897", "6742")]
    assert whywait.rows("SELECT DISTINCT status, gpus FROM outcomes") == [("finished", "4.0")]
    assert whywait.workspace.report("pai-jobs").exists()
