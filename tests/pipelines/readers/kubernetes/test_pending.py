"""What holds each job that is pending at the last dump."""

from tests.pipelines.readers.kubernetes.dumps import Kueue, condition, node, pod, pod_spec, read
from tests.pipelines.readers.kubernetes.test_workloads import evicted
from whywait._model.queue import with_the_queue


def test_each_kind_of_hold(tmp_path):
    kueue = Kueue()
    stopped, local = kueue.queue("b", 8)
    stopped["status"] = {"conditions": [condition("Active", 50, "False", "Stopped", message="is stopped")]}
    gated = pod("gated", created=20)
    gated["status"]["conditions"] = [condition("PodScheduled", 20, "False", "SchedulingGated")]
    cluster = [node("n1"), node("n2"), kueue.flavor("default"), *kueue.queue("a", 16), stopped, local]
    before = kueue.ran("x", 8, "n1", 10, created=0)
    jobs = [
        *kueue.ran("runs", 8, "n2", 10),
        evicted(kueue, 200, requeued=condition("Requeued", 200, "False", "PodsReadyTimeout")),
        kueue.workload("waits"),
        kueue.workload("new", created=300),
        kueue.workload("off", active=False),
        kueue.workload("shut", queue="b"),
        kueue.workload("wide", 9),
        pod("picky", spec=pod_spec(1, nodeSelector={"zone": "moon"})),
        gated,
    ]
    trace = read(tmp_path, {100: cluster + before, 300: cluster + jobs})
    whole, waiting = with_the_queue(trace)
    assert dict(waiting.select("job_id", "hold").rows()) == {
        "ml/job-x": "begin_time",
        "ml/job-waits": None,
        "ml/job-new": None,
        "ml/job-off": "held",
        "ml/job-shut": "stopped",
        "ml/job-wide": "never",
        "ml/picky": "never",
        "ml/gated": "held",
    }
    assert "ClusterQueue b: is stopped" in waiting.filter(hold="stopped")["hold_reason"].item()
    runs = whole.jobs.join(waiting, "job_id", "semi").drop_nulls("assumed_s")
    assert set(runs["job_id"]) == {"ml/job-x", "ml/job-waits", "ml/job-new"}
