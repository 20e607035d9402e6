"""A workspace with something of every kind in it, which is damaged, moved, copied or too new."""

import json
import re
import shlex
import shutil
from contextlib import nullcontext

import duckdb
import pytest

from tests.pipelines.launchers import services_only
from tests.promises.freeze import readings
from tests.promises.frozen import figures_of, thaw
from whywait._cli import main
from whywait._store.manifest import FORMAT

SWEEP = "-p fifo -p greedy --vary size=1,2 --target-wait 600 --worth --price 2"


@pytest.fixture
def full(tmp_path, shell_at):
    return shell_at(thaw(tmp_path / "full").root)


def plain_client(shell, query):
    with duckdb.connect(shell.workspace.catalog, read_only=True) as con:
        return con.sql(query).fetchall()


@pytest.mark.parametrize(
    ("files", "view"),
    [
        ("traces/lab.*/jobs.parquet", "jobs"),
        ("traces/days.*/nodes.parquet", "nodes"),
        ("runs/lab.mine.*/outcomes.parquet", "outcomes"),
        ("runs/lab.recorded.*/allocations.parquet", "allocations"),
        ("measurements/*/readings.parquet", "utilisation"),
        ("measurements/*/job_use.parquet", "utilisation_by_job"),
        pytest.param("studies/*/sweep_points.parquet", "sweep_points", marks=pytest.mark.slow),
        pytest.param("studies/*/recommendations.parquet", "recommendations", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_damaged_file_is_named_with_a_command_that_rebuilds_it(full, tmp_path, files, view):
    sizes = f"SELECT (SELECT count(*) FROM {view}), count(*) FROM runs"
    before = full.rows(sizes)
    listed = full.workspace.manifest.read_text()
    (file,) = [each for each in full.workspace.parquet.glob(files) if each.parent.name in listed]
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    message = full.refused("sql", sizes)
    assert f"{file} is damaged" in message
    assert f"{file} is damaged" in full("traces").stderr

    (tmp_path / "dcgm.json").write_text(readings())
    command = re.search(r"Rebuild it with: whywait (.*)", message)[1]
    command = command.replace("SOURCE", str(tmp_path / "dcgm.json")).replace("and its other options", SWEEP)
    with nullcontext() if "advise" in command else services_only():
        full(*shlex.split(command))
    assert full("traces").stderr == ""
    assert full.rows(sizes) == before
    assert plain_client(full, sizes) == [tuple(map(int, before[0]))]


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
@pytest.mark.usefixtures("without_dagster")
@pytest.mark.slow
def test_a_workspace_works_elsewhere_and_leaves_its_original_alone(full, shell_at, tmp_path, carry):
    full("run", "log", "-p", "fifo")
    figures, there = figures_of(full.workspace), shell_at(carry(full.workspace.root, tmp_path / "it's here"))
    left_behind = full.files()
    there("traces")
    assert plain_client(there, "SELECT count(*) FROM duckdb_views() WHERE contains(sql, '/full/')") == [(0,)]
    for view, found in figures_of(there.workspace).items():
        # A comparison and its reverse cancel in a sum, up to a rounding that depends on the rows' order.
        assert found == pytest.approx(figures[view], rel=1e-9, abs=1e-6), view
    there("ingest", "lab")  # from its history, which came along
    assert "fifo is up to date" in there("run", "log", "-p", "fifo", "-p", "greedy").stderr
    assert plain_client(there, "SELECT count(*) FROM runs") == [(6,)]
    assert full.files() == left_behind


ARGUMENTS = {
    "ingest": "lab",
    "compare": "lab days",
    "sql": "FROM(jobs)",
    "explain": "lab j1",
    "policies": "mine",
    "advise": "lab",
    "backtest": "lab",
    "sweep": "lab",
    "utilisation": "lab",
    "pseudonyms": "lab",
}


@pytest.mark.parametrize("command", sorted(set(main.commands) - {"collect"}))  # which opens no workspace
def test_every_command_refuses_a_newer_format_untouched(full, command):
    (full.workspace.inbox / "lab").mkdir(parents=True)
    (full.workspace.inbox / "lab" / "jobs.csv").write_text("job_id,submit_time,duration,gpus\nz,0,1,1\n")
    full.workspace.manifest.write_text(json.dumps({"format": FORMAT + 1}))
    assert "Upgrade whywait" in full.refused(command, *ARGUMENTS.get(command, "").split())
