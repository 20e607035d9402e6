from dataclasses import replace

import pytest

from tests.analytics.pages import short_summary
from tests.analytics.worlds import HOUR, catalog, cluster, job, make_trace, one, replay, rows, world

# On one node of 4 GPUs, `short` stands behind `long` for 300 s.
PAIR = [job("long", 0, 300, 4), job("short", 0, 100, 4, "blue")]


def test_the_measures_of_two_jobs():
    con = world(PAIR, cluster(4))
    # `long` always has company, so half the cluster would take it 600 s. `short` has 1.75 jobs on average.
    assert con.execute("SELECT slowdown, fairness FROM job_measures ORDER BY job_id").fetchall() == [
        (1, 300 / 600),
        (4, pytest.approx(400 / 175)),
    ]
    expected = {"mean_completion_s": 350, "makespan_s": 400, "mean_slowdown": 2.5, "max_fairness": 400 / 175}
    expected |= {"unfair_share": 0.5, "useful_share": 1}
    assert one(con, f"SELECT {', '.join(expected)} FROM measures") == pytest.approx(expected)


def test_a_job_that_fits_its_share_is_judged_by_its_own_run_time():
    con = world([job("a", 0, 100, 1), job("b", 0, 100, 1), job("instant", 0, 0, 1)], cluster(8))
    assert con.execute("SELECT DISTINCT slowdown, fairness FROM job_measures").fetchall() == [(1, 1)]


def test_very_short_jobs_count_as_ten_seconds():
    con = world([job("long", 0, 99, 4), job("blink", 0, 1, 4)], cluster(4))
    assert one(con, "FROM measures")["max_slowdown"] == 10


def test_the_equal_share_follows_the_nodes_in_service():
    nodes = [{"node": "n1", "gpus": 4}, {"node": "n2", "gpus": 4, "until_time": 50}]
    assert one(world([job("a", 0, 100, 1)], nodes), "FROM outcomes")["equal_share_gpus"] == 6


def test_restarts_and_lost_work_are_held_but_not_useful():
    jobs = [job("low", 0, HOUR, 4, priority=0), job("high", 600, HOUR, 4, priority=9)]
    con = world(jobs, cluster(4), settings=["order.tiers=first", 'preemption.when=["priority"]'])
    measures, lost = one(con, "FROM measures"), one(con, "FROM checks")["lost_gpu_h"]
    assert lost > 0 and measures["work_gpu_h"] == 8
    assert measures["useful_share"] == pytest.approx(8 / (8 + lost))


@pytest.mark.parametrize(
    ("quotas", "blue_share"),
    [
        ([{"tenant": "red", "gpus": 12}, {"tenant": "blue", "gpus": 4}], 0.25),
        ([{"tenant": "red", "gpus": 9}], 0.5),
    ],
    ids=["by quota", "equal unless all have one"],
)
def test_a_tenants_gpu_time_against_its_share(quotas, blue_share):
    blue = one(world(PAIR, cluster(4), quotas), "FROM tenant_shares WHERE tenant = 'blue'")
    assert (blue["entitled_share"], blue["allocated_share"], blue["contended_share"]) == (blue_share, 0.25, 0)


def test_the_longest_wait_counts_a_job_that_never_started():
    jobs = [job("runs", 0, HOUR, 4, start_time=0), job("stuck", 0, None, 2, state="PENDING")]
    longest = one(world(jobs, cluster(4), policies=["recorded"]), "FROM longest_waits")
    assert (longest["job_size"], longest["max_wait_s"], longest["cut_short"]) == ("2-4 GPUs", HOUR, True)


def test_speed_models_are_told_apart_and_the_draw_is_shown():
    trace = make_trace(PAIR, cluster(4))
    fifo, greedy = (replay(trace, name, "speed.mode=model") for name in ("fifo", "greedy"))
    other = replace(replay(trace, "fifo", "speed.mode=model", "speed.leaf_sync=3"), policy="other")

    def summary(*runs):
        return " ".join(short_summary(catalog([trace], runs), "t").split())

    assert "drew one with seed 0" in summary(fifo, greedy) and "one model" not in summary(fifo, greedy)
    assert "do not share one model of run times" in summary(fifo, other)
    assert "recorded run times for sjf" in summary(fifo, replay(trace, "sjf"))
    assert rows(world(PAIR, cluster(4)), "SELECT speed_model FROM runs") == [{"speed_model": "recorded"}]
