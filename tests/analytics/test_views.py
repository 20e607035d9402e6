import re
from dataclasses import replace
from pathlib import Path

import numpy as np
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
    one,
    replay,
    rows,
    world,
)
from whywait_analytics.resources import read_toml

SQL_DOCS = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()


def test_every_view_and_column_has_a_comment(demo):
    public = "WHERE schema_name = 'main' AND NOT internal"
    views = dict(demo.execute(f"SELECT view_name, comment FROM duckdb_views() {public}").fetchall())
    assert views == read_toml("sql/comments.toml")["views"]
    columns = demo.execute(
        f"SELECT table_name, column_name, comment FROM duckdb_columns() {public}"
    ).fetchall()
    assert {view for view, _, _ in columns} == set(views)
    assert [(view, column) for view, column, comment in columns if not comment] == []


def test_the_docs_name_every_view():
    assert [view for view in read_toml("sql/comments.toml")["views"] if f"`{view}`" not in SQL_DOCS] == []


@pytest.mark.parametrize("sql", re.findall(r"```sql\n(.*?)```", SQL_DOCS, re.DOTALL))
def test_documented_queries_return_rows(demo, sql):
    assert demo.execute(sql).fetchall()


def test_causes_are_root_causes_of_gpu_jobs():
    cpu_jobs = [job("c1", 0, HOUR, 0, cpus=8), job("c2", 0, HOUR, 0, cpus=8)]
    con = world(QUEUE + cpu_jobs, cluster(4, cpus=8))
    causes = {row["cause"]: row for row in rows(con, "FROM causes")}
    assert (causes["capacity"]["job_h"], causes["capacity"]["gpu_h"]) == (3, 6)
    assert (causes["ordering"]["job_h"], causes["ordering"]["direct_job_h"]) == (0, 1)
    assert one(con, "FROM by_policy")["wait_job_h"] == 3
    assert one(con, "FROM by_size WHERE job_size = 'no GPU'")["wait_job_h"] == 1


def test_a_trace_without_gpu_jobs_counts_all_its_jobs():
    con = world([job("c1", 0, HOUR, 0, cpus=8), job("c2", 0, HOUR, 0, cpus=8)], cluster(4, cpus=8))
    assert one(con, "FROM causes WHERE cause = 'capacity'")["job_h"] == 1


def test_policies_are_compared_on_jobs_that_finished_under_all():
    # Only without quotas can `wide` run. It then waits two hours, which must not enter the mean.
    trace = make_trace([*OVER_QUOTA, job("wide", 0, HOUR, 4)], cluster(4), RED_QUOTA)
    lifted = replace(replay(trace, "fifo", "sharing.mode=none"), policy="lifted")
    other = make_trace([job("first", 0, HOUR, 64)], cluster(4), name="other")
    con = catalog([trace, other], [replay(trace, "fifo"), lifted, replay(other, "fifo")])
    figures = (
        "policy, compared_jobs, left_out_jobs, unfinished_jobs, mean_wait_s, mean_completion_s, wait_job_h"
    )
    assert con.execute(f"SELECT {figures} FROM by_policy WHERE trace = 't' ORDER BY policy").fetchall() == [
        ("fifo", 2, 1, 1, 1800, 5400, 1),
        ("lifted", 2, 1, 0, 0, 3600, 1),
    ]


def test_a_wait_that_never_ended_counts_as_far_as_it_went():
    jobs = [job("runs", 0, HOUR, 4, start_time=0), job("stuck", 0, None, 4, state="PENDING")]
    summary = one(world(jobs, cluster(4), policies=["recorded"]), "FROM by_policy")
    assert (summary["cut_short_jobs"], summary["left_out_jobs"], summary["wait_job_h"]) == (1, 1, 1)


def test_summaries_agree_with_polars(demo):
    outcomes = demo.sql("FROM outcomes").pl()
    common = outcomes.filter((pl.col("status") == "finished").all().over("job_id"))
    for view, key in (("by_tenant", "tenant"), ("by_size", "job_size")):
        expected = common.group_by("policy", key).agg(
            mean=pl.col("wait_s").mean(), p90=pl.col("wait_s").quantile(0.9, "linear")
        )
        both = demo.sql(f"FROM {view} WHERE compared_jobs > 0").pl().join(expected, on=["policy", key])
        assert both.height == expected.height
        assert np.allclose(both["mean_wait_s"], both["mean"]) and np.allclose(both["p90_wait_s"], both["p90"])


def test_wait_stretches_add_up_to_each_jobs_causes(demo):
    stretches = demo.execute(
        "SELECT job_id, sum(until_s - from_s) FROM wait_stretches"
        " WHERE policy = 'fifo' AND root_cause = 'fragmentation' GROUP BY ALL ORDER BY ALL"
    ).fetchall()
    outcomes = demo.execute(
        "SELECT job_id, root_fragmentation_s FROM outcomes"
        " WHERE policy = 'fifo' AND root_fragmentation_s > 0 ORDER BY ALL"
    ).fetchall()
    assert stretches and stretches == outcomes


LATE = [job("late", 0, HOUR, 2, start_time=HOUR)]
RETIRED = [{"node": "n1", "gpus": 4, "until_time": None}, {"node": "n2", "gpus": 4, "until_time": HOUR}]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({"jobs": [job("a", 0, HOUR, 1)], "nodes": cluster(4)}, {"allocated": 1, "no_demand": 3}),
        (
            {"jobs": OVER_QUOTA, "nodes": cluster(4), "quotas": RED_QUOTA},
            {"allocated": 4, "quota": 2, "no_demand": 2},
        ),
        (
            {"jobs": SCATTERED, "nodes": cluster(4, 4)},
            {"allocated": 8, "stranded": 2, "scattered": 2, "no_demand": 6},
        ),
        (
            {"jobs": NO_CPUS, "nodes": cluster(4, cpus=8)},
            {"allocated": 2, "stranded": 1, "cpu_memory": 1, "no_demand": 5},
        ),
        ({"jobs": QUEUE[:2], "nodes": cluster(4)}, {"allocated": 7, "stranded": 1, "too_few": 1}),
        ({"jobs": QUEUE, "nodes": cluster(4)}, {"allocated": 8, "ordering": 1, "no_demand": 3}),
        (
            {"jobs": LATE, "nodes": cluster(4), "policies": ["recorded"]},
            {"allocated": 2, "unexplained": 2, "no_demand": 4},
        ),
        (
            {"jobs": [job("a", 0, 2 * HOUR, 4)], "nodes": RETIRED},
            {"allocated": 8, "no_demand": 4, "out_of_service": 4},
        ),
    ],
    ids=["no demand", "quota", "scattered", "cpus", "too few", "ordering", "unexplained", "out of service"],
)
def test_each_kind_of_unallocated_gpu_hour(scenario, expected):
    hours = one(world(**scenario), "SELECT * EXCLUDE (trace, policy) FROM gpu_hours")
    parts = ("scattered", "cpu_memory", "too_few")
    expected = expected | {"cluster": sum(amount for use, amount in expected.items() if use not in parts)}
    assert {name.removesuffix("_gpu_h"): x for name, x in hours.items() if x} == pytest.approx(expected)


def test_the_philly_split_calls_a_full_cluster_fragmentation():
    jobs = [*OVER_QUOTA, job("other", 0, HOUR, 8, "blue")]
    con = world(jobs, cluster(8), RED_QUOTA, policies=["greedy"])
    figures = "job_size, over_quota_job_h, within_quota_job_h, fragmentation_job_h"
    assert con.execute(f"SELECT {figures} FROM philly_split ORDER BY fewest_gpus").fetchall() == [
        ("2-4 GPUs", 1, 0, 0),
        ("5-8 GPUs", 0, 2, 0),
    ]


def test_fidelity_tells_the_policy_that_made_history_from_another():
    history = [row | {"start_time": start} for row, start in zip(QUEUE, (0, HOUR, 2 * HOUR), strict=True)]
    con = world(history, cluster(4), policies=["recorded", "fifo", "greedy"])
    fifo, greedy = rows(con, "FROM fidelity ORDER BY policy")
    assert (fifo["mean_ratio"], fifo["correlation"], fifo["is_close"]) == (1, pytest.approx(1), True)
    assert (greedy["mean_ratio"], greedy["correlation"]) == pytest.approx((1 / 3, 0))
    assert (greedy["recorded_p50_wait_s"], greedy["p50_wait_s"], greedy["is_close"]) == (HOUR, 0, False)


def test_a_replay_with_the_right_mean_is_not_close_if_the_wrong_tenants_wait():
    history = [job("a", 0, HOUR, 4, start_time=HOUR), job("b", 0, HOUR, 4, "blue", start_time=0)]
    con = world(history, cluster(4), policies=["recorded", "fifo"])
    fifo = one(con, "FROM fidelity")
    assert (fifo["mean_ratio"], fifo["agreeing_tenants"], fifo["is_close"]) == (1, 0, False)
    agreeing = rows(con, "SELECT grouped_by FROM fidelity_by_group WHERE agrees ORDER BY 1")
    assert [row["grouped_by"] for row in agreeing] == ["all", "day", "size"]


def test_history_under_another_name_is_not_taken_for_a_replay():
    trace = make_trace(LATE, cluster(4))
    con = catalog([trace], [replay(trace, "recorded", "placement.locality=any"), replay(trace, "fifo")])
    assert con.execute("SELECT policy, recorded_mean_wait_s FROM fidelity").fetchall() == [("fifo", HOUR)]


def test_fidelity_where_waits_never_vary():
    con = world(LATE, cluster(4), policies=["recorded", "fifo"])
    assert con.execute("SELECT correlation, is_close FROM fidelity").fetchall() == [(None, False)]
    con = world([job("a", 0, HOUR, 1, start_time=0)], cluster(4), policies=["recorded", "fifo"])
    assert con.execute("SELECT mean_ratio, is_close FROM fidelity").fetchall() == [(None, True)]


def test_a_tenants_peak_counts_only_while_another_waits():
    # Red holds everything while only red waits, then half while blue waits.
    jobs = [job("all", 0, 100, 8), job("half", 0, 100, 4), job("wide", 150, 100, 8, "blue")]
    con = world(jobs, cluster(8))
    assert con.execute("SELECT tenant, peak_share, peak_gpus FROM tenant_peaks ORDER BY ALL").fetchall() == [
        ("blue", 0, 0),
        ("red", 0.5, 4),
    ]
    assert con.execute("SELECT peak_tenant, peak_share FROM checks").fetchall() == [("red", 0.5)]


def test_running_totals_agree_with_looking_at_each_second():
    random, jobs = np.random.default_rng(1), 400
    columns = zip(
        random.integers(0, 20 * jobs, jobs),
        random.integers(1, 60, jobs),
        random.integers(1, 7, jobs),
        random.integers(0, 9, jobs),
        strict=True,
    )
    made = [
        job(str(n), int(at), int(length), int(gpus), f"t{who}")
        for n, (at, length, gpus, who) in enumerate(columns)
    ]
    con = world(made, cluster(12))
    outcomes = con.sql("FROM outcomes").pl()

    def each_second(frame, since, until, weight):
        change = np.zeros(outcomes["end_s"].max() + 1)
        np.add.at(change, frame[since].to_numpy(), weight)
        np.add.at(change, frame[until].to_numpy(), -weight)
        return change.cumsum()

    active = each_second(outcomes, "eligible_s", "end_s", 1)
    lives = outcomes.select("eligible_s", "end_s").rows()
    assert np.allclose(outcomes["active_jobs"], [active[since:until].mean() for since, until in lives])
    contended = each_second(outcomes, "eligible_s", "start_s", 1) > 0
    peaks = rows(con, "FROM tenant_peaks JOIN tenant_shares USING (trace, policy, tenant)")
    assert len(peaks) == 9
    for peak in peaks:
        own, others = (
            outcomes.filter((pl.col("tenant") == peak["tenant"]) == same) for same in (True, False)
        )
        held = each_second(own, "start_s", "end_s", own["gpus"].to_numpy())
        waited = each_second(others, "eligible_s", "start_s", 1) > 0
        assert peak["peak_gpus"] == (held * waited).max() == pytest.approx(12 * peak["peak_share"])
        assert peak["contended_gpu_h"] == pytest.approx((held * contended).sum() / HOUR)


@pytest.mark.parametrize(("grace_s", "saved"), [(10, False), (120, True)])
def test_checks_say_who_bore_preemption(grace_s, saved):
    jobs = [job("low", 0, HOUR, 4, priority=0), job("high", 600, HOUR, 4, "blue", priority=9)]
    settings = ["order.tiers=first", 'preemption.when=["priority"]', f"preemption.grace_s={grace_s}"]
    con = world(jobs, cluster(4), settings=settings)
    checks = one(con, "FROM checks")
    assert (checks["preemptions"], checks["hardest_hit_tenant"]) == (1, "red")
    assert (checks["grace_s"], checks["time_to_checkpoint"]) == (grace_s, saved)
    lost_gpu_s = one(con, "FROM outcomes WHERE job_id = 'low'")["lost_gpu_s"]
    assert checks["lost_gpu_h"] == checks["hardest_hit_gpu_h"] == lost_gpu_s / HOUR > 0


def test_checks_find_a_gang_that_holds_gpus_while_it_waits():
    jobs = [job("first", 0, HOUR, 4), job("gang", 0, HOUR, 8, "blue", nodes=2)]
    checks = one(world(jobs, cluster(4, 4), settings=["placement.gangs=false"]), "FROM checks")
    assert (checks["holding_jobs"], checks["held_gpu_h"]) == (1, 4)
    assert one(world(jobs, cluster(4, 4)), "FROM checks")["holding_jobs"] == 0
