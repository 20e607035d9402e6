"""Volcano's and KAI's PodGroups, and each way of asking for part of a GPU."""

import pytest

from tests.pipelines.readers.kubernetes.dumps import GPU, _object, assumed, node, pod, pod_spec, read, rows
from whywait._engine import compute_run
from whywait._systems.policies import load_policy

SCHEDULERS = {
    "scheduling.volcano.sh/v1beta1": "scheduling.k8s.io/group-name",
    "scheduling.run.ai/v2alpha2": "pod-group-name",
}
MIG = "nvidia.com/mig-"


@pytest.fixture(params=SCHEDULERS)
def gang(request):
    def objects(pods, needs=2, **spec):
        group = _object(
            request.param, "PodGroup", "g", 0, {"minMember": needs, "queue": "team"} | spec, namespace="ml"
        )
        link = {"annotations": {SCHEDULERS[request.param]: "g"}}
        return [group, *(pod(name, "trainer", **times, **link) for name, times in pods.items())]

    return objects


def outcomes(trace, policy="recorded"):
    return {row["job_id"]: row for row in compute_run(trace, load_policy(policy)).outcomes.to_dicts()}


@pytest.mark.parametrize("has_group", [True, False])
def test_a_pod_group_is_one_job_that_waits_for_all_its_gpus(tmp_path, gang, has_group):
    members = gang({f"p{n}": {"on": f"n{n}", "scheduled": 500, "finished": 800} for n in (1, 2)})
    trace = read(
        tmp_path,
        {900: [node("n1"), node("n2"), pod("busy", on="n1", finished=500), *members[not has_group :]]},
    )
    tenant = "team" if has_group else "namespace:ml"
    assert rows(trace.jobs.filter(job_id="ml/g"), "name", "tenant", "gpus", "duration_s") == [
        ("trainer", tenant, 16, 300)
    ]
    assert outcomes(trace)["ml/g"]["capacity_s"] == 500


def test_a_gang_whose_pods_are_made_again_was_evicted(tmp_path, gang):
    before = gang({f"p{n}": {"on": f"n{n}"} for n in (1, 2)})
    after = gang(
        {f"q{n}": {"on": f"n{n}", "created": 150, "scheduled": 400, "finished": 700} for n in (1, 2)}
    )
    trace = read(tmp_path, {100: [node("n1"), node("n2"), *before], 900: [node("n1"), node("n2"), *after]})
    assert rows(trace.attempts, "eligible_s", "start_s", "end_s", "preempted") == [
        (0, 0, 100, True),
        (150, 400, 700, False),
    ]
    assert rows(trace.jobs, "gpus", "duration_s") == [(16, 300)]


def test_a_group_that_has_no_pods_yet_waits_for_its_minimum(tmp_path, gang):
    trace = read(tmp_path, {900: [node("n1"), *gang({}, 4, minResources={GPU: "16"})]})
    assert rows(trace.groups, "workers", "gpus") == [(4, 4)]
    assert outcomes(trace)["ml/g"]["capacity_s"] == 900


def test_a_kai_queue_limits_the_pods_that_name_it(tmp_path):
    unlimited = {"quota": -1, "limit": -1}
    resources = {"gpu": {"quota": 1, "limit": 1}, "cpu": unlimited, "memory": unlimited}
    queue = _object("scheduling.run.ai/v2", "Queue", "team", -9000, {"resources": resources})
    pods = [
        pod(
            name,
            gpus=1,
            on="n1",
            scheduled=start,
            finished=start + 400,
            labels={"kai.scheduler/queue": "team"},
        )
        for name, start in (("a", 0), ("b", 400))
    ]
    assert outcomes(read(tmp_path, {900: [node("n1"), queue, *pods]}))["ml/b"]["fair_share_s"] == 400


@pytest.mark.parametrize(
    ("annotations", "workers", "gpus"),
    [
        ({"gpu-fraction": "0.5"}, 1, 0.5),
        ({"gpu-memory": "10000"}, 1, 0.25),
        ({"gpu-fraction": "0.75", "gpu-fraction-num-devices": "2"}, 2, 0.75),
        ({"gpu-memory": "20000", "gpu-fraction-num-devices": "3"}, 3, 0.5),
    ],
)
def test_kais_shares_count_and_its_reservation_pod_does_not(tmp_path, annotations, workers, gpus):
    objects = [
        node("n1", 3, {"nvidia.com/gpu.memory": "40060"}),
        pod("a", gpus=0, on="n1", annotations=annotations),
    ]
    trace = read(
        tmp_path, {100: [*objects, pod("hold", gpus=1, on="n1", namespace="kai-resource-reservation")]}
    )
    assert rows(trace.groups, "workers", "gpus") == [(workers, gpus)]
    assert compute_run(trace, load_policy("recorded")).timeline["allocated_gpu_s"].sum() == pytest.approx(
        100 * workers * gpus
    )


def test_mig_slices_are_parts_of_gpus_and_no_more_run_than_were_cut(tmp_path):
    cut = node("n1", 0, offers={f"{MIG}1g.10gb": "4", f"{MIG}3g.40gb": "1"})
    pods = [
        pod(f"p{n}", spec=pod_spec(1, resource=f"{MIG}3g.40gb"), on="n1", scheduled=n, finished=n + 400)
        for n in (0, 400)
    ]
    trace = read(tmp_path, {900: [cut, node("whole"), *pods]})
    assert (rows(trace.nodes, "gpus"), rows(trace.jobs, "gpus")) == ([(1,), (8,)], [(0.428,)] * 2)
    assert [outcomes(trace, policy)["ml/p400"]["wait_s"] for policy in ("recorded", "greedy")] == [400, 400]


def test_a_gpu_under_another_name_is_had_only_where_it_is_offered(tmp_path):
    renamed = node("n1", 0, offers={"nvidia.com/a100": "4", "nvidia.com/hostdev": "2"})
    pods = [
        pod(f"p{n}", spec=pod_spec(4, resource="nvidia.com/a100"), on="n1", scheduled=n, finished=n + 400)
        for n in (0, 400)
    ]
    trace = read(tmp_path, {900: [renamed, node("n2"), *pods]})
    assert (trace.nodes["gpus"].sum(), outcomes(trace)["ml/p400"]["capacity_s"]) == (12, 400)
    assert "not counted (nvidia.com/hostdev)" in assumed(trace)


def test_resource_claims_count_the_devices_that_a_driver_lists(tmp_path):
    def claim(kind, name, count, device_class="gpu.nvidia.com"):
        spec = {"devices": {"requests": [{"exactly": {"deviceClassName": device_class, "count": count}}]}}
        return _object(
            "resource.k8s.io/v1",
            kind,
            name,
            0,
            {"spec": spec} if "Template" in kind else spec,
            namespace="ml",
        )

    def claiming(name, **claim):
        return pod(name, spec=pod_spec(0, resourceClaims=[{"name": "gpu"} | claim]), on="n1")

    devices = {
        "driver": "gpu.nvidia.com",
        "nodeName": "n1",
        "devices": [{"name": f"gpu-{n}"} for n in range(4)],
    }
    objects = [node("n1", 0), _object("resource.k8s.io/v1", "ResourceSlice", "s", 0, devices)]
    objects += [claim("ResourceClaimTemplate", "two", 2), claiming("a", resourceClaimTemplateName="two")]
    objects += [claim("ResourceClaim", "one", 1), *(claiming(name, resourceClaimName="one") for name in "bc")]
    objects += [claim("ResourceClaim", "nic", 1, "dranet"), claiming("d", resourceClaimName="nic")]
    trace = read(tmp_path, {100: objects})
    assert (rows(trace.nodes, "gpus"), trace.jobs["gpus"].to_list()) == ([(4,)], [2, 0.5, 0.5, 0])
