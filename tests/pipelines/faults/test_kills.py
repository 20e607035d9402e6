"""Commands that are killed, or that race, in one workspace."""

import random
import signal
import subprocess

import pytest

from tests.pipelines.faults.stage import COMMANDS
from tests.pipelines.faults.victim import Kill, Victim


def kills(steps, count, seed):
    """One in each equal part of the command."""
    chance = random.Random(seed)
    for part in range(count):
        yield Kill(int((part + chance.random()) * len(steps) / count), chance.choice([0, 0, 0.002, 0.03]))


@pytest.mark.parametrize(
    ("command", "count"),
    [("first run", 2), *(pytest.param(name, 25, marks=pytest.mark.slow) for name in COMMANDS)],
)
def test_a_kill_shows_nothing_partial_and_the_next_command_carries_on(stage, command, count):
    for kill in kills(stage.rehearsal(command).steps, count, seed=command):
        print(kill)
        ending = stage.suffer(command, kill)
        assert ending.status == -signal.SIGKILL, ending.output


def race(stage, *commands, looking=lambda: None):
    racers = [Victim(stage.root, arguments) for arguments in commands]
    try:
        while any(racer.is_running() for racer in racers):
            looking()
    finally:
        endings = [racer.finish() for racer in racers]
    assert [ending.status for ending in endings] == [0] * len(racers), [each.output for each in endings]


@pytest.mark.parametrize(
    "command",
    [pytest.param(name, marks=[] if name == "first run" else pytest.mark.slow) for name in COMMANDS],
)
@pytest.mark.slow
def test_twice_at_once_is_as_good_as_once(stage, command):
    rehearsal = stage.rehearsal(command)
    arguments = stage.reset(command)
    race(stage, arguments, arguments, looking=lambda: stage.look_on(rehearsal))
    assert stage.readings() == [rehearsal.after] * 2
    assert stage.pages() == rehearsal.pages


@pytest.mark.slow
@pytest.mark.parametrize("start", ["run", "first run"])
def test_different_commands_at_once_lose_none_of_each_others_work(stage, start):
    stage.reset(start)
    wanted = [("lab", "greedy"), ("lab", "sjf"), ("new", "fifo")]
    commands = [["run", str(stage.exports / trace), "-p", policy] for trace, policy in wanted]
    race(stage, *commands, looking=stage.readings)
    by_command, by_client = stage.readings()
    assert by_command == by_client
    assert {row[:2] for row in by_client} >= set(wanted)
    assert all(policy in stage.workspace.report(trace).read_text() for trace, policy in wanted)
    assert all(f"{trace}.html" in stage.workspace.index.read_text() for trace, _ in wanted)


@pytest.mark.slow
def test_ctrl_c_ends_a_run_without_a_traceback(workspace, executable):
    with subprocess.Popen(
        [executable, "run", "-w", workspace.root],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("running" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 1
    assert rest.endswith("Aborted!\n")
    assert "Traceback" not in rest
