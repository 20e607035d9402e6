"""Cases one step aside from the usual ones."""

import pytest

pytestmark = pytest.mark.usefixtures("without_dagster")

CHURN = 'base = "greedy"\n[order]\nby = "turns"\n[preemption]\nwhen = ["order"]\nmin_run_s = 60\n'


def test_a_file_of_a_folder_with_pseudonyms_gets_them_too(whywait, lab):
    whywait("ingest", lab, "--pseudonyms")
    whywait("ingest", lab / "jobs.csv")
    assert whywait.rows("SELECT count(DISTINCT trace), count(DISTINCT tenant) FROM jobs") == [("2", "2")]


def test_exports_and_metrics_from_before_the_ledger_lose_their_names(whywait, workspace, lab):
    whywait("run", lab, "-p", "fifo")
    (workspace.root / "mon").mkdir()
    whywait("report", "--export", workspace.root / "out/2024/q1")
    whywait("metrics", workspace.root / "mon/gpu.prom")
    workspace.ledger.unlink()
    whywait("ingest", lab, "--pseudonyms")
    assert [path for name in ("out", "mon") for path in (workspace.root / name).rglob("*.*")] == []


def test_a_replay_that_failed_is_neither_charted_nor_judged(whywait, tmp_path, write_cluster):
    rivals = write_cluster(tmp_path / "rivals", "submit_time,duration,gpus\n0,5000,8\n0,5000,8\n")
    (tmp_path / "churn.toml").write_text(CHURN)
    whywait("run", rivals, "-p", "fifo", "-p", tmp_path / "churn.toml")
    metrics = whywait("metrics").stdout
    assert 'policy="fifo"' in metrics and 'policy="churn"' not in metrics
    assert "under churn failed" in whywait.refused("check", "-p", "churn")
