"""A workspace of format 1 opens in every later release. If this fails, mend the code, not the workspace."""

import json

import duckdb
import pytest

from tests.promises.frozen import FOLDER, figures_of, thaw
from whywait._store.manifest import FORMAT

PINNED = json.loads((FOLDER / "format-1.json").read_text())


@pytest.fixture
def old(tmp_path, shell_at):
    return shell_at(thaw(tmp_path / "old").root)


def test_todays_format_has_a_frozen_workspace_that_names_no_machine(tmp_path):
    files = [file for file in thaw(tmp_path, FORMAT).root.rglob("*") if file.is_file()]
    assert len(files) > 50
    assert [file for file in files if b"/tmp" in file.read_bytes()] == []


def test_every_view_gives_the_figures_that_it_gave(old):
    found = figures_of(old.workspace)
    assert [view for view, figures in PINNED.items() if not figures["(rows)"]] == []
    for view, figures in PINNED.items():
        assert {column: found[view][column] for column in figures} == pytest.approx(figures), view


def test_it_is_read_and_reported_on_as_it_stands(old):
    manifest = old.workspace.manifest.read_bytes()
    listing = old("traces")
    assert "fifo (stale)" in listing.stdout and "days" in listing.stdout and listing.stderr == ""
    assert "j7" in old("explain", "lab", "j7").stdout
    assert "idle" in old("utilisation", "lab").stdout
    assert old.attempt("check", "lab").exit_code == 3
    assert 'whywait_wait_seconds{basis="replayed"' in old("metrics").stdout
    old("report")
    page = old.workspace.report("lab").read_text()
    assert all(word in page for word in ("mine", "sizes", "should wait at most 2 h"))
    assert old.workspace.index.read_text().count('href="dated/lab/') == 3
    with duckdb.connect(old.workspace.catalog, read_only=True) as con:
        assert con.sql("SELECT count(*) FROM outcomes").fetchall() == [(3 * 160,)]
    assert old.workspace.manifest.read_bytes() == manifest


def test_work_goes_on_in_it(old):
    dated = {file: file.read_bytes() for file in old.workspace.dated_folder("lab").iterdir()}
    old("ingest", "days")  # with the window that it was cut to
    (old.workspace.inbox / "lab").mkdir(parents=True)
    (old.workspace.inbox / "lab" / "jobs.csv").write_text(
        "job_id,submit_time,duration,gpus,tenant,start_time\nlate,1705000000,60,1,red,1705000030\n"
    )
    old("refresh", "--only-new")
    assert old.rows("SELECT policy, count(*) FROM outcomes GROUP BY ALL ORDER BY ALL") == [
        (policy, "161") for policy in ("fifo", "mine", "recorded")
    ]
    assert old.rows("SELECT DISTINCT stale FROM runs") == [("false",)]
    assert int(old.rows("SELECT count(*) FROM jobs")[0][0]) == PINNED["jobs"]["(rows)"] + 1
    idle_gpu_h = float(old.rows("SELECT idle_gpu_h FROM utilisation")[0][0])
    assert idle_gpu_h == pytest.approx(PINNED["utilisation"]["idle_gpu_h"])
    assert {file: file.read_bytes() for file in dated} == dated
    (summary,) = set(old.workspace.dated_folder("lab").glob("*.json")) - dated.keys()
    assert json.loads(summary.read_text())["changes"]["jobs_added"] == 1
    assert (old.workspace.root / "whywait.prom").exists()
