"""Batch schedulers, each beside its nearest neighbour."""

import pytest
from polars import col, max_horizontal

from tests.reference.audit import audit
from tests.replay.scenario import Scenario, job, many, nodes, punctual, quota
from whywait._engine import compute_run
from whywait._files.options import ReadOptions
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace

DAY = 86_400


def test_easy_delays_the_second_in_line_and_conservative_does_not():
    jobs = [
        punctual("running", 6),
        punctual("first", 8, at=1),
        punctual("second", 10, at=2),
        punctual("long", 2, at=3, run=300),
    ]
    scenario = Scenario(nodes(10), jobs)
    assert scenario.under("easy").starts == {"running": 0, "first": 100, "second": 303, "long": 3}
    assert scenario.under("conservative").starts == {"running": 0, "first": 100, "second": 200, "long": 300}


@pytest.mark.parametrize("settings", [[], ["blocking.kill_at_limit=true"]])
def test_easy_has_the_published_slowdown_on_kth_sp2(real_traces, settings):
    trace, policy = read_trace(real_traces / "swf/KTH-SP2.swf", ReadOptions()), load_policy("easy", settings)
    run = compute_run(trace, policy)
    audit(trace, run, policy)
    slowdown = max_horizontal(1, (col("wait_s") + col("run_s")) / max_horizontal("run_s", 10))
    mean = run.outcomes.filter(status="finished").select(slowdown.mean()).item()
    assert mean == pytest.approx(92.6, rel=0.03)


def test_slurm_backfills_every_30_s_and_reserves_whole_nodes():
    """The long job would fit beside the wide one, but the reservation covers the node."""
    jobs = [
        punctual("running", 4, run=600),
        punctual("wide", 6, at=1, run=600),
        punctual("short", 2, at=2, run=60),
        punctual("long", 2, at=3, run=1200),
    ]
    scenario = Scenario(nodes(8), jobs)
    assert scenario.under("slurm").starts == {"running": 0, "wide": 600, "short": 30, "long": 600}
    assert scenario.under("conservative").starts == {"running": 0, "wide": 600, "short": 2, "long": 3}


def test_slurm_reserves_nothing_beyond_its_window_so_long_limits_starve_wide_jobs():
    jobs = [
        job("running", 4, limit=2 * DAY),
        job("wide", 8, at=1, limit=DAY),
        job("later", 4, at=2, run=300, limit=3 * DAY),
    ]
    scenario = Scenario(nodes(8), jobs)
    assert scenario.under("slurm").starts == {"running": 0, "wide": 330, "later": 30}
    assert scenario.under("conservative").starts == {"running": 0, "wide": 100, "later": 200}


def test_slurm_passes_over_a_job_that_a_limit_stops():
    jobs = [job("running", 2, tenant="t"), job("wide", 4, 1, tenant="t"), job("small", 1, 2, 10, tenant="t")]
    scenario = Scenario(nodes(8), jobs, [quota("t", 4)])
    assert [scenario.under(preset).starts["small"] for preset in ("slurm", "fifo")] == [2, 200]


def test_slurm_is_first_come_first_served_until_multifactor_is_on():
    jobs = [job("past", 8, run=300, user="ann"), job("ann", 8, 1, user="ann"), job("bob", 8, 2, user="bob")]
    scenario = Scenario(nodes(8), jobs)
    assert scenario.under("slurm").order("ann", "bob") == ["ann", "bob"]
    assert scenario.under("slurm", "order.by=multifactor").order("ann", "bob") == ["bob", "ann"]


@pytest.mark.parametrize(("preset", "expected"), [("htcondor", [4, 2]), ("grid-engine", [6, 0])])
def test_htcondor_divides_gpus_between_users_and_grid_engine_serves_the_lightest(preset, expected):
    past = [job("past-l", 2, run=10 * DAY, user="light"), job("past-h", 4, run=10 * DAY, user="heavy")]
    waiting = [row for user in ("heavy", "light") for row in many(user, 6, at=10 * DAY - 1, user=user)]
    result = Scenario(nodes(6), past + waiting).under(preset)
    assert [result.running(user, at=10 * DAY) for user in ("light", "heavy")] == expected


@pytest.mark.parametrize(("preset", "start", "node"), [("htcondor", 60, "n0"), ("grid-engine", 15, "n1")])
def test_htcondor_packs_each_minute_and_grid_engine_spreads_every_15_s(preset, start, node):
    result = Scenario(nodes(8, 8, cpus=32), [job("a", 1, cpus=4), job("b", 1, at=1, cpus=4)]).under(preset)
    assert (result.starts["b"], result.node("b")) == (start, node)


@pytest.mark.parametrize("preset", ["pbs", "grid-engine", "htcondor", "lsf"])
def test_without_reservations_a_wide_job_starves(preset):
    jobs = [*(punctual(f"small{i}", 1, at=60 * i, run=120) for i in range(5)), punctual("wide", 8, at=1)]
    scenario = Scenario(nodes(8), jobs)
    assert [scenario.under(name).starts["wide"] for name in (preset, "easy")] == [360, 120]


@pytest.mark.parametrize(
    ("preset", "priority", "start"), [("pbs", 149, 1000), ("pbs", 150, 10), ("kubernetes", 1, 40)]
)
def test_only_express_jobs_preempt_under_pbs_and_without_grace(preset, priority, start):
    scenario = Scenario(nodes(8), [job("running", 8, run=1000), job("urgent", 8, at=10, priority=priority)])
    assert scenario.under(preset).starts["urgent"] == start


def test_lsf_serves_the_higher_queue_first_on_the_least_loaded_host():
    jobs = [
        job("a", 1, cpus=4),
        job("b", 1, at=1, cpus=4),
        job("low", 8, at=2),
        job("high", 8, at=3, priority=9),
    ]
    result = Scenario(nodes(8, 8, cpus=32), jobs).under("lsf")
    assert (result.node("b"), result.order("low", "high")) == ("n1", ["high", "low"])
