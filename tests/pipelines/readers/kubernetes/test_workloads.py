import pytest

from tests.pipelines.readers.kubernetes.dumps import (
    PRODUCT,
    VERSIONS,
    Kueue,
    assumed,
    condition,
    event,
    node,
    pod,
    pod_spec,
    read,
    rows,
)

TIMES = ("eligible_s", "admitted_s", "start_s", "end_s", "preempted")


@pytest.fixture(params=VERSIONS)
def kueue(request):
    return Kueue(request.param)


@pytest.fixture
def cluster(kueue):
    return [node("n1"), node("n2"), kueue.flavor("default"), *kueue.queue("a", 16)]


def test_a_gang_starts_when_its_last_pod_is_scheduled(tmp_path, kueue, cluster):
    sets = {"launcher": (1, pod_spec(0, "500m")), "worker": (2, pod_spec(8, "4"))}
    objects = [
        kueue.workload("x", pod_sets=sets, admitted=10, finished=500, maximumExecutionTimeSeconds=900),
        pod("x-l", "x", 0, 11, "n1"),
        pod("x-0", "x", 8, 11, "n1"),
        pod("x-1", "x", 8, 11, "n2", scheduled=200),
    ]
    trace = read(tmp_path, {600: cluster + objects})
    assert trace.format == "kubernetes"
    assert rows(trace.jobs, "job_id", "name", "tenant", "qos", "priority", "time_limit_s", "state") == [
        ("ml/job-x", "x", "a", "high", 100, 900, "Succeeded")
    ]
    assert rows(trace.jobs, "gpus", "cpus", "memory_gb", "start_s", "duration_s") == [(16, 8.5, 12, 200, 300)]
    assert rows(trace.groups, "name", "workers", "gpus", "cpus") == [
        ("launcher", 1, 0, 0.5),
        ("worker", 2, 8, 4),
    ]
    assert rows(trace.attempts, *TIMES) == [(0, 10, 200, 500, False)]
    assert rows(trace.placements, "node", "gpus", "from_s") == [("n1", 0, 11), ("n1", 8, 11), ("n2", 8, 200)]


def test_a_replacement_pod_does_not_move_the_start(tmp_path, kueue, cluster):
    objects = [
        kueue.workload("x", admitted=10),
        pod("x-0", "x", 8, 11, "n1", finished=50),
        pod("x-1", "x", 8, 60, "n2"),
    ]
    trace = read(tmp_path, {600: cluster + objects})
    assert rows(trace.attempts, *TIMES) == [(0, 10, 11, None, False)]


def test_a_pending_workload_finds_its_tenant_through_its_local_queue(tmp_path, kueue, cluster):
    trace = read(tmp_path, {600: [*cluster, kueue.workload("x"), kueue.workload("y", queue="lost")]})
    assert rows(trace.jobs, "tenant", "duration_s", "end_s") == [
        ("a", None, None),
        ("ml/lost-lq", None, None),
    ]
    assert rows(trace.attempts, *TIMES) == [(0, None, None, None, False)] * 2
    assert "LocalQueue is not in the dumps" in assumed(trace)


@pytest.mark.parametrize(("least", "asked", "held"), [(1, 4, None), (None, 16, 4)])
def test_only_a_partial_admission_sets_the_size(tmp_path, kueue, cluster, least, asked, held):
    """A readmission is smaller by the Pods that had succeeded."""
    workload = kueue.workload("x", 4, count=4, granted=1, admitted=5)
    workload["spec"]["podSets"][0]["minCount"] = least
    trace = read(tmp_path, {60: [*cluster, workload, pod("x-0", "x", 4, 6, "n1")]})
    assert (rows(trace.jobs, "gpus", "start_s"), rows(trace.attempts, "gpus")) == ([(asked, 6)], [(held,)])


@pytest.mark.parametrize(
    ("conditions", "start", "note"),
    [
        ([], 10, "hides fragmentation"),
        ([condition("PodsReady", 90)], 90, "PodsReady condition"),
        ([condition("PodsReady", 0, "False", "WaitForStart")], None, ""),
        ([condition("Admitted", 0, "False", "UnsatisfiedAdmissionChecks")], None, ""),
    ],
)
def test_without_pods_the_conditions_give_the_start(tmp_path, kueue, cluster, conditions, start, note):
    trace = read(tmp_path, {600: [*cluster, kueue.workload("x", admitted=10, conditions=conditions)]})
    assert rows(trace.attempts, "admitted_s", "start_s") == [(10, start)]
    assert note in assumed(trace)


def evicted(kueue, time, **more):
    conditions = [
        condition("QuotaReserved", time, "False", "Pending"),
        condition("Admitted", time, "False", "NoReservation"),
        condition("Evicted", time - 5, reason="Preempted"),
        more.pop("requeued", condition("Requeued", time, reason="Preempted")),
    ]
    return kueue.workload("x", conditions=conditions, past=time - 10, evictions={"Preempted": 1}, **more)


@pytest.mark.parametrize("kept", [(100, 300, 900), (100, 900), (300, 900), (900,)])
def test_an_eviction_is_recovered_from_whichever_snapshots_exist(tmp_path, kueue, cluster, kept):
    snapshots = {
        100: cluster + kueue.ran("x", 8, "n1", 10, created=0),
        300: [*cluster, evicted(kueue, 200)],
        900: [*cluster, kueue.readmitted("x", 200, 500, 190, finished=800), pod("x-1", "x", 8, 501, "n2")],
    }
    trace = read(tmp_path, {time: snapshots[time] for time in kept})
    assert rows(trace.attempts, *TIMES) == [(0, 10, 10, 200, True), (200, 500, 501, 800, False)]
    assert rows(trace.jobs, "duration_s") == [(299,)]
    assert ("fell between snapshots" in assumed(trace)) == (100 not in kept)


def test_several_unseen_evictions_keep_their_total_and_are_dated_no_earlier_than_need_be(
    tmp_path, kueue, cluster
):
    trace = read(tmp_path, {900: [*cluster, kueue.readmitted("x", 400, 500, 150, evictions=3)]})
    assert rows(trace.attempts, "admitted_s", "end_s") == [(350, 400), (400, 450), (450, 500), (500, None)]


def test_events_give_what_fell_between_snapshots(tmp_path, kueue, cluster):
    workload, urgent = (
        kueue.readmitted("x", 100, 500, 120, evictions=2),
        kueue.ran("urgent", 8, "n2", 103, 150),
    )
    job, lost = {"kind": "Job", "metadata": workload["metadata"]["ownerReferences"][0]}, pod("x-0")
    why = (
        f"Preempted to accommodate a workload (UID: {urgent[0]['metadata']['uid']}, JobUID: 1) due to X; path"
    )
    events = [
        event(workload, time, reason) for time in (20, 300, 500) for reason in ("QuotaReserved", "Admitted")
    ]
    events += [event(workload, time, "EvictedDueToPreempted", why) for time in (100, 340)]
    events += [event(job, 20, "SuccessfulCreate", "Created pod: x-0")]
    events += [event(lost, 25, "Scheduled", "Successfully assigned ml/x-0 to n2")]
    trace = read(tmp_path, {900: [*cluster, workload, *urgent, pod("x-2", "x", 8, 500, "n1"), *events]})
    assert rows(trace.attempts.filter(job_id="ml/job-x"), *TIMES, "preemptor") == [
        (0, 20, 25, 100, True, "ml/job-urgent"),
        (100, 300, None, 340, True, "ml/job-urgent"),
        (340, 500, 500, None, False, None),
    ]
    assert trace.statements["message"][0] == "Preempted to accommodate ml/job-urgent due to X"
    assert rows(trace.jobs, "pods", "grace_s") == [("x-2|x-0", 3), ("urgent-0", 3)]


def test_a_workload_on_hold_is_not_waiting_and_has_lost_nothing(tmp_path, kueue, cluster):
    running = kueue.ran("x", 8, "n1", 0)
    on_hold = kueue.workload("x", conditions=[condition("QuotaReserved", 200, "False", "OnHold")])
    trace = read(tmp_path, {100: cluster + running, 900: [*cluster, on_hold]})
    assert rows(trace.attempts, *TIMES) == [(0, 0, 0, 200, False), (900, None, None, None, False)]
    assert rows(trace.jobs, "duration_s", "assumed_s") == [(200, None)]


@pytest.mark.parametrize(("count", "since"), [(3, 799), (1, None)])
def test_a_dump_of_survivors_counts_only_from_the_first_end_that_it_shows(
    tmp_path, kueue, cluster, count, since
):
    """Something unseen must have ended for each slow job to be let in."""
    slow = [
        each for n in range(count) for each in kueue.ran(f"slow{n}", 2, "n1", 300 + 100 * n, 800, created=0)
    ]
    trace = read(tmp_path, {900: [*cluster, *slow, *kueue.ran("new", 8, "n1", 850, created=840)]})
    assert rows(trace.jobs, "eligible_s", "carried") == [(since or 0, since and True)] * count + [(840, None)]
    assert ("had been deleted before the first dump" in assumed(trace)) == bool(since)


def test_an_evicted_workload_waits_again_unless_it_is_held(tmp_path, kueue, cluster):
    running = cluster + kueue.ran("x", 8, "n1", 10, created=0)
    waiting = read(tmp_path, {100: running, 300: [*cluster, evicted(kueue, 200)]})
    assert rows(waiting.attempts, *TIMES)[1] == (200, None, None, None, False)
    backing_off = evicted(kueue, 200, requeued=condition("Requeued", 200, "False", "PodsReadyTimeout"))
    held = read(tmp_path, {100: running, 300: [*cluster, backing_off]})
    assert rows(held.attempts, *TIMES)[1] == (300, None, None, None, False)


def test_time_spent_inactive_is_a_hold(tmp_path, kueue, cluster):
    snapshots = {
        100: [*cluster, kueue.workload("x", active=False)],
        300: [*cluster, kueue.workload("x", admitted=150)],
    }
    assert rows(read(tmp_path, snapshots).jobs, "submit_s", "eligible_s", "start_s") == [(0, 100, 150)]


def test_a_deleted_workload_ends_when_last_seen(tmp_path, kueue, cluster):
    there = [*cluster, *kueue.ran("x", 8, "n1", 10), kueue.workload("y", created=20)]
    trace = read(tmp_path, {100: there, 200: there, 300: cluster})
    assert rows(trace.jobs, "state", "duration_s", "end_s") == [("Deleted", 190, 200), ("Deleted", None, 200)]
    assert "ended when last seen" in assumed(trace)


def test_a_name_used_twice_gives_two_jobs_each_with_its_pods(tmp_path, kueue, cluster):
    trace = read(
        tmp_path,
        {100: cluster + kueue.ran("x", 8, "n1", 10, 50), 300: cluster + kueue.ran("x", 8, "n2", 210, 250)},
    )
    assert rows(trace.placements, "job_id", "node") == [("ml/job-x", "n1"), ("ml/job-x#2", "n2")]


@pytest.mark.parametrize(
    "link",
    [
        {"annotations": {"kueue.x-k8s.io/workload": "job-x"}},
        {"labels": {"kueue.x-k8s.io/pod-group-name": "job-x"}},
        {"labels": {"jobset.sigs.k8s.io/jobset-name": "x"}},
    ],
)
def test_pods_are_joined_without_a_shared_owner(tmp_path, kueue, cluster, link):
    objects = [kueue.workload("x", admitted=10), pod("p", "child", 8, 11, "n2", scheduled=40, **link)]
    assert rows(read(tmp_path, {60: cluster + objects}).jobs, "job_id", "start_s") == [("ml/job-x", 40)]


def test_flavors_and_selectors_become_types_and_pools(tmp_path, kueue):
    objects = [
        node("a1", labels={PRODUCT: "A100", "spot": "true"}),
        node("a2", labels={PRODUCT: "A100"}),
        node("h1", labels={PRODUCT: "H100", "family": "hopper"}),
        node("t1", labels={PRODUCT: "T4"}),
        kueue.flavor("a100", {PRODUCT: "A100"}),
        kueue.flavor("h100", {"family": "hopper"}),
        kueue.cluster_queue("a", a100=16, h100=8),
        kueue.local_queue("a-lq", "a"),
        kueue.workload("any", created=1),
        kueue.workload("got", created=2, admitted=5, flavor="h100"),
        kueue.workload("spot", created=3, pod_sets={"main": (1, pod_spec(8, nodeSelector={"spot": "true"}))}),
    ]
    trace = read(tmp_path, {60: objects})
    pool = "a100,h100,spot=true"
    assert rows(trace.jobs, "gpu_type", "pool") == [("A100|H100", None), ("A100|H100", None), ("A100", pool)]
    assert rows(trace.nodes, "node", "pool") == [("a1", pool), ("a2", None), ("h1", None), ("t1", None)]
    assert rows(trace.quotas, "gpu_type", "gpus") == [("A100", 16), ("H100", 8)]
    assert rows(trace.attempts, "flavor") == [(None,), ("h100",), (None,)]


def test_an_evicted_pod_that_nobody_saw_was_bound_only_once_a_node_had_room(tmp_path, kueue):
    objects = [node("n1"), *kueue.queue("a", 16), *kueue.ran("busy", 8, "n1", 0, 150)]
    trace = read(
        tmp_path, {900: [*objects, kueue.readmitted("x", 200, 500, 190), pod("x-1", "x", 8, 500, "n1")]}
    )
    assert rows(trace.attempts.filter(job_id="ml/job-x"), "admitted_s", "start_s") == [(10, 150), (500, 500)]
    assert trace.placements["inferred"].to_list() == [False, True, False]
