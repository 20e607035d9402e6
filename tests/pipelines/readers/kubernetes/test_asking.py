"""Trial jobs, choices and live exports under Kubernetes."""

import pytest
import yaml

from tests.pipelines.readers.kubernetes.api_server import ApiServer
from tests.pipelines.readers.kubernetes.dumps import PRODUCT, Kueue, node, pod, pod_spec, read
from whywait._errors import WhywaitError
from whywait._systems.asking import TRIAL, choices, live_export, with_trial
from whywait._systems.reading import read_trace


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    kueue, types = Kueue(), {"a": "A100", "h": "H100", "v": "V100"}
    objects = [
        *(node(f"{name}{n}", labels={PRODUCT: types[name]}) for name in types for n in (1, 2)),
        *(kueue.flavor(name, {PRODUCT: types[name]}) for name in types),
        kueue.cluster_queue("team", a=16, h=16),
        kueue.local_queue("team-lq", "team"),
        kueue.workload(
            "old", queue="team", admitted=5, finished=65, flavor="a", priority=7, priorityClassName="high"
        ),
    ]
    return read(tmp_path_factory.mktemp("site"), {100: objects})


def manifest(folder, gpus=4, pods=2, queue="team-lq", kind="Job", **spec):
    metadata = {"name": "train", "namespace": "ml", "labels": {"kueue.x-k8s.io/queue-name": queue}}
    job = {"parallelism": pods, "template": {"spec": pod_spec(gpus, **spec)}}
    api, body = ("v1", job["template"]["spec"]) if kind == "Pod" else ("batch/v1", job)
    path = folder / "job.yaml"
    path.write_text(yaml.safe_dump({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": body}))
    return str(path)


def test_a_job_gets_its_queue_size_and_the_types_of_its_flavors(trace, tmp_path):
    tried = with_trial(trace, manifest(tmp_path, priorityClassName="high"), None)
    columns = ("job_id", "tenant", "gpus", "cpus", "gpu_type", "priority", "assumed_s")
    assert tried.jobs.select(columns).row(-1) == (TRIAL, "team", 8, 2, "A100|H100", 7, 60)
    assert tried.groups.filter(job_id=TRIAL).select("workers", "gpus").rows() == [(2, 4)]


def test_a_pod_without_a_queue_belongs_to_its_namespace(trace, tmp_path):
    path = manifest(tmp_path, kind="Pod", queue=None, nodeSelector={"kubernetes.io/hostname": "v2"})
    row = with_trial(trace, path, None).jobs.select("tenant", "gpus", "gpu_type", "only_nodes").row(-1)
    assert row == ("namespace:ml", 4, "V100", "v2")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"queue": "nope"}, "no LocalQueue ml/nope"),
        ({"gpus": 9}, "cannot hold"),
        ({"nodeSelector": {PRODUCT: "V100"}}, "No node that team may use"),
        ({"kind": "CronJob"}, "holds 0 Jobs"),
        ({"pods": "many"}, "parallelism"),
    ],
)
def test_a_manifest_is_refused_with_the_reason(trace, tmp_path, given, said):
    with pytest.raises(WhywaitError, match=said):
        with_trial(trace, manifest(tmp_path, **given), None)


def test_choices_keep_to_the_flavors_and_classes_of_the_queue(trace, tmp_path):
    found = dict(choices(with_trial(trace, manifest(tmp_path, nodeSelector={PRODUCT: "A100"}), None), TRIAL))
    groups = {label: t.groups.select("workers", "gpus", "gpu_type").row(-1) for label, t in found.items()}
    assert groups == {
        "any GPU type": (2, 4, None),
        "GPU type H100": (2, 4, "H100"),
        "priority class high": (2, 4, "A100"),
        "4 GPUs in place of 8": (1, 4, "A100"),
        "2 GPUs in place of 8": (1, 2, "A100"),
    }


def test_a_live_export_lists_the_cluster_or_says_why_not(tmp_path, monkeypatch):
    server = ApiServer([node("n1"), pod("runs", on="n1"), pod("waits")])
    monkeypatch.setenv("KUBECONFIG", str(server.kubeconfig(tmp_path / "kubeconfig")))
    monkeypatch.setenv("PATH", str(tmp_path))
    try:
        live = live_export(tmp_path / "first")
        server.status = 403
        with pytest.raises(WhywaitError, match="Cannot list"):
            live_export(tmp_path / "second")
    finally:
        server.shutdown()
        server.server_close()
    assert (live.user, sorted(read_trace(live.path).jobs["name"])) == (None, ["runs", "waits"])
