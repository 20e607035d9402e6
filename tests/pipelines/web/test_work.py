"""The work that the app starts: forecasts, what-ifs, uploads and collections."""

import json
import os
import re
import stat
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.pipelines.daemon import wait_until
from tests.pipelines.readers.kubernetes.api_server import ApiServer
from tests.pipelines.readers.kubernetes.dumps import node, pod
from tests.pipelines.readers.slurm.exports import sacct
from tests.pipelines.readers.slurm.site import CONF
from tests.pipelines.web.running import is_over, running
from tests.pipelines.web.sites import JOBS, write_export
from whywait._errors import WhywaitError
from whywait._services.present import present
from whywait._services.refresh import collector
from whywait._services.refresh.inbox import deliver
from whywait._services.refresh.intake import take_in
from whywait._services.refresh.settings import Inbox
from whywait._store.manifest import read_manifest
from whywait._systems.asking import Live
from whywait._web import worker


def upload(app, name, files, **fields):
    return app.request(
        "POST", "upload", data={"name": name, **fields}, files=[("files", each) for each in files.items()]
    )


def uploaded(app, name, folder):
    answer = upload(app, name, {path.name: path.read_bytes() for path in folder.iterdir()})
    assert answer.status_code == 200, answer.text
    task = answer.url.rpartition("=")[2]
    return app.until(lambda data: is_over(data["tasks"][0]), "traces", task=task)["tasks"][0]


def test_now_has_the_pending_jobs_and_the_free_gpus(app):
    now = app.until(is_over, "now")
    assert [(job["job_id"], job["cause"]) for job in now["jobs"]] == [("7", "fair_share")]
    assert [(row["gpus"], row["allocated"], row["free"]) for row in now["gpus"]] == [(16, 10, 6)]


def test_a_typed_manifest_is_never_taken_for_a_path(workspace, tmp_path):
    (export := tmp_path / "export").mkdir()
    items = [node("n1"), pod("a", gpus=1, on="n1")]
    (export / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    (manifest := tmp_path / "pod.json").write_text(json.dumps(pod("b", gpus=1)))
    with pytest.raises(WhywaitError, match=r"^The manifest"):
        present(workspace, "k8s", str(export), trial=str(manifest))
    assert len(present(workspace, "k8s", str(export), trial=manifest.read_text())["jobs"]) == 1


@pytest.mark.parametrize(
    ("name", "files", "fields", "said"),
    [
        ("../lab", {"a.txt": b"a"}, {}, "letters, digits"),
        ("LAB", {"a.txt": b"a"}, {}, "already"),
        ("new", {"..": b"a"}, {}, "cannot be kept"),
        ("new", {}, {}, "Choose the files"),
        ("lab", {"a.txt": b"a"}, {"pseudonyms": "on"}, "without that choice of pseudonyms"),
    ],
)
def test_a_bad_upload_is_refused_and_leaves_nothing(app, name, files, fields, said):
    answer = upload(app, name, files, **fields)
    assert answer.status_code == 400 and said in answer.text
    assert not list(app.workspace.uploads.glob("*"))


def test_an_upload_beyond_the_limit_is_refused_unread(app, monkeypatch):
    monkeypatch.setattr("whywait._services.uploads.MOST_WHOLE_BYTES", 100)
    assert upload(app, "new", {"a.txt": b"a" * 100}).status_code == 413


@pytest.mark.slow
def test_uploads_make_a_trace_and_then_grow_it_and_none_is_run(workspace, tmp_path):
    first, ran = write_export(tmp_path / "first", JOBS[:4]), tmp_path / "ran"
    (first / "order.py").write_text(f"open({str(ran)!r}, 'w')\ndef score(job): return 0\n")
    (first / "fifo.toml").write_text('[order]\nfunction = "order.py:score"\n')
    workspace.root.mkdir()
    workspace.settings.write_text("inbox.settle_s = 0")
    with running(workspace) as app:
        assert "Run the demo" in app.request("GET", "").text
        assert uploaded(app, "campus", first) == {"trace": "campus", "state": "done", "error": None}
        assert app.json("jobs")["total"] == 4
        assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in workspace.uploads.rglob("*"))
        assert uploaded(app, "campus", write_export(tmp_path / "second", JOBS[2:]))["state"] == "done"
        assert app.until(lambda data: not data["is_behind"], "jobs")["total"] == 8

        (junk := tmp_path / "junk").mkdir()
        (junk / "notes.txt").write_text("Nothing of note.\n")
        assert str(workspace.root) not in uploaded(app, "junk", junk)["error"]
        assert not list(workspace.uploads.glob("junk*")) and not ran.exists()


def test_an_upload_waits_for_nothing_and_fails_if_the_daemon_set_it_aside(workspace, tmp_path, monkeypatch):
    @contextmanager
    def daemon_first(*_, **__):
        take_in(workspace, Inbox())  # with the usual time to settle
        yield SimpleNamespace(refresh=lambda only_new: None)

    def add(name, text):
        (folder := workspace.uploads / name).mkdir(parents=True)
        (folder / "more.txt").write_text(text)
        worker.upload(workspace, f"data/raw/uploads/{name}", "lab")

    deliver(workspace, "lab", write_export(tmp_path / "first", JOBS[:4]))
    assert take_in(workspace, Inbox()).added.keys() == {"lab"}
    monkeypatch.setattr("whywait._dagster.launch.launching", daemon_first)
    with pytest.raises(WhywaitError, match=r"^more\.txt was not added\..*cut off"):
        add("broken", sacct(*JOBS)[:-9])
    add("sound", sacct(*JOBS))
    assert read_manifest(workspace).trace("lab").tables["jobs"].rows == 8


def test_another_clusters_export_does_not_take_a_traces_place(workspace, tmp_path):
    def export(folder, cluster):
        write_export(folder, [job | {"Cluster": cluster} for job in JOBS[: len(cluster)]])
        conf = re.sub(r"(?m)^ClusterName=.*$", "", CONF)
        (folder / "slurm.conf").write_text(f"ClusterName={cluster}\n{conf}")
        return folder

    deliver(workspace, "lab", export(tmp_path / "first", "campus"))
    take_in(workspace, Inbox())
    before, other = read_manifest(workspace).trace("lab"), export(workspace.uploads / "other", "farm")
    with pytest.raises(WhywaitError, match=r"^\S+ is of the cluster 'farm', and the trace 'lab' of 'campus'"):
        worker.upload(workspace, "data/raw/uploads/other", "lab")
    assert read_manifest(workspace).trace("lab") == before
    assert not other.exists() and not list(workspace.inbox.rglob("*.txt"))

    deliver(workspace, "lab", export(tmp_path / "dropped", "farm"))  # and not through the inbox either
    assert "is of the cluster 'farm'" in " ".join(take_in(workspace, Inbox()).problems)
    assert read_manifest(workspace).trace("lab").tables["jobs"].rows == 6


@pytest.mark.slow
def test_a_new_server_finishes_what_the_last_was_asked(workspace):
    with running(workspace) as app:
        task = app.request("POST", "demo").url.rpartition("=")[2]
    assert not read_manifest(workspace).traces
    with running(workspace) as app:
        assert (
            app.until(lambda data: is_over(data["tasks"][0]), "traces", task=task)["traces"][0]["trace"]
            == "demo"
        )


def test_the_collector_keeps_the_latest_export_and_hands_over_the_new_days_daily(workspace, monkeypatch):
    def collect(jobs, has_all_jobs=True):
        def export(_, folder, days):
            asked.append(days)
            (write_export(folder, jobs) / "stray.txt").write_text("A file that is no export.\n")
            return Live(folder, "ann", [], has_all_jobs)

        monkeypatch.setattr(collector, "export_days", export)
        collector.collect_round(workspace, "slurm", "lab", 600, 30)
        assert take_in(workspace, Inbox(settle_s=0)).problems == []
        return read_manifest(workspace).trace("lab").tables["jobs"].rows

    asked = []
    assert [collect(JOBS[:count]) for count in (4, 5, 7)] == [4, 4, 4]
    assert len(list(workspace.live.glob("lab/[0-9]*"))) == 2
    assert "PENDING" in (collector.latest_export(workspace, "lab") / "sacct.txt").read_text()
    os.utime(workspace.live / "lab" / ".delivered", (0, time.time() - 2.5 * 86_400))
    assert (collect(JOBS), asked) == (8, [30, 30, 30, 30, 4])
    assert stat.S_IMODE(workspace.live.stat().st_mode) == 0o700
    with pytest.raises(WhywaitError, match="hides other users' jobs"):
        collect(JOBS, has_all_jobs=False)


@pytest.mark.slow
def test_a_watched_cluster_keeps_now_fresh(workspace, tmp_path, monkeypatch):
    server = ApiServer([node("n1"), pod("a", gpus=1, on="n1")])
    monkeypatch.setenv("KUBECONFIG", str(server.kubeconfig(tmp_path / "kubeconfig")))
    workspace.root.mkdir()
    workspace.settings.write_text('[collector]\nscheduler = "kubernetes"\nevery_s = 30')
    with running(workspace) as app:
        assert app.until(is_over, "now", trace="kubernetes")["gpus"][0]["allocated"] == 1
        wait_until(lambda: any("watch" in query for _, query in server.asked))
        server.change("ADDED", pod("b", gpus=2, on="n1"))
        latest = app.until(
            lambda now: now["gpus"][0]["allocated"] == 3 or now["collector_error"], "now", trace="kubernetes"
        )
        assert latest["collector_error"] is None
    assert take_in(workspace, Inbox(settle_s=0)).added.keys() == {"kubernetes"}
    server.shutdown()
