"""A comparison has one set of jobs, wherever it is shown."""

import re

import polars as pl
import pytest

import whywait
from tests.analytics.pages import render_report, report, text_of
from tests.analytics.worlds import HOUR, RED_QUOTA, cluster, job, make_trace
from whywait._model.study import SWEEP_TABLES
from whywait._policies.presets import DEFAULT_POLICIES
from whywait._studies.text import sweep_text
from whywait_analytics.summary.record import record_of

SMALL = [
    "helios-venus-first-100",
    "kueue-edges/v1beta1",
    "kueue-site/snapshots",
    "kueue-site-slow/final",
    "philly-first-1000",
    "slurm-lab",
    "textbook",
]
LARGE = ["helios-venus-september", "openb", "philly-pools", "swf/KTH-SP2.swf", "swf/RICC-2010-2.swf.gz"]
LARGE += ["venus-pools", "venus-shared"]
WORDS = {"shorter": "better", "longer": "worse", "no clear difference": "unclear"}


def assert_one_set_of_numbers(results):
    table = {row["policy"]: row for row in results.table("by_policy").to_dicts()}
    compared = results.table("comparisons").to_dicts()
    assert compared
    for row in compared:
        before, after = (table[row[side]][f"{row['figure']}_s"] for side in ("baseline", "policy"))
        assert (row["baseline_s"], row["policy_s"]) == pytest.approx((before, after))
        assert row["compared_jobs"] == table[row["policy"]]["compared_jobs"]
        assert row["change_low_s"] - 1e-6 <= after - before <= row["change_high_s"] + 1e-6
        assert {"better": after < before, "worse": after > before, "unclear": True}[row["verdict"]]
    parts = results.sql(
        "SELECT baseline, policy, sum(jobs * change_s) / sum(jobs) AS change_s FROM comparison_effects "
        "GROUP BY baseline, policy, dimension"
    )
    for baseline, policy, change_s in parts.rows():
        assert change_s == pytest.approx(
            table[policy]["mean_wait_s"] - table[baseline]["mean_wait_s"], abs=1e-6
        )
    baseline, record = results._facts.baseline, record_of(results._facts)
    verdicts = {
        r["policy"]: r["verdict"] for r in compared if (r["baseline"], r["figure"]) == (baseline, "mean_wait")
    }
    printed = re.findall(rf"(?m)^  (\S+) .*   ({'|'.join(WORDS)})$", str(results))
    assert {policy: WORDS[word] for policy, word in printed} == verdicts
    if best := record["best_change"]:
        assert best["mean_wait_s"] == pytest.approx(table[best["policy"]]["mean_wait_s"])
        change_s = best["mean_wait_s"] - best["baseline_wait_s"]
        assert (
            best["change_low_s"] is None
            or best["change_low_s"] - 1e-3 <= change_s <= best["change_high_s"] + 1e-3
        )


@pytest.mark.parametrize("name", [*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE)])
def test_verdicts_and_ranges_agree_with_the_means_beside_them(real_traces, name):
    trace = whywait.load_trace(real_traces / name)
    assert_one_set_of_numbers(whywait.replay(trace, [*DEFAULT_POLICIES, *["recorded"] * trace.has_history]))


def test_jobs_that_history_did_not_finish_decide_no_verdict():
    """sjf helps the short jobs that history has no start of, at the cost of the finished one."""
    jobs = [
        job("first", 0, 100, 4, start_time=0),
        job("long", 1, 1000, 4, start_time=100),
        *(job(f"open{n}", 2, 100, 1, start_time=None) for n in range(4)),
    ]
    results = whywait.replay(make_trace(jobs, cluster(4)), ["recorded", "fifo", "sjf"])
    assert_one_set_of_numbers(results)
    row = results.table("comparisons", "sjf").row(by_predicate=pl.col("figure") == "mean_wait", named=True)
    assert (row["compared_jobs"], row["change_s"], row["verdict"]) == (2, 50, "worse")


@pytest.fixture(scope="module")
def rivals():
    """Under the policy, the two rivals take turns too short to reach a checkpoint."""
    jobs = [job("early", 0, 10, 1), job("a", 100, 5000, 8), job("b", 100, 5000, 8)]
    settings = {"order.by": "turns", "preemption.when": ["order"], "preemption.min_run_s": 60}
    return make_trace(jobs, cluster(8)), whywait.load_policy("greedy", settings, name="churn")


def test_a_policy_that_livelocks_is_named_as_failed_and_changes_no_other_row(rivals):
    trace, churn = rivals
    without, results = (whywait.replay(trace, ["fifo", "sjf", *more]) for more in ([], [churn]))
    for view in ("by_policy", "by_tenant", "by_size", "measures", "comparisons", "comparison_effects"):
        assert results.table(view).filter(pl.col("policy") != "churn").equals(without.table(view)), view
    assert results.table("by_policy", "churn").select("failed", "mean_wait_s").row(0) == (True, None)
    assert "churn (failed)" in str(results)
    assert "The replay under churn failed" in report(results._con)


def test_nothing_is_measured_against_a_policy_that_fails(rivals):
    trace, churn = rivals
    results = whywait.replay(trace, churn)
    for study in (lambda: results.sweep({"load": [2]}), lambda: results.advise(churn)):
        with pytest.raises(whywait.WhywaitError, match="churn fails on this trace"):
            study()


def test_the_demo_names_the_large_jobs_that_pay_wherever_it_states_the_gain():
    results = whywait.replay(whywait.load_trace("demo"), ["fifo", "borrow"])
    results.sweep()
    paying = "jobs of over 32 GPUs (4 h 41 min, or 68%, longer)"
    assert paying in " ".join(str(results).split())
    page = text_of(render_report(results._con, "demo"))
    assert page.count(paying) == 3  # the first screen, the sentence and the table
    assert results.table("sweep_points")["losers"].to_list() == [None, paying]
    (loser,) = record_of(results._facts)["best_change"]["losers"]
    assert (loser["part"], loser["verdict"]) == ("over 32 GPUs", "worse")


def test_dropping_the_quotas_is_named_whatever_the_policy_is_called():
    trace = make_trace([job(str(n), 0, HOUR, 2) for n in range(2)], cluster(4), RED_QUOTA)
    mine = whywait.load_policy("fifo", {"sharing.mode": "none"}, name="mine")
    text = " ".join(str(whywait.replay(trace, ["fifo", mine])).split())
    assert "to mine (ignores quotas) cuts" in text and "It also drops the quotas" in text


def test_a_sweep_has_the_jobs_and_the_means_of_the_table(real_traces):
    trace = whywait.load_trace(real_traces / "kueue-site/snapshots")
    results = whywait.replay(trace, ["recorded", "fifo", "borrow"], ranges=False)
    columns = ("policy", "compared_jobs", pl.col("mean_wait_s").round(6))
    table = results.table("by_policy").filter(basis="replayed")
    assert table["compared_jobs"][0] < trace.jobs["duration_s"].count()
    assert sorted(results.sweep().select(columns).rows()) == table.select(columns).rows()


def test_a_point_of_a_sweep_that_fails_has_no_waits(rivals):
    trace, churn = rivals
    results = whywait.replay(trace, ["fifo", churn])
    point = results.sweep({"load": [1, 2]}).row(-1, named=True)
    assert (point["verdict"], point["mean_wait_s"], point["change_s"]) == ("strands_jobs", None, None)
    assert "leaves jobs unfinished" in sweep_text({name: results.table(name) for name in SWEEP_TABLES})
    assert "leaves 2 jobs unfinished" in render_report(results._con)
