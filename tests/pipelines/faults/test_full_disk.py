"""Commands that run out of disk."""

import random
import shlex
import shutil
import subprocess
from fnmatch import fnmatch

import pytest

from tests.pipelines.faults.stage import COMMANDS
from tests.pipelines.faults.victim import FullDisk
from whywait._store.database import empty_catalog
from whywait._store.manifest import read_manifest

WRITES = {
    "trace": ("ingest again", "open data/parquet/traces/*/jobs.parquet"),
    "run": ("run", "open data/parquet/runs/*/outcomes.parquet"),
    "manifest": ("ingest", "open data/parquet/.whywait-draft-*"),
    "catalog": ("ingest", "open data/.whywait-draft-*"),
    "report": ("report", "open reports/.whywait-draft-*"),
    "dagster": ("run", "sqlite3.connect *"),
    "history": ("refresh", "open data/raw/history/kept/.whywait-draft-*"),
}


def require_one_message(status, output):
    assert status == 1, output
    assert "Traceback" not in output and "panicked" not in output, output
    assert [line[:6] for line in output.splitlines()].count("Error:") == 1, output
    assert "free space" in output, output


@pytest.mark.parametrize(
    "what",
    [pytest.param(name, marks=[] if WRITES[name][0] == "ingest" else pytest.mark.slow) for name in WRITES],
)
@pytest.mark.slow
def test_each_kind_of_file_may_fail_halfway(stage, what):
    command, pattern = WRITES[what]
    step = [fnmatch(step, pattern) for step in stage.rehearsal(command).steps].index(True)
    ending = stage.suffer(command, FullDisk(step, room=200))
    require_one_message(ending.status, ending.output)


def test_the_disk_may_fill_while_duckdb_writes_the_catalog(stage):
    # The command takes the lock for the last time to publish the catalog.
    step = max(step for step, text in enumerate(stage.rehearsal("ingest").steps) if text == "open data/.lock")
    empty = empty_catalog(read_manifest(stage.workspace).current_columns())
    ending = stage.suffer("ingest", FullDisk(step, room=len(empty)))
    require_one_message(ending.status, ending.output)
    assert "whywait.duckdb cannot be written" in ending.output


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_the_disk_may_fill_at_any_step(stage, command):
    steps, chance, failures = stage.rehearsal(command).steps, random.Random(command), 0
    for step in chance.sample(range(len(steps)), min(15, len(steps))):
        fault = FullDisk(step, room=chance.choice([0, 2_000, 50_000, 300_000]))
        print(fault)
        ending = stage.suffer(command, fault)
        if ending.status:
            require_one_message(ending.status, ending.output)
            failures += 1
    assert failures


# The workspace moves onto a small disk that only this script sees, and what is left of it is copied out.
ON_A_SMALL_DISK = """
    mv "$root" "$root.before" && mkdir "$root" && mount -t tmpfs -o size=64m tmpfs "$root" || exit 99
    cp -a "$root.before/." "$root"
    mount -o remount,size=$(($(df -k --output=used "$root" | tail -1) + free_kb))k "$root" || exit 99
    "$@"
    status=$?
    rm -r "$root.before" && cp -a "$root" "$root.after"
    exit $status
"""


@pytest.mark.slow
@pytest.mark.parametrize("free_kb", [0, 40, 100, 200, 400, 700, 1000, 1400])
@pytest.mark.parametrize("command", ["run", "refresh"])
def test_a_small_file_system_fills(stage, executable, program, tmp_path, command, free_kb):
    private = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "mount", "-t", "tmpfs", "tmpfs", tmp_path]).returncode:
        pytest.skip("needs to mount a tmpfs in a namespace of its own")
    rehearsal = stage.rehearsal(command)
    arguments = stage.reset(command)
    script = f"root={shlex.quote(str(stage.root))} free_kb={free_kb}{ON_A_SMALL_DISK}"
    words = [executable, "-w", stage.root, *arguments]
    ended = subprocess.run([*private, "sh", "-c", script, "sh", *words], capture_output=True, text=True)
    stage.root.rmdir()
    shutil.move(f"{stage.root}.after", stage.root)
    require_one_message(ended.returncode, ended.stderr)
    stage.require_recovery(arguments, rehearsal)
