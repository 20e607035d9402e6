from dataclasses import replace

import polars as pl
import pytest

from tests.analytics.worlds import (
    HOUR,
    NO_CPUS,
    OVER_QUOTA,
    QUEUE,
    RED_QUOTA,
    SCATTERED,
    catalog,
    cluster,
    job,
    make_trace,
    replay,
    world,
)
from whywait_analytics.explain import explain_job


def told(con, job_id, policy=None):
    return " ".join(explain_job(con, "t", job_id, policy).split())


def test_fair_share_names_the_limit_and_who_held_it():
    text = told(world(OVER_QUOTA, cluster(4), RED_QUOTA), "second")
    assert "Replayed under fifo, it waited 1 h" in text
    assert "day 0 00:00:00, for 1 h: fair-share (quota)" in text
    assert "The quota of tenant red was 2 GPUs, with 2 held by job first (2 GPUs, user ann)." in text
    assert "2 GPUs free" in text


def test_a_parents_limit_is_held_by_its_whole_subtree():
    quotas = [
        {"tenant": "lab", "gpus": 2},
        *({"tenant": name, "gpus": 2, "parent": "lab"} for name in ("red", "blue")),
    ]
    jobs = [job("sibling", 0, HOUR, 2, "blue"), job("stranger", 0, HOUR, 1, "green"), job("mine", 0, HOUR, 2)]
    text = told(world(jobs, cluster(8), quotas), "mine")
    assert "The quota of tenant lab was 2 GPUs, with 2 held by job sibling (2 GPUs)." in text


def test_capacity_says_what_was_free_and_who_had_the_rest():
    text = told(world(QUEUE, cluster(4)), "big")
    assert "for 1 h: capacity" in text
    assert "had 1 GPU free, and it needed 4. The others were held by tenant red (3)." in text


def test_evidence_is_of_the_moment_when_this_job_began_to_wait():
    jobs = [job("a", 0, HOUR, 1), job("early", 0, HOUR, 4), job("b", 10, HOUR, 2), job("late", 20, HOUR, 4)]
    con = world(jobs, cluster(4), policies=["greedy"])
    assert "had 3 GPUs free" in told(con, "early")
    assert "had 1 GPU free" in told(con, "late")


def test_fragmentation_says_where_the_free_gpus_lay():
    text = told(world(SCATTERED, cluster(4, 4)), "pair")
    assert "for 1 h: fragmentation" in text
    assert "had 2 GPUs free, but too scattered over nodes for it: 1 on n1 and 1 on n2." in text


def test_fragmentation_for_want_of_cpus():
    text = told(world(NO_CPUS, cluster(4, cpus=8)), "starved")
    assert "without enough CPUs or memory beside them: 3 on n1 (with 0 CPUs)." in text


def test_only_the_jobs_own_pool_is_evidence_unless_pools_are_merged():
    nodes = [{"node": "n1", "gpus": 4, "pool": "a"}, {"node": "n2", "gpus": 2, "pool": "b"}]
    jobs = [job("first", 0, HOUR, 4, pool="a"), job("second", 0, HOUR, 4, pool="a")]
    assert "had 0 GPUs free" in told(world(jobs, nodes), "second")
    assert "had 2 GPUs free" in told(world(jobs, nodes, settings=["sharing.pools=merge"]), "second")


def test_only_nodes_of_the_demanded_type_are_evidence():
    nodes = [{"node": f"n{n}", "gpus": 4, "gpu_type": kind} for n, kind in enumerate(["A100", "T4", None])]
    jobs = [job(name, 0, HOUR, 3, gpu_type="A100") for name in ("first", "second")]
    assert "the 1 node that it may use had 1 GPU free" in told(world(jobs, nodes), "second")


def test_ordering_names_the_job_in_front_and_what_held_it():
    text = told(world(QUEUE, cluster(4)), "small")
    assert "for 1 h: ordering It could have started, but stood behind job big (tenant blue, 4 GPUs)." in text
    assert "Root cause: capacity 100%. day 0 01:00:00, for 1 h: capacity" in text


def test_ordering_behind_no_job():
    con = world([job("a", 100, HOUR, 1)], cluster(4), settings=["blocking.round_s=600"])
    assert "for 8 min 20 s: ordering It could have started, and stood behind no waiting job" in told(con, "a")


def test_history_is_the_default_and_keeps_a_hold_apart_from_the_wait():
    jobs = [job("late", 0, HOUR, 2, eligible_time=600, start_time=HOUR)]
    con = world(jobs, cluster(4), policies=["fifo", "recorded"])
    text = told(con, "late")
    assert "not eligible to start for 10 min" in text
    assert "As recorded" in text and "for 50 min: unexplained" in text
    assert "started without waiting" in told(con, "late", "fifo")


def test_jobs_that_never_started():
    jobs = [
        job("runs", 0, HOUR, 4, start_time=0),
        job("stuck", 0, None, 4, state="PENDING"),
        job("gave-up", 0, None, 4, end_time=600),
    ]
    con = world(jobs, cluster(4), policies=["recorded", "fifo"])
    assert "waited at least 1 h (its wait was cut short). Its status is pending" in told(con, "stuck")
    assert "waited at least 10 min (its wait was cut short). Its status is cancelled" in told(con, "gave-up")
    assert "takes no part in a replay" in told(con, "gave-up", "fifo")


def test_an_unschedulable_job_is_shown_what_it_exceeds():
    con = world([job("huge", 0, HOUR, 64, "blue"), job("over", 0, HOUR, 4)], cluster(4, 4), RED_QUOTA)
    assert "Its status is unschedulable" in told(con, "huge")
    assert "2 nodes, with 8 GPUs in all" in told(con, "huge")
    assert "The quota of tenant red is never more than 2 GPUs." in told(con, "over")


def test_an_excluded_job_gets_its_reason():
    excluded = pl.DataFrame({"job_id": ["odd"], "reason": ["it ends before it starts"]})
    trace = replace(make_trace(QUEUE, cluster(4)), excluded=excluded)
    assert told(catalog([trace], [replay(trace, "fifo")]), "odd").endswith("it ends before it starts")


def test_thousands_of_stretches_stay_short():
    # Each small job turns the recorded wait from unexplained to capacity and back.
    small = [job(f"s{n}", 10 * n, 5, 1, start_time=10 * n) for n in range(2000)]
    con = world([*small, job("wide", 0, 10, 4, start_time=20000)], cluster(4), policies=["recorded"])
    text = explain_job(con, "t", "wide", None)
    assert len(text.splitlines()) < 45
    assert "3,994 shorter stretches" in text


@pytest.mark.parametrize(
    ("trace", "job_id", "policy", "message"),
    [
        ("nope", "big", None, "no trace named 'nope'"),
        ("t", "x' OR ''='", None, "has no job"),
        ("t", "big", "sjf", "no run under 'sjf'. Choose from fifo"),
    ],
)
def test_what_is_not_there_gets_a_message(trace, job_id, policy, message):
    with pytest.raises(LookupError, match=message):
        explain_job(world(QUEUE, cluster(4)), trace, job_id, policy)


@pytest.mark.parametrize("wanted", [{}, {"gpu_type": "b"}])
def test_usable_nodes_have_gpus_and_any_of_their_types_will_do(wanted):
    nodes = [{"node": "mixed", "gpus": 4, "gpu_type": "a|b"}, {"node": "cpus", "gpus": 0}]
    con = world([job(name, 0, HOUR, gpus, **wanted) for name, gpus in (("x", 4), ("y", 4), ("z", 9))], nodes)
    assert "the 1 node that it may use" in told(con, "y")
    assert "It may use 1 node, with 4 GPUs" in told(con, "z")
