"""Schedulers for Kubernetes, each beside its nearest neighbour."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes, quota


def test_two_gangs_deadlock_under_kubernetes_and_finish_under_volcano():
    scenario = Scenario(nodes(8, 8), many("gang", 2, 16))
    assert scenario.under("kubernetes")["status"] == {"gang0": "deadlocked", "gang1": "deadlocked"}
    assert scenario.under("volcano").ends == {"gang0": 100, "gang1": 200}


def test_kueue_avoids_that_deadlock_by_admitting_one_gang():
    scenario = Scenario(nodes(8, 8), many("gang", 2, 16, tenant="t"), [quota("t", 16)])
    assert scenario.under("kueue").ends == {"gang0": 100, "gang1": 200}


@pytest.mark.parametrize(("preset", "start"), [("kubernetes", 100), ("nomad", 1), ("volcano", 1)])
def test_kubernetes_spreads_small_pods_until_no_node_is_whole(preset, start):
    jobs = [*many("small", 2, cpus=4, memory_gb=16), job("whole-node", 8, at=1)]
    assert Scenario(nodes(8, 8, cpus=64, memory_gb=256), jobs).under(preset).starts["whole-node"] == start


@pytest.mark.parametrize(
    ("preset", "borrower", "owner"), [("kubernetes", 1000, 10), ("kueue", 0, 1000), ("kai", 0, 40)]
)
def test_kueue_lends_quota_and_does_not_take_it_back(preset, borrower, owner):
    jobs = [*many("t", 2, 4, run=1000, tenant="t"), job("owner", 4, at=10, tenant="u")]
    starts = Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)]).under(preset).starts
    assert (starts["t1"], starts["owner"]) == (borrower, owner)


def admitted_without_room(until):
    """Ten GPUs are free and within quota, but only one node is whole."""
    jobs = [
        job("scattered", 2, run=until, nodes=2, tenant="t"),
        job("gang", 8, at=10, tenant="t"),
        job("later", 4, at=20, tenant="t"),
    ]
    return Scenario(nodes(4, 4, 4), jobs, [quota("t", 12)])


@pytest.mark.parametrize(
    ("preset", "held", "later"), [("kueue", 4 * 990, 1000), ("kueue-volcano", 0, 1000), ("volcano", 0, 20)]
)
def test_an_admitted_gang_holds_gpus_under_kueue_and_only_quota_with_volcano(preset, held, later):
    result = admitted_without_room(until=1000).under(preset)
    assert (result["held_gpu_s"]["gang"], result.starts["later"]) == (held, later)
    assert result.starts["gang"] == 1000


@pytest.mark.parametrize(("preset", "later"), [("kueue", 1810), ("kubernetes", 3000)])
def test_kueue_evicts_a_gang_that_is_not_ready_in_30_minutes(preset, later):
    assert admitted_without_room(until=3000).under(preset).starts["later"] == later


@pytest.mark.parametrize(("preset", "start"), [("volcano", 1100), ("kai", 10)])
def test_under_volcano_a_gang_larger_than_its_share_waits_beside_idle_gpus(preset, start):
    """Both queues want more than half, so each deserves 4 GPUs, though u can use only 2 for now."""
    jobs = [job("running", 2, run=1000, tenant="u"), job("u", 8, 5, tenant="u"), job("t", 6, 10, tenant="t")]
    result = Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)]).under(preset)
    assert result.starts["t"] == start
    assert result["fair_share_gpus_free_s"]["t"] == (990 if preset == "volcano" else 0)


@pytest.mark.parametrize(
    ("preset", "priority", "start"), [("kai", 50, 130), ("kai", 100, 1000), ("volcano", 50, 1000)]
)
def test_kai_moves_a_preemptible_job_to_make_room(preset, priority, start):
    jobs = [
        job("left", 2, run=1000, priority=priority),
        job("gone", 2, run=50, priority=priority),
        job("right", 2, run=1000, priority=priority),
        job("whole-node", 4, at=100, priority=priority),
    ]
    assert Scenario(nodes(4, 4), jobs).under(preset).starts["whole-node"] == start


@pytest.mark.parametrize(("preset", "start"), [("kai", 40), ("yunikorn", 1000)])
def test_kai_reclaims_its_share_of_the_surplus_too(preset, start):
    jobs = [*many("t", 2, 4, run=1000, tenant="t"), job("u", 4, at=10, tenant="u")]
    assert Scenario(nodes(8), jobs, [quota("t", 1), quota("u", 1)]).under(preset).starts["u"] == start


@pytest.mark.parametrize(("tenant", "start"), [("t", 40), ("u", 1000)])
def test_kai_preempts_by_priority_only_within_a_queue(tenant, start):
    jobs = [job("running", 8, run=1000, tenant="t"), job("urgent", 8, at=10, priority=75, tenant=tenant)]
    assert Scenario(nodes(8), jobs, [quota("t", 8), quota("u", 0)]).under("kai").starts["urgent"] == start


@pytest.mark.parametrize(("preset", "start"), [("yunikorn", 10 + 30 + 30), ("yarn", 1000)])
def test_yunikorn_reclaims_a_guarantee_after_a_delay(preset, start):
    jobs = [*many("t", 2, 4, run=1000, tenant="t"), job("u", 4, at=10, tenant="u")]
    assert Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)]).under(preset).starts["u"] == start


@pytest.mark.parametrize(("preset", "start"), [("yunikorn", 910), ("kubernetes", 1600)])
def test_yunikorns_placeholders_hold_gpus_for_15_minutes(preset, start):
    jobs = [job("running", 4, run=1500), job("gang", 8, at=10), job("small", 4, at=20)]
    assert Scenario(nodes(4, 4), jobs).under(preset).starts["small"] == start
