import pytest

from tests.pipelines.readers.kubernetes.dumps import (
    PRODUCT,
    Kueue,
    assumed,
    at,
    condition,
    node,
    pod,
    pod_spec,
    read,
    rows,
)
from whywait._systems.kubernetes.api.core import PodSpec
from whywait._systems.kubernetes.api.resources import pod_request

SERVICE = ("node", "gpus", "from_s", "until_s")
JOB = pod("job", on="n0", finished=50)


def container(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}} | more


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("8", 8),
        (8, 8),
        ("500m", 0.5),
        ("1e3", 1000),
        ("1E", 1e18),
        ("64Gi", 2**36),
        ("1.5k", 1500),
        (0.25, 0.25),
    ],
)
def test_quantities(written, value):
    assert pod_request(PodSpec.model_validate({"containers": [container(written)]})) == {"cpu": value}


@pytest.mark.parametrize(("init", "total"), [("1", 3 + 2 + 0.25), ("8", 8 + 2 + 0.25)])
def test_a_request_is_the_greater_of_running_and_starting_plus_overhead(init, total):
    spec = {
        "containers": [container("1"), container("2")],
        "initContainers": [container("2", restartPolicy="Always"), container(init)],
        "overhead": {"cpu": "250m"},
    }
    assert pod_request(PodSpec.model_validate(spec)) == {"cpu": total}


def test_pods_without_kueue_are_jobs_or_are_excluded_with_a_reason(tmp_path):
    daemon = [{"kind": "DaemonSet", "name": "agent", "uid": "d"}]
    objects = [
        node("n1"),
        node("cpu1", gpus=0),
        pod("done", gpus=4, on="n1", scheduled=30, finished=90),
        pod("stuck", gpus=8, created=1),
        pod("beside", gpus=0, created=2, on="n1"),
        pod("half", gpus=0, created=3, on="n1", annotations={"gpu-fraction": "0.5"}),
        pod("web", gpus=0, created=4, on="cpu1"),
        pod("agent", gpus=0, created=5, on="n1", ownerReferences=daemon),
        pod("virtual", created=6, spec=pod_spec(1, resource="volcano.sh/vgpu-number")),
        pod("dra", created=7, spec=pod_spec(0, resourceClaims=[{"name": "gpu"}])),
    ]
    trace = read(tmp_path, {100: objects})
    assert rows(trace.jobs, "job_id", "gpus", "start_s", "end_s") == [
        ("ml/done", 4, 30, 90),
        ("ml/stuck", 8, None, None),
        ("ml/beside", 0, 2, None),
        ("ml/half", 0.5, 3, None),
    ]
    assert set(trace.jobs["tenant"]) == {"namespace:ml"}
    reasons = dict(trace.excluded.rows())
    assert list(reasons) == ["ml/web", "ml/agent", "ml/virtual", "ml/dra"]
    assert "vgpu-number" in reasons["ml/virtual"]
    assert "resourceClaims" in reasons["ml/dra"]
    assert rows(trace.nodes, "node", "cpus", "memory_gb") == [("cpu1", 64, 512), ("n1", 63, 508)]


def test_required_affinity_narrows_the_gpu_types(tmp_path):
    terms = [{"matchExpressions": [{"key": PRODUCT, "operator": "NotIn", "values": ["T4"]}]}]
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    }
    nodes = [node(name.lower(), labels={PRODUCT: name}) for name in ("A100", "H100", "T4")]
    trace = read(tmp_path, {60: [*nodes, pod("p", spec=pod_spec(1, affinity=affinity))]})
    assert rows(trace.jobs, "gpu_type", "pool") == [("A100|H100", None)]


def test_nodes_come_go_and_change_between_snapshots(tmp_path):
    same = [node("n0"), JOB]
    down = node("n3", conditions=[condition("Ready", 130, "Unknown")])
    back = node("n3", conditions=[condition("Ready", 270)])
    snapshots = {
        100: [*same, node("n1"), node("n2"), node("n3")],
        200: [*same, node("n2", gpus=7), down, node("n4", created=150)],
        300: [*same, node("n2", gpus=7), back, node("n4", created=150)],
    }
    assert rows(read(tmp_path, snapshots).nodes, *SERVICE) == [
        ("n0", 8, None, None),
        ("n1", 8, None, 100),
        ("n2", 8, None, 200),
        ("n2", 7, 200, None),
        ("n3", 8, None, 130),
        ("n3", 8, 270, None),
        ("n4", 8, 150, None),
    ]


def test_a_cordon_is_dated_by_its_taint_or_else_by_the_last_pod_scheduled(tmp_path):
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": at(70)}
    objects = [node("n0", unschedulable=True), node("n1", unschedulable=True, taints=[taint]), JOB]
    trace = read(tmp_path, {100: objects})
    assert rows(trace.nodes, *SERVICE) == [("n0", 8, None, 1), ("n1", 8, None, 70)]
    assert "no time of their own" in assumed(trace)


def test_labels_give_racks_and_gpu_memory(tmp_path):
    labels = {"block": "b1", "rack": "r2", "nvidia.com/gpu.memory": "81920", "nvidia.com/gpu.replicas": "4"}
    topology = Kueue().topology("block", "rack", "kubernetes.io/hostname")
    trace = read(tmp_path, {100: [node("n0", labels=labels), topology, JOB]})
    assert rows(trace.nodes, "rack", "gpu_memory_gb") == [("b1/r2", 80)]
    assert "time-slicing" in assumed(trace)


def test_pods_alone_run_on_an_estimated_cluster(tmp_path):
    trace = read(tmp_path, {100: [JOB, pod("typed", spec=pod_spec(1, nodeSelector={PRODUCT: "A100"}))]})
    assert trace.nodes["gpus"].sum() >= 8
    assert rows(trace.jobs, "gpus", "start_s") == [(8, 0), (1, None)]
