import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask
import pytest

from tests.pipelines.studies.clusters import small_quota, write
from tests.pipelines.studies.dask_cluster import WITHOUT_WHYWAIT, Cluster, eventually
from whywait import make_trace, replay
from whywait._dagster.resources import resources
from whywait._dagster.studies import sweep
from whywait._studies.runners import cluster as cluster_module

TABLES = small_quota(jobs=300)
NEEDLE = TABLES["jobs"]["duration"].head(8).to_numpy().tobytes()
GRID = ("sweep", "made", "--vary", "size=1.25,1.5,2", "--vary", "load=1,2")
SWEEP_VIEWS = ("sweep_points", "sweep_values", "sweep_answers")
ADVICE_VIEWS = ("advice", "recommendations", "effects", "trials", "advice_notes")
MINE = """
from pathlib import Path

import numba

SIGN = int(Path(__file__).with_name("sign.txt").read_text())

@numba.njit
def signed(value):
    return SIGN * value

def by_size(job):
    return signed(job.gpus)

def by_row(job):
    return -job.row

def broken(job):
    return 1 // job.preemptions
"""
CONF = "SchedulerType=sched/builtin\nSelectTypeParameters=CR_LLN\nNodeName=n[0-7] Gres=gpu:8\n"


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    return tmp_path_factory.mktemp("client")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, hidden):
    started = Cluster(tmp_path_factory.mktemp("dask"), hidden)
    try:
        started.start("steady", needle=NEEDLE)
        yield started
    finally:
        started.close()


@pytest.fixture
def tmp_path(hidden, request):
    """So that no worker can read the workspace, the trace or the policies."""
    (hidden / request.node.name).mkdir()
    return hidden / request.node.name


@pytest.fixture
def made(whywait, tmp_path):
    whywait("ingest", write(tmp_path / "made", TABLES))


@pytest.fixture
def local(shell_at, tmp_path, made):
    shell = shell_at(tmp_path / "local")
    shell("ingest", tmp_path / "made")
    return shell


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "sign.txt").write_text("-1")
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "mine.toml").write_text(
        'base = "fifo"\n[order]\nby = "function"\nfunction = "mine.py:by_size"\n'
    )
    return tmp_path / "mine.toml"


def stored(shell, views):
    return [shell.rows(f"SELECT * FROM stored.{view} ORDER BY ALL") for view in views]


@pytest.mark.slow
def test_a_sweep_is_the_local_one_though_a_worker_is_killed_and_another_joins(whywait, local, cluster, mine):
    functions = ",".join(f"{mine.with_suffix('.py')}:{name}" for name in ("by_size", "by_row"))
    command = (*GRID, "-p", mine, "--vary", f"order.function={functions}", "--target-wait", "60")
    local(*command)  # First, so that the workers find the kernel compiled.
    steady, doomed = cluster.workers["steady"], cluster.start("doomed", needle=NEEDLE)
    before = steady.count("arrivals")
    (gate, steady_stalled), (_, doomed_stalled) = steady.stall_after(20), doomed.stall_after(20)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(whywait, *command, "--dask", cluster.address)
        try:
            eventually(lambda: running.done() or (steady_stalled() and doomed_stalled()))
            cluster.kill("doomed")
            late = cluster.start("late", needle=NEEDLE)
            eventually(lambda: running.done() or late.count("replays"))
        finally:
            gate.unlink()
        running.result()
    cluster.kill("late")

    points, _, answers = found = stored(whywait, SWEEP_VIEWS)
    assert found == stored(local, SWEEP_VIEWS)
    assert (len(points), len(answers)) == (13, 1)
    assert doomed_stalled() and late.count("replays")
    assert [steady.count("arrivals") - before, doomed.count("arrivals"), late.count("arrivals")] == [1, 1, 1]
    eventually(lambda: not cluster.leftovers())


@pytest.mark.slow
def test_advice_on_a_sites_configuration_is_the_local_one(whywait, local, cluster, tmp_path):
    conf, steady = tmp_path / "slurm.conf", cluster.workers["steady"]
    conf.write_text(CONF + "AccountingStorageEnforce=limits\n")
    arrivals, replays = steady.count("arrivals"), steady.count("replays")
    local("advise", "made", "-p", conf)
    whywait("advise", "made", "-p", conf, "--dask", cluster.address)
    assert stored(whywait, ADVICE_VIEWS) == stored(local, ADVICE_VIEWS)
    assert whywait.rows("SELECT count(site_lines) > 0 FROM stored.recommendations") == [("true",)]
    assert steady.count("arrivals") == arrivals + 1
    assert steady.count("replays") > replays + 50


def test_python_sends_the_same_studies(cluster):
    results, steady = replay(make_trace(**TABLES), "fifo", ranges=False), cluster.workers["steady"]
    for study in (partial(results.sweep, {"size": [1.5, 2]}), results.advise):
        replays = steady.count("replays")
        assert study(dask=cluster.address).equals(study())
        assert steady.count("replays") > replays


def test_the_sweep_job_takes_an_address(whywait, made, cluster):
    replays = cluster.workers["steady"].count("replays")
    config = {"ops": {"sweep_trace": {"config": {"trace": "made", "vary": [], "dask": cluster.address}}}}
    assert sweep.execute_in_process(config, resources=resources(whywait.workspace)).success
    assert cluster.workers["steady"].count("replays") == replays + 2 * 9


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=["ctrl_c", "killed"]
)
@pytest.mark.slow
def test_a_stopped_sweep_leaves_nothing_behind_and_carries_on(whywait, local, cluster, executable, stop):
    command = (*GRID, "--dask", cluster.address)
    gate, stalled = cluster.workers["steady"].stall_after(4 * 9)
    with subprocess.Popen(
        [executable, "-w", whywait.workspace.root, *command],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's `&` has it ignored.
    ) as process:
        try:
            # Left are the three points that are not done, and the three plugins.
            eventually(lambda: process.poll() or (stalled() and len(cluster.leftovers()) == 3 + 3))
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=600)[1]
            eventually(lambda: not cluster.leftovers())
            assert stalled()
        finally:
            process.kill()
            gate.unlink()
    assert ("of 7 points are stored already" in whywait(*command).stderr) == (stop == signal.SIGINT)
    local(*GRID)
    assert stored(whywait, SWEEP_VIEWS) == stored(local, SWEEP_VIEWS)


def test_an_error_on_a_worker_reads_as_it_does_here(whywait, made, cluster, mine):
    mine.write_text(mine.read_text().replace("by_size", "broken"))
    message = whywait.refused("sweep", "made", "-p", mine, "--dask", cluster.address)
    assert message == whywait.refused("sweep", "made", "-p", mine)
    assert "broken" in message and "ZeroDivisionError" in message
    eventually(lambda: not cluster.leftovers())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import threading\nLOCK = threading.Lock()\ndef by_size(job): return LOCK", "cannot be sent"),
        ("import only_here\ndef by_size(job): return only_here.ONE", "needs only_here, which a Dask worker"),
    ],
    ids=["lock", "import"],
)
def test_a_function_that_cannot_travel_is_named(whywait, made, cluster, mine, monkeypatch, source, message):
    (installed := mine.with_name("installed")).mkdir()
    (installed / "only_here.py").write_text("ONE = 1")
    monkeypatch.syspath_prepend(installed)
    mine.with_suffix(".py").write_text(source)
    assert message in whywait.refused("sweep", "made", "-p", mine, "--dask", cluster.address)


@pytest.mark.parametrize(
    ("preload", "message"),
    [
        (WITHOUT_WHYWAIT, "has no whywait"),
        ("import whywait._version as v; v.engine_hash = lambda: 'older'", "has engine older"),
    ],
    ids=["none", "older"],
)
def test_a_worker_needs_the_same_whywait(whywait, made, cluster, monkeypatch, request, preload, message):
    cluster.start(request.node.name, preload)
    try:
        assert message in whywait.refused(*GRID, "--dask", cluster.address)
        monkeypatch.setattr(cluster_module, "_require_alike", lambda _: None)  # as if it had joined later
        assert message in whywait.attempt(*GRID, "--dask", cluster.address).stderr
    finally:
        cluster.kill(request.node.name)


def test_a_cluster_that_falls_apart(whywait, made, tmp_path_factory, hidden, monkeypatch):
    frail = Cluster(tmp_path_factory.mktemp("frail"), hidden)
    command = (*GRID, "--dask", frail.address)
    try:
        frail.client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
        frail.start("dying", "import os, whywait._studies.replays as r; r.replayed = lambda *_: os._exit(1)")
        assert "keep dying" in whywait.refused(*command)

        monkeypatch.setattr(cluster_module, "_patience_s", lambda: 0.5)
        assert "has had no workers" in whywait.refused(*command)

        def lose_the_scheduler_once_it_has_tasks(_):
            if frail.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
                frail.close()
            return 1

        eventually(lambda: not frail.leftovers())
        monkeypatch.setattr(cluster_module.Cluster, "_await_workers", lose_the_scheduler_once_it_has_tasks)
        assert "was lost" in whywait.refused(*command)
    finally:
        frail.close()


def test_a_bad_address_is_refused(whywait, made):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        for address, message in {
            f"tcp://127.0.0.1:{port}": f"No Dask scheduler answered at tcp://127.0.0.1:{port} within 0.5 s",
            f"htp://127.0.0.1:{port}": "tcp://HOST:PORT",
            "tcp://127.0.0.1:eighty": "tcp://HOST:PORT",
            "": "tcp://HOST:PORT",
        }.items():
            assert message in whywait.refused(*GRID, "--dask", address)


@pytest.mark.slow
def test_a_client_that_cannot_start_lets_the_command_end(whywait, made, cluster, executable):
    command = [
        executable,
        "-w",
        whywait.workspace.root,
        *GRID,
        "--dask",
        cluster.address.replace("tcp", "tls"),
    ]
    said = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    (message,) = (line for line in said if not line.startswith("["))  # those are progress
    assert "Name your certificate" in message


def test_a_missing_extra_is_installed_by_the_projects_path(whywait, made, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert f"{Path(__file__).parents[3]}[dask]" in whywait.refused(*GRID, "--dask", "tcp://127.0.0.1:0")
