import polars as pl
import pytest

import whywait
from tests.analytics.pages import index_of, queries_in, render_report, report, short_summary, text_of
from tests.analytics.worlds import HOUR, QUEUE, cluster, job, make_trace, one, world
from whywait._model.study import COUNTERFACTUALS, DRAWN_OUTCOMES
from whywait._store.memory import store


def with_draws(fifo, greedy):
    """In each draw, all three jobs wait that long; None is a draw that fails."""
    con = world(QUEUE, cluster(4), policies=["fifo", "greedy"])
    for policy, waits in (("fifo", fifo), ("greedy", greedy)):
        rows = [
            (draw, wait is None, each["job_id"], wait, wait, None)
            for draw, wait in enumerate(waits, 1)
            for each in QUEUE
        ]
        frame = pl.DataFrame(rows, DRAWN_OUTCOMES, orient="row")
        store(con, {"drawn_outcomes": frame}, trace="t", policy=policy)
    return con


def test_a_policy_that_fails_in_a_draw_is_not_called_better():
    con = with_draws([600, 600], [60, None])
    found = one(con, "FROM comparisons WHERE policy = 'greedy' AND figure = 'mean_wait'")
    assert (found["verdict"], found["same_jobs"], found["draws"]) == ("unclear", False, 1)
    assert one(con, "FROM perturbations WHERE policy = 'fifo' AND draw = 2")["finished_jobs"] == 3


def test_a_range_is_that_of_paired_differences_on_the_draws_that_both_have():
    # The two policies' own ranges overlap, yet greedy wins every draw.
    con = with_draws([600, 9000, 600, 600, 1], [540, 6000, 500, 500])
    found = one(con, "FROM comparisons WHERE policy = 'greedy' AND figure = 'mean_wait'")
    assert [found[key] for key in ("draws", "change_s", "change_low_s", "change_high_s")] == [
        4,
        -2400,
        -3000,
        -60,
    ]
    assert one(con, "SELECT DISTINCT verdict FROM comparisons WHERE policy = 'fifo'")["verdict"] == "worse"
    text = report(con)
    assert "Changing from fifo to greedy" in text and "1 min to 50 min shorter" in text
    assert "one replay of each" not in text


@pytest.mark.parametrize(("greedy", "verdict"), [([2000, 6600], "unclear"), ([600, 6600], "better")])
def test_two_draws_must_be_clear_of_zero_by_twice_their_range(greedy, verdict):
    con = with_draws([3100, 9000], greedy)
    assert one(con, "FROM comparisons WHERE policy = 'greedy' AND figure = 'mean_wait'")["verdict"] == verdict


def test_a_gain_inside_its_range_is_no_clear_difference():
    con = with_draws([600], [660])
    for text in (report(con), " ".join(short_summary(con, "t").split())):
        assert "no clear difference between fifo and greedy" in text
        assert "40 min shorter to 1 min longer" in text and "Changing from" not in text


def test_a_negative_credit_is_shown_so():
    con = world(QUEUE, cluster(4))
    lifts = [
        ("nothing", 3, 600, None),
        ("locality", 3, 300, 480),
        ("quotas_and_pools", 3, 900, -120),
        ("all", 3, 240, 240),
    ]
    store(
        con, {"counterfactuals": pl.DataFrame(lifts, COUNTERFACTUALS, orient="row")}, trace="t", policy="fifo"
    )
    text = report(con)
    assert "\N{MINUS SIGN}20% \N{MINUS SIGN}2 min" in text and "quotas and pools 15 min 5 min longer" in text


def test_a_few_jobs_that_make_the_result_are_pointed_out():
    quiet = [job(str(n), 3 * HOUR + 100 * n, 10, 1) for n in range(100)]
    assert "A few jobs make the result" in report(world(QUEUE + quiet, cluster(4)))
    assert "A few jobs" not in report(world([job(str(n), 0, 10, 4) for n in range(100)], cluster(4)))


def test_a_sweep_is_drawn_with_a_line_for_each_policy_and_other_value(studied):
    drawn = pl.DataFrame(studied.chart("size").to_dict()["datasets"]["rows"])
    assert drawn["series"].n_unique() == 4
    fifo = drawn.filter(series="fifo, blocking.mode=strict")
    assert fifo["x"].to_list() == [16, 32, 64]
    assert fifo["value"].to_list() == pytest.approx([1350 * 120 / 121, 450 * 120 / 121, 1])
    assert len(studied.chart("tradeoff").to_dict()["datasets"]["rows"]) == 13
    with pytest.raises(whywait.WhywaitError, match="tradeoff, size"):
        studied.chart("blocking.mode")


def test_advice_and_sweeps_reach_the_page_the_index_and_the_terminal(studied):
    con = studied._con
    page, verdict = render_report(con, "t"), one(con, "FROM advice")
    assert verdict["verdict"] == "change" and "<img src=x" not in page
    for text in (text_of(page), index_of(page), " ".join(str(studied).split())):
        assert verdict["text"] in text
    assert all(
        words in text_of(page) for words in ("Without inherited backlog", "fair-share (quota)", "is worth")
    )
    queries = queries_in(page)
    assert any("sweep_values" in sql for sql in queries)
    assert all(con.execute(sql).fetchall() for sql in queries)


def test_a_sweep_replaces_one_of_the_same_name():
    results = whywait.replay(make_trace(QUEUE, cluster(4)), "fifo", ranges=False)
    results.sweep({"load": [1, 2, 3]})
    assert results.sweep({"placement.exclusive": [True]}).equals(
        results.table("sweep_points").drop("trace", "sweep", "outdated")
    )
    assert len(results.table("sweeps")) == 1 and results.table("comparisons").is_empty()
