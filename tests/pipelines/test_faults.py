"""Real processes, killed or racing, in one workspace."""

import random
import signal
import subprocess
import time

import duckdb
import pytest

JOBS = 20_000
WHOLE = """
    SELECT (SELECT count(*) FROM outcomes WHERE outcomes.policy = runs.policy), (SELECT count(*) FROM jobs)
    FROM runs
"""


def jobs(count):
    rows = (f"j{job},{job * 20},{job % 97 + 1},{job % 4 + 1}\n" for job in range(count))
    return "job_id,submit_time,duration,gpus\n" + "".join(rows)


def assert_nothing_is_partial(whywait):
    with duckdb.connect(whywait.workspace.catalog, read_only=True) as con:
        counts = con.execute(WHOLE).fetchall()
    assert all(outcomes == stored for outcomes, stored in [*counts, *whywait.rows(WHOLE)])
    assert int(whywait.rows("SELECT count(*) FROM jobs")[0][0]) >= JOBS


@pytest.mark.slow
def test_two_runs_at_once_both_finish(whywait, executable, write_cluster, tmp_path):
    command = [executable, "run", write_cluster(tmp_path / "lab", jobs(JOBS)), "-w", whywait.workspace.root]
    racers = [subprocess.Popen([*command, "-p", "fifo", "-p", policy]) for policy in ("greedy", "sjf")]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert whywait.rows("SELECT policy FROM runs ORDER BY 1") == [("fifo",), ("greedy",), ("sjf",)]
    assert_nothing_is_partial(whywait)


@pytest.mark.slow
def test_a_kill_leaves_nothing_partial_and_the_next_run_carries_on(
    whywait, executable, write_cluster, tmp_path
):
    lab, moments = write_cluster(tmp_path / "lab", jobs(JOBS)), random.Random(0)
    whywait("run", lab, "-p", "fifo")
    command = [executable, "run", lab, "-w", whywait.workspace.root, "-p", "fifo", "-p", "greedy"]
    for added in range(1, 7):
        write_cluster(lab, jobs(JOBS + added))
        # Die soon after a new folder appears: the trace's, or a run's.
        folders = set(whywait.workspace.parquet.glob("*/*"))
        awaited, process = moments.randint(1, 3), subprocess.Popen(command)
        while len(set(whywait.workspace.parquet.glob("*/*")) - folders) < awaited:
            assert process.poll() is None
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.1))
        process.kill()
        process.wait()
        assert_nothing_is_partial(whywait)
    subprocess.run(command, check=True)
    assert whywait.rows(WHOLE) == [(str(JOBS + 6),) * 2] * 2


@pytest.mark.slow
def test_ctrl_c_ends_a_run_without_a_traceback(workspace, executable):
    with subprocess.Popen(
        [executable, "run", "-w", workspace.root],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "running" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 1
    assert rest.endswith("Aborted!\n")
    assert "Traceback" not in rest
