"""Dumps in which a plain reading gives a confident and wrong answer."""

import pytest

from tests.pipelines.readers.kubernetes.dumps import (
    GPU,
    PRODUCT,
    Kueue,
    _object,
    at,
    event,
    node,
    pod,
    pod_spec,
    read,
    rows,
)
from whywait._engine import compute_run
from whywait._model.queue import with_the_queue
from whywait._model.run import CAUSES
from whywait._systems.policies import load_policy

VOLCANO, MIG, KUEUE = "scheduling.volcano.sh/v1beta1", "nvidia.com/mig-", Kueue()
NODES = [node("n1"), node("n2")]


def outcome(trace, name):
    return compute_run(trace, load_policy("recorded")).outcomes.filter(job_id=f"ml/{name}").row(0, named=True)


def causes(trace, name):
    found = outcome(trace, name)
    return {cause: found[f"{cause}_s"] for cause in CAUSES if found[f"{cause}_s"]}


def group(needs, phase="Pending", **spec):
    return _object(
        VOLCANO,
        "PodGroup",
        "g",
        0,
        {"minMember": needs, "queue": "team"} | spec,
        {"phase": phase},
        namespace="ml",
    )


def member(name, gpus, **more):
    return pod(name, "g", gpus, annotations={"scheduling.k8s.io/group-name": "g"}, **more)


@pytest.mark.parametrize(("deleted", "carried"), [(1, 0), (3, 0), (12, 2)])
def test_history_stands_unless_more_jobs_were_deleted_than_are_left(tmp_path, deleted, carried):
    kept = [
        each
        for n in range(10)
        for each in KUEUE.ran(f"j{n}", 8, "n1", 600 * n, 600 * n + 600, created=max(0, 600 * n - 300))
    ]
    gone = [event(KUEUE.workload(f"gone{n}", created=5000), 5200, "Admitted") for n in range(deleted)]
    trace = read(tmp_path, {7000: [*NODES, *KUEUE.queue("a", 8), *kept, *gone]})
    assert (len(trace.jobs), trace.jobs["carried"].sum()) == (carried or 10, carried)


def test_old_notebooks_are_no_sign_of_deleted_jobs(tmp_path):
    notebooks = [pod(f"nb{n}", None, 1, -86400, "n2") for n in range(3)]
    short = [pod(f"p{n}", None, 8, 0, "n1", 600 * n, 600 * n + 600) for n in range(6)]
    assert causes(read(tmp_path, {5000: NODES + notebooks + short}), "p5") == {"capacity": 3000}


def test_of_two_full_flavors_the_one_with_free_gpus_is_named(tmp_path):
    objects = [KUEUE.flavor(name, {PRODUCT: name}) for name in "ah"]
    objects += [node(name, labels={PRODUCT: name[0]}) for name in ("a1", "h1", "h2")]
    objects += [KUEUE.local_queue("a-lq", "a"), KUEUE.cluster_queue("a", a=8, h=8)]
    for name, created, start, end, flavor in (
        ("p", 0, 0, 1000, "a"),
        ("q", 0, 0, 1000, "h"),
        ("x", 100, 1000, 1200, "h"),
    ):
        objects.append(KUEUE.workload(name, created=created, admitted=start, finished=end, flavor=flavor))
        objects.append(pod(f"{name}-0", name, 8, start, f"{flavor}1", finished=end))
    found = outcome(read(tmp_path, {2000: objects}), "job-x")
    assert (found["fair_share_gpus_free_s"], found["fair_share_pool_full_s"]) == (900, 0)


@pytest.mark.parametrize(
    ("objects", "workers"),
    [
        ([group(3, minResources={GPU: "16"})], [(2, 8), (1, 0)]),
        (
            [
                group(2, minResources={GPU: "8"}),
                member("a", 0),
                member("b", 0),
                member("c", 8),
                member("d", 8),
            ],
            [(1, 8), (1, 0)],
        ),
        (
            [group(3, "Completed", minResources={GPU: "16"}), member("launcher", 0, on="n1", finished=800)],
            [(1, 0), (2, 8)],
        ),
    ],
)
def test_a_gang_is_as_large_as_its_least_resources(tmp_path, objects, workers):
    assert rows(read(tmp_path, {900: NODES + objects}).groups, "workers", "gpus") == workers


@pytest.mark.parametrize(("profile", "count"), [("3g.40gb", 16), ("1g.20gb", 32), ("1g.10gb", 56)])
def test_eight_gpus_are_eight_however_they_are_cut(tmp_path, profile, count):
    objects = [
        node("n1", 0, offers={MIG + profile: str(count)}),
        pod("a", on="n1", spec=pod_spec(1, resource=MIG + profile)),
    ]
    assert read(tmp_path, {900: objects}).nodes["gpus"].to_list() == [8]


def test_a_cut_gpu_is_no_whole_one(tmp_path):
    pods = [pod("b", None, 1, 0, "n1", finished=1000), pod("x", None, 1, 100, "n1", 1000, 1500)]
    trace = read(tmp_path, {2000: [node("n1", 1, offers={MIG + "1g.5gb": "7"}), *pods]})
    assert causes(trace, "x") == {"fragmentation": 900}


@pytest.mark.parametrize(("name", "state"), [("team", "Closed"), ("other", "Open")])
def test_a_closed_or_missing_queue_holds_its_gangs(tmp_path, name, state):
    queue = _object(VOLCANO, "Queue", name, -9000, {"weight": 1}, {"state": state})
    trace = read(tmp_path, {2000: [*NODES, queue, group(1, minResources={GPU: "8"})]})
    assert outcome(trace, "g")["fair_share_stopped_s"] == 2000


def test_a_change_of_capability_is_dated(tmp_path):
    def dump(gpus):
        return [
            *NODES,
            _object(VOLCANO, "Queue", "team", -9000, {"capability": {GPU: gpus}}),
            pod("a", on="n1"),
        ]

    trace = read(tmp_path, {500: dump("8"), 2000: dump("16")})
    (first, until), (second, _) = rows(trace.quotas, "ceiling", "until_s")
    assert (first, until, second) == (8, 2000, 16)


def test_a_workload_that_backs_off_is_not_eligible_before_its_time(tmp_path):
    workload = KUEUE.workload("x")
    workload["status"]["requeueState"] = {"requeueAt": at(700)}
    pending = with_the_queue(read(tmp_path, {500: [*NODES, *KUEUE.queue("a", 8), workload]}))[1]
    assert rows(pending, "hold", "not_before_s") == [("begin_time", 700)]
