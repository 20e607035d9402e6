import signal
import subprocess
import sys
import threading
from queue import Queue
from types import SimpleNamespace

import pytest

from whywait import _progress
from whywait._cli import watching
from whywait._dagster import messages
from whywait._progress import counted, doing, status
from whywait._studies import runs
from whywait._studies.compiling import notice_compiling

# Neither call returns to Python, as a slow kernel does not.
STUCK = """
import ctypes, signal, sys
from whywait._cli import main
from whywait._services import commands
from whywait._studies import runs

def never(*_):
    print("stuck", flush=True)
    while True:
        ctypes.CDLL(None).pause()

def never_in_main_thread(*_):
    signal.signal(signal.SIGINT, lambda *_: None)
    never()

if sys.argv.pop(1) == "kernel":
    runs.replayed_run = never
else:
    commands.Plan.ingest = never_in_main_thread
main()
"""


def test_steps_nest_count_and_end():
    with doing("Outer") as outer:
        outer.follow(lambda: 0.25)
        seen = [status() for _ in counted("inner", "ab", 5, done=2)]
    assert seen == ["Outer (25%): inner (2 of 5 done)", "Outer (25%): inner (3 of 5 done)"]
    assert status() == ""


def test_a_slow_run_says_where_it_is_without_a_terminal(whywait, lab, monkeypatch, without_dagster):
    whywait("run", lab, "-p", "greedy")  # so that nothing is left to compile
    shown, draws, show = threading.Event(), runs.replay_draw, watching.StatusLine.show

    def held(problem, draw, *rest):
        if draw:
            monkeypatch.setattr(watching, "QUIET_S", 0)
            assert shown.wait(60)
        return draws(problem, draw, *rest)

    monkeypatch.setattr(watching, "QUIET_S", float("inf"))
    monkeypatch.setattr(watching.StatusLine, "show", lambda *given: (show(*given), shown.set()))
    monkeypatch.setattr(runs, "replay_draw", held)
    result = whywait("run", lab, "-p", "fifo")
    assert "s] Runs (0 of 1 done): fifo" in result.stderr
    assert "compiling" not in result.stderr and "\r" not in result.stderr and " done)" not in result.stdout


def test_a_dagster_runs_log_gets_progress_too(monkeypatch):
    monkeypatch.setattr(messages, "PROGRESS_EVERY_S", 0.01)
    lines = Queue()
    with doing("Replaying"), messages.forward_messages(SimpleNamespace(info=lines.put)):
        assert lines.get(timeout=60) == "Replaying"


def test_compiling_is_blamed_only_while_the_kernel_compiles(monkeypatch):
    import numba

    from whywait._studies import compiling

    notice_compiling()
    said = []
    monkeypatch.setattr(compiling, "doing", lambda what: (said.append(what), _progress.doing(what))[1])

    def plain():
        return 1

    numba.njit(plain)()
    assert said == []
    plain.__module__ = "whywait_replay.made_up"
    kernel = numba.njit(plain)
    assert (kernel(), kernel(), len(said), status()) == (1, 1, 1, "")


@pytest.mark.parametrize("where", ["kernel", pytest.param("library", marks=pytest.mark.slow)])
def test_ctrl_c_ends_work_that_would_never_return(where, whywait, lab):
    whywait("ingest", lab)
    with subprocess.Popen(
        [sys.executable, "-c", STUCK, where, "-w", whywait.workspace.root, "run", "lab", "-p", "fifo"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, said.count("Aborted!"), "Traceback" in said) == (1, 1, False)
    assert "fifo" in whywait("run", "lab", "-p", "fifo").stdout
