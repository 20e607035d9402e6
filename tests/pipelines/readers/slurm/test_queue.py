"""Priority, preemption, and the jobs that had not finished."""

import pytest

from tests.pipelines.readers.slurm.exports import assumed
from tests.pipelines.readers.slurm.site import CONF, Site, ran, waits

ONE_NODE = CONF.replace("g[1-2]", "g1")
WEIGHTS = "PriorityType=priority/multifactor\nPriorityWeightQOS=1000\n"
PREEMPTS = "PreemptType=preempt/qos\nPreemptMode=REQUEUE\n"


def qos(mode="cluster", grace="00:00:00"):
    header = "Name|Priority|GraceTime|Preempt|PreemptMode|GrpTRES\n"
    return header + f"high|9|00:00:00|low|cluster|\nnormal|5|00:00:00||cluster|\nlow|0|{grace}||{mode}|\n"


@pytest.mark.parametrize(("conf", "submit", "factor"), [("", 10, "arrival"), (WEIGHTS, 100, "qos")])
def test_a_job_that_fitted_stood_behind_one_of_higher_priority(tmp_path, conf, submit, factor):
    jobs = [
        ran("1", 4, 0, 0, 600),
        ran("2", 8, submit, 600, 700, QOS="high"),
        ran("3", 1, 100, 700, 800, Timelimit="01:00:00"),
    ]
    site = Site(tmp_path, jobs, qos(), conf=conf, whole_conf=ONE_NODE)
    for schedule in (site.history, site.replay):
        assert schedule.causes("3") == {"ordering": 500, "capacity": 100}
        assert (schedule["3"]["ordering_behind_s"], schedule["3"]["root_capacity_s"]) == (500, 600)
        assert schedule.evidence("3", "factor")[0] == (factor,)
    assert site.history.evidence("3", "blocker")[0] == ("2",)


def test_a_job_that_backfill_could_have_started_is_unexplained_after_one_cycle(tmp_path):
    jobs = [
        ran("1", 4, 0, 0, 600),
        ran("2", 8, 10, 600, 700),
        ran("3", 1, 100, 200, 260, Timelimit="00:01:00"),
    ]
    history = Site(tmp_path, jobs, whole_conf=ONE_NODE).history
    assert (history.causes("3"), history["3"]["ordering_cycle_s"]) == (
        {"ordering": 30, "unexplained": 70},
        30,
    )


VICTIM = ran("1", 8, 0, 0, 360, QOS="low", State="PREEMPTED")
URGENT = ran("2", 8, 360, 360, 420, QOS="high")
AGAIN = ran("1", 8, 360, 481, 1081, QOS="low", Eligible=481)


def test_a_victim_is_held_and_starts_afresh(tmp_path):
    site = Site(tmp_path, [VICTIM, URGENT, AGAIN], qos(), conf=PREEMPTS, whole_conf=ONE_NODE)
    for victim in (site.history["1"], site.replay["1"]):
        assert (victim["preemptions"], victim["hold_s"], victim["wait_s"]) == (1, 121, 0)
        assert (victim["run_s"], victim["lost_gpu_s"], victim["end_s"]) == (600, 8 * 360, 1081)
    assert site.under("fifo")["1"]["end_s"] == 600


@pytest.mark.parametrize(
    ("listing", "urgent", "start", "status"),
    [
        (qos("cancel"), "high", 360, "cancelled"),
        (qos(grace="00:00:40"), "high", 400, "finished"),
        (qos(), "normal", 600, "finished"),
    ],
)
def test_each_qos_says_whom_it_evicts_and_how_it_is_evicted(tmp_path, listing, urgent, start, status):
    jobs = [ran("1", 8, 0, 0, 600, QOS="low"), ran("2", 8, 360, 600, 660, QOS=urgent)]
    replay = Site(tmp_path, jobs, listing, conf=PREEMPTS, whole_conf=ONE_NODE).replay
    assert (replay["2"]["start_s"], replay["1"]["status"]) == (start, status)


@pytest.mark.parametrize(("line", "victim"), [("", "1"), ("PreemptParameters=youngest_first\n", "2")])
def test_the_first_job_is_evicted_unless_the_youngest_should_be(tmp_path, line, victim):
    jobs = [
        ran("1", 4, 0, 0, 600, QOS="low"),
        ran("2", 4, 9, 9, 600, QOS="low"),
        ran("3", 4, 99, 600, 660, QOS="high"),
    ]
    replay = Site(tmp_path, jobs, qos(), conf=PREEMPTS + line, whole_conf=ONE_NODE).replay
    assert [name for name in "12" if replay[name]["preemptions"]] == [victim]


def test_backfill_plans_a_job_as_if_its_victims_were_gone(tmp_path):
    """Job 3 can start once job 1 has ended, so job 4 must not take the room for an hour."""
    jobs = [
        ran("1", 2, 0, 0, 600, Timelimit="00:10:00"),
        ran("2", 2, 0, 0, 9000, QOS="low", Timelimit="03:00:00"),
        ran("3", 8, 10, 9000, 9060, QOS="high"),
        ran("4", 2, 20, 20, 3620, Timelimit="01:00:00"),
    ]
    assert Site(tmp_path, jobs, qos(), conf=PREEMPTS, whole_conf=ONE_NODE).replay["3"]["start_s"] == 600


@pytest.mark.parametrize(("mode", "status"), [("requeue", "pending"), ("cancel", "cancelled")])
def test_a_victim_that_is_still_in_its_hold_is_pending(tmp_path, mode, status):
    history = Site(tmp_path, [VICTIM, URGENT], qos(mode), conf=PREEMPTS, whole_conf=ONE_NODE).history
    assert history["1"]["status"] == status


def test_the_backlog_queues_with_the_run_time_of_similar_jobs(tmp_path):
    running = ran("2", 8, 0, 400, "Unknown", State="RUNNING")
    withdrawn = waits("4", 8, 20, State="CANCELLED by 1000", End=500)
    site = Site(
        tmp_path, [ran("1", 8, 0, 0, 400), running, waits("3", 8, 10), withdrawn], whole_conf=ONE_NODE
    )
    assert [site.replay[name]["end_s"] for name in "123"] == [400, 800, 1200]
    assert (site.replay["4"]["status"], site.replay["4"]["wait_s"]) == ("cancelled", 480)
    assert site.replay["3"]["wait_by_export_s"] == site.history["3"]["wait_s"] == 490
    assert site.trace.jobs["assumed_from"].null_count() == 1
    assert "estimated from similar jobs" in assumed(site.trace)


def test_a_faster_schedule_releases_dependents_sooner(tmp_path):
    after = ran("2", 1, 0, 700, 800, Eligible=700, SubmitLine="sbatch --dependency=afterok:1 b.sh")
    site = Site(tmp_path, [ran("1", 1, 0, 600, 700), after])
    assert (site.replay["2"]["eligible_s"], site.replay["2"]["wait_s"]) == (100, 0)


def test_and_the_tasks_of_a_throttled_array(tmp_path):
    line = "sbatch --array=1-3%1 a.sh"
    tasks = [
        ran(f"5_{n}", 1, 0, 500 * n, 500 * n + 100, Eligible=max(0, 500 * n - 400) * (n > 1), SubmitLine=line)
        for n in (1, 2, 3)
    ]
    replay = Site(tmp_path, tasks).replay
    assert [(replay[f"5_{n}"]["start_s"], replay[f"5_{n}"]["wait_s"]) for n in (1, 2, 3)] == [
        (0, 0),
        (100, 0),
        (200, 0),
    ]


def test_running_tasks_fill_their_arrays_limit(tmp_path):
    running = [ran(f"7_{n}", 1, 0, 0, "Unknown", State="RUNNING") for n in (1, 2)]
    site = Site(tmp_path, [*running, waits("7_[3-6%2]", 1, 0), ran("8", 1, 0, 0, 7200)])
    assert site.history.run.outcomes["wait_s"].sum() == 0
