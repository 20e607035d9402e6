"""The collector, against a stand-in for the API server. `make test-slow` also runs it against a real one."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.pipelines.readers.kubernetes.api_server import ApiServer
from tests.pipelines.readers.kubernetes.dumps import SECRET, Kueue, node, pod
from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._services.collect import collect, collector_manifests
from whywait._systems.kubernetes.api.kinds import KINDS
from whywait._systems.kubernetes.collector.pruning import pruned
from whywait._systems.kubernetes.collector.server import PAGE
from whywait._systems.kubernetes.collector.watching import WANTED
from whywait._systems.reading import read_trace

WHYWAIT = Path(sys.executable).with_name("whywait")


@pytest.fixture
def server(tmp_path, monkeypatch):
    served = ApiServer([node("n1"), *(pod(f"old{n}", gpus=1, on="n1") for n in range(PAGE + 1))])
    monkeypatch.setenv("KUBECONFIG", str(served.kubeconfig(tmp_path / "kubeconfig")))
    yield served
    served.shutdown()
    served.server_close()


def written(folder):
    return "".join(path.read_text() for path in folder.glob("2*"))


def until(condition, patience_s=90):
    given_up = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < given_up
        time.sleep(0.1)


@contextmanager
def collecting(folder, end="kill"):
    said = folder.with_name("said")
    with said.open("w") as stderr:
        process = subprocess.Popen([WHYWAIT, "collect", "kubernetes", folder], stderr=stderr)
    try:
        until(lambda: "Watching" in said.read_text())
        yield process
    finally:
        getattr(process, end)()
        process.wait()


def come_and_go(server, name):
    workload, own = Kueue().ran(name, 1, "n1", 10, 20)
    server.change("ADDED", workload, own)
    server.change("DELETED", own, workload)


def test_no_job_is_missed_across_a_kill_and_an_expired_watch_is_said(server, tmp_path):
    folder = tmp_path / "cluster"
    with collecting(folder):
        come_and_go(server, "first")
        until(lambda: "job-first" in written(folder) and (folder / ".versions.json").exists())
        with pytest.raises(WhywaitError, match="Another collector"):
            collect("kubernetes", folder, 1, once=True)
    with next(folder.glob("*.jsonl")).open("a") as cut:
        cut.write('{"type": "ADD')
    come_and_go(server, "meanwhile")
    with collecting(folder, "terminate") as process:
        until(lambda: written(folder).count('"job-meanwhile"') == 2 and "meanwhile-0" in written(folder))
        with server.news:
            server.change("DELETED", pod("old0", gpus=1, on="n1"))
            server.oldest = len(server.changes) + 1
            server.change("ADDED", pod("new", gpus=1, on="n1"))
        until(lambda: '"new"' in written(folder))
    assert process.returncode == 0
    assert "The watch on pods had expired" in (tmp_path / "said").read_text()
    jobs = dict(read_trace(folder, ReadOptions()).jobs.select("job_id", "state").rows())
    assert len(jobs) == PAGE + 4
    states = [jobs[f"ml/{name}"] for name in ("job-first", "job-meanwhile", "old0", "old1", "new")]
    assert states == ["Succeeded", "Succeeded", "Deleted", "Running", "Running"]
    assert SECRET not in written(folder)


@pytest.mark.parametrize(("status", "words"), [(403, "--manifests"), (500, "kubectl get nodes")])
def test_a_refusal_gets_one_message(server, tmp_path, status, words):
    server.status = status
    with pytest.raises(WhywaitError, match=words):
        collect("kubernetes", tmp_path / "cluster", 1, once=True)


def test_pruning_loses_nothing_that_is_read():
    objects = [
        node("n1", labels={"a": "b"}),
        *Kueue().ran("x", 1, "n1", 10, 20),
        *Kueue().queue("a", 8, "all"),
    ]
    objects.append(pod("share", annotations={"gpu-fraction": "0.5", "pod-group-name": "g", "note": SECRET}))
    for each in objects:
        key = each["apiVersion"].rpartition("/")[0], each["kind"]
        assert KINDS[key].model_validate(pruned(each, *key)) == KINDS[key].model_validate(each)
        assert SECRET not in json.dumps(pruned(each, *key))


def test_the_role_reads_what_is_collected_and_no_more():
    role = next(each for each in yaml.safe_load_all(collector_manifests("kubernetes")) if "rules" in each)
    granted = {(g, r) for rule in role["rules"] for g in rule["apiGroups"] for r in rule["resources"]}
    assert granted == {(group, f"{kind.lower()}s".replace("ys", "ies")) for group, kind in WANTED}
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"list", "watch"}


@pytest.mark.slow
def test_500_jobs_that_are_deleted_as_they_finish_on_a_real_cluster(tmp_path):
    """It needs an empty cluster with pretend GPUs, whose Pods run for their annotation `lab/seconds`."""
    if not (admin := os.environ.get("WHYWAIT_TEST_KUBECONFIG")):
        pytest.skip("WHYWAIT_TEST_KUBECONFIG names no cluster to test on.")

    def kubectl(*arguments, text=None):
        command = ["kubectl", "--kubeconfig", admin, *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout

    def submit(numbers):
        container = {"name": "main", "image": "none", "env": [{"name": "TOKEN", "value": SECRET}]}
        container["resources"] = {"limits": {"nvidia.com/gpu": 1}}
        own = {"restartPolicy": "Never", "tolerations": [{"operator": "Exists"}], "containers": [container]}
        spec = {
            "ttlSecondsAfterFinished": 0,
            "template": {"metadata": {"annotations": {"lab/seconds": "1"}}, "spec": own},
        }
        jobs = (
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": f"j{n}"}, "spec": spec}
            for n in numbers
        )
        kubectl("create", "-f", "-", text=yaml.safe_dump_all(jobs))
        until(lambda: not kubectl("get", "jobs,pods", "-o", "name"))

    kubectl("apply", "-f", "-", text=collector_manifests("kubernetes"))
    config = json.loads(kubectl("config", "view", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {
        "token": kubectl("create", "token", "-n", "whywait", "whywait-collector").strip()
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    folder = tmp_path / "cluster"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        with collecting(folder):
            submit(range(200))
        submit(range(200, 300))
        with collecting(folder, "terminate") as process:
            submit(range(300, 500))
            peak_kb = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    jobs = read_trace(folder, ReadOptions()).jobs
    assert sorted(jobs.filter(state="Succeeded")["name"]) == sorted(f"j{n}" for n in range(500))
    assert (SECRET in written(folder), int(peak_kb) < 200_000) == (False, True)
