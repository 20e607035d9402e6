"""Worked scenarios, from dumps to the causes of the recorded schedule."""

import pytest

from tests.pipelines.readers.kubernetes.dumps import PRODUCT, VERSIONS, Kueue, condition, node, pod, read
from whywait._engine import compute_run
from whywait._model.run import CAUSES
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
    objects += [
        kueue.workload("first", admitted=0, finished=600, flavor="h"),
        pod("first-0", "first", 8, 0, "h1"),
        kueue.workload("x", created=100, admitted=600, finished=900, flavor="h"),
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
    assert (row["status"], row["preemptions"], row["run_s"]) == ("finished", 1, 500)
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
