"""whywait replaces and deletes only what it wrote."""

import os
import shutil
import signal

import duckdb
import polars as pl
import pytest

import whywait as api
from tests.pipelines.faults.victim import FullDisk, Kill, Victim
from tests.promises.frozen import thaw
from whywait._store import catalog

pytestmark = pytest.mark.usefixtures("without_dagster")

MINE = b"my own work\n"
PERIODS = ("--period", "..15", "--period", "15..")


def put(path, content=MINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def ran(whywait, lab):
    whywait("run", lab, "-p", "fifo")
    return whywait


@pytest.mark.parametrize(
    "place",
    [
        "reports/index.html",
        "reports/lab.html",
        "data/whywait.duckdb",
        "data/dagster/dagster.yaml",
        "data/parquet/manifest.json",
        "data/.lock",
    ],
)
def test_a_users_file_in_the_way_stops_a_run_before_anything_is_written(whywait, workspace, lab, place):
    put(workspace.root / place)
    message = whywait.refused("run", lab, "-p", "fifo")
    assert place.removesuffix("/dagster.yaml") in message and "-w" in message


def test_a_users_files_beside_ours_stay_for_good(whywait, workspace, lab, monkeypatch):
    places = ["reports/.draft.md", "reports/.draft-notes.md", "reports/.draft-20240115", "data/.draft-1"]
    places += ["reports/README.md", "reports/mine.html", "data/README.md", "data/rejected/cat.png"]
    places += ["data/parquet/runs/bert.20240115/outcomes.parquet", "data/raw/history/prices/2024.csv"]
    files = [put(workspace.root / place) for place in places]
    modes = [path.stat().st_mode for file in files for path in (file, file.parent)]
    monkeypatch.setattr(catalog, "RETIRED_FILES_KEPT_S", -1)
    whywait("run", lab, "-p", "fifo")
    (retired,) = workspace.parquet.glob("runs/lab.*")
    backup = shutil.copytree(retired, retired.with_suffix(".20240116"))
    inside = put(retired / "notes.txt")
    with (lab / "jobs.csv").open("a") as file:
        file.write("d,red,500,10,1\n")
    whywait("run", lab, "-p", "fifo")
    assert [file.read_bytes() for file in (*files, inside)] == [MINE] * (len(files) + 1)
    assert [path.stat().st_mode for file in files for path in (file, file.parent)] == modes
    assert list(retired.iterdir()) == [inside] and (backup / "outcomes.parquet").exists()


def test_a_page_that_was_edited_is_the_users(ran, workspace, lab):
    page = workspace.report("lab")
    put(page, page.read_bytes().replace(b"</h1>", b"</h1><p>My remarks</p>"))
    for command in ("run lab", "ingest lab", "report", "advise lab", "sweep lab", "utilisation lab"):
        assert "lab.html has been changed since" in ran.refused(*command.split())
    page.rename(page.with_name("remarks.html"))
    ran("report")


def test_comparisons_and_metrics_replace_only_their_own(ran, workspace, tmp_path):
    ran("compare", "lab", *PERIODS)
    (page,) = (workspace.index.parent / "comparisons").iterdir()
    assert str(put(page)) in ran.refused("compare", "lab", *PERIODS)
    ran("metrics", tmp_path / "gpu.prom"), ran("metrics", tmp_path / "gpu.prom")
    other = put(tmp_path / "node.prom", b"node_load1 2\n")
    assert "node.prom was not written by whywait" in ran.refused("metrics", other)
    workspace.settings.write_text(f'[refresh]\nmetrics = "{other}"\n')
    assert "node.prom" in ran.attempt("refresh").stderr
    assert other.read_bytes() == b"node_load1 2\n"


@pytest.mark.parametrize("own", ["TABLE mine AS SELECT 1", "VIEW mine AS SELECT 1"])
@pytest.mark.slow
def test_a_catalog_with_a_clients_own_table_or_view_is_not_replaced(ran, workspace, own):
    with duckdb.connect(workspace.catalog) as con:
        con.execute(f"CREATE {own}")
    assert "whywait.duckdb has been changed" in ran.refused("run", "lab", "-p", "greedy")
    with duckdb.connect(workspace.catalog) as con:
        con.execute(f"DROP {own.partition(' AS')[0]}")
    ran("run", "lab", "-p", "greedy")


@pytest.mark.slow
def test_files_that_no_ledger_lists_are_known_by_their_content(ran, workspace, lab, tmp_path, monkeypatch):
    ran("compare", "lab", *PERIODS), ran("report", "--export", tmp_path / "out")
    with (lab / "jobs.csv").open("a") as file:
        file.write("d,red,500,10,1\n")
    ran("ingest", lab)
    mine = workspace.parquet / "runs" / "bert.20240115"
    mine.mkdir()
    pl.DataFrame({"loss": [0.5]}).write_parquet(mine / "outcomes.parquet")
    notes = put(tmp_path / "out/lab/tables/mine.csv")
    workspace.ledger.unlink()
    monkeypatch.setattr(catalog, "RETIRED_FILES_KEPT_S", -1)
    (
        ran("run", lab, "-p", "greedy"),
        ran("compare", "lab", *PERIODS),
        ran("report", "--export", tmp_path / "out"),
    )
    assert sorted(path.name[:8] for path in workspace.parquet.glob("runs/*")) == [
        "bert.202",
        "lab.fifo",
        "lab.gree",
    ]
    assert notes.read_bytes() == MINE
    shutil.rmtree(workspace.root / "data")
    ran("run", lab, "-p", "fifo")


def test_the_first_releases_retired_folders_are_still_swept(tmp_path, shell_at, monkeypatch):
    old = shell_at(thaw(tmp_path / "old").root)
    monkeypatch.setattr(catalog, "RETIRED_FILES_KEPT_S", -1)
    old("report")
    listed = old.workspace.manifest.read_text()
    assert [path for path in old.workspace.parquet.glob("*/*") if path.name not in listed] == []


@pytest.mark.slow
def test_an_export_refuses_a_users_file_and_drops_only_its_own_earlier_ones(ran, tmp_path):
    out = tmp_path / "out"
    mine = put(out / "lab" / "summary.md")
    assert str(mine) in ran.refused("report", "--export", out)
    assert contents(out / "lab") == {mine.relative_to(out / "lab"): MINE}
    mine = mine.rename(put(out / "lab" / "tables" / "mine.csv"))
    ran("report", "--export", out)
    with_waits = contents(out).keys()
    (tmp_path / "lab" / "nodes.csv").write_text("node,gpus\nn1,80\n")
    ran("ingest", "lab"), ran("report", "--export", out), ran("report", "--export", tmp_path / "fresh")
    assert with_waits > contents(out).keys() == contents(tmp_path / "fresh").keys() | {mine.relative_to(out)}


@pytest.mark.parametrize("fault", [Kill, lambda step: FullDisk(step, room=300)], ids=["kill", "full disk"])
@pytest.mark.slow
def test_exported_files_are_whole_or_absent(ran, workspace, fault):
    out = workspace.root / "out"
    arguments = ["report", "--export", str(out)]
    steps = Victim(workspace.root, arguments).finish().steps
    whole = contents(out)
    writes = [step for step, text in enumerate(steps) if text.startswith("open out/")]
    shutil.rmtree(out)
    ending = Victim(workspace.root, arguments, fault(writes[len(writes) // 2])).finish()
    assert ending.status in (1, -signal.SIGKILL)
    assert contents(out) and contents(out).items() < whole.items()
    ran(*arguments)
    assert contents(out).keys() == whole.keys() and not list(out.rglob(".*"))


def test_a_report_from_python_is_whole_and_replaces_only_a_page(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    results = api.replay(api.make_trace({"submit_time": [0], "duration": [9], "gpus": [1]}), "fifo")
    page = tmp_path / "page.html"
    results.save_report(page), page.chmod(0o600), results.save_report(page)
    assert page.stat().st_mode & 0o777 == 0o600
    with pytest.raises(api.WhywaitError, match="not written by whywait"):
        results.save_report(put(tmp_path / "thesis.html"))
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        results.save_report(tmp_path / "other.html")
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 2


def test_the_inbox_leaves_a_users_files_in_its_folders_alone(whywait, workspace, lab):
    mine = [put(workspace.rejected / "bad.txt.reason.txt"), put(workspace.history("lab") / "nodes.txt")]
    put(workspace.inbox / "bad.txt"), shutil.copytree(lab, workspace.inbox / "lab")
    workspace.settings.write_text("[inbox]\nsettle_s = 0\n")
    said = whywait.attempt("refresh").stderr
    assert "data/rejected/2-bad.txt" in said and "holds files that whywait did not put there" in said
    assert [file.read_bytes() for file in mine] == [MINE, MINE]
    mine[1].unlink()
    whywait("refresh")
    assert whywait.rows("SELECT count(*) FROM jobs") == [("3",)]
