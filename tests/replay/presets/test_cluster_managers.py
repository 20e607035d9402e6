"""Cluster managers, clouds and task frameworks, each beside its nearest neighbour."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes, quota


@pytest.mark.parametrize(
    ("preset", "second_user", "start"), [("yarn", "ann", 100), ("yarn", "bob", 0), ("yunikorn", "ann", 0)]
)
def test_under_yarn_a_lone_user_cannot_borrow(preset, second_user, start):
    jobs = [job("first", 4, tenant="t", user="ann"), job("second", 4, tenant="t", user=second_user)]
    assert Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)]).under(preset).starts["second"] == start


@pytest.mark.parametrize(("preset", "own"), [("yarn", 200), ("yunikorn", 2)])
def test_yarn_keeps_order_within_a_queue_only(preset, own):
    jobs = [
        job("running", 4, tenant="u"),
        job("wide", 8, at=1, tenant="t"),
        job("own", 1, at=2, run=10, tenant="t"),
        job("other", 1, at=3, run=10, tenant="u"),
    ]
    starts = Scenario(nodes(8), jobs).under(preset).starts
    assert (starts["own"], starts["other"]) == (own, 3)


def test_philly_gathers_lets_go_and_may_be_away_when_room_comes():
    scenario = Scenario(nodes(4, 4), [job("running", 4, run=450), job("gang", 8, at=10)])
    result = scenario.under("philly")
    assert result.spells("gang", "held") == [(10, 160, 4), (280, 430, 4)]
    assert (result.starts["gang"], scenario.under("yarn").starts["gang"]) == (550, 450)


@pytest.mark.parametrize(("preset", "start", "spanned"), [("philly", 1810, 2), ("yarn", 5000, 1)])
def test_philly_gives_up_locality(preset, start, spanned):
    result = Scenario(nodes(4, 4), [job("scattered", 4, run=5000, nodes=2), job("gang", 4, 10)]).under(preset)
    assert (result.starts["gang"], len(result.placement("gang"))) == (start, spanned)


@pytest.mark.parametrize(("borrowed", "start"), [(9, 10), (8, 1000)])
def test_philly_reclaims_only_when_nine_tenths_are_in_use(borrowed, start):
    jobs = [job("borrower", borrowed, run=1000, tenant="t"), job("owner", 5, at=10, tenant="u")]
    assert Scenario(nodes(10), jobs, [quota("t", 5), quota("u", 5)]).under("philly").starts["owner"] == start


@pytest.mark.parametrize(("preset", "expected"), [("mesos", [2, 4]), ("greedy", [4, 0])])
def test_mesos_evens_out_dominant_shares(preset, expected):
    """A task of t takes a quarter of the CPUs, and one of u an eighth of both GPUs and CPUs."""
    jobs = many("t", 4, cpus=8, tenant="t") + many("u", 6, cpus=4, tenant="u")
    result = Scenario(nodes(8, cpus=32), jobs).under(preset)
    assert [result.running(tenant, at=0) for tenant in "tu"] == expected


@pytest.mark.parametrize(("preset", "first"), [("mesos", "t"), ("gpu-time-ledger", "u")])
def test_mesos_has_no_memory(preset, first):
    jobs = [job("past", 8, run=600, tenant="t"), job("t", 8, at=1, tenant="t"), job("u", 8, at=2, tenant="u")]
    assert Scenario(nodes(8), jobs).under(preset).starts[first] == 600


def two_nodes(left, right, probe):
    pinned = [row | {"pool": pool} for pool, rows in (("left", left), ("right", right)) for row in rows]
    return Scenario(nodes(8, 8, cpus=100, memory_gb=100, pool=["left", "right"]), [*pinned, probe])


@pytest.mark.parametrize(("preset", "node"), [("nomad", "n1"), ("volcano", "n0"), ("greedy", "n0")])
def test_nomad_packs_by_cpu_and_memory_in_balance_and_not_by_gpus(preset, node):
    """90% and 20% score 20 - 10^0.1 - 10^0.8 = 12.4. Half and half is less on average, but scores 13.7."""
    left, right = [job("lopsided", 7, cpus=85, memory_gb=15)], [job("even", 1, cpus=45, memory_gb=45)]
    assert two_nodes(left, right, job("probe", 1, 1, cpus=5, memory_gb=5)).under(preset).node("probe") == node


@pytest.mark.parametrize(
    ("preset", "status"),
    [("nomad", "deadlocked"), ("yarn", "deadlocked"), ("dask", "deadlocked"), ("ray", "finished")],
)
def test_systems_without_gangs_deadlock(preset, status):
    assert set(Scenario(nodes(4, 4), many("gang", 2, 8)).under(preset)["status"].values()) == {status}


@pytest.mark.parametrize(("preset", "node"), [("nova", "n1"), ("proxmox", "n0")])
def test_nova_weighs_memory_and_proxmox_counts_guests(preset, node):
    left, right = [job("huge", 6, memory_gb=80)], many("tiny", 2, memory_gb=5)
    assert two_nodes(left, right, job("probe", 1, at=1, memory_gb=5)).under(preset).node("probe") == node


@pytest.mark.parametrize(("preset", "expected"), [("ray", "001101"), ("dask", "010101")])
def test_ray_fills_a_node_by_half_before_it_spreads(preset, expected):
    result = Scenario(nodes(4, 4), many("task", 6)).under(preset)
    assert [result.node(f"task{i}") for i in range(6)] == [f"n{n}" for n in expected]


@pytest.mark.parametrize(("preset", "placement"), [("dask", {"n0": 2, "n1": 2}), ("ray", {"n0": 4})])
def test_dask_scatters_a_job_that_one_node_could_hold(preset, placement):
    assert Scenario(nodes(4, 4), [job("tasks", 4)]).under(preset).placement("tasks") == placement


@pytest.mark.parametrize(("preset", "start"), [("ray", 10), ("mesos", 1000)])
def test_ray_takes_scattered_gpus(preset, start):
    jobs = [job("left", 3, run=1000), job("right", 3, run=1000), job("gang", 2, at=10)]
    assert Scenario(nodes(4, 4), jobs).under(preset).starts["gang"] == start
