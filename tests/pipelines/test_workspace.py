import json
import os
import shutil
import subprocess
from dataclasses import replace

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from whywait._engine import compute_run
from whywait._errors import WhywaitError
from whywait._model.trace import TRACE_TABLES
from whywait._services import run as replays
from whywait._services.ingest.reading import NewTrace
from whywait._services.ingest.storing import ingest
from whywait._store import catalog, manifest, parquet
from whywait._store.catalog import connect, publish_catalog
from whywait._store.entries import get_trace, put_run
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import Source, read_manifest
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace


def store(workspace, folder, name=None):
    trace = read_trace(folder)
    ingest(workspace, NewTrace(replace(trace, name=name or trace.name), Source("path", str(folder))))
    return read_manifest(workspace).trace(name or trace.name)


def reused(workspace, policy="fifo", trace="lab", seed=0):
    ((_, was_reused),) = replays.ensure_runs(workspace, trace, [load_policy(str(policy))], seed)
    return was_reused


def query(workspace, text):
    with connect(workspace) as con:
        return con.execute(text).fetchall()


def plain_client(workspace, text):
    with duckdb.connect(workspace.catalog, read_only=True) as con:
        return con.execute(text).fetchall()


def add_job(folder):
    with (folder / "jobs.csv").open("a") as file:
        file.write("d,red,500,10,1\n")


def test_a_trace_comes_back_as_it_was_stored(workspace, lab):
    read, loaded = read_trace(lab), get_trace(workspace, store(workspace, lab))
    for table in TRACE_TABLES:
        assert_frame_equal(getattr(loaded, table), getattr(read, table))
    assert repr(loaded) == repr(read)


def test_a_run_is_reused_while_trace_policy_and_seed_stand(workspace, lab, tmp_path):
    mine = tmp_path / "mine.toml"
    mine.write_text(load_policy("fifo").to_toml())
    store(workspace, lab)
    assert [reused(workspace, mine), reused(workspace, mine)] == [False, True]
    store(workspace, lab)
    assert reused(workspace, mine)
    assert not reused(workspace, mine, seed=1)
    mine.write_text(load_policy("greedy").to_toml())
    assert not reused(workspace, mine, seed=1)
    assert query(workspace, "SELECT policy, sum(wait_s) FROM outcomes GROUP BY ALL") == [("mine", 90)]


def test_an_older_engines_run_is_queryable_and_stale_until_run_again(workspace, lab, monkeypatch):
    store(workspace, lab)
    reused(workspace)
    for module in (replays, catalog):
        monkeypatch.setattr(module, "engine_hash", lambda: "next")
    shown = "SELECT stale, sum(wait_s) FROM runs JOIN outcomes USING (trace, policy) GROUP BY ALL"
    assert query(workspace, shown) == [(True, 170)]
    assert not reused(workspace)
    assert query(workspace, shown) == [(False, 170)]


def test_a_changed_trace_shows_no_earlier_run_and_refuses_one_in_flight(workspace, lab):
    before = store(workspace, lab)
    reused(workspace)
    in_flight = compute_run(get_trace(workspace, before), load_policy("greedy"))
    add_job(lab)
    store(workspace, lab)
    with pytest.raises(WhywaitError, match="changed the trace"):
        put_run(workspace, in_flight, {}, before, 0, "engine")
    assert query(workspace, "SELECT count(*), (SELECT count(*) FROM outcomes) FROM jobs") == [(4, 0)]


def test_a_write_that_fails_halfway_keeps_the_earlier_trace(workspace, lab, monkeypatch):
    before = store(workspace, lab)

    def run_out_of_disk(path):
        if path.name == "nodes.parquet":
            raise OSError("No space left on device")

    monkeypatch.setattr(parquet, "flush_to_disk", run_out_of_disk)
    add_job(lab)
    with pytest.raises(OSError, match="No space"):
        store(workspace, lab)
    assert query(workspace, "SELECT count(*) FROM jobs") == [(3,)]
    assert list(workspace.parquet.glob("traces/*")) == [workspace.parquet / before.folder]


@pytest.mark.parametrize("name", ['o\'brien "x"', "../up", "a*[b]?", "<b>&</b>", "2023", "index", "é" * 200])
def test_names_stay_text(tmp_path, lab, name):
    workspace = Workspace.at(tmp_path / "it's [a]=b*")
    store(workspace, lab)
    stored = store(workspace, lab, name)
    publish_catalog(workspace)
    assert plain_client(workspace, "SELECT trace, count(*) FROM jobs WHERE trace <> 'lab' GROUP BY 1") == [
        (name, 3)
    ]
    assert get_trace(workspace, stored).jobs.height == 3
    assert (workspace.parquet / stored.folder).resolve().parent == workspace.parquet / "traces"
    assert workspace.report(name).resolve().parent == workspace.index.parent
    assert workspace.report(name) != workspace.index


def test_file_names_do_not_collide():
    assert len({file_name(name) for name in ("a b", "a/b", "a-b", "a  b")}) == 4


def test_the_catalog_holds_only_commented_views(workspace, lab):
    store(workspace, lab)
    publish_catalog(workspace)
    assert plain_client(workspace, "SELECT count(*) FROM duckdb_tables()") == [(0,)]
    assert plain_client(workspace, "SELECT count(*) FROM outcomes") == [(0,)]
    assert plain_client(
        workspace,
        "SELECT comment > '' FROM duckdb_views() WHERE view_name = 'excluded' AND schema_name = 'main'",
    ) == [(True,)]


def test_an_open_client_blocks_nothing_and_keeps_its_snapshot(workspace, lab, executable):
    store(workspace, lab)
    publish_catalog(workspace)
    add_job(lab)
    with duckdb.connect(workspace.catalog) as held:
        command = [executable, "-w", workspace.root, "ingest", lab]
        subprocess.run(command, check=True, capture_output=True)
        assert held.execute("SELECT count(*) FROM jobs").fetchall() == [(3,)]
    assert plain_client(workspace, "SELECT count(*) FROM jobs") == [(4,)]


def test_replaced_folders_are_swept_only_once_clients_have_had_time(workspace, lab, monkeypatch):
    old = workspace.parquet / store(workspace, lab).folder
    os.utime(old, (0, 0))
    add_job(lab)
    new = workspace.parquet / store(workspace, lab).folder
    publish_catalog(workspace)
    assert old.exists()
    monkeypatch.setattr(catalog, "RETIRED_FILES_KEPT_S", -1)
    publish_catalog(workspace)
    assert (old.exists(), new.exists()) == (False, True)


def test_a_moved_workspace_carries_on(whywait, workspace, write_cluster, shell_at, tmp_path):
    whywait("ingest", write_cluster(workspace.root / "exports" / "lab"))
    reused(workspace)
    moved = shell_at(shutil.move(workspace.root, tmp_path / "elsewhere"))
    assert moved.rows("SELECT sum(wait_s) FROM outcomes") == [("170",)]
    assert plain_client(moved.workspace, "SELECT count(*) FROM outcomes") == [(3,)]
    moved("ingest", "lab")
    assert reused(moved.workspace)


@pytest.mark.parametrize("spoilt", ["{", '"traces"', '"runs"'])
def test_a_damaged_manifest_is_named(whywait, workspace, lab, spoilt):
    store(workspace, lab)
    workspace.manifest.write_text(workspace.manifest.read_text().replace(spoilt, '"other"'))
    assert "manifest.json is damaged" in whywait.refused("traces")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[20] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize(
    "harm", [flip_a_byte, lambda path: path.write_bytes(b"PAR1"), lambda path: path.unlink()]
)
def test_a_damaged_file_is_named_with_a_remedy_that_works(whywait, workspace, lab, harm):
    whywait("ingest", lab)
    reused(workspace)
    (outcomes,) = workspace.parquet.glob("runs/*/outcomes.parquet")
    harm(outcomes)
    message = whywait.refused("sql", "FROM outcomes")
    assert str(outcomes) in message
    assert "whywait run lab -p fifo" in message
    assert not reused(workspace)
    harm(next(workspace.parquet.glob("traces/*/jobs.parquet")))
    assert "whywait ingest lab" in whywait.refused("sql", "FROM jobs")
    whywait("ingest", "lab")
    assert whywait.rows("SELECT count(*) FROM jobs") == [("3",)]


def test_damage_to_one_trace_does_not_stop_another(whywait, workspace, lab):
    whywait("ingest", lab)
    next(workspace.parquet.glob("traces/*/jobs.parquet")).unlink()
    assert "whywait ingest lab" in whywait("ingest", lab, "--name", "other").stderr
    assert plain_client(workspace, "SELECT DISTINCT trace FROM jobs") == [("other",)]


def test_tables_and_columns_added_later_leave_older_workspaces_working(workspace, lab, monkeypatch):
    stored = store(workspace, lab)
    wider = pl.Schema({**TRACE_TABLES["jobs"], "watts": pl.Float64()})
    monkeypatch.setitem(TRACE_TABLES, "jobs", wider)
    monkeypatch.setitem(TRACE_TABLES, "usage", pl.Schema({"busy": pl.Float64()}))
    monkeypatch.setattr(manifest, "_model_hash", lambda: "later")
    assert query(
        workspace, "SELECT count(*), count(watts), (SELECT count(busy) FROM stored.usage) FROM stored.jobs"
    ) == [(3, 0, 0)]
    assert parquet.read_table(workspace, stored, "jobs")["watts"].to_list() == [None] * 3
    assert parquet.read_table(workspace, stored, "usage").is_empty()


def test_manifest_fields_added_later_are_passed_over(workspace, lab):
    stored = store(workspace, lab)
    saved = json.loads(workspace.manifest.read_text())
    saved["traces"][0]["colour"] = "green"
    workspace.manifest.write_text(json.dumps(saved))
    assert read_manifest(workspace).traces == {"lab": stored}
