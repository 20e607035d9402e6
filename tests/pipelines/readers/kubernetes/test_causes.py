"""Worked scenarios, from dumps to the causes of the recorded schedule."""

import pytest

from tests.pipelines.readers.kubernetes.dumps import (
    PRODUCT,
    VERSIONS,
    Kueue,
    condition,
    node,
    pod,
    pod_spec,
    read,
)
from whywait._engine import compute_run
from whywait._model.run import CAUSES, DETAILS
from whywait._systems.policies import load_policy


@pytest.fixture(params=VERSIONS)
def kueue(request):
    return Kueue(request.param)


def outcome(trace, policy="recorded"):
    outcomes = compute_run(trace, load_policy(policy)).outcomes
    return next(row for row in outcomes.to_dicts() if row["job_id"] == "ml/job-x")


def causes(row):
    return {cause: row[f"{cause}_s"] for cause in CAUSES if row[f"{cause}_s"]}


def test_held_by_quota_while_a_node_is_idle(tmp_path, kueue):
    objects = [node("n1"), node("n2"), *kueue.queue("a", 8)]
    objects += kueue.ran("first", 8, "n1", 0, 600) + kueue.ran("x", 8, "n2", 600, 900, created=100)
    trace = read(tmp_path, {1000: objects})
    assert causes(outcome(trace)) == {"fair_share": 500}
    assert causes(outcome(trace, "fifo")) == {"fair_share": 500}


def test_held_by_a_borrowing_limit(tmp_path, kueue):
    objects = [
        node("n1"),
        node("n2"),
        node("n3"),
        *kueue.queue("a", (4, 4), "all"),
        *kueue.queue("b", 20, "all"),
    ]
    objects += [*kueue.ran("first", 8, "n1", 0), kueue.workload("x", 4, created=100)]
    row = outcome(read(tmp_path, {1000: objects}))
    assert (row["status"], causes(row)) == ("pending", {"fair_share": 900})


def test_held_by_the_quota_of_one_flavor(tmp_path, kueue):
    objects = [node(f"{kind}{n}", labels={PRODUCT: kind}) for kind in "ah" for n in (1, 2)]
    objects += [kueue.flavor(kind, {PRODUCT: kind}) for kind in "ah"] + [kueue.cluster_queue("a", a=16, h=8)]
    only_h = {"main": (1, pod_spec(8, nodeSelector={PRODUCT: "h"}))}
    objects += [
        kueue.workload("first", admitted=0, finished=600, flavor="h"),
        pod("first-0", "first", 8, 0, "h1"),
        kueue.workload("x", created=100, admitted=600, finished=900, flavor="h", pod_sets=only_h),
        pod("x-0", "x", 8, 600, "h2"),
    ]
    assert causes(outcome(read(tmp_path, {1000: objects}))) == {"fair_share": 500}


def half_full_nodes(kueue, until):
    objects = [node("n1"), node("n2"), *kueue.queue("a", 16)]
    return objects + kueue.ran("left", 4, "n1", 0, until) + kueue.ran("right", 4, "n2", 0)


@pytest.mark.parametrize(("placed", "wait"), [(700, 600), (None, 900)])
def test_admitted_but_unplaceable(tmp_path, kueue, placed, wait):
    stuck = [kueue.workload("x", created=100, admitted=100), pod("x-0", "x", 8, 100, placed and "n1", placed)]
    trace = read(tmp_path, {1000: half_full_nodes(kueue, placed) + stuck})
    assert causes(outcome(trace)) == {"fragmentation": wait}


def test_an_admitted_job_holds_quota_against_the_next(tmp_path, kueue):
    objects = [kueue.workload("big", created=100, admitted=100), pod("big-0", "big", 8, 100)]
    trace = read(
        tmp_path, {1000: [*half_full_nodes(kueue, None), *objects, kueue.workload("x", 2, created=200)]}
    )
    assert causes(outcome(trace)) == {"fair_share": 800}


def test_evicted_and_readmitted(tmp_path, kueue):
    cluster = [node("n1"), node("n2"), *kueue.queue("a", 8)]
    before = cluster + kueue.ran("x", 8, "n1", 0)
    after = [
        *cluster,
        *kueue.ran("urgent", 8, "n1", 200, 500),
        kueue.readmitted("x", 200, 500, 200, finished=800),
    ]
    row = outcome(read(tmp_path, {100: before, 1000: [*after, pod("x-1", "x", 8, 500, "n2", finished=800)]}))
    assert (row["status"], row["preemptions"], row["run_s"]) == ("finished", 1, 300)
    assert causes(row) == {"fair_share": 300}


@pytest.mark.parametrize("kept", [(200, 1000), (1000,)])
def test_unplaceable_until_timed_out_then_readmitted(tmp_path, kueue, kept):
    not_ready = [condition("PodsReady", 100, "False", "WaitForStart")]
    stuck = [kueue.workload("x", created=100, admitted=100, conditions=not_ready), pod("x-0", "x", 8, 100)]
    snapshots = {200: half_full_nodes(kueue, None) + stuck}
    again = kueue.readmitted("x", 400, 400, 300, "PodsReadyTimeout", created=100, finished=900)
    snapshots[1000] = [*half_full_nodes(kueue, 700), again, pod("x-1", "x", 8, 400, "n1", 700, 900)]
    row = outcome(read(tmp_path, {time: snapshots[time] for time in kept}))
    assert (row["run_s"], causes(row)) == (200, {"fragmentation": 600})


def test_quota_held_by_a_workload_that_timed_out_explains_another_wait(tmp_path, kueue):
    cluster = [node("n1"), node("n2"), *kueue.queue("a", 8)]
    not_ready = [condition("PodsReady", 100, "False", "WaitForStart")]
    stuck = [kueue.workload("y", created=100, admitted=100, conditions=not_ready), pod("y-0", "y", 8, 100)]
    again = kueue.readmitted("y", 460, 700, 300, "PodsReadyTimeout", created=100, finished=900)
    later = [again, pod("y-1", "y", 8, 700, "n1", 700, 900), *kueue.ran("x", 8, "n2", 400, 700, created=150)]
    trace = read(tmp_path, {200: cluster + stuck, 1000: cluster + later})
    job = trace.jobs.filter(job_id="ml/job-y").row(0, named=True)
    zero = job["submit_s"] - 100
    tries = trace.attempts.filter(job_id="ml/job-y").select("admitted_s", "start_s")
    assert tries.rows() == [(zero + 100, None), (zero + 700, zero + 700)]
    assert (job["start_s"], job["duration_s"]) == (zero + 700, 200)
    assert causes(outcome(trace)) == {"fair_share": 250}


def details(row):
    return {name: row[f"{name}_s"] for name in DETAILS if row[f"{name}_s"] and name != "overtaken"}


def test_behind_the_head_of_a_strict_queue(tmp_path, kueue):
    queue, local = kueue.queue("a", 4)
    queue["spec"]["queueingStrategy"] = "StrictFIFO"
    trace = read(
        tmp_path,
        {1000: [node("n1"), queue, local, kueue.workload("big"), kueue.workload("x", 1, created=100)]},
    )
    row = outcome(trace)
    assert (details(row), row["root_fair_share_s"]) == ({"ordering_behind": 900}, 900)


def test_a_stopped_queue_comes_before_a_full_cluster(tmp_path, kueue):
    queue, local = kueue.queue("a", 8)
    queue["status"] = {"conditions": [condition("Active", 600, reason="Ready")]}
    busy = pod("busy", on="n1", finished=300)
    trace = read(
        tmp_path, {1000: [node("n1"), queue, local, busy, *kueue.ran("x", 8, "n1", 601, created=100)]}
    )
    assert details(outcome(trace)) == {"fair_share_stopped": 500, "ordering_cycle": 1}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("LocalQueue a-lq doesn't exist", {"fair_share": 1000}),
        ("insufficient unused quota for rdma/ib in flavor default, 1 more needed", {"fair_share": 1000}),
        (
            "insufficient unused quota for nvidia.com/gpu in flavor default",
            {"ordering": 2, "unexplained": 998},
        ),
    ],
)
def test_kueues_word_counts_for_what_the_trace_cannot_show(tmp_path, kueue, message, expected):
    said = [condition("QuotaReserved", 0, "False", "Pending", message=message)]
    trace = read(tmp_path, {1000: [node("n1"), *kueue.queue("a", 8), kueue.workload("x", conditions=said)]})
    assert causes(outcome(trace)) == expected


def test_an_admission_check_and_then_binding(tmp_path, kueue):
    workload = kueue.workload("x", admitted=0, conditions=[condition("Admitted", 300)])
    workload["status"]["admissionChecks"] = [{"name": "provision", "state": "Ready"}]
    trace = read(
        tmp_path, {1000: [node("n1"), *kueue.queue("a", 8), workload, pod("x-0", "x", 8, 300, "n1", 305)]}
    )
    assert details(outcome(trace)) == {"ordering_check": 300, "ordering_binding": 5}


@pytest.mark.parametrize(("tainted", "expected"), [("n1", {}), ("n1 n2", {"fragmentation_no_node": 1000})])
def test_taints_keep_a_job_off_nodes_under_every_policy(tmp_path, kueue, tainted, expected):
    taints = [{"key": "team", "value": "other", "effect": "NoSchedule"}]
    cluster = [node(name, taints=taints * (name in tainted)) for name in ("n1", "n2")] + kueue.queue("a", 16)
    busy = pod("busy", on="n2", spec=pod_spec(8, tolerations=[{"operator": "Exists"}]), finished=1000)
    trace = read(tmp_path, {1000: [*cluster, busy, kueue.workload("x", admitted=0), pod("x-0", "x")]})
    assert details(outcome(trace)) == expected
    nodes = compute_run(trace, load_policy("borrow")).allocations.filter(job_id="ml/job-x")["node"]
    assert nodes.to_list() == ([] if expected else ["n2"])


def test_a_pod_holds_its_gpus_from_its_own_binding_to_its_own_exit(tmp_path, kueue):
    gang = [kueue.workload("gang", count=2, admitted=0, finished=900)]
    gang += [pod("gang-0", "gang", 8, 0, "n1", finished=400), pod("gang-1", "gang", 8, 0, "n1", 400, 900)]
    trace = read(
        tmp_path, {1000: [node("n1"), *kueue.queue("a", 24), *gang, kueue.workload("x", created=100)]}
    )
    run = compute_run(trace, load_policy("recorded"))
    assert causes(outcome(trace)) == {"capacity": 800, "ordering": 2, "unexplained": 98}
    assert run.timeline["over_inventory_gpu_s"].sum() == 0
