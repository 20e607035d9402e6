"""`best-practice`, beside the simpler policies whose faults it mends."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes, punctual, quota


@pytest.mark.parametrize("stream", [10, 30])
def test_a_128_gpu_job_starves_under_greedy_and_not_under_best_practice(stream):
    """Small jobs overlap, so the cluster is never empty for as long as they keep coming."""
    small = [job(f"small{i}", 1, at=600 * i, run=1000) for i in range(stream)]
    scenario = Scenario(nodes(*[8] * 16), [*small, job("gang", 128, at=1)])
    assert scenario.under("greedy").starts["gang"] == 600 * (stream - 1) + 1000
    assert scenario.under("best-practice").starts["gang"] == 1000


@pytest.mark.parametrize(("preset", "start"), [("easy", 9000), ("best-practice", 5000)])
def test_after_an_hour_it_stops_trusting_time_limits(preset, start):
    """By the limits, both fillers end in time. But the running job ends early."""
    jobs = [
        job("running", 4, run=5000, limit=20_000),
        punctual("gang", 8, at=1),
        punctual("early-filler", 2, at=100),
        punctual("late-filler", 2, at=4000, run=5000),
    ]
    starts = Scenario(nodes(8), jobs).under(preset).starts
    assert (starts["early-filler"], starts["gang"]) == (100, start)


@pytest.mark.parametrize(("preset", "reaches"), [("easy", 2), ("best-practice", 4), ("borrow", 8)])
def test_one_tenant_cannot_drain_the_pool(preset, reaches):
    result = Scenario(nodes(8), many("t", 8, tenant="t"), [quota("t", 2)]).under(preset)
    assert result.running("t", at=0) == reaches


@pytest.mark.parametrize("claim", [{"tenant": "u"}, {"tenant": "t", "priority": 1}])
@pytest.mark.parametrize(("preset", "start", "lost"), [("best-practice", 1120, 60), ("kai", 1030, 1030)])
def test_victims_have_time_to_save(claim, preset, start, lost):
    jobs = [job("victim", 8, run=5000, tenant="t"), job("claimant", 4, at=1000, **claim)]
    result = Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)]).under(preset)
    assert (result.starts["claimant"], result["overhead_s"]["victim"]) == (start, lost + 60)


@pytest.mark.parametrize(("preset", "expected"), [("best-practice", {"n0", "n2"}), ("easy", {"n0", "n1"})])
def test_a_gang_stays_in_one_rack(preset, expected):
    scenario = Scenario(nodes(8, 8, 8, rack=["a", "b", "a"]), [job("gang", 16)])
    assert set(scenario.under(preset).placement("gang")) == expected
