import json

import pytest

from tests.pipelines.readers.batch import logs
from tests.pipelines.readers.batch.logs import ad, at, column, limits, long, placed, queued, slot, times
from whywait._systems.site import site_policy

EVICTED = {"JobStartDate": at(20), "NumShadowStarts": 2, "RemoteWallClockTime": 130.0}


def epoch(number, start, end, **more):
    running = {"JobStatus": 2, "EpochWriteDate": at(end), "RemoteHost": "slot2@g2", "JobStartDate": at(20)}
    return ad(number, 0, start, None, **running | more)


def test_an_ad_sums_up_earlier_runs(files):
    trace = files.read(files.write("history", long(ad(1, 0, 200, 300, **EVICTED))))
    assert times(trace) == {"1.0": [(0, 20, 50), (50, 200, 300)]}
    assert trace.attempts.select("preempted", "lost").rows() == [(True, True), (False, False)]
    assert placed(trace) == [("1.0", "g1", 1)]


def test_epochs_have_each_run_and_its_machine(files):
    files.write("history", long(ad(1, 0, 200, 300, **EVICTED | {"NumShadowStarts": 3})))
    files.write("epochs", json.dumps([epoch(1, 200, 301), epoch(1, 100, 120), epoch(1, 20, 30)], indent=2))
    trace = files.read()
    assert times(trace) == {"1.0": [(0, 20, 30), (30, 100, 120), (120, 200, 300)]}
    assert ([node for _, node, _ in placed(trace)], column(trace, "state")) == (
        ["g2", "g2", "g1"],
        {"1.0": "completed"},
    )


@pytest.mark.parametrize(
    ("submitted", "released", "eligible"),
    [
        (None, None, 200),
        ("03/01 01:00:00", "03/01 01:02:30", 150),
        ("2025-02-28 19:00:00", "2025-02-28 19:02:30", 150),
    ],
)
def test_a_hold_ends_when_the_event_log_says_and_else_at_the_start(submitted, released, eligible, files):
    files.write("history", long(ad(1, 0, 200, 300, NumHolds=1, **EVICTED)))
    if submitted:
        files.write(
            "events",
            f"000 (001.000.000) {submitted} Job submitted\n...\n"
            f"013 (001.000.000) {released} Job was released.\n...\n",
        )
    trace = files.read()
    assert times(trace) == {"1.0": [(0, 20, 50), (eligible, 200, 300)]}
    assert not trace.attempts["preempted"].any()


def test_the_queue_has_running_idle_held_and_released_jobs(files):
    back = {
        "JobStartDate": at(20),
        "JobCurrentStartDate": at(20),
        "RemoteWallClockTime": 30,
        "LastJobStatus": 2,
    }
    released = {"LastJobStatus": 5, "NumHolds": 1}
    jobs = [
        queued(1, 0, 60, 2),
        queued(2, 1, 1),
        queued(3, 2, 70, 5),
        queued(4, 3, 80, **released),
        queued(5, 4, 50, **back),
    ]
    trace = files.read(files.write("queue", long(*jobs)))
    assert list(times(trace).values()) == [
        [(0, 60, None)],
        [(1, None, None)],
        [(500, None, None)],
        [(80, None, None)],
        [(4, 20, 50), (50, None, None)],
    ]
    assert trace.pending_jobs.select("job_id", "hold").rows() == [("3.0", "held")]


def test_removed_jobs_waited_unless_they_were_held(files):
    removed = [
        ad(n, 0, None, 90, JobStatus=3, LastJobStatus=before, CompletionDate=0)
        for n, before in ((1, 1), (2, 5))
    ]
    trace = files.read(files.write("history", long(*removed, ad(3, JobStatus=3), ad(4, JobUniverse=7))))
    assert times(trace) == {"1.0": [(0, None, 90)], "2.0": [(90, None, 90)], "3.0": [(0, 10, 110)]}
    assert trace.excluded["job_id"].to_list() == ["4.0"]


def test_requests_and_the_larger_slot_that_a_job_may_get(files):
    choosy = ad(1, RequireGPUs='DeviceName == "NVIDIA A100" && GlobalMemoryMb >= 20480', GPUsProvisioned=2)
    computed = ad(
        2, RequestGPUs="/Expr(a + b)/", GPUsProvisioned=3, RequestMemory="/Expr(c)/", MemoryProvisioned=1024
    )
    files.write("history", long(choosy, computed).replace("RequestGPUs", "RequestGpus"))
    files.write(
        "slots",
        json.dumps([slot("slot1@g1", gpus=3), slot("slot1_1@g1", "Dynamic"), slot("slot2@g1", "Static", 2)]),
    )
    trace = files.read()
    assert column(trace, "gpus", "memory_gb", "gpu_type", "gpu_memory_gb") == {
        "1.0": (1, 4, "NVIDIA A100", 20),
        "2.0": (3, 1, None, None),
    }
    assert placed(trace) == [("1.0", "g1", 2), ("2.0", "g1", 3)]
    assert trace.nodes.select("node", "gpus", "cpus", "memory_gb").rows() == [("g1", 5, 20, 40)]


@pytest.mark.parametrize("unit", ["gpus", "cpus"])
def test_group_quotas_count_slot_weight(unit, files):
    files.write("history", long(ad(1)))
    files.write("config", logs.GROUPS.replace("= GPUs", f"= {unit}"))
    trace = files.read()
    assert limits(trace) == [
        {"tenant": "blue"},
        {"tenant": "red", unit: 6},
        {"tenant": "red.lab", "parent": "red", unit: 3},
    ]
    policy = site_policy(trace.site)
    assert (policy.blocking.cycle_s, getattr(policy.order.billing, unit)) == (20, 1)


def test_access_points_number_their_jobs_apart(files):
    ads = [ad(1, GlobalJobId=f"{name}#1.0#1") for name in ("b", "a")]
    assert set(times(files.read(files.write("history", long(*ads))))) == {"1.0.1", "1.0.2"}


def test_json_that_is_cut_off_is_refused(files):
    assert "record 2: it is cut off" in files.refusal(
        files.write("history", json.dumps([ad(1), ad(2)])[:-30])
    )


def test_an_empty_queue_is_no_failed_export_and_an_ad_that_is_cut_off_is_left_out(files, warned):
    files.write("history", long(ad(1), ad(2))[:-200])
    files.write("queue.txt", "")
    files.write("slots.txt", "")
    trace = files.read()
    assert list(times(trace)) == ["1.0"] and "only jobs that ended" not in files.notes(trace)
    assert "slots.txt is empty" in warned.text and "queue.txt" not in warned.text


def test_a_first_job_with_a_long_environment_is_recognised(files):
    first = dict(sorted(ad(1, Environment="A=b " * 20_000).items()))
    assert times(files.read(files.write("history", long(first)))) == {"1.0": [(0, 10, 110)]}
